"""What a function can learn about the job that it runs in."""

from __future__ import annotations

import json
import math
import os
from functools import cache

from jobkit.paths import JobPaths
from jobkit.slurm import hostlist
from jobkit.store.submission import Submission
from jobkit.worker import context, interrupts, job_clock
from jobkit.worker.context import CALL_VARIABLE
from jobkit.worker.lease import Lease
from jobkit.worker.runner import JOB_VARIABLE


class JobEnvironment:
    """The running job. It also works in the processes that the function starts."""

    def __init__(self) -> None:
        if JOB_VARIABLE not in os.environ:
            raise RuntimeError("JobEnvironment() describes a running job, and this is not one")
        self._lease = Lease(**json.loads(os.environ[JOB_VARIABLE]))
        self._call = int(os.environ[CALL_VARIABLE])
        self._submission = Submission.at(self._lease.submission)

    def __repr__(self) -> str:
        return (
            f"<JobEnvironment {self.job_id} on {self.hostname}: "
            f"rank {self.global_rank} of {self.num_tasks}, attempt {self.attempt}>"
        )

    @property
    def cluster(self) -> str:
        return self._submission.manifest.backend

    @property
    def job_id(self) -> str:
        """The same as the client's `job.job_id`."""
        return self._lease.job_id or f"{self._submission.id}_{self._call}"

    @property
    def raw_job_id(self) -> str:
        """The scheduler's own number for the allocation, which differs between array elements."""
        return self._slurm("JOB_ID") or self._lease.allocation

    @property
    def array_job_id(self) -> str | None:
        array, _, element = self.job_id.partition("_")
        return array if element else None

    @property
    def array_task_id(self) -> str | None:
        """The call's place among those submitted with it, even in a split sweep or a retry."""
        submission, call = self._submission, self._call
        while submission.manifest.has_origins:
            name, call = submission.origins[call]
            submission = submission.sibling(name)
        return str(call) if "_" in self.job_id or submission.manifest.calls > 1 else None

    @property
    def hostname(self) -> str:
        return os.uname().nodename

    @property
    def hostnames(self) -> list[str]:
        if self._submission.manifest.is_group:
            return list(dict.fromkeys(self.bundle_hosts))
        if self.bundle_index is not None:  # a task in a pool has just the node that it runs on
            return [self.bundle_hosts[self.bundle_index]]
        return hostlist.expand(self._slurm("JOB_NODELIST")) or [self.hostname]

    @property
    def num_nodes(self) -> int:
        return len(self.hostnames)

    @property
    def node(self) -> int:
        if self.bundle_index is not None:
            return self.hostnames.index(self.bundle_hosts[self.bundle_index])
        return int(self._slurm("NODEID") or 0)

    @property
    def num_tasks(self) -> int:
        return self._lease.ranks

    @property
    def global_rank(self) -> int:
        return self._lease.rank

    @property
    def local_rank(self) -> int:
        if self.bundle_index is not None:
            return self.bundle_hosts[: self.global_rank].count(self.bundle_hosts[self.bundle_index])
        return int(self._slurm("LOCALID") or self.global_rank)

    @property
    def paths(self) -> JobPaths:
        return JobPaths(self._submission, self._call, self.job_id, self.global_rank)

    @property
    def assigned_resources(self) -> dict[str, float]:
        """This call's bundle, or its share of one or of a packed allocation, or else its CPUs."""
        cpus = self._submission.manifest.parameters.get("cpus_per_task", 1)
        return {"CPU": cpus} if self._lease.resources is None else dict(self._lease.resources)

    @property
    def bundle_index(self) -> int | None:
        """The bundle that this runs in, or None outside a group or a pool."""
        return self._lease.bundle

    @property
    def bundle_hosts(self) -> list[str]:
        """The host of each bundle."""
        return list(self._lease.hosts)

    def publish_address(self, port: int, name: str = "", *, host: str | None = None) -> None:
        """Tell the other bundles of a port that this one has bound, by default on its own host."""
        from jobkit.worker.groups import rendezvous

        rendezvous.publish(self._lease, port, name, host)

    def wait_for_address(
        self, bundle: int, name: str = "", *, timeout: float | None = 600
    ) -> tuple[str, int]:
        """The host and port that a bundle publishes. It raises if that bundle ends without."""
        from jobkit.worker.groups import rendezvous

        return rendezvous.wait_for(self._lease, bundle, name, timeout)

    @property
    def attempt(self) -> int:
        """How many attempts came before this one."""
        return self._lease.number

    @property
    def stop_requested(self) -> bool:
        """Whether the time limit is near, or the job is being preempted or cancelled."""
        current = context.current()
        return bool(current and current.flags[context.STOP])

    def time_left(self) -> float:
        """Seconds until the time limit, or infinity where there is none."""
        return max(0.0, self._deadline - job_clock.now())

    def requeue(self) -> None:
        """End this attempt and run the call again. Inside `steps`, the step finishes first."""
        current = context.current()
        if current is None:
            raise RuntimeError("requeue() works only in the process that runs the job's function")
        if current.uses_steps:
            from jobkit.worker.stepping import session

            session.of(current).requeue()
        else:
            current.flags[context.STOP] = 1
            interrupts.save_and_stop(current)

    @property
    def _deadline(self) -> float:
        if self._lease.deadline is not None:
            return self._lease.deadline
        return _deadline_in_slurm(self._lease.allocation) if self.cluster == "slurm" else math.inf

    def _slurm(self, name: str) -> str:
        return os.environ.get(f"SLURM_{name}", "") if self.cluster == "slurm" else ""


@cache
def _deadline_in_slurm(allocation: str) -> float:
    from jobkit.slurm.standing import seconds_left

    return seconds_left(allocation) + job_clock.now()
