"""What `scontrol show job` says about why a job is being stopped."""

from __future__ import annotations

import math
import os
import re
import time

from jobkit.backend import ENDED, Standing
from jobkit.slurm import commands
from jobkit.store.records import Cause
from jobkit.units import MIB, parse_minutes, parse_size

# A state that a later Slurm adds must not pass for a cancel.
_ENDING = {"COMPLETING", "STAGE_OUT", *ENDED}


def parse_standing(text: str, restarts: int) -> Standing:
    # Free text may look like fields. The name comes before these, and the rest after them.
    text = text.partition(" UserId=")[2]
    fields: dict[str, str] = dict(reversed(re.findall(r"(\w+)=(\S*)", text)))
    return _state(fields, restarts)._replace(
        memory=parse_size(fields.get("MinMemoryNode", 0)) / MIB,
        minutes=_minutes(fields["TimeLimit"], math.inf),
    )


def _state(fields: dict[str, str], restarts: int) -> Standing:
    was_preempted = fields.get("PreemptTime", "None") != "None"
    if int(fields["Restarts"]) > restarts:
        return Standing(Cause.PREEMPTED if was_preempted else Cause.REQUEUED, True, True)
    if fields["JobState"] not in _ENDING:
        return Standing(Cause.PREEMPTED if was_preempted else None, seconds_left=_left(fields))
    # While its processes are being killed a job is COMPLETING, whatever it will be afterwards.
    if was_preempted:
        return Standing(Cause.PREEMPTED, is_ending=True)
    by_reason = {"TimeLimit": Cause.TIMEOUT, "NodeDown": Cause.NODE_FAILURE}
    return Standing(by_reason.get(fields["Reason"], Cause.CANCELLED), is_ending=True)


def _left(fields: dict[str, str]) -> float:
    return (_minutes(fields["TimeLimit"], math.inf) - _minutes(fields["RunTime"], 0)) * 60


def _minutes(text: str, otherwise: float) -> float:
    """A time may be a word: UNLIMITED, or INVALID if this node's clock is behind."""
    return parse_minutes(text) if text[0].isdigit() else otherwise


def seconds_left(allocation: str) -> float:
    """For a job that does not know its own limit, as when that is the partition's."""
    status, text, _ = commands.run(["scontrol", "--oneliner", "show", "job", allocation], None)
    if not status:
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        return parse_standing(text, restarts).seconds_left
    # A container may have no scontrol, but from 23.02 on it has this.
    return float(os.environ.get("SLURM_JOB_END_TIME", math.inf)) - time.time()
