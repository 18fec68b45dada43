"""Jobs in asyncio. Cancelling a wait never cancels the work."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Iterator
from typing import Generic, TypeVar

from jobkit.job import Job

R = TypeVar("R")


class AsyncJob(Generic[R]):
    """`poll_interval` is accepted and unused: the watcher wakes the loop."""

    def __init__(self, job: Job[R]) -> None:
        self.job = job

    async def wait(self, poll_interval: float = 1) -> None:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_job: object) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed since
                loop.call_soon_threadsafe(ended.set)

        self.job.add_done_callback(wake)
        await ended.wait()

    async def result(self, poll_interval: float = 1) -> R:
        await self.wait()
        return self.job.result()

    async def results(self, poll_interval: float = 1) -> list[R]:
        await self.wait()
        return self.job.results()

    def results_as_completed(self, poll_interval: float = 1) -> Iterator[Awaitable[R]]:
        """An awaitable for each rank's value."""
        ranks = [self.job.task(rank).awaitable().result() for rank in self.job._ranks]
        return asyncio.as_completed(ranks)
