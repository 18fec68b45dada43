"""Starting, disturbing and stopping a cluster."""

import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tests.cluster import processes
from tests.cluster.config import NODES, write_config
from tests.cluster.ports import reserve_ports
from tests.cluster.requirements import SYSTEM_PATH
from tests.waiting import wait_until

_USABLE = ("idle", "mixed", "allocated")
_BOOT_NODE = """
hostname "$1"
mount --bind hosts /etc/hosts
mount -t tmpfs tmpfs node-local
exec slurmd -D -N "$1"
"""


class Cluster:
    """A handle with no state but its folder, so that any process can drive the same cluster."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.conf = self.folder / "slurm.conf"
        self.node_local = self.folder / "node-local"  # Each node has an empty one of its own.
        # Not this process's environment, which a test may have filled with traps.
        self.environment = {"PATH": SYSTEM_PATH, "SLURM_CONF": str(self.conf)}

    def up(self, *conf_lines: str, accounting: bool = True) -> None:
        """Returns once every node is idle. `conf_lines` add to slurm.conf or replace its lines."""
        self.folder.mkdir(parents=True)
        try:
            ports, guard = reserve_ports()
            with guard:
                write_config(self.folder, ports, conf_lines, accounting)
                self._start("ports", "sleep", "infinity", keep_open=[guard.fileno()])
            self._start_munge()
            if accounting:
                self._start_database()
                self.start_accounting()
            self.start_controller()
            self.start_nodes(*NODES)
        except BaseException:
            self.down()
            raise

    def down(self) -> None:
        """Kills every job and daemon. The folder stays, for its logs."""
        self._stop("slurmctld")
        for node in NODES:
            self.cut_power(node)
        for daemon in ("slurmdbd", "mariadbd", "munged", "ports"):
            self._stop(daemon)

    def run(self, *command: str | Path) -> str:
        """The stripped output of a command that must succeed."""
        done = self.attempt(*command)
        if done.returncode:
            raise RuntimeError(f"{command} exited with {done.returncode}: {done.stderr}")
        return done.stdout.strip()

    def attempt(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        """Runs in the cluster's folder, which is thus where a bare `sbatch` leaves its logs."""
        return subprocess.run(
            command,
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def sbatch(self, shell_code: str, *options: str) -> str:
        return self.run("sbatch", "--parsable", *options, "--wrap", shell_code)

    def state(self, job_id: str) -> str:
        """What the controller says of one allocation; empty if it knows of none."""
        return self.attempt("squeue", "-hr", "-tall", "-o%T", "-j", job_id).stdout.strip()

    def wait_for_state(self, job_id: str, state: str, timeout: float = 120) -> None:
        wait_until(lambda: self.state(job_id) == state, timeout, f"job {job_id} to be {state}")

    def preempt(self, job_id: str) -> None:
        """Takes the nodes of a job running in `scavenge` or `graceful`, and gives them back."""
        if nodes := self.run("squeue", "-h", "-o%N", "-j", job_id):  # it may just have ended
            self.sbatch("true", "--partition=urgent", "--exclusive", f"--nodelist={nodes}")

    def cancel_jobs_in(self, folder: Path) -> None:
        """Cancels the jobs whose script, log or working directory is in `folder`."""
        rows = self.run("squeue", "-h", "-O", "ArrayJobID:|,Command:/|,STDOUT:/|,WorkDir:/")
        if ids := {row.partition("|")[0] for row in rows.splitlines() if f"{folder}/" in row}:
            self.attempt("scancel", *ids)  # Fails for a job that has just ended.

    def start_controller(self) -> None:
        self._start("slurmctld", "slurmctld", "-D")
        self._wait_for_success("sinfo")

    def stop_controller(self) -> None:
        """Lets it save its state. Running jobs carry on."""
        self._stop("slurmctld", signal.SIGTERM)

    def restart_controller(self) -> None:
        self.stop_controller()
        self.start_controller()

    def start_accounting(self) -> None:
        self._start("slurmdbd", "env", f"MYSQL_UNIX_PORT={self.folder}/db/sock", "slurmdbd", "-D")
        self._wait_for_success("sacctmgr", "list", "cluster")

    def stop_accounting(self) -> None:
        self._stop("slurmdbd")

    def start_nodes(self, *nodes: str) -> None:
        """Boots nodes, also after `fail_node`, and returns once they can take jobs."""
        for node in nodes:
            boot = ("sh", "-ec", _BOOT_NODE, "sh", node)
            self._start(node, *boot, under=("unshare", "--uts", "--mount"))
            self.attempt("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")

        def ready() -> bool:
            rows = self.run("sinfo", "-hN", "-o%N %T").splitlines()
            return all({f"{node} {state}" for state in _USABLE} & set(rows) for node in nodes)

        wait_until(ready, what=f"{nodes} to register; see {self.folder}/log")

    def fail_node(self, node: str) -> None:
        """Cuts a node's power, and spares the controller the minutes it would take to notice."""
        self.cut_power(node)
        # Drained too, or an answer that was under way would bring the dead node back into service.
        for state in ("DRAIN", "DOWN"):
            self.run("scontrol", "update", f"NodeName={node}", f"State={state}", "Reason=power cut")

    def cut_power(self, node: str) -> None:
        """Kills all that runs on a node, and tells the controller nothing."""
        for pid in processes.marked(self._mark(node)):
            with suppress(FileNotFoundError):  # It ended with the one before.
                processes.end_node(pid)

    def _start_munge(self) -> None:
        self.run("mungekey", "--create", "--keyfile=munge.key")
        self._start(
            "munged",
            *("munged", "--foreground", "--force", f"--key-file={self.folder}/munge.key"),
            f"--socket={self.folder}/run/munge.sock",
            f"--pid-file={self.folder}/run/munged.pid",
            f"--seed-file={self.folder}/run/munged.seed",
        )
        self._wait_for_success("munge", "--no-input", "--socket=run/munge.sock")

    def _start_database(self) -> None:
        # It has no accounts; the folder's mode keeps other users out.
        data = self.folder / "db"
        data.mkdir(mode=0o700)
        options = [
            *("--no-defaults", "--user=root"),
            # Servers that share a temporary folder delete each other's files at start.
            *(f"--datadir={data}", f"--tmpdir={data}"),
            *("--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=8M"),
        ]
        # Without the system tables slurmdbd runs, but reads every user's limits as 0.
        self.run("mariadb-install-db", *options, "--skip-test-db")
        private = ("--skip-grant-tables", "--skip-networking", f"--socket={data}/sock")
        self._start("mariadbd", "mariadbd", *options, *private)
        self._wait_for_success("mariadb-admin", "--no-defaults", f"--socket={data}/sock", "ping")

    def _start(
        self, daemon: str, *command: str, under: Sequence[str] = (), keep_open: Sequence[int] = ()
    ) -> None:
        # Marked after `under` has run, so that a node's mark is never seen outside its namespace.
        with open(self.folder / "log" / f"{daemon}.out", "a") as log:
            subprocess.run(
                [*under, "env", self._mark(daemon), "setsid", "--fork", *command],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=keep_open,
                check=True,
            )

    def _stop(self, daemon: str, how: signal.Signals = signal.SIGKILL) -> None:
        processes.end(lambda: processes.marked(self._mark(daemon)), how)

    def _mark(self, daemon: str) -> str:
        return f"TEST_CLUSTER_DAEMON={self.folder / daemon}"

    def _wait_for_success(self, *command: str) -> None:
        wait_until(
            lambda: self.attempt(*command).returncode == 0,
            what=f"{command} to succeed; see {self.folder}/log",
        )
