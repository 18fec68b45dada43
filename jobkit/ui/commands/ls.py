"""The sweeps of a folder, or the calls of a sweep."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from jobkit.store.garbage import collection_paused
from jobkit.store.overlap import overlapped
from jobkit.summaries import CallLine
from jobkit.ui import columns, overviews
from jobkit.ui.commands.common import Status, ask_scheduler, current
from jobkit.ui.overviews import SweepLine
from jobkit.ui.terminal import table
from jobkit.ui.words import moment, one_line, tally
from jobkit.units import format_size


@collection_paused()
def run(arguments: Namespace) -> tuple[list[SweepLine] | list[CallLine], Status]:
    sweeps = current(arguments.folder, [arguments.name] if arguments.name else [])
    ask_scheduler(sweeps)
    if arguments.name and arguments.failed:
        return overlapped(lambda call: overviews.call_line(*call), sweeps[0]._failed()), Status.OK
    if arguments.name:
        return [line for run in sweeps[0]._runs for line in overviews.call_lines(*run)], Status.OK
    listed = (sweep for sweep in sweeps if not arguments.failed or sweep._failed())
    return [overviews.sweep_line(sweep) for sweep in listed], Status.OK


def render(lines: list[Any]) -> Iterable[str]:
    if not lines:
        return ["Nothing to list."]
    return sweep_table(lines) if isinstance(lines[0], SweepLine) else call_table(lines)


def sweep_table(sweeps: Iterable[SweepLine]) -> Iterator[str]:
    rows = (
        [s.name, one_line(s.function, 40), moment(s.submitted), f"{s.calls:,}", tally(s.counts)]
        for s in sweeps
    )
    return table(("name", "function", "submitted", "calls", "states"), rows)


def call_table(calls: Iterable[CallLine]) -> Iterator[str]:
    rows = (
        [
            call.job_id,
            columns.arguments(call),
            call.state,
            columns.took(call.seconds),
            format_size(call.peak_memory) if call.peak_memory else "",
            columns.outcome(call),
        ]
        for call in calls
    )
    return table(("job", "arguments", "state", "took", "memory", "outcome"), rows)
