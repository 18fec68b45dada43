"""Telling apart loops that look alike, such as those of `train(seed)` for several seeds.

A restart may skip some of them, so their order is not enough. Each has *traits*:

- The firm ones say where the function is: the line in each frame, and the variables of the `for`
  statements around it. A loop never takes a mark that differs in one of these.
- The others are the arguments in each frame, the scalars in `state` and the random state. These
  may hold a time or a pid, so a difference says nothing, but a match with a later mark does.
"""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import pickle
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType
from typing import Any
from zlib import crc32

from jobkit.store.checkpoints import Mark
from jobkit.worker.context import CallContext
from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.contents import SCALARS, fingerprint, walk

Traits = dict[str, int]

_FIRM = "!"
_ROOM = 64
_OWN_REFERENCES = 3  # the frame's, a variable's and that of `getrefcount`


def traits_of(state: Mapping[Any, Any], call: CallContext) -> Traits:
    traits = _scalars_in(state, "")
    traits |= {name: crc32(pickle.dumps(now)) for name, now in randomness.capture().items()}
    for depth, (frame, variables) in enumerate(_frames_of(call)):
        code = frame.f_code
        place = f"{depth} {code.co_name}"
        version = crc32(code.co_code + code.co_linetable)  # an edited function has other lines
        traits[f"{_FIRM}{place} {version}"] = (frame.f_lineno or 0) - code.co_firstlineno
        targets = _loop_variables(code, frame.f_lasti) & variables.keys()
        traits |= {f"{_FIRM}{place} {name}": fingerprint(variables[name]) for name in targets}
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = sorted(targets.union(arguments) & variables.keys())
        traits |= _scalars_in({name: _opened(variables[name]) for name in given}, place)
    return traits


def recognise(loop: str, traits: Traits, marks: list[Mark]) -> int | None:
    """Which of the marks is this loop's: the first that has all the matches that any has."""
    if marks[0].traits == traits:
        return 0
    matches = {
        index: traits.items() & mark.traits.items()
        for index, mark in enumerate(marks)
        if mark.loop == loop
    }
    best = max(matches, key=lambda index: len(matches[index]))
    differing = (
        name for name, value in marks[best].traits.items() if traits.get(name, value) != value
    )
    if any(name.startswith(_FIRM) for name in differing):
        return None
    # A trait that the best mark lacks says nothing against it.
    others = (name for found in matches.values() for name, _ in found - matches[best])
    return None if any(name in marks[best].traits for name in others) else best


def _scalars_in(values: Mapping[Any, Any], prefix: str) -> Traits:
    found = itertools.islice(walk(values, _ROOM), 2 * _ROOM)
    return {
        prefix + name: fingerprint(value) for name, value in found if isinstance(value, SCALARS)
    }


def _opened(value: object) -> object:
    """The attributes of an object such as a configuration."""
    return vars(value) if type(value).__dictoffset__ and not callable(value) else value


def _frames_of(call: CallContext) -> Iterator[tuple[FrameType, dict[str, Any]]]:
    """From the loop outwards, up to the frame that runs the call, which holds its context."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    while frame:
        variables = _variables_of(frame)
        if any(value is call for value in variables.values()):
            return
        yield frame, variables
        frame = frame.f_back


def _variables_of(frame: FrameType) -> dict[str, Any]:
    view = frame.f_locals
    variables = dict(view)
    # Before Python 3.13 the frame keeps a copy, which would keep alive what the function drops.
    is_copy = type(view) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(view) <= _OWN_REFERENCES:
        view.clear()
    return variables


@functools.lru_cache
def _loop_variables(code: CodeType, offset: int) -> frozenset[str]:
    """The targets of the `for` statements whose bodies hold this offset."""
    program = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    names: list[str] = []
    for index, loop in enumerate(program):
        if loop.opname != "FOR_ITER" or not program[index + 1].offset <= offset < loop.argval:
            continue
        for each in program[index + 1 :]:
            if not each.opname.startswith(("STORE_", "UNPACK_")):
                break
            if each.opname == "STORE_FAST_LOAD_FAST":
                names.append(each.argval[0])
                break
            if each.opname.startswith("STORE_"):
                names += each.argval if isinstance(each.argval, tuple) else [each.argval]
    return frozenset(names)
