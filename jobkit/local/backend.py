"""This machine as a backend."""

from __future__ import annotations

import os
import random
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jobkit import script
from jobkit.backend import Answer, Restart, Standing, Watched
from jobkit.errors import FailedSubmissionError, SchedulerError
from jobkit.local import connection, machine
from jobkit.local.shell import PARENT_VARIABLE
from jobkit.parameters import gpu_count
from jobkit.placement.resources import CPU, GPU
from jobkit.store.choices import choices_in
from jobkit.store.records import WORKERS, Cause, Part
from jobkit.store.submission import Submission
from jobkit.variables import inheritable
from jobkit.worker import stops


def this_site() -> str:
    return f"{os.uname().nodename}:{connection.default_folder()}"


def new_job_id() -> str:
    # Not the global generator, which users seed.
    return str(random.SystemRandom().randrange(10**11, 10**12))


class Local(NamedTuple):
    site: str  # a host, and its queue's folder

    @property
    def is_remote(self) -> bool:
        return False

    def script(self, submission: Submission, part: Part) -> str:
        head = "#!/bin/bash\njobkit_allocation=$1 jobkit_restarts=$2\nset --\n"
        return head + script.body(submission.path, submission.manifest, part)

    def start(self, submission: Submission, part: Part, after: Sequence[str]) -> Part:
        parameters = part.grown(submission.manifest.parameters)
        part = part._replace(job=new_job_id(), site=self.site)
        variables = inheritable() | {connection.FOLDER_VARIABLE: self._folder}
        if "cpus_per_task" in parameters and part.kind != WORKERS:
            variables.setdefault("OMP_NUM_THREADS", str(parameters["cpus_per_task"]))
        cpus = parameters.get("cpus_per_task", 1) * submission.manifest.ranks
        gpus = gpu_count(parameters) or len(parameters.get("visible_gpus", []))
        if submission.manifest.is_group:
            ((_, total),) = choices_in(parameters)[0].nodes
            cpus, gpus = int(total.get(CPU, 1)), int(total.get(GPU, 0))
        request = {
            "submission": submission.path,
            "script": submission.save_script(part, self.script(submission, part)),
            "cwd": submission.manifest.cwd,
            "variables": variables,
            "umask": _umask(submission),
            "parent": os.environ.get(PARENT_VARIABLE),
            "after": after,
            "parallelism": part.size if part.kind == WORKERS else parameters["array_parallelism"],
            "cpus": cpus,
            "limit_s": parameters.get("time", 0) * 60,
            "lead_s": stops.lead_s(parameters),
            "warning": stops.warning_signal(parameters),
            **_gpu_request(gpus, parameters),
        }
        try:
            self._ask("start", part.allocations(), request)
        except SchedulerError as error:
            raise FailedSubmissionError(str(error)) from None
        return part

    def find(self, submission: Submission, part: Part) -> Part | None:
        job = self._ask("find", submission.script(part))
        return part._replace(job=job, site=self.site) if job else None

    def poll(self, watched: Mapping[str, Watched], *, thorough: bool) -> dict[str, Answer]:
        return {name: Answer(*fields) for name, fields in self._ask("poll", [*watched]).items()}

    def cancel(self, allocations: Sequence[str]) -> None:
        self._ask("cancel", allocations)

    def preempt(self, allocation: str) -> None:
        self._ask("preempt", allocation)

    def standing(self, allocation: str, restarts: int) -> Standing:
        cause, *rest = self._ask("standing", allocation)
        return Standing(cause and Cause(cause), *rest)

    def requeue(self, allocation: str, restart: Restart) -> None:
        self._ask("requeue", allocation, restart.after)

    @property
    def _folder(self) -> str:
        return self.site.partition(":")[2]

    def _ask(self, method: str, *arguments: Any) -> Any:
        host = self.site.partition(":")[0]
        if host != os.uname().nodename:
            raise SchedulerError(f"this job is in the local queue of {host}, so ask there")
        return connection.ask(self._folder, method, *arguments)


def _gpu_request(wanted: int, parameters: dict[str, Any]) -> dict[str, Any]:
    chosen = [str(gpu) for gpu in parameters.get("visible_gpus", [])]
    usable = chosen or (machine.gpus() if wanted else [])
    if wanted > len(usable):
        message = f"the job asks for {wanted} GPUs, and runs with the {len(usable)} on this machine"
        warnings.warn(message, stacklevel=2)
    return {"gpus": min(wanted, len(usable)), "usable_gpus": usable}


def _umask(submission: Submission) -> int:
    # Reading it with `os.umask` would change it for other threads.
    return ~os.stat(submission.events).st_mode & 0o777
