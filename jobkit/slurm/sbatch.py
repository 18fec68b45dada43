"""Calling sbatch, and understanding its refusals."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Sequence

from jobkit.errors import FailedSubmissionError, QueueFullError
from jobkit.slurm import commands
from jobkit.slurm.script import Options

_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_GPUS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")
# The variables that may act as defaults, each with the options that it must not override.
_DEFAULTS = {
    "SBATCH_ACCOUNT": ("account",),
    "SBATCH_PARTITION": ("partition",),
    "SBATCH_QOS": ("qos",),
    "SBATCH_RESERVATION": ("reservation",),
    "SBATCH_CONSTRAINT": ("constraint",),
    "SBATCH_TIMELIMIT": ("time",),
    "SBATCH_WCKEY": ("wckey",),
    "SBATCH_CLUSTERS": ("clusters",),
    "SLURM_CLUSTERS": ("clusters",),
    "SBATCH_MEM_PER_NODE": _MEMORY,
    "SBATCH_MEM_PER_CPU": _MEMORY,
    "SBATCH_MEM_PER_GPU": _MEMORY,
    "SBATCH_GRES": _GPUS,
    "SBATCH_GPUS": _GPUS,
    "SBATCH_GPUS_PER_NODE": _GPUS,
}
_FULL = re.compile(
    r"(QOS|Assoc)(Max|Grp)Submit|MaxSubmitJobsPer|Resource temporarily unavailable"
    rf"|MaxJobCount|Unable to create job record|{commands.QUEUE_FULL}"
)
_JOB_ID = re.compile(
    r"^(?:Submitted batch job )?(\d+)(?:;(\S+)| on cluster (\S+))?\s*$", re.MULTILINE
)
_PATIENCE_S = 120.0


class Throttle:
    """Lets a burst through at once, and after that a steady trickle."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst_s = burst / per_second
        self._gap_s = 1 / per_second
        self._busy_until = 0.0
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            self._busy_until = max(self._busy_until, now) + self._gap_s
            delay = self._busy_until - now - self._burst_s
        time.sleep(max(0.0, delay))


_throttle = Throttle(burst=100, per_second=20)


def sbatch(
    arguments: Sequence[str],
    options: Options,
    conf: str | None,
    find: Callable[[], tuple[str, str] | None],
) -> tuple[str, str]:
    """The job's id and cluster. `find` looks for a job whose acceptance was never heard."""
    keep = [name for name, shadows in _DEFAULTS.items() if options.keys().isdisjoint(shadows)]
    words = ["sbatch", "--parsable", "--ignore-pbs", *arguments]
    deadline, pause = time.monotonic() + _PATIENCE_S, 0.5
    while True:
        _throttle.wait()
        status, out, err = commands.run(words, conf, keep)
        if not status:
            return parse_job_id(out, err)
        if _FULL.search(err):
            raise QueueFullError(f"Slurm's queue is full for now: {err.strip()}")
        if not commands.may_pass(err) or time.monotonic() > deadline:
            raise FailedSubmissionError(f"Slurm refused the job: {(err or out).strip()}")
        time.sleep(pause)
        pause = min(pause * 2, 10)
        # If this misses it, the job is there twice, and only the first to claim its calls runs.
        if commands.may_have_acted(err) and (found := find()):
            return found


def parse_job_id(out: str, err: str = "") -> tuple[str, str]:
    matches = _JOB_ID.findall(out)
    if not matches:
        raise FailedSubmissionError(f"sbatch printed no job id:\n{out}{err}".strip())
    job, cluster, cluster_in_words = matches[-1]
    return job, cluster or cluster_in_words
