"""The job of the debug backend."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jobkit import control
from jobkit.errors import UncompletedJobError
from jobkit.job import Job, R

if TYPE_CHECKING:
    from typing_extensions import Self


class DebugJob(Job[R]):
    """A job that runs in this process, as soon as anything asks how it ended."""

    _original: BaseException | None = None

    def done(self, force_check: bool = False) -> bool:
        self.wait()
        return True

    def wait(self, timeout: float | None = None, *, progress: bool = False) -> None:
        self._original = control.run_on_demand(self._tracker, [self._call]) or self._original
        self._notice_end()

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        self.wait()
        super().add_done_callback(fn)

    @cached_property
    def _error(self) -> UncompletedJobError:
        return self._record.error(self._original)


class RunsWhenAwaited(list[Any]):
    """`concurrent.futures.wait` calls no method of a future, but it does add a waiter here."""

    def __init__(self, job: Job[Any]) -> None:
        self._job = weakref.proxy(job)

    def append(self, waiter: Any) -> None:
        super().append(waiter)
        self._job.wait()
