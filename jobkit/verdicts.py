"""Why a call ended, when its allocation is over and no worker said. Pure."""

from __future__ import annotations

from jobkit.backend import ENDED, GONE, Answer
from jobkit.processes import describe_exit
from jobkit.store.records import Cause, Report
from jobkit.worker import status


def promises_outcome(answer: Answer) -> bool:
    """Whether the script ended as it only does once an outcome is in the folder."""
    return answer.state == "COMPLETED" or answer.exit_status == status.FAILURE_STORED


def verdict(
    answer: Answer, logged: Cause | None, *, has_started: bool, was_dropped: bool
) -> Report:
    """`was_dropped` says that an element left its array's queue without a trace."""
    cause, message = ENDED[answer.state], ""
    if answer.message:
        message = answer.message
    elif promises_outcome(answer):
        cause, message = (
            Cause.LOST,
            "has no outcome in the folder, and no allocation is left to run it",
        )
    elif logged == Cause.OUT_OF_MEMORY and answer.state in ("FAILED", GONE):
        cause = logged
    elif answer.exit_status in status.CANNOT_WRITE:
        obstacle = status.CANNOT_WRITE[answer.exit_status]
        cause, message = Cause.LOST, f"could not write to its folder: {obstacle}"
    elif answer.exit_status == status.SETUP_FAILED:
        cause, message = Cause.START_FAILURE, "could not start: a setup line failed"
    elif answer.state == "FAILED" and not has_started:
        cause = Cause.START_FAILURE
        # Slurm's reason only repeats the exit status, where the local queue's is the cause.
        reason = "" if answer.nodes else answer.reason
        message = f"could not start: {reason or 'its script failed'}"
    elif answer.state == "FAILED":
        message = describe_exit(-answer.signal or answer.exit_status)
    elif answer.state == GONE and logged in (Cause.TIMEOUT, Cause.NODE_FAILURE, Cause.PREEMPTED):
        cause = logged
    elif answer.state == GONE and was_dropped:
        cause, message = Cause.CANCELLED, "was cancelled before it started"
    elif answer.state == GONE:
        message = "left no outcome, and the scheduler no longer knows it"
    return Report(cause, node=answer.nodes, message=message)
