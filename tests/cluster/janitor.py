"""Takes down a test run's clusters and removes its folder, however the run ends.

Every pytest process holds a shared lock in the run's folder. The janitor, out of reach of Ctrl-C,
waits for the exclusive one, which the kernel grants even if those processes were killed.
"""

import fcntl
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.cluster import Cluster


@contextmanager
def new_run_folder() -> Iterator[Path]:
    # Under /tmp, because sockets need short paths and a user who is not root must get in.
    folder = Path(tempfile.mkdtemp(prefix="jobkit-tests-", dir="/tmp"))
    folder.chmod(0o755)
    with using(folder):
        janitor = subprocess.Popen(
            [sys.executable, "-m", __name__, folder],
            cwd=Path(__file__).parents[2],
            start_new_session=True,
        )
        yield folder
    janitor.wait()


@contextmanager
def using(folder: Path, lock: int = fcntl.LOCK_SH) -> Iterator[None]:
    with open(folder / "in-use", "a+") as file:
        fcntl.lockf(file, lock)  # Unlike flock, not inherited by a fork that outlives its test.
        yield


if __name__ == "__main__":
    run_folder = Path(sys.argv[1])
    with using(run_folder, fcntl.LOCK_EX):
        for conf in run_folder.glob("*/slurm.conf"):
            Cluster(conf.parent).down()
        shutil.rmtree(run_folder)
