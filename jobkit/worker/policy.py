"""What follows an attempt that gave no value. Pure: facts go in, and a decision comes out."""

import enum
from typing import Any, NamedTuple

from jobkit.store.records import Cause, Part, Report
from jobkit.worker.stops import DECLINED

SUSPECTED = "was running when its worker was killed, so it runs again by itself"
_GROWS = "timed-out, so it runs again with more time"
# A call that asks for a requeue every time would otherwise take allocations for ever.
_MOST_OWN_REQUEUES = 100


class Action(enum.Enum):
    END = enum.auto()  # the report is the call's outcome
    REPEAT = enum.auto()  # run it again in this allocation
    RESUME = enum.auto()  # run it again once the allocation has been requeued
    GROW = enum.auto()  # run it again in a new, larger allocation


class Decision(NamedTuple):
    action: Action
    report: Report


def decide(
    report: Report,
    earlier: list[Report],
    parameters: dict[str, Any],
    *,
    had_full_time: bool = True,
) -> Decision:
    """`parameters` are those that the attempt ran with, after any growth."""
    used = sum(other.counted and other.cause == report.cause for other in earlier)
    counted = report._replace(counted=True)
    # A pool has no state to resume: its tasks fail with its cause, and can be retried.
    if report.message == DECLINED or parameters.get("is_pool"):
        return Decision(Action.END, report)
    match report.cause:
        case Cause.REQUEUED if not report.was_warned:
            limit = max(_MOST_OWN_REQUEUES, parameters["max_num_timeout"])
            if used < limit:
                return Decision(Action.RESUME, counted)
            message = f"called requeue() over {limit} times; a larger max_num_timeout allows more"
            return Decision(Action.END, report._replace(message=message))
        case Cause.PREEMPTED | Cause.REQUEUED | Cause.NODE_FAILURE:
            return Decision(Action.RESUME, report)
        case Cause.CRASH if used < parameters["retries"]:
            return Decision(Action.REPEAT, counted)
        case Cause.OUT_OF_MEMORY if _can_grow("mem", parameters):
            return Decision(Action.GROW, report)
        case Cause.TIMEOUT if not had_full_time:
            return Decision(Action.RESUME, report)
        case Cause.TIMEOUT if report.resumable and used < parameters["max_num_timeout"]:
            return Decision(Action.RESUME, counted)
        case Cause.TIMEOUT if _can_grow("time", parameters):
            return Decision(Action.GROW, report._replace(message=_GROWS))
        case Cause.TIMEOUT if report.resumable:
            limit = parameters["max_num_timeout"]
            message = f"timed-out too many times (max_num_timeout={limit})"
            return Decision(Action.END, report._replace(message=message))
        case Cause.TIMEOUT:
            return Decision(Action.END, report._replace(message="timed-out and not checkpointable"))
    return Decision(Action.END, report)


def decide_ungrown(report: Report, earlier: list[Report], level: int) -> Decision:
    """For an attempt that ran out of what it had been due more of, and so proves nothing."""
    allocation = report.attempt.partition(".")[0]
    message = f"ran in job {allocation}, which lacked the call's growth number {level}"
    if any(other.message == message for other in earlier):
        return without_more(report, f"job {allocation} was not enlarged")
    return Decision(Action.GROW, report._replace(cause=Cause.REQUEUED, message=message))


def without_more(report: Report, why: str) -> Decision:
    short_of = "memory" if report.cause == Cause.OUT_OF_MEMORY else "time"
    message = f"ran out of {short_of}, and could not get more: {why}"
    return Decision(Action.END, report._replace(message=message))


def grown_by(part: Part, attempts: list[Report]) -> Part:
    """A part with the doublings that follow from these attempts at its call."""
    return part._replace(
        more_memory=sum(attempt.cause == Cause.OUT_OF_MEMORY for attempt in attempts),
        more_time=sum(attempt.message == _GROWS for attempt in attempts),
    )


def _can_grow(name: str, parameters: dict[str, Any]) -> bool:
    return bool(0 < parameters.get(name, 0) < parameters.get(f"max_{name}", 0))
