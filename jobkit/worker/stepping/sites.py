"""What the bytecode says about the statements around the place where a frame is."""

from __future__ import annotations

import dis
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType
from typing import NamedTuple

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NO_NEXT = ("RETURN_VALUE", "RETURN_CONST", "RAISE_", "RERAISE", "JUMP_A", "JUMP_B", "JUMP_F")

_Program = list[dis.Instruction]


class Site(NamedTuple):
    number: int  # of the instruction
    turns: list[set[str]]  # the variables of each `for` around it
    earlier: set[str]  # the arguments, and the variables that are assigned above it
    given: set[str]  # those among them that may tell one visit from the next
    fixed: set[str]  # the variables that the `while` around it cannot assign
    is_in_while: bool
    is_in_map: bool


@functools.lru_cache
def site_at(code: CodeType, offset: int) -> Site:
    program = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    here = sum(each.offset <= offset for each in program) - 1
    here += program[here].opname == "PRECALL"  # which makes the call itself once it is warm
    turns = [
        _stored(_targets(program[index + 1 :]))
        for index, each in enumerate(program[:here])
        if each.opname == "FOR_ITER" and offset < each.argval
    ]
    # What is assigned only further down is left over from the last turn, like a loss or a duration.
    above = _stored(program[:here])
    repeated = _while_around(program, here)
    starred = sum(bool(code.co_flags & flag) for flag in (CO_VARARGS, CO_VARKEYWORDS))
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
    earlier = above.union(arguments, code.co_freevars)
    given = (above & _stored(repeated)).union(arguments, code.co_freevars) if repeated else earlier
    statement = list(itertools.takewhile(_leaves_a_value, reversed(program[:here])))
    is_in_map = any((each.opname, each.argval) == ("LOAD_GLOBAL", "map") for each in statement)
    fixed = {*code.co_varnames} - {*code.co_cellvars} - _stored(repeated)
    return Site(here, turns, earlier, given, fixed, bool(repeated), is_in_map)


def _while_around(program: _Program, here: int) -> _Program:
    """Follows the jumps, since an exception handler at the end of the code jumps back too."""
    start, end = len(program), 0
    waiting, seen = [here], set()
    while waiting:
        if (index := waiting.pop()) in seen:
            continue
        seen.add(index)
        each = program[index]
        if not each.opname.startswith(_NO_NEXT):
            waiting.append(index + 1)
        if each.opcode in _JUMPS:
            target = sum(other.offset < each.argval for other in program)
            if target > here or program[target].opname in ("FOR_ITER", "SEND"):
                waiting.append(target)
            else:
                start, end = min(start, target), max(end, index)
    return program[start:end]


def _targets(body: _Program) -> Iterator[dis.Instruction]:
    for each in itertools.takewhile(lambda i: i.opname.startswith(("STORE_", "UNPACK_")), body):
        yield each
        if each.opname == "STORE_FAST_LOAD_FAST":
            return


def _stored(instructions: Iterable[dis.Instruction]) -> set[str]:
    return variables_in(instructions, "STORE", scopes="FAST|DEREF|NAME")


def variables_in(
    instructions: Iterable[dis.Instruction], action: str, scopes: str = "FAST|DEREF|CLOSURE|GLOBAL"
) -> set[str]:
    """Those that are the object of this action, `LOAD` or `STORE`."""
    names = set()
    for each in instructions:
        # From Python 3.13 on, one instruction may act on two variables.
        both = each.argval if isinstance(each.argval, tuple) else [each.argval]
        actions = re.findall(f"(LOAD|STORE)_(?:{scopes})", each.opname)
        names |= {name for name, done in zip(both, actions, strict=False) if done == action}
    return names


def names_in(code: CodeType) -> set[str]:
    """The globals, attributes and free variables that it names, or the functions inside it."""
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return {*code.co_names, *code.co_freevars}.union(*inner)


def _leaves_a_value(instruction: dis.Instruction) -> bool:
    return not instruction.opname.startswith(("STORE_", "POP_"))
