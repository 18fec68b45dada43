"""Where one value that differs has gone, as far as the source has been read."""

from __future__ import annotations

import ast
import dataclasses
from types import FrameType
from typing import Any, NamedTuple

from jobkit.worker.stepping.inputs.operand import DIFFERENT, SAME, Operand, Path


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
    path: Path

    is_restored: bool = False  # the reading has passed the loop's entry
    open_loops: list[ast.stmt] = dataclasses.field(default_factory=list)
    outermost_loop: ast.stmt | None = None  # of those around that entry
    calls: dict[object, Operand] = dataclasses.field(default_factory=dict)  # that have been read

    seeds: bool = False
    builds_state: bool = False
    steers_steps: bool = False
    is_read_later: bool = False

    @property
    def in_loop(self) -> bool:
        return self.outermost_loop in self.open_loops

    def restore(self) -> None:
        self.is_restored = True
        self.outermost_loop = next(iter(self.open_loops), None)

    def use(self, *operands: Operand) -> Operand:
        """What a computation on these gives."""
        if not any(each.differs for each in operands):
            return SAME
        self.is_read_later |= self.is_restored
        return DIFFERENT

    def change_state(self, *operands: Operand) -> None:
        if self.use(*operands).differs:
            self.builds_state |= not self.is_restored
            self.steers_steps |= self.in_loop
