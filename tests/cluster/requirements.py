"""What a machine needs to host the cluster."""

import os
import shutil
from pathlib import Path

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = ("bindfs", "mariadbd", "munged", "sbatch", "slurmctld", "slurmd", "slurmdbd")


def unmet_requirement() -> str | None:
    if os.geteuid() == 0 and all(shutil.which(name, path=SYSTEM_PATH) for name in _PROGRAMS):
        return None
    packages = Path(__file__).with_name("debian-packages.txt").read_text().split()
    return (
        f"the test cluster needs root and `apt-get install {' '.join(packages)}`; "
        "as root, ./run-tests installs them"
    )
