"""The environment that a job inherits."""

import os

# They say how to reach Slurm, and nothing about the job that this process may be running in.
_CONFIGURATION = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS"}
_OF_THE_PARENT_JOB = ("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_", "JOBKIT_JOB", "JOBKIT_CALL")


def describes_parent_job(name: str) -> bool:
    return name.startswith(_OF_THE_PARENT_JOB) and name not in _CONFIGURATION


def inheritable() -> dict[str, str]:
    """This process's environment, without what would make a new job pass for the present one."""
    return {name: value for name, value in os.environ.items() if not describes_parent_job(name)}
