"""Executors: what users hand their functions to."""

from __future__ import annotations

import contextlib
import copy
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, overload

from jobkit import control
from jobkit.backend import backend_for
from jobkit.folder import absolute
from jobkit.handles import handle
from jobkit.job import Job
from jobkit.parameters import Parameters
from jobkit.parameters.value import BACKENDS
from jobkit.slurm.presence import is_available
from jobkit.store import logs
from jobkit.store.overlap import overlapped
from jobkit.store.records import OWN, WORKERS, Part
from jobkit.store.submission import Submission
from jobkit.store.sweeps import Generation, History, first_generation
from jobkit.submitting.batch import Batch
from jobkit.submitting.capture import check_lengths
from jobkit.submitting.draft import Draft, Target
from jobkit.sweep import Sweep
from jobkit.watcher import Followed, watcher

if TYPE_CHECKING:
    from typing_extensions import Self

    from jobkit.groups.planning import ClusterPlan
    from jobkit.groups.pool import Pool
    from jobkit.placement import PlacementGroup

P = ParamSpec("P")
R = TypeVar("R")
Dependency = Job[Any] | Sweep[Any] | list[Job[Any]]


class _OpenBatches(threading.local):
    def __init__(self) -> None:
        self.of: dict[int, Batch] = {}


_batches = _OpenBatches()


class Executor(futures.Executor):
    """Runs functions as jobs, and keeps them in `folder`."""

    cluster = ""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        max_num_timeout: int | None = None,
        max_pickle_size_gb: float | None = None,
        python: str | None = None,
    ) -> None:
        if self.cluster not in BACKENDS:
            raise ValueError(f"the cluster is one of {', '.join(BACKENDS)}, not {self.cluster!r}")
        self.folder = Path(absolute(folder))
        self._parameters = Parameters()
        self._submitted: list[str] = []  # shared with the copies that `options` makes
        self._is_shut_down = False
        self.update_parameters(
            max_num_timeout=max_num_timeout, max_pickle_size_gb=max_pickle_size_gb, python=python
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.cluster} in {self.folder}: {self._parameters}>"

    @classmethod
    def name(cls) -> str:
        return cls.cluster or "auto"

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The parameters that have been set, as they were typed."""
        return self._parameters

    def update_parameters(self, **parameters: Any) -> None:
        """Change parameters for later submissions. `None` unsets one."""
        if self._batch:
            raise RuntimeError(
                "a batch is one array with one set of parameters; set them before it"
            )
        self._parameters = self._parameters.updated(parameters)

    def options(self, **parameters: Any) -> Self:
        """A copy of this executor, with other parameters."""
        other = copy.copy(self)
        other.update_parameters(**parameters)
        return other

    def script(self, calls: int = 1) -> str:
        """The script that this many calls would be submitted with. Nothing is written."""
        target = self._target().placed()
        submission = Submission.new(target.root)
        submission.manifest = target.manifest(submission.id, calls)
        workers = target.parameters.get("workers")
        part = Part(WORKERS if workers else OWN, 0, calls, min(workers or calls, calls))
        return backend_for(self.cluster, submission.manifest.site).script(submission, part)

    # A job among the first arguments arrives as its result, so that call cannot be checked.
    @overload
    def submit(
        self, fn: Callable[..., R], a: Dependency, /, *args: Any, **kwargs: Any
    ) -> Job[R]: ...
    @overload
    def submit(
        self, fn: Callable[..., R], a: Any, b: Dependency, /, *args: Any, **kwargs: Any
    ) -> Job[R]: ...
    @overload
    def submit(
        self, fn: Callable[..., R], a: Any, b: Any, c: Dependency, /, *args: Any, **kwargs: Any
    ) -> Job[R]: ...
    @overload
    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Job[R]: ...
    def submit(self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Job[R]:
        """Run `fn(*args, **kwargs)`. A job or a sweep among the arguments arrives as its result."""
        if self._batch:
            return self._batch.add(fn, args, kwargs)
        with contextlib.closing(Batch(self._target(), self._note, may_leave_early=False)) as batch:
            job = batch.add(fn, args, kwargs)
            batch.submit(is_lone=True)
        return job

    def map_array(
        self,
        fn: Callable[..., R],
        /,
        *iterables: Iterable[Any],
        key: str | None = None,
        on_change: Literal["raise", "keep", "redo"] = "raise",
        **parameters: Any,
    ) -> Sweep[R]:
        """Run `fn` on each row of the iterables, as one sweep.

        With a `key`, doing this again submits only the calls that are new or have failed, and
        `on_change` says what becomes of results that other code computed. `parameters`, such as
        `workers` and `each`, apply to this sweep alone.
        """
        if not callable(fn):
            raise TypeError(f"expected a function to submit, not {type(fn).__name__}")
        check_lengths(iterables)
        return self.options(**parameters)._sweep(fn, iterables, key, on_change)

    def _sweep(
        self,
        fn: Callable[..., R],
        columns: Sequence[Iterable[Any]],
        key: str | None = None,
        on_change: str = "raise",
    ) -> Sweep[R]:
        if key is None:
            with Draft(self._target()) as draft:
                draft.add_rows(fn, columns)
                return self._as_sweep(draft.submit() if len(draft.writer) else None)
        from jobkit.submitting import keyed

        sweep = Sweep[R](*keyed.submit(self._target(), fn, columns, key, on_change))
        for tracker in sweep._by_tracker():
            self._note(tracker)
        return sweep

    def submit_array(self, fns: Iterable[Callable[[], R]]) -> Sweep[R]:
        """Run functions that take no arguments, as one sweep."""
        with contextlib.closing(
            Batch(self._target(), lambda _: None, may_leave_early=False)
        ) as batch:
            for fn in fns:
                batch.add(fn, (), {})
            return self._as_sweep(batch.submit())

    def plan(self, group: PlacementGroup) -> ClusterPlan:
        """Where the group would go on the cluster as it is now. Nothing is submitted."""
        from jobkit.groups import planning, submitting

        target = submitting.with_group(self._target(), group)
        return next(planning.plans(target.parameters, self.cluster, target.site, target.root))

    def submit_group(self, group: PlacementGroup, callables: Iterable[Callable[[], R]]) -> Job[R]:
        """Run a callable in each bundle, all at once, as one job with a rank for each."""
        from jobkit.groups import submitting

        tracker = submitting.submit(submitting.with_group(self._target(), group), group, callables)
        self._note(tracker)
        return handle(tracker, 0)

    def reserve(self, group: PlacementGroup, **parameters: Any) -> Pool:
        """Hold the group as a warm pool, until its `with` block ends or `idle_min` pass unused."""
        from jobkit.groups import pool, submitting

        parent = self.options(**parameters)
        target = submitting.with_group(parent._target(), group, is_pool=True)
        return pool.Pool(parent, group, handle(submitting.submit(target, group, [], "pool"), 0))

    @contextlib.contextmanager
    def batch(self, allow_implicit_submissions: bool = False) -> Iterator[None]:
        """Gather this thread's `submit` calls into one array, which leaves when the block ends.

        Using a job sooner is an error, or with `allow_implicit_submissions` submits those so far.
        """
        if self._batch:
            raise RuntimeError("batches cannot nest")
        batch = Batch(self._target(), self._note, may_leave_early=allow_implicit_submissions)
        _batches.of[id(self)] = batch
        try:
            yield
            batch.submit()
        finally:
            del _batches.of[id(self)]
            batch.close()

    def map(
        self,
        fn: Callable[..., R],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[R]:
        """As in `concurrent.futures`, but as one sweep, which no timeout cancels."""
        began, sweep = time.monotonic(), self._sweep(fn, iterables)
        return (job.result(timeout and max(0, began + timeout - time.monotonic())) for job in sweep)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `cancel_futures` cancels those that have not started."""
        self._is_shut_down = True
        paths = itertools.compress(self._submitted, overlapped(os.path.isdir, self._submitted))
        trackers = watcher.follow_all(map(Submission.at, paths))
        if cancel_futures:
            control.cancel(
                {t: itertools.filterfalse(t.ledger.is_running, t.ledger.live()) for t in trackers}
            )
        else:
            watcher.look(trackers)
        for tracker in trackers if wait else ():
            control.run_on_demand(tracker, tracker.ledger.live())
            watcher.wait(lambda: tracker.ledger.is_complete, None)  # noqa: B023 - called right here

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Whoever interrupts wants the prompt back, and the jobs go on without them.
        self.shutdown(wait=kind is not KeyboardInterrupt)

    @property
    def _batch(self) -> Batch | None:
        return _batches.of.get(id(self))

    def _target(self) -> Target:
        if self._is_shut_down:
            raise RuntimeError("this executor has been shut down")
        root, pattern = logs.split_folder(str(self.folder))
        return Target(root, pattern, self.cluster, self._parameters.resolve(self.cluster))

    def _note(self, tracker: Followed) -> None:
        self._submitted.append(tracker.submission.path)

    def _as_sweep(self, tracker: Followed | None) -> Sweep[Any]:
        if tracker is None:
            return Sweep(History(str(self.folder), ""), Generation([]))
        self._note(tracker)
        submission = tracker.submission
        return Sweep(History(submission.root, submission.id), first_generation(submission))


class SlurmExecutor(Executor):
    cluster = "slurm"


class LocalExecutor(Executor):
    """Runs jobs on this machine, in a queue bounded by its CPUs and GPUs."""

    cluster = "local"


class DebugExecutor(Executor):
    """Runs a call in this process when its result is asked for, so that breakpoints work."""

    cluster = "debug"


class AutoExecutor(Executor):
    """Slurm where there is one, and otherwise this machine. It takes any parameter."""

    _has_said_local = False

    def __init__(
        self, folder: str | os.PathLike[str], cluster: str | None = None, **parameters: Any
    ) -> None:
        self.cluster = cluster.lower() if cluster else self.which()
        super().__init__(folder)
        self.update_parameters(**parameters)
        if not cluster and self.cluster == "local" and not AutoExecutor._has_said_local:
            AutoExecutor._has_said_local = True
            print("jobkit: there is no Slurm here, so jobs run on this machine", file=sys.stderr)

    @staticmethod
    def which() -> str:
        return "slurm" if is_available() else "local"
