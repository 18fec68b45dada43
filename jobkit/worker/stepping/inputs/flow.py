"""Where one value that differs has gone, as far as the source has been read."""

from __future__ import annotations

import ast
import dataclasses
from types import FrameType
from typing import Any, NamedTuple

from jobkit.worker.stepping.inputs.operand import SAME, Grade, Operand, Path


class Running(NamedTuple):
    """A frame on the way to the loop."""

    frame: FrameType
    variables: dict[str, Any]
    suspects: dict[str, set[Path]]  # by variable, the parts that were not seen to be the same


@dataclasses.dataclass
class Flow:
    frames: list[Running]  # from the outermost
    state_ids: set[int]  # of what a restart refills
    depth: int | None  # of the frame whose variable it is; None for a global
    name: str
    source: Operand

    line: str = ""  # that is being read
    is_restored: bool = False  # the reading has passed the loop's entry
    reads_own_files: bool = False  # what the value names was written by the function itself
    reads_if_present: bool = False  # as under `if path.exists()`
    open_loops: list[ast.stmt] = dataclasses.field(default_factory=list)
    loops_around: list[ast.stmt] = dataclasses.field(default_factory=list)  # that entry
    calls: dict[object, Operand] = dataclasses.field(default_factory=dict)  # that have been read

    # The first line at which it does each of these:
    touches_state: str = ""  # in any way, if only as a label
    builds_state: str = ""  # before the loop
    steers_steps: str = ""
    names_output: str = ""  # of a step
    is_read_later: str = ""  # in or after the loop

    @property
    def in_loop(self) -> bool:
        """In the saved loop, or in one around it."""
        return any(loop in self.open_loops for loop in self.loops_around[:1])

    @property
    def in_step(self) -> bool:
        return any(loop in self.open_loops for loop in self.loops_around[-1:])

    def restore(self) -> None:
        if not self.is_restored:
            self.is_restored = True
            self.loops_around = list(self.open_loops)

    def read(self, *operands: Operand) -> None:
        if self.is_restored and any(each.paths for each in operands):
            self.is_read_later = self.is_read_later or self.line

    def compute(self, *operands: Operand) -> Operand:
        """What a computation on these gives."""
        differing = [each for each in operands if each.differs]
        if not differing:
            return SAME
        self.read(*differing)
        result = Operand(max(each.grade for each in differing), frozenset({()}))
        if result.grade is Grade.DATA and self.in_step:
            self._steer()
        return result

    def decide_by(self, *operands: Operand) -> Operand:
        """A condition. Text is true, and not None, whatever it says."""
        result = self.compute(*operands)
        return result if result.grade > Grade.NAME else SAME

    def change_state(self, operand: Operand) -> None:
        if operand.paths and (self.in_loop or not self.is_restored):
            self.touches_state = self.touches_state or self.line
        if operand.grade > Grade.NAME and not self.is_restored:
            self.builds_state = self.builds_state or self.line
        elif self.decide_by(operand).differs:
            self._steer()

    def write(self, operand: Operand) -> None:
        self.reads_own_files |= operand.differs and self.in_loop
        if operand.differs and self.in_step:
            self.names_output = self.names_output or self.line

    def _steer(self) -> None:
        if self.in_loop:
            self.steers_steps = self.steers_steps or self.line
