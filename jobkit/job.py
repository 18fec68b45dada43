"""The handle on one call."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Generator
from concurrent import futures
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from jobkit import control
from jobkit.delayed import DelayedSubmission
from jobkit.errors import UncompletedJobError, UnreadableResultError
from jobkit.paths import JobPaths
from jobkit.record import Attempt, Record
from jobkit.store.records import Cause
from jobkit.store.submission import Submission
from jobkit.watcher import Followed, Watcher, watcher
from jobkit.worker.loading import StoredCalls

if TYPE_CHECKING:
    from typing_extensions import Self

    from jobkit.awaiting import AsyncJob

R = TypeVar("R")


class WaitTimeoutError(futures.TimeoutError, *{TimeoutError} - {futures.TimeoutError}):  # type: ignore[misc]
    """A wait ran out, and the work goes on. Before Python 3.11 its bases are two classes."""


class Job(futures.Future[R]):
    """One call, as a `concurrent.futures.Future`. `Job(folder, job_id)` reopens one."""

    _submission: Submission
    _call: int
    _rank: int | None  # None for the call as a whole
    _unsubmitted: Callable[[], None] | None  # inside a batch: submits it, or says why not

    def __new__(cls, folder: str | os.PathLike[str], job_id: str | int, tasks: object = ()) -> Self:
        from jobkit.folder import Folder

        return cast("Self", Folder(folder).job(job_id))

    def __init__(self, folder: str | os.PathLike[str], job_id: str | int, tasks: object = ()):
        """`__new__` has found the one handle that this process has on the call."""

    def __repr__(self) -> str:
        if self._unsubmitted:
            return f"<{type(self).__name__} in an open batch>"
        return f"<{type(self).__name__} {self.job_id} {self._tracker.state(self._call)}>"

    def _repr_html_(self) -> str | None:
        from jobkit.ui.notebook import job_html

        return None if self._unsubmitted else job_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from jobkit.handles import reopen

        return reopen, (self._tracker.submission.root, self._submission.id, self._call, self._rank)

    def __await__(self) -> Generator[Any, None, R]:
        return self.awaitable().result().__await__()

    @cached_property
    def _tracker(self) -> Followed:
        if self._unsubmitted:
            self._unsubmitted()
        return watcher.follow(self._submission)

    @property
    def _record(self) -> Record:
        return Record(self._tracker.ledger, self._call)

    @property
    def _cause(self) -> int:
        return self._tracker.ledger.causes[self._call]

    @property
    def _ranks(self) -> list[int]:
        count = self._tracker.submission.manifest.ranks
        return list(range(count)) if self._rank is None else [self._rank]

    @property
    def job_id(self) -> str:
        """Slurm's id if the call was submitted with an allocation of its own, else jobkit's."""
        return self._record.job_id

    @property
    def num_tasks(self) -> int:
        return len(self._ranks)

    @property
    def task_id(self) -> int | None:
        """The rank that this handle is on, or None if it is on several."""
        return self._ranks[0] if self.num_tasks == 1 else None

    def task(self, task_id: int) -> Job[R]:
        """The handle on one rank."""
        from jobkit.handles import handle

        if task_id not in self._ranks:
            raise ValueError(f"job {self.job_id} has ranks {self._ranks}, not {task_id!r}")
        return self if self.num_tasks == 1 else handle(self._tracker, self._call, task_id)

    @property
    def paths(self) -> JobPaths:
        return JobPaths(self._tracker.submission, self._call, self.job_id, self._ranks[0])

    @property
    def watcher(self) -> Watcher:
        return watcher

    @property
    def state(self) -> str:
        """One of Slurm's state names."""
        watcher.glance()
        if not (self._cause or self._tracker.answer(self._call) or self.running()):
            watcher.ask([self._tracker], politely=True)
        return self._tracker.state(self._call)

    def get_info(self, mode: str = "force") -> dict[str, str]:
        """What the scheduler says. With `mode="cache"` or `"standard"`, what it last said."""
        if mode == "force":
            watcher.refresh([self._tracker])
        answer, attempts = self._tracker.answer(self._call), self.attempts
        return {
            "JobID": self.job_id,
            "State": self._tracker.state(self._call),
            "NodeList": (answer and answer.nodes) or (attempts[-1].node if attempts else ""),
            "Reason": answer.reason if answer and not self._cause else "",
        }

    @property
    def attempts(self) -> list[Attempt]:
        watcher.glance()
        return self._record.attempts()

    def stdout(self) -> str | None:
        """What the call has printed, or None until its log exists."""
        watcher.glance()
        return self._record.log(self._ranks, "out")

    def stderr(self) -> str | None:
        watcher.glance()
        return self._record.log(self._ranks, "err")

    def follow(self, timeout: float | None = None) -> None:
        """Print the call's log from its start, as it grows, until the call has ended."""
        from jobkit.ui.following import follow

        follow(self, timeout)
        self.wait(0)

    def debug(self, *, step: bool = False) -> R:
        """Run the stored call here, and open the debugger where it raises. Nothing is stored.

        With `step`, the debugger opens at the function's first line.
        """
        from jobkit.ui.replay import replay

        return cast("R", replay(self._record, self._rank, step=step))

    def submission(self) -> DelayedSubmission:
        """The call as it was submitted."""
        function, args, kwargs = StoredCalls(self._tracker.submission).load(self._call)
        return DelayedSubmission(function, *args, **kwargs)

    def running(self) -> bool:
        watcher.glance()
        return self._tracker.state(self._call) == "RUNNING"

    def done(self, force_check: bool = False) -> bool:
        if force_check:
            watcher.refresh([self._tracker])
        elif not self._cause:
            watcher.glance()
        if self._cause:
            self._notice_end()
        return bool(self._cause)

    def wait(self, timeout: float | None = None, *, progress: bool = False) -> None:
        """Block until the call has ended. Neither a timeout nor an interrupt cancels it."""
        if progress:
            from jobkit.ui.progress import wait_with_progress

            has_ended = wait_with_progress(self, lambda: self._cause, timeout)
        else:
            has_ended = watcher.wait(lambda: self._cause, timeout)
        if not has_ended:
            state = self._tracker.state(self._call)
            raise WaitTimeoutError(f"job {self.job_id} is still {state} after {timeout} s")
        self._notice_end()

    def results(self, timeout: float | None = None) -> list[R]:
        """The value of each rank."""
        self.wait(timeout)
        if self._cause != Cause.COMPLETED:
            raise self._error.with_traceback(None)
        return [self._values[rank] for rank in self._ranks]

    def result(self, timeout: float | None = None) -> R:
        """The call's value. For a job of several ranks, the list of their values."""
        values = self.results(timeout)
        return values[0] if len(values) == 1 else cast("R", values)

    def exception(self, timeout: float | None = None) -> UncompletedJobError | None:
        """Why the call has no value, if so. A value that is there is not loaded."""
        self.wait(timeout)
        if self._cause != Cause.COMPLETED:
            return self._error
        # Callbacks such as asyncio's ask for this, and then take `result` to be safe.
        if "_has_callbacks" in vars(self):
            try:
                self.results()
            except UnreadableResultError as error:
                return error
        return None

    @cached_property
    def _values(self) -> list[R]:
        return self._record.values()

    @cached_property
    def _error(self) -> UncompletedJobError:
        return self._record.error()

    def awaitable(self) -> AsyncJob[R]:
        from jobkit.awaiting import AsyncJob

        return AsyncJob(self)

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        self._has_callbacks = True
        watcher.pinned.add(self)
        super().add_done_callback(fn)  # type: ignore[arg-type]
        if super().done():
            watcher.pinned.discard(self)
        watcher.stir()

    def cancel(self, check: bool = True) -> bool:
        """Cancel the call, even a running one, and say whether it is now cancelled.

        If the scheduler cannot be told, this raises, or with `check=False` gives False.
        """
        control.cancel({self._tracker: [self._call]}, check=check)
        return self.cancelled()

    def cancelled(self) -> bool:
        return self._cause == Cause.CANCELLED

    def cancel_at_deletion(self, value: bool = True) -> Self:
        """Cancel the call when this handle is garbage collected, or when Python exits."""
        if finalizer := vars(self).pop("_finalizer", None):
            finalizer.detach()
        if value:
            arguments = (self._tracker, self._call, os.getpid())
            self._finalizer = weakref.finalize(self, control.cancel_if_owner, *arguments)
        return self

    def preempt(self) -> None:
        """Stop the running call and requeue it, to rehearse its checkpointing."""
        control.preempt(self._tracker, self._call)

    def retry(
        self, fn: Callable[..., R] | None = None, *, resume: bool = True, **parameters: Any
    ) -> Job[R]:
        """Run the call again if it failed, and give the job that now stands for it."""
        from jobkit.sweep import Sweep

        return Sweep.of(self).retry(fn, resume=resume, **parameters)[0]

    def _notice_waiter(self) -> None:
        watcher.stir()  # a forked child has no watcher's thread until then

    def _notice_end(self) -> None:
        """Complete the `Future`. The outcome itself is loaded only when someone asks for it.

        Any thread may do this, and do it again after an interrupt.
        """
        if self._state in ("FINISHED", "CANCELLED_AND_NOTIFIED"):
            return
        with contextlib.suppress(futures.InvalidStateError):  # another thread was first
            if self.cancelled():
                futures.Future.cancel(self)
                with self._condition:
                    if self._state == "CANCELLED":
                        self.set_running_or_notify_cancel()
            elif self._cause == Cause.COMPLETED:
                self.set_result(cast("R", None))
            else:
                self.set_exception(UncompletedJobError())
        watcher.pinned.discard(self)


class SlurmJob(Job[R]):
    """A job on Slurm."""


class LocalJob(Job[R]):
    """A job on this machine."""
