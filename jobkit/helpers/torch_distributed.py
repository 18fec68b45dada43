"""What `torch.distributed` needs to connect the ranks of a job. torch itself is not imported."""

import os
import string
import zlib

from jobkit.worker.environment import JobEnvironment

# Each is the upper-case name of an attribute of TorchDistributedEnvironment.
TORCH_VARIABLES = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
)
_PORTS = range(20_000, 32_768)  # Linux gives those above to outgoing connections.


class TorchDistributedEnvironment:
    """This rank's place in the job. A `MASTER_PORT` that is already set is kept.

    >>> TorchDistributedEnvironment().export()
    >>> torch.distributed.init_process_group(backend="nccl")
    """

    def __init__(self) -> None:
        job = JobEnvironment()
        self.master_addr = job.hostnames[0]
        self.master_port = int(os.environ.get("MASTER_PORT") or _port_for(job.job_id))
        self.rank = job.global_rank
        self.world_size = job.num_tasks
        self.local_rank = job.local_rank
        self.local_world_size = job.num_tasks // job.num_nodes

    def export(
        self, set_cuda_visible_devices: bool = True, overwrite: bool = False
    ) -> "TorchDistributedEnvironment":
        """Sets the variables of torch's `env://` method, and leaves this rank one of its GPUs.

        Without `overwrite`, a variable that already holds another value is an error.
        """
        variables = {name: str(getattr(self, name.lower())) for name in TORCH_VARIABLES}
        for name, value in variables.items():
            if not overwrite and os.environ.get(name, value) != value:
                raise RuntimeError(
                    f"{name} is already set to {os.environ[name]!r}, and this rank needs "
                    f"{value!r}. Use export(overwrite=True), or submit inside clean_env()."
                )
        os.environ.update(variables)
        if set_cuda_visible_devices:
            # Chosen among the visible ones: without device cgroups, the others are other jobs'.
            gpus = os.environ.get("CUDA_VISIBLE_DEVICES", str(self.local_rank)).split(",")
            os.environ["CUDA_VISIBLE_DEVICES"] = gpus[self.local_rank % len(gpus)]
        return self


def _port_for(job_id: str) -> int:
    """The same on every rank. Neighbouring jobs, which tend to share a node, never collide."""
    stem = job_id.rstrip(string.digits)
    number = int(job_id.removeprefix(stem) or 0)
    return _PORTS[(zlib.crc32(stem.encode()) + number) % len(_PORTS)]
