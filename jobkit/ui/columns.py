"""The columns that notebooks and the command line have in common, as text."""

from __future__ import annotations

from jobkit.record import Attempt
from jobkit.summaries import CallLine
from jobkit.ui.overviews import SweepLine
from jobkit.ui.words import assignments, brief, counted, moment, one_line
from jobkit.units import format_duration

ATTEMPT_HEADINGS = ("attempt", "node", "started", "took", "ending")


def attempt_cells(number: int, attempt: Attempt) -> list[str]:
    seconds = (attempt.end - attempt.start).total_seconds() if attempt.end else None
    return [str(number), attempt.node, moment(attempt.start), took(seconds), attempt.cause]


def took(seconds: float | None) -> str:
    return format_duration(seconds) if seconds else ""


def signature(call: CallLine) -> str:
    return one_line(f"{call.function}({assignments(call.arguments)})", 160)


def arguments(call: CallLine) -> str:
    return one_line(assignments(call.arguments), 60)


def outcome(call: CallLine, most: int = 60) -> str:
    return one_line(brief(call.result) if call.state == "COMPLETED" else call.error or "", most)


def example(call: CallLine) -> str:
    return f"{call.job_id} ({arguments(call)}) {outcome(call, 200)}"


def description(sweep: SweepLine) -> str:
    if not sweep.calls:
        return "no calls"
    what = f"{counted(sweep.calls, 'call')} of {one_line(sweep.function)} on {sweep.cluster}"
    return f"{what}, submitted {moment(sweep.submitted)}"
