"""Waiting for any collection of jobs."""

from __future__ import annotations

import queue
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from jobkit.job import Job, WaitTimeoutError
from jobkit.sweep import Sweep
from jobkit.units import format_duration
from jobkit.watcher import watcher

R = TypeVar("R")
Logger = Callable[[float, int, dict[str, set[int]]], object]


def as_completed(
    jobs: Iterable[Job[R]], timeout: float | None = None, poll_frequency: float = 10
) -> Iterator[Job[R]]:
    """Each job as it ends. `poll_frequency` is accepted and unused: an end is noticed at once."""
    if isinstance(jobs, Sweep):
        yield from jobs.as_completed(timeout)
        return
    began, jobs = time.monotonic(), list(jobs)
    ended: queue.SimpleQueue[Job[R]] = queue.SimpleQueue()
    for job in jobs:
        job.add_done_callback(ended.put)
    for left in range(len(jobs), 0, -1):
        patience = None if timeout is None else max(0, began + timeout - time.monotonic())
        if not watcher.wait(ended.qsize, patience):
            raise WaitTimeoutError(f"{left} of {len(jobs)} jobs are left after {timeout} s")
        yield ended.get()


def _print_counts(began: float, total: int, by_state: dict[str, set[int]]) -> None:
    counts = Counter({state: len(jobs) for state, jobs in by_state.items() if state != "DONE"})
    summary = ", ".join(f"{count} {state}" for state, count in counts.most_common())
    elapsed = format_duration(time.time() - began)
    print(f"[{elapsed}] {len(by_state['DONE'])}/{total} jobs have ended: {summary}", flush=True)


def monitor_jobs(
    jobs: Sequence[Job[Any]],
    poll_frequency: float = 30,
    test_mode: bool = False,
    custom_logging: Logger = _print_counts,
) -> None:
    """Report on the jobs every `poll_frequency` seconds, and once more when all have ended.

    `custom_logging` gets the starting time, the number of jobs, and their positions by state,
    with every job that has ended also under `"DONE"`.
    """
    began, jobs = time.time(), list(jobs)
    while True:
        by_state: dict[str, set[int]] = {"DONE": set(), "RUNNING": set(), "FAILED": set()}
        for position, job in enumerate(jobs):
            if job.done():
                by_state["DONE"].add(position)
            by_state.setdefault(job.state, set()).add(position)
        custom_logging(began, len(jobs), by_state)
        if len(by_state["DONE"]) == len(jobs):
            return
        watcher.wait(lambda: all(job.done() for job in jobs), poll_frequency)
