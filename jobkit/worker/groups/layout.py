"""Where a group's bundles are, now that the scheduler has picked the machines."""

from __future__ import annotations

import os

from jobkit.placement.admission import Admission, Request
from jobkit.placement.budget import Grant
from jobkit.placement.resources import Resources
from jobkit.slurm import hostlist
from jobkit.store import addresses
from jobkit.store.choices import choices_in
from jobkit.worker import slots
from jobkit.worker.assignment import Assignment
from jobkit.worker.lease import Lease


class MisplacedError(Exception):
    """The allocation is not what the plan asked for."""


class Layout:
    def __init__(self, assignment: Assignment) -> None:
        group = assignment.parameters["group"]
        self.bundles = [Resources.parse(bundle) for bundle in group["bundles"]]
        self.nodes = choices_in(assignment.parameters)[assignment.part.choice].nodes
        on_slurm = assignment.submission.manifest.backend == "slurm"
        granted = _granted_hosts() if on_slurm else [assignment.node]
        # Each planned node on a host of its own is all that the strict strategies need.
        if not len(self.nodes) == len(granted) == len(set(granted)):
            raise MisplacedError(
                f"the group was planned on {len(self.nodes)} distinct nodes, "
                f"but was given {', '.join(granted)}"
            )
        if on_slurm and int(os.environ["SLURM_STEP_NUM_TASKS"]) != len(granted):
            raise MisplacedError("srun must start one process on each node; check srun_args")
        self.node = granted.index(os.environ["SLURMD_NODENAME"]) if on_slurm else 0
        self.node_of = {b: node for node, (bundles, _) in enumerate(self.nodes) for b in bundles}
        self.hosts = [granted[self.node_of[bundle]] for bundle in range(len(self.bundles))]
        self.grants = self._admit(*self.nodes[self.node])
        self._addresses = addresses.folder_of(assignment.submission, assignment.attempt)

    def _admit(self, bundles: list[int], total: dict[str, float]) -> dict[int, Grant]:
        """Each of this node's bundles, with its GPUs among those that the node was given."""
        admission = Admission(Resources.parse(total), on_one_node=True)
        request = Request(tuple(self.bundles[bundle] for bundle in bundles), "STRICT_PACK")
        admission.request(request)
        grants = admission.acquire(request)
        assert grants, "the plan's own total holds its bundles"
        return dict(zip(bundles, grants, strict=True))

    def seat(self, lease: Lease, bundle: int, grant: Grant) -> Lease:
        """The lease, with what `JobEnvironment` tells a function that runs in a bundle."""
        return lease._replace(
            resources=grant.resources.amounts(),
            bundle=bundle,
            hosts=self.hosts,
            addresses=self._addresses,
        )


def shares_a_gpu(grant: Grant) -> bool:
    """Slurm's own ways to divide a GPU. It chooses the device, which no budget counts."""
    return not grant.resources.units.keys().isdisjoint(("shard", "mps"))


def confine_to(grant: Grant) -> None:
    # Where Slurm does not set it, as for AMD's GPUs, those that it granted count from 0.
    count = max(grant.gpus, default=-1) + 1
    gpus = os.environ.setdefault(slots.GPU_VARIABLE, ",".join(map(str, range(count))))
    slots.confine_to(grant)
    if shares_a_gpu(grant):
        os.environ[slots.GPU_VARIABLE] = gpus


def _granted_hosts() -> list[str]:
    count = int(os.environ.get("SLURM_HET_SIZE", 0))
    suffixes = [f"_HET_GROUP_{component}" for component in range(count)] or [""]
    lists = (os.environ[f"SLURM_JOB_NODELIST{suffix}"] for suffix in suffixes)
    return [host for listed in lists for host in hostlist.expand(listed)]
