"""One sweep or job: its states, why it waits, and what went wrong."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from jobkit.job import Job
from jobkit.ui import columns, overviews
from jobkit.ui.commands.common import Status, ask_scheduler, find, status_of
from jobkit.ui.commands.ls import call_table
from jobkit.ui.overviews import JobOverview, SweepOverview
from jobkit.ui.terminal import Heading, table
from jobkit.ui.words import one_line, tally


def run(arguments: Namespace) -> tuple[JobOverview | SweepOverview, Status]:
    found = find(arguments.folder, arguments.name)
    sweeps = [overviews.as_sweep(found)]
    ask_scheduler(sweeps)
    overview = overviews.of_job(found) if isinstance(found, Job) else overviews.of_sweep(found)
    return overview, status_of(sweeps)


def render(overview: JobOverview | SweepOverview) -> Iterator[str]:
    return _job(overview) if isinstance(overview, JobOverview) else _sweep(overview)


def _job(overview: JobOverview) -> Iterator[str]:
    call = overview.call
    yield Heading(f"Job {call.job_id}: {call.state}, {columns.signature(call)}")
    yield from _pending(overview.pending)
    if call.state == "COMPLETED":
        yield f"Returned {columns.outcome(call, 400)}"
    if overview.explanation:
        yield overview.explanation
    else:
        yield from (f"Log: {path}" for path in overview.logs)
    if overview.retried_as:
        yield f"Retried as job {overview.retried_as}."
    if call.attempts:
        yield ""
        rows = (columns.attempt_cells(*numbered) for numbered in enumerate(call.attempts, 1))
        yield from table(columns.ATTEMPT_HEADINGS, rows)


def _sweep(overview: SweepOverview) -> Iterator[str]:
    sweep = overview.sweep
    yield Heading(f"Sweep {one_line(sweep.name)}: {columns.description(sweep)}")
    yield tally(sweep.counts)
    yield from _pending(overview.pending)
    for group in overview.failures:
        yield ""
        yield Heading(f"{group.calls:,} {one_line(group.what)}")
        yield from (f"  {columns.example(call)}" for call in group.examples)
    yield ""
    yield from call_table(overview.first_calls)
    if unlisted := sweep.calls - len(overview.first_calls):
        yield f"and {unlisted:,} more, which `jobkit ls` lists when given this name"


def _pending(reasons: list[str]) -> Iterator[str]:
    return (f"Pending: {reason}" for reason in reasons)
