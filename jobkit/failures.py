"""The error that a failed job raises, and what it says."""

from __future__ import annotations

import contextlib
import functools
import types
from concurrent.futures import CancelledError
from concurrent.futures import TimeoutError as FuturesTimeoutError
from typing import Any, cast

from jobkit import errors
from jobkit.errors import FailedJobError, UncompletedJobError
from jobkit.store.records import NO_RANK, Cause, Manifest, Report
from jobkit.units import MIB, format_duration, format_size
from jobkit.worker.dumping import rebuild_exception

_CLASSES = {
    Cause.EXCEPTION: FailedJobError,
    Cause.CRASH: errors.JobCrashedError,
    Cause.TIMEOUT: errors.JobTimeoutError,
    Cause.OUT_OF_MEMORY: errors.JobOutOfMemoryError,
    Cause.CANCELLED: errors.JobCancelledError,
    Cause.NODE_FAILURE: errors.NodeFailureError,
    Cause.PREEMPTED: errors.JobPreemptedError,
    Cause.DEPENDENCY: errors.DependencyError,
    Cause.NEVER_SUBMITTED: errors.NeverSubmittedError,
}
_HAPPENED = {
    Cause.TIMEOUT: "timed-out",
    Cause.OUT_OF_MEMORY: "ran out of memory",
    Cause.CANCELLED: "was cancelled",
    Cause.NODE_FAILURE: "lost its node",
    Cause.PREEMPTED: "was preempted and not requeued",
}
# These would end a loop, or pass for the wait's own timeout.
_NEVER_IMPERSONATED = (
    *(StopIteration, StopAsyncIteration, TimeoutError, FuturesTimeoutError, CancelledError),
)


def what_happened(report: Report) -> str:
    """Such as `ran out of memory`, to follow the job's name."""
    return report.message or _HAPPENED.get(report.cause, "was stopped, and could not be requeued")


def headline(subject: str, report: Report, manifest: Manifest) -> str:
    part = f"{'bundle' if manifest.is_group else 'rank'} {report.rank}"
    names_part = manifest.ranks > 1 and report.attempt and report.rank != NO_RANK
    who = f"{subject}, {part}," if names_part else subject
    where = f"on {report.node}" if report.node else ""
    when = f"after {format_duration(report.seconds)}" if report.seconds else ""
    circumstances = " ".join(filter(None, (where, when)))
    return f"{who} {what_happened(report)}" + (f" ({circumstances})" if circumstances else "")


def advice(report: Report, parameters: dict[str, Any]) -> str:
    if report.cause == Cause.OUT_OF_MEMORY:
        asked = parameters.get("mem", 0) * MIB
        amounts = [(asked, "asked"), (report.peak_memory, "used")]
        facts = ", ".join(f"{format_size(size)} {word}" for size, word in amounts if size)
        in_bundle = not asked and parameters.keys() & {"group", "pool"}
        remedy = "Give its bundle more memory." if in_bundle else "Retry with a larger mem_gb."
        return f"{facts and facts + '. '}{remedy}"
    if report.cause == Cause.TIMEOUT and "pool" in parameters:
        return "Reserve a pool with a larger timeout_min, and retry(pool=that)."
    if report.cause == Cause.TIMEOUT and report.resumable:
        return "Its checkpoint is kept, and retry() continues from it."
    if report.cause == Cause.TIMEOUT:
        return "Retry with a larger timeout_min, or loop with jobkit.steps so that it can resume."
    return ""


def build_error(cause: Cause, message: str, original: BaseException | None) -> UncompletedJobError:
    """An error that is also an instance of the original's class, where that class allows."""
    error: UncompletedJobError = _CLASSES.get(cause, UncompletedJobError)(message)
    if isinstance(original, Exception) and not isinstance(original, _NEVER_IMPERSONATED):
        with contextlib.suppress(Exception):  # final classes, and clashing layouts
            error = _impersonate(original, message)
    error.__cause__ = original
    return error


def _impersonate(original: Exception, message: str) -> Any:
    joint = _joint_class(cast("Any", type(original)))
    state = vars(original) | {"_remote": (message, original)}
    error = rebuild_exception(joint, original.args, state)
    for kind in type(original).__mro__[:-2]:
        for name, field in vars(kind).items():
            # Such as an OSError's errno.
            if isinstance(field, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    setattr(error, name, getattr(original, name))
    return error


@functools.cache
def _joint_class(kind: type[Exception]) -> type[FailedJobError]:
    members = {
        "__module__": FailedJobError.__module__,
        "__str__": lambda self: self._remote[0],
        "__reduce__": lambda self: (build_error, (Cause.EXCEPTION, *self._remote)),
    }
    # A job that waits for a failed job raises one of these itself.
    bases = (kind,) if issubclass(kind, FailedJobError) else (FailedJobError, kind)
    return type(FailedJobError.__name__, bases, members)
