"""Running a function as a job would: a process for each rank of each attempt."""

from __future__ import annotations

import mmap
import multiprocessing
import os
import pickle
import random
import signal
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jobkit.store import files
from jobkit.worker import context
from jobkit.worker.stepping import session
from tests.waiting import wait_until

_FORK = multiprocessing.get_context("fork")
_PATIENCE_S = 20
STOPPED = "stopped"

_on_tick: Callable[[], None] = lambda: None  # noqa: E731


def tick() -> None:
    """Called by the functions under test wherever a disturbance may strike."""
    _on_tick()


def rank() -> int:
    call = context.current()
    return call.rank if call else 0


def request_stop() -> None:
    context.current().flags[context.STOP] = 1


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


class Fuse:
    """An entry of `state` that makes the middle of a save a place to strike."""

    def __reduce__(self) -> Any:
        tick()
        return Fuse, ()


class Call:
    def __init__(self, folder: Path, function: Callable[[], Any], ranks: int = 1) -> None:
        self.folder = folder
        self.function = function
        self.ranks = ranks
        self.attempts = 0
        self.flags: list[mmap.mmap] = []
        self._ticks = _FORK.RawArray("q", ranks)

    @property
    def ticks(self) -> int:
        """Of rank 0, over all attempts."""
        return self._ticks[0]

    def stop_all(self) -> None:
        for flags in self.flags:
            flags[context.STOP] = 1

    def attempt(self, at_tick: int = 0, strike: Callable[[], None] | None = None) -> Any:
        """Each rank's result, or STOPPED. At that tick rank 0 calls `strike`, or all stop."""
        self.attempts += 1
        self.flags = [context.new_flags() for _ in range(self.ranks)]
        name, strike_at = files.token(), self.ticks + at_tick
        self.folder.mkdir(exist_ok=True)
        ranks = [
            _FORK.Process(target=self._run, args=(name, n, strike_at, strike or self.stop_all))
            for n in range(self.ranks)
        ]
        try:
            for process in ranks:
                process.start()
            wait_until(lambda: self._is_over(ranks), _PATIENCE_S, "every rank to end")
            if any(process.exitcode != 0 for process in ranks):
                assert {process.exitcode for process in ranks} <= {0, None, -signal.SIGKILL}
                return STOPPED
        finally:
            for process in ranks:
                process.kill()
                process.join()
        results = [pickle.loads(self._outcome(n).read_bytes()) for n in range(self.ranks)]
        if any(isinstance(result, context.Stopped) for result in results):
            return STOPPED
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results if self.ranks > 1 else results[0]

    def disturbed(self, seed: int, within: int, kills: bool = False) -> Any:
        """Strike each attempt within so many ticks, until one returns."""
        chance = random.Random(seed)
        for _ in range(500):
            strike = die if kills and chance.random() < 0.5 else None
            if (result := self.attempt(chance.randint(1, within), strike)) is not STOPPED:
                return result
        raise AssertionError("the call makes no progress")

    def snapshots(self) -> list[Path]:
        return list(self.folder.glob("checkpoints/steps/*/state-*"))

    def _is_over(self, ranks: list[multiprocessing.Process]) -> bool:
        codes = [process.exitcode for process in ranks]
        # As a supervisor does, it ends a rank that has saved while in a collective.
        has_saved = [self.ranks > 1 and flags[context.SAVED] for flags in self.flags]
        if any(flags[context.SAVED] and flags[context.LEAVES_ALONE] for flags in self.flags):
            return True
        return any(codes) or all(c == 0 or saved for c, saved in zip(codes, has_saved, strict=True))

    def _outcome(self, rank: int) -> Path:
        return self.folder / f"outcome-{rank}"

    def _run(self, name: str, rank: int, strike_at: int, strike: Callable[[], None]) -> None:
        def count() -> None:
            self._ticks[rank] += 1
            if rank == 0 and self.ticks == strike_at:
                strike()

        global _on_tick
        _on_tick = count
        folder = str(self.folder / "checkpoints")
        call = context.CallContext(folder, name, rank, self.ranks, self.flags[rank])
        context.enter(call)
        try:
            result = self.function()
            session.finish(call)
        except context.Stopped as stop:
            result = stop
        except Exception as error:
            traceback.print_exc()
            result = error
        if call.flags[context.SAVED]:
            result = context.Stopped()
        self._outcome(rank).write_bytes(pickle.dumps(result))
