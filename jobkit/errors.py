"""What can go wrong, with a class for each thing that users would handle differently."""

from concurrent.futures import CancelledError


class UncompletedJobError(RuntimeError):
    """The job ended without a value. The base of every error that `result` raises for a job."""


class FailedJobError(UncompletedJobError):
    """The function raised. Where its class allows, this is also an instance of that class."""


class JobTimeoutError(UncompletedJobError):
    """The job reached its time limit. A wait's own timeout is the built-in `TimeoutError`."""


class JobOutOfMemoryError(UncompletedJobError):
    """The job was killed for using more memory than it asked for."""


class JobCancelledError(UncompletedJobError, CancelledError):
    """The job was cancelled, through jobkit or from outside."""


class JobPreemptedError(UncompletedJobError):
    """The job was preempted, and the site did not let it run again."""


class JobCrashedError(UncompletedJobError):
    """The function's process died: by a signal, or by exiting without a result."""


class NodeFailureError(UncompletedJobError):
    """A node failed under the job, and the job was not requeued."""


class DependencyError(UncompletedJobError):
    """A job that was passed as an argument ended without a value."""


class NeverSubmittedError(UncompletedJobError):
    """The call was stored, but no scheduler ever accepted it."""


class UnreadableResultError(UncompletedJobError):
    """The value is stored, but this process cannot unpickle it. Asking again tries again."""


class FailedSweepError(FailedJobError):
    """Several calls of a sweep failed. The message groups them by cause."""


class FailedSubmissionError(RuntimeError):
    """The scheduler refused a submission, or could not be reached."""


class QueueFullError(FailedSubmissionError):
    """A submit limit is reached for now. The same submission may be accepted later."""


class SchedulerError(RuntimeError):
    """A command to the scheduler failed."""


class CodeChangedError(RuntimeError):
    """A key holds results that other code computed."""
