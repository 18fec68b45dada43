"""The debug backend: a call runs in this process, when someone asks for its outcome."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jobkit.backend import Answer, FolderBackend, Watched
from jobkit.errors import SchedulerError
from jobkit.helpers.variables import environment_variables
from jobkit.local.backend import new_job_id
from jobkit.local.tee import copying_output
from jobkit.store.ledger import Ledger
from jobkit.store.records import Cause, Part
from jobkit.store.submission import Submission
from jobkit.worker import context, upstream
from jobkit.worker.context import CALL_VARIABLE
from jobkit.worker.execution import Execution
from jobkit.worker.lease import Lease
from jobkit.worker.runner import JOB_VARIABLE, announce


@dataclass(frozen=True)
class Debug(FolderBackend):
    is_remote = False

    def script(self, submission: Submission, part: Part) -> str:
        return "# Debug jobs run in the process that asks for their results.\n"

    def start(self, submission: Submission, part: Part, after: Sequence[str]) -> Part:
        return part._replace(job=new_job_id())

    def poll(self, watched: Mapping[str, Watched], *, thorough: bool) -> dict[str, Answer]:
        return dict.fromkeys(watched, Answer("PENDING", reason="NotAskedFor"))

    def preempt(self, allocation: str) -> None:
        raise SchedulerError("a debug job cannot be preempted; rehearse with cluster='local'")


def run_here(ledger: Ledger, call: int) -> BaseException | None:
    """Run a call to its end, and give what it raised, with its frames for a post-mortem."""
    submission, job_id = ledger.submission, ledger.job_id(call)
    upstream.forget()
    cause, number = Cause.STOPPED, 0
    with environment_variables(**{JOB_VARIABLE: "", CALL_VARIABLE: call}):
        while cause == Cause.STOPPED:
            attempt = f"{job_id}.{number}.{os.getpid()}"
            lease = Lease(submission.path, range(call, call + 1), attempt, job_id, number, job_id)
            announce(lease)
            execution = Execution(submission, context.new_flags())
            with copying_output(*(submission.log(job_id, 0, stream) for stream in ("out", "err"))):
                _, cause, entry = execution.run(lease, call)
            number += 1
    if isinstance(execution.error, KeyboardInterrupt):
        raise execution.error  # an interrupt stops the wait, and the call can be asked for again
    ledger.events.end(call, cause, entry)
    return execution.error
