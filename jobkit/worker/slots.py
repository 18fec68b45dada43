"""A packed worker's allocation, divided into a share for each call that runs at once."""

from __future__ import annotations

import math
import os
from typing import Any

from jobkit.placement.budget import Budget, Grant
from jobkit.placement.resources import CPU, GPU, MEMORY, Resources, thread_count
from jobkit.units import MIB

GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"


def visible_gpus() -> list[str]:
    return [gpu for gpu in os.environ.get(GPU_VARIABLE, "").split(",") if gpu]


def divide(parameters: dict[str, Any]) -> list[Grant]:
    each = Resources.parse(parameters["each"])
    total = {
        CPU: parameters["cpus_per_task"],
        GPU: max(len(visible_gpus()), math.ceil(each.amount(GPU))),
        MEMORY: parameters.get("mem", 0) * MIB or each.amount(MEMORY) * parameters["cpus_per_task"],
    }
    budget = Budget(Resources.parse(total))
    return list(iter(lambda: budget.acquire(each), None))


def confine_to(grant: Grant) -> None:
    """Show this process its share. It is bookkeeping: nothing stops it from taking more."""
    if gpus := visible_gpus():
        os.environ[GPU_VARIABLE] = ",".join(gpus[gpu] for gpu in grant.gpus if gpu < len(gpus))
    os.environ.setdefault("OMP_NUM_THREADS", str(thread_count(grant.resources)))
