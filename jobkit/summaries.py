"""Many calls at a glance: as the rows of a table, and as failures grouped by cause."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jobkit.errors import FailedSweepError, UncompletedJobError
from jobkit.failures import what_happened
from jobkit.record import Attempt, Record
from jobkit.store.records import Cause, Report
from jobkit.tracker import Tracker

_EXAMPLES = 3
_GROUPS = 10


class CallLine(NamedTuple):
    job_id: str
    function: str
    arguments: dict[str, Any]
    state: str
    result: Any
    error: str | None
    seconds: float | None
    peak_memory: int | None
    attempts: list[Attempt]  # left for displays to fill in, since they may cost a read each


def lines(tracker: Tracker, calls: range) -> Iterator[CallLine]:
    ledger = tracker.ledger
    for call, (function, arguments) in zip(calls, tracker.submission.previews(calls), strict=True):
        report = ledger.outcome(call) if ledger.causes[call] else Report(Cause.NONE)
        yield CallLine(
            ledger.job_id(call),
            function,
            arguments,
            tracker.state(call),
            report.preview if report.cause == Cause.COMPLETED else None,
            what_happened(report) if report.cause > Cause.COMPLETED else None,
            report.seconds or None,
            report.peak_memory or None,
            [],
        )


def row(line: CallLine) -> dict[str, Any]:
    own = {
        "state": line.state,
        "result": line.result,
        "error": line.error,
        "seconds": line.seconds,
        "peak_memory": line.peak_memory,
    }
    # An argument may be called `state` too.
    named = {f"arg_{n}" if n in own or n == "job_id" else n: v for n, v in line.arguments.items()}
    return {"job_id": line.job_id, **named, **own}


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
    text = [f"{len(records)} of {total} calls failed."]
    groups = group_failures(records)
    for label, members in groups[:_GROUPS]:
        text.append(f"{len(members)} {label}:")
        for record in members[:_EXAMPLES]:
            happened = what_happened(record.ledger.outcome(record.call)).partition("\n")[0]
            text.append(f"  {record.subject}" + ("" if happened == label else f" {happened:.200}"))
        if len(members) > _EXAMPLES:
            text.append(f"  and {len(members) - _EXAMPLES} more")
    if len(groups) > _GROUPS:
        text.append(f"and {len(groups) - _GROUPS} more causes")
    text.append(
        "sweep.failed lists them, sweep.table() has the rest, and sweep.retry() reruns them."
    )
    error = FailedSweepError("\n".join(text))
    error.__cause__ = first
    return error
