"""The job of the debug backend."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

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

    def _notice_waiter(self) -> None:
        self.wait()

    @cached_property
    def _error(self) -> UncompletedJobError:
        return self._record.error(self._original)
