"""Causes that Slurm gives only in a job's log."""

from jobkit.slurm.commands import may_pass
from jobkit.store.logs import read_tail
from jobkit.store.records import Cause

_PHRASES = {
    "exceeded memory limit": Cause.OUT_OF_MEMORY,
    "oom-kill event": Cause.OUT_OF_MEMORY,
    "oom_kill event": Cause.OUT_OF_MEMORY,
    "Out Of Memory": Cause.OUT_OF_MEMORY,
    "DUE TO TIME LIMIT": Cause.TIMEOUT,
    "DUE TO PREEMPTION": Cause.PREEMPTED,
    "DUE TO JOB REQUEUE": Cause.REQUEUED,
    "DUE TO NODE FAILURE": Cause.NODE_FAILURE,
}
_NOT_LAUNCHED = ("srun: error: Unable to confirm allocation", "srun: error: Unable to create step")
_MOST_LAUNCHES = 10


def cause_in_log(path: str, offset: int) -> Cause | None:
    """The last cause that Slurm wrote past `offset`. The function's own output does not count."""
    for line in reversed(read_tail(path, offset, lines=200).splitlines()):
        if "slurmstepd" in line or "srun:" in line or "] error: " in line:
            for phrase, cause in _PHRASES.items():
                if phrase in line:
                    return cause
    return None


def may_launch_again(path: str) -> bool:
    """Whether srun has just given up, before it started anything, for want of the controller."""
    lines = read_tail(path, lines=5 * _MOST_LAUNCHES).splitlines()
    missed = [line.startswith(_NOT_LAUNCHED) and may_pass(line) for line in lines]
    return any(missed[-2:]) and lines[-1].startswith("srun:") and sum(missed) < _MOST_LAUNCHES
