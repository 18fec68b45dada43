"""Whether this machine belongs to a Slurm cluster."""

import functools
import os
import shutil

from jobkit.slurm import commands

_USUAL_CONFIGURATION = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")


def is_available() -> bool:
    """A cluster that is down is still there: jobs must never end up on its login node."""
    sbatch = shutil.which("sbatch")
    if sbatch is None:
        return False
    if "SLURM_CONF" in os.environ or any(map(os.path.exists, _USUAL_CONFIGURATION)):
        return True
    return _finds_configuration(sbatch)


@functools.cache
def _finds_configuration(sbatch: str) -> bool:
    """The commands may just be installed, as on a laptop. This asks nothing of a controller."""
    output = commands.run([sbatch, "--version"], None)
    return "Could not establish a configuration source" not in output.err
