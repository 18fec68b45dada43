"""Telling a plain `break` from the other ways out of a loop, which look alike to an iterator."""

from __future__ import annotations

import dis
import functools
from types import CodeType

from jobkit.worker.stepping.frames import frame_of

_DROPS_ITERATOR = {"POP_TOP", "POP_ITER"}
_CHANGES_NOTHING = _DROPS_ITERATOR | {"END_FOR", "EXTENDED_ARG", "NOP", "NOT_TAKEN"}
_JUMPS = {"JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_FORWARD"}
_RETURNS = {"RETURN_CONST", "RETURN_VALUE"}


class ForStatement:
    """The `for` in `caller` that is asking for an item right now."""

    def __init__(self, caller: CodeType) -> None:
        self._frame = frame = frame_of(caller)
        self._offset = frame.f_lasti if frame else 0

    def is_breaking(self) -> bool:
        """Whether the caller now goes on just as if the items had run out. In doubt, no."""
        frame = self._frame
        return frame is not None and _is_break(frame.f_code, self._offset, frame.f_lasti)


@functools.lru_cache
def _is_break(code: CodeType, loop_offset: int, exit_offset: int) -> bool:
    program = list(dis.get_instructions(code))

    def index_at(offset: int) -> int:
        return sum(instruction.offset <= offset for instruction in program) - 1

    def next_effect(index: int) -> int:
        for _ in program:  # bounded, for the sake of `while True: pass`
            if program[index].opname in _JUMPS:
                index = index_at(program[index].argval)
            elif program[index].opname in _CHANGES_NOTHING:
                index += 1
            else:
                break
        return index

    loop, taken = program[index_at(loop_offset)], index_at(exit_offset)
    if loop.opname != "FOR_ITER" or program[taken].opname not in _DROPS_ITERATOR:
        return False
    if program[taken - 1].opname == "END_FOR":
        return False  # a wrapper such as `zip` ran out
    # The compiler copies short endings, so the two paths may be equal without ever meeting.
    usual = index_at(loop.argval)
    for _ in program:
        taken, usual = next_effect(taken), next_effect(usual)
        one, other = program[taken], program[usual]
        if (one.opname, one.arg) != (other.opname, other.arg) or one.argval != other.argval:
            return False
        if taken == usual or one.opname in _RETURNS:
            return True
        taken, usual = taken + 1, usual + 1
    return False
