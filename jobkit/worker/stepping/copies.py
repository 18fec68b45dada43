"""The objects in `state` that cannot be refilled, so that a restart puts copies in their place."""

from __future__ import annotations

import dis
import io
import os
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any
from zlib import crc32

from jobkit.pickler.core import dumps
from jobkit.worker.stepping import pickling
from jobkit.worker.stepping.frames import frame_of, variables_of
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.sites import variables_in

_PICKLING_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__")


def may_change(value: Any) -> bool:
    """What is hashed by its value is immutable, and so is a read-only array."""
    if type(value).__name__ in ("ndarray", "memmap"):
        return False  # the others are refilled
    hasher: object = type(value).__hash__
    return hasher is None or hasher is object.__hash__


def refuse_unpicklable(objects: dict[str, Any], anchors: dict[str, Any]) -> None:
    """Only types with no say in their pickling are tried, such as generators and connections."""
    for name, value in {type(value): (name, value) for name, value in objects.items()}.values():
        hooks = (getattr(type(value), hook, None) for hook in _PICKLING_HOOKS)
        if any(isinstance(hook, FunctionType) for hook in hooks):
            continue
        try:
            with open(os.devnull, "wb") as nowhere:
                pickling.dump(value, nowhere, anchors)
        except Exception as error:
            raise TypeError(
                f"{name} cannot be pickled ({error}), so this state cannot be saved. "
                "Take it out of the state, or give its owner state_dict and load_state_dict"
            ) from error


def find_aliased(objects: dict[str, Any], caller: CodeType) -> dict[str, Any]:
    """Those that the loop reads through a variable, which would go on with a fresh one."""
    frame = frame_of(caller)
    if frame is None:
        return {}
    later = [each for each in dis.get_instructions(caller) if each.offset > frame.f_lasti]
    entries = {id(value): entry for entry, value in objects.items()}
    variables, assigned = frame.f_globals | variables_of(frame), variables_in(later, "STORE")
    aliased = {}
    for name in [*sorted(variables_in(later, "LOAD")), *caller.co_cellvars]:
        if not (entry := entries.get(id(value := variables.get(name)))):
            continue
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            raise ValueError(
                f"{name} is an iterator that a restart can put back only as {entry}. "
                f"Write that in place of {name}"
            )
        if name not in assigned:
            aliased[entry] = value
    return aliased


def digests(objects: dict[str, Any]) -> dict[str, int]:
    """To compare within this process, since a pickle may hold addresses."""
    # Some types make their `__dict__` only when asked for it, and pickle differently from then on.
    return {name: crc32(dumps((getattr(it, "__dict__", 0), it))) for name, it in objects.items()}


def refuse_changed(entries: list[str]) -> None:
    for entry in entries:
        raise CheckpointMismatchError(
            f"{entry} has changed and comes back only as a copy, but the loop reads it "
            f"through a variable. Write {entry} in place of that"
        )
