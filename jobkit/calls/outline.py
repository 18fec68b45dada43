"""What a code object does, without where it was written or how it was laid out."""

from __future__ import annotations

import bisect
import dis
import functools
import inspect
from types import CodeType
from typing import Any, NamedTuple

from jobkit.calls.modules import Import

_PADDING = {"NOP", "EXTENDED_ARG"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_GLOBAL_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CLASS_NOTES = {"__doc__", "__firstlineno__"}
_CALLING_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)


class Uses(NamedTuple):
    """What some code, with the code nested in it, takes from outside."""

    globals: frozenset[str]
    names: frozenset[str]  # attributes too
    imports: frozenset[Import]


@functools.lru_cache(maxsize=4096)
def outline(code: CodeType) -> tuple[Any, ...]:
    """Equal for code that differs only in comments, docstrings, lines and file."""
    steps = _steps(code)
    step_at = functools.partial(bisect.bisect_left, [step.offset for step in steps])

    def operand(step: dis.Instruction) -> object:
        if step.opcode in _JUMPS:
            return step_at(step.argval)
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        return step.argrepr or step.arg

    handlers = [
        (step_at(entry.start), step_at(entry.end), step_at(entry.target))
        for entry in getattr(dis.Bytecode(code), "exception_entries", ())
    ]
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    body = [(step.opname, operand(step)) for step in steps]
    return counts, code.co_flags & _CALLING_FLAGS, code.co_varnames, body, handlers


@functools.lru_cache(maxsize=4096)
def uses(code: CodeType) -> Uses:
    steps = _steps(code)
    found = Uses(
        frozenset(step.argval for step in steps if step.opname in _GLOBAL_READS),
        frozenset(code.co_names),
        frozenset(
            Import(step.argval, steps[at - 1].argval or (), level=steps[at - 2].argval)
            for at, step in enumerate(steps)
            if step.opname == "IMPORT_NAME"
        ),
    )
    for const in code.co_consts:
        if isinstance(const, CodeType):
            inner = uses(const)
            found = Uses(
                found.globals | inner.globals,
                found.names | inner.names,
                found.imports | inner.imports,
            )
    return found


def _steps(code: CodeType) -> list[dis.Instruction]:
    steps: list[dis.Instruction] = []
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME" and step.argval in _CLASS_NOTES:
            steps.pop()
        elif step.opname not in _PADDING:
            steps.append(step)
    return steps
