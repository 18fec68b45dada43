"""Calls of every kind, on a real cluster that keeps breaking, with a client that keeps dying.

    python -m tests.soak [--calls 2000] [--seed 0]

Every call must end with its right value or its true error: none lost, none hung, and none
completed twice. The seed fixes the order of the faults, but not the timing.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import jobkit
from jobkit.script import PACKAGE_HOME
from tests import soak_client
from tests.cluster import Cluster
from tests.cluster.config import NODES
from tests.waiting import wait_until

_PATIENCE_S = 240  # without any call ending


class Faults:
    def __init__(self, cluster: Cluster, home: Path, calls: int, seed: int) -> None:
        self.done: Counter[str] = Counter()
        self._cluster, self._home = cluster, home
        self._random = random.Random(seed)
        self._command = [sys.executable, "-m", soak_client.__name__, str(calls)]
        self._deck: list[str] = []
        self.client = self._start_client()

    def inject(self) -> None:
        names = [name for name in dir(self) if name.startswith("fault_")]
        self._deck = self._deck or self._random.sample(names, len(names))
        name = self._deck.pop()
        with contextlib.suppress(IndexError):  # nothing runs that it could strike
            getattr(self, name)()
            self.done[name.removeprefix("fault_")] += 1

    def fault_preempt(self) -> None:
        self._cluster.preempt(self._running("--partition=scavenge,graceful"))

    def fault_requeue(self) -> None:
        self._cluster.attempt("scontrol", "requeue", "Incomplete", self._running())

    def fault_suspend(self) -> None:
        job = self._running()
        self._cluster.attempt("scontrol", "suspend", job)
        time.sleep(3)
        self._cluster.attempt("scontrol", "resume", job)

    def fault_kill_runner(self) -> None:
        os.kill(self._worker()[0], signal.SIGKILL)

    def fault_kill_supervisor(self) -> None:
        os.kill(self._worker()[1], signal.SIGKILL)

    def fault_restart_controller(self) -> None:
        self._cluster.restart_controller()

    def fault_restart_accounting(self) -> None:
        self._cluster.stop_accounting()
        time.sleep(2)
        self._cluster.start_accounting()

    def fault_fail_node(self) -> None:
        node = self._random.choice(NODES)
        self._cluster.fail_node(node)
        self._cluster.start_nodes(node)

    def fault_kill_client(self) -> None:
        self.client.kill()
        self.client.wait()
        self.client = self._start_client()

    def _start_client(self) -> subprocess.Popen[bytes]:
        variables = {"SLURM_CONF": str(self._cluster.conf), "PYTHONPATH": PACKAGE_HOME}
        return subprocess.Popen(self._command, cwd=self._home, env=os.environ | variables)

    def _running(self, *filters: str) -> str:
        jobs = self._cluster.run("squeue", "-hr", "-tR", "-o%i", *filters).split()
        return self._random.choice(sorted(jobs))

    def _worker(self) -> tuple[int, int]:
        """A runner that one of this soak's calls has named, and its supervisor."""
        found = []
        for path in (self._home / "pids").iterdir():
            with contextlib.suppress(OSError):
                if os.fsencode(self._home) in Path(f"/proc/{path.name}/cmdline").read_bytes():
                    stat = Path(f"/proc/{path.name}/stat").read_text()
                    found.append((int(path.name), int(stat.rpartition(")")[2].split()[1])))
        return self._random.choice(sorted(pair for pair in found if pair[1] > 1))


def soak(cluster: Cluster, home: Path, calls: int, seed: int, gap_s: float = 3) -> Counter[str]:
    """The faults that struck. Raises `AssertionError` if any call ended wrongly."""
    for name in ("pids", "runs"):
        (home / name).mkdir()
    faults = Faults(cluster, home, calls, seed)
    try:
        ended, ended_at = 0, time.monotonic()
        while faults.client.poll() is None:
            time.sleep(gap_s)
            # The last few calls get peace, or a long one might never see its end.
            if ended < 0.95 * calls:
                with contextlib.suppress(ProcessLookupError):
                    faults.inject()
            if (count := len(os.listdir(home / "runs"))) > ended:
                ended, ended_at = count, time.monotonic()
            assert time.monotonic() < ended_at + _PATIENCE_S, cluster.run("squeue")
    finally:
        faults.client.kill()
    assert faults.client.wait() == 0, "the client found a call that ended wrongly"
    wait_until(lambda: not cluster.run("squeue", "-h"), timeout=120, what="an empty queue")
    assert all(sweep.done() for sweep in jobkit.open(home / "logs").sweeps())
    return faults.done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    home = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"working in {home}, which is kept")
    cluster = Cluster(home / "cluster")
    cluster.up()
    os.environ["SLURM_CONF"] = str(cluster.conf)
    try:
        print("every call ended rightly, through", dict(soak(cluster, home, **vars(arguments))))
    finally:
        cluster.down()


if __name__ == "__main__":
    main()
