"""Where a rank is among its loops, and where it would resume."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any

from jobkit.store.checkpoints import Mark, Part, from_part, to_part
from jobkit.worker.output import say
from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.identity import WHOLE_PLACE, Identity
from jobkit.worker.stepping.inputs.check import IS_OVER, InputCheck
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.recognition import is_new_turn, recognise, visits

# Which loop, which step, which loop in that step, and so on. Later places compare as greater.
Position = tuple[int, ...]
END = sys.maxsize  # in place of a step


def describe(position: Position) -> str:
    steps = position[2::2]  # the function itself counts as a step
    return ", inner ".join("loop's end" if step == END else f"step {step}" for step in steps)


class Level:
    """A running loop, or the function around all loops."""

    def __init__(
        self, mark: Mark, path: Position, state: Mapping[Any, Any], every_s: float
    ) -> None:
        self.mark = mark
        self.state = state
        self.path = path
        self.every_s = every_s
        self.step = mark.step
        self.loops_met = 0  # in this step
        self.is_watched = True  # the end of this step has something to check

    @property
    def position(self) -> Position:
        return (*self.path, self.step)

    def admit(self) -> bool:
        """Count an inner loop. It can be saved only if a restart can get back to this step."""
        self.loops_met += 1
        self.is_watched = True
        return self.mark.step == self.step

    def check_all_met(self) -> None:
        if missing := self.mark.inner[self.loops_met :]:
            raise CheckpointMismatchError(f"{missing[0].loop} was saved, but not reached again")


class Trail:
    def __init__(self, part: Part, all_parts: list[Part], edition: str) -> None:
        self.top = Level(Mark("", "", inner=from_part(part)), (), {}, math.inf)
        self._inputs = InputCheck(edition)
        self._is_level_with_peers = all(_shape(each) == _shape(part) for each in all_parts)
        self.levels = [self.top]
        self.every_s = self.top.every_s  # outside all loops it stays that of the last one
        self.may_differ: set[str] = set()  # what any loop has said so of
        self._last_left: Position = ()

    @property
    def innermost(self) -> Level:
        return self.levels[-1]

    @property
    def position(self) -> Position:
        """The last boundary between steps that this rank has come to."""
        return max(self.innermost.position, self._last_left)

    def has_left(self, position: Position) -> bool:
        """Whether the loop that `position` lies in is over, on this rank."""
        return bool(self._last_left) and (*self._last_left[:-1], END) > position

    def outermost_loop(self) -> tuple[int, int] | None:
        """Its place, and how many loops came before the first run from there."""
        for level in self.levels[1:2]:
            place = level.mark.traits[WHOLE_PLACE]
            return place, [mark.traits.get(WHOLE_PLACE) for mark in self.top.mark.inner].index(
                place
            )
        return None

    def part(self) -> Part:
        return to_part(self.top.mark.inner)

    def enter(self, steps: Steps[Any], identity: Identity) -> Level:
        """Open the loop that was just admitted, at its mark if it has one."""
        loop, outer = repr(steps), self.innermost
        marks, index = outer.mark.inner, outer.loops_met - 1
        if index < len(marks) and not self._resumes(loop, identity, marks, index):
            del marks[index:]
        if index == len(marks):
            marks.append(Mark(loop, randomness.as_text()))
        else:
            self._inputs.check(identity, marks[index], steps.state, is_last=not marks[index + 1 :])
            randomness.restore_text(marks[index].entry_randomness)
        marks[index].traits = identity.traits | self._inputs.edition
        self.every_s = min(steps.every_s, outer.every_s)
        self.levels.append(Level(marks[index], (*outer.position, index), steps.state, self.every_s))
        return self.innermost

    def leave(self, level: Level) -> None:
        """Close a loop, and any inside it whose iterators were dropped unfinished."""
        if level in self.levels:
            self._last_left = max(level.position, self._last_left)
            level.is_watched = True
            del self.levels[self.levels.index(level) :]
            if self.innermost is not self.top:
                self.every_s = self.innermost.every_s

    def note_requeue(self) -> None:
        """The function has asked for it after its last loop, so its work may be done."""
        for mark in self.top.mark.inner:
            mark.traits |= {IS_OVER: 1}

    def _resumes(self, loop: str, identity: Identity, marks: list[Mark], index: int) -> bool:
        """Whether the run has a mark, which is then at `index`."""
        is_idle = self._is_level_with_peers and all(mark.finished for mark in marks[index:])
        if is_idle and is_new_turn(loop, identity, marks[index:]):
            return False
        del marks[index : recognise(loop, identity, marks, index)]  # runs that are skipped
        is_lone = identity.may_share_place and visits(identity, marks) == 1
        if is_idle and is_lone and index == len(marks) - 1:
            say(f"{loop} runs again: nothing shows whether this is the saved run or the next")
            return False
        return True


def _shape(part: Part) -> list[object]:
    return [(mark["finished"], _shape(mark["inner"])) for mark in part]


def in_step(parts: list[Part]) -> bool:
    """Whether no rank would run a step that another skips, and so miss it in a collective."""
    for index in range(max(map(len, parts), default=0)):
        marks = [part[index] for part in parts if index < len(part)]
        furthest = max(mark["step"] for mark in marks)
        running = [mark for mark in marks if not mark["finished"]]
        if any(mark["step"] < furthest for mark in running):
            return False
        if not in_step([mark["inner"] for mark in running]):
            return False
    return True
