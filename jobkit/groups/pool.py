"""A warm allocation that is itself an executor."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from jobkit.backend import Watched
from jobkit.errors import SchedulerError
from jobkit.executor import Executor
from jobkit.job import Job
from jobkit.placement import PlacementGroup
from jobkit.placement.task import Demand
from jobkit.store.mail import RELEASE, Inbox
from jobkit.watcher import watcher

_FOR_TASKS = (
    "resources",
    "bundle",
    "retries",
    "snapshot",
    "stderr_to_stdout",
    "max_pickle_size_gb",
)
_ORDERLY_END_S = 15.0  # after which the pool is cancelled
_LEAVES_QUEUE_S = 60.0


class Pool(Executor):
    """What `Executor.reserve` gives. Its copies, also in other processes, feed the same pool."""

    def __init__(self, parent: Executor, group: PlacementGroup, job: Job[None]) -> None:
        self.cluster = parent.cluster
        self.folder = parent.folder
        self.group = group
        self.job = job  # the allocation itself
        self._path = job._submission.path
        self._parameters = parent._parameters.updated({"pool": self._path})
        self._submitted = []
        self._is_shut_down = False

    def __repr__(self) -> str:
        return f"<Pool of {len(self.group.bundles)} bundles in {self.job!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pool) and self._path == other._path

    def __hash__(self) -> int:
        return hash(self._path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_submitted": []}

    def __copy__(self) -> Pool:
        # Unlike a pickled one, it shares the list of tasks that the `with` block waits for.
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def update_parameters(self, **parameters: Any) -> None:
        """Change what later tasks ask for, chiefly `resources` and `bundle`."""
        if fixed := parameters.keys() - _FOR_TASKS:
            raise ValueError(
                f"{min(fixed)} is fixed once a pool is reserved. "
                f"A task takes {', '.join(_FOR_TASKS)}"
            )
        # Whether the task fits is checked at submission, once all has been said of it.
        Demand.within(self.group.bundles, {}, parameters.get("bundle"))
        super().update_parameters(**parameters)

    def ready(self, timeout: float | None = None) -> bool:
        """Wait until the pool takes tasks, and say whether it does. If it failed, this raises."""
        ledger = self.job._tracker.ledger
        watcher.wait(lambda: ledger.causes[0] or ledger.is_running(0), timeout)
        if ledger.causes[0] and not self.job.cancelled():
            self.job.result()
        return not ledger.causes[0] and ledger.is_running(0)

    def release(self) -> None:
        """Give the allocation back now. Tasks that have not ended are cancelled."""
        tracker = self.job._tracker
        if not self.job.done():
            Inbox(tracker.submission).post(RELEASE)
            patience = _ORDERLY_END_S if tracker.ledger.is_running(0) else 0
            if not watcher.wait(self.job.done, patience):
                self.job.cancel()
            self._wait_until_gone()
        watcher.update()

    def _wait_until_gone(self) -> None:
        tracker = self.job._tracker
        watched = {tracker.ledger.allocation(0) or "": Watched.of(tracker.submission)}
        deadline, pause = time.monotonic() + _LEAVES_QUEUE_S, 0.05
        with contextlib.suppress(SchedulerError):  # it is ending either way
            while time.monotonic() < deadline:
                time.sleep(pause := min(pause * 1.5, 5))
                if all(a.has_ended for a in tracker.backend.poll(watched, thorough=True).values()):
                    break

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Release the pool: after its tasks, or with `wait=False` once it has been idle."""
        try:
            super().shutdown(wait, cancel_futures=cancel_futures)
        finally:
            if wait:
                self.release()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Nobody is going to collect the results of a block that failed.
        if kind:
            self.release()
        self.shutdown()

    def submit_group(
        self, group: PlacementGroup, callables: Iterable[Callable[[], Any]]
    ) -> NoReturn:
        _refuse_groups()

    def reserve(self, group: PlacementGroup, **parameters: Any) -> NoReturn:
        _refuse_groups()

    def plan(self, group: PlacementGroup) -> NoReturn:
        _refuse_groups()


def _refuse_groups() -> NoReturn:
    raise TypeError("a pool runs tasks, not groups; use the executor that reserved it")
