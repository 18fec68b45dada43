"""How well a node type suits what it would host."""

from __future__ import annotations

import math
from typing import NamedTuple

from jobkit.placement.node_type import NodeType
from jobkit.placement.recovery import Health
from jobkit.placement.resources import GPU, MEMORY, ONE, Resources
from jobkit.units import GIB


class Rank(NamedTuple):
    """Compared in order, and higher wins. The first four fields are the fit."""

    wastes_no_gpu_node: bool
    kinds_in_use: int
    least_use: float
    mean_use: float
    recovery: float
    priority: int
    recency: float


_DEFEATS = {
    "wastes_no_gpu_node": "its GPUs would sit idle",
    "kinds_in_use": "it would use fewer kinds of resources than {winner}",
    "least_use": "the bundles fill {winner} better",
    "mean_use": "the bundles fill {winner} better",
    "recovery": "it recently failed to start in time",
    "priority": "{winner} fits as well and has a higher priority",
    "recency": "it failed to start more recently than {winner}",
}


def rank(node_type: NodeType, load: Resources, health: Health) -> Rank:
    capacity = node_type.resources.units
    # The cube favours a full node over a large one; the capacity, the larger of two full ones.
    use = {
        name: total / ONE * (load.units.get(name, 0) / total) ** 3
        for name, total in capacity.items()
    }
    # Counted in bytes, memory alone would decide the mean.
    comparable = (value / GIB if name == MEMORY else value for name, value in use.items())
    return Rank(
        wastes_no_gpu_node=GPU not in capacity or GPU in load.units,
        kinds_in_use=len(load.units),
        least_use=min(use.values()),
        mean_use=math.fsum(comparable) / len(use),
        recovery=health.recovery,
        priority=node_type.priority,
        recency=health.recency,
    )


def why_lower(losing: Rank, winning: Rank, winner: str) -> str:
    for criterion, lost, won in zip(Rank._fields, losing, winning, strict=True):
        if lost < won:
            return _DEFEATS[criterion].format(winner=winner)
        if lost > won:
            return f"{winner} suited the group better as a whole"
    return f"it ties with {winner}, which is listed first"
