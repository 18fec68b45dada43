"""This machine as a cluster of one node."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from jobkit.local import machine
from jobkit.placement import NodeType
from jobkit.placement.resources import CPU, GPU, MEMORY
from jobkit.worker.environment import JobEnvironment
from jobkit.worker.runner import JOB_VARIABLE


def node_type(parameters: Mapping[str, Any]) -> NodeType:
    """What `node_resources` declares; else the running task's assignment; else the machine."""
    amounts: dict[str, float] = {
        CPU: machine.cpu_count(),
        GPU: len(parameters.get("visible_gpus") or machine.gpus()),
        MEMORY: os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    }
    if JOB_VARIABLE in os.environ and (job := JobEnvironment()).bundle_index is not None:
        amounts = job.assigned_resources
    return NodeType(
        os.uname().nodename, amounts | parameters.get("node_resources", {}), max_count=1
    )
