"""Many calls at a glance: as the rows of a table, and as failures grouped by cause."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from jobkit.errors import FailedSweepError, UncompletedJobError
from jobkit.failures import what_happened
from jobkit.record import Record
from jobkit.store.records import Cause, Report
from jobkit.tracker import Tracker

_EXAMPLES = 3
_GROUPS = 10


def rows(tracker: Tracker, calls: range) -> Iterator[dict[str, Any]]:
    ledger = tracker.ledger
    for call, (_, arguments) in zip(calls, tracker.submission.previews(calls), strict=True):
        report = ledger.outcome(call) if ledger.causes[call] else Report(Cause.NONE)
        own = {
            "state": tracker.state(call),
            "result": report.preview if report.cause == Cause.COMPLETED else None,
            "error": what_happened(report) if report.cause > Cause.COMPLETED else None,
            "seconds": report.seconds or None,
            "peak_memory": report.peak_memory or None,
        }
        # An argument may be called `state` too.
        named = {f"arg_{n}" if n in own or n == "job_id" else n: v for n, v in arguments.items()}
        yield {"job_id": ledger.job_id(call), **named, **own}


def group_failures(records: Iterable[Record]) -> list[tuple[str, list[Record]]]:
    """Failed calls by what happened to them, the commonest first."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        report = record.ledger.outcome(record.call)
        if report.cause == Cause.EXCEPTION:
            label = f"raised {report.preview}"
        elif report.cause == Cause.DEPENDENCY:
            label = "did not run, because a dependency failed"
        else:
            label = what_happened(report)
        groups.setdefault(label, []).append(record)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def sweep_error(records: list[Record], total: int, first: UncompletedJobError) -> FailedSweepError:
    lines = [f"{len(records)} of {total} calls failed."]
    groups = group_failures(records)
    for label, members in groups[:_GROUPS]:
        lines.append(f"{len(members)} {label}:")
        for record in members[:_EXAMPLES]:
            happened = what_happened(record.ledger.outcome(record.call)).partition("\n")[0]
            lines.append(f"  {record.subject}" + ("" if happened == label else f" {happened:.200}"))
        if len(members) > _EXAMPLES:
            lines.append(f"  and {len(members) - _EXAMPLES} more")
    if len(groups) > _GROUPS:
        lines.append(f"and {len(groups) - _GROUPS} more causes")
    lines.append(
        "sweep.failed lists them, sweep.table() has the rest, and sweep.retry() reruns them."
    )
    error = FailedSweepError("\n".join(lines))
    error.__cause__ = first
    return error
