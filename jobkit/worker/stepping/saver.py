"""What a loop needs from whoever decides when to save."""

import abc
from collections.abc import Callable
from typing import Any

from jobkit.store.checkpoints import Checkpoints, Part
from jobkit.worker.context import CallContext
from jobkit.worker.stepping.identity import Identity
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.snapshots import Snapshots
from jobkit.worker.stepping.trail import Level, Position, Trail


class Saver(abc.ABC):
    due: float  # from this time on, as during a stop, loops call `reach` after every step

    def __init__(self, call: CallContext, store: Checkpoints, latest: list[Part]) -> None:
        if latest and len(latest) != call.ranks:
            raise CheckpointMismatchError(
                f"{len(latest)} ranks saved, but {call.ranks} are running"
            )
        self.call = call
        self.snapshots = Snapshots(store)
        self._store = store
        self._committed = latest[call.rank] if latest else []
        self.trail = Trail(self._committed, latest, call.edition)

    @abc.abstractmethod
    def enter(self, steps: Steps[Any], identity: Identity) -> Level: ...

    @abc.abstractmethod
    def leave(self, level: Level) -> None: ...

    @abc.abstractmethod
    def reach(self, position: Position, move_mark: Callable[[], bool], wanted: bool) -> bool:
        """Move the loop's mark here if it is `wanted` or a save is due. True means stop now."""

    @abc.abstractmethod
    def stop_between_loops(self) -> None:
        """Save where the finished loops have left their marks, and raise the stop."""

    def agree(self, position: Position, proposal: bool) -> bool:
        """One answer for all ranks to a question that each asks at this position."""
        return proposal

    def finish(self) -> None:  # noqa: B027 - a rank without peers has no one to tell
        """The function has returned."""
