"""What must hold between parameters."""

from __future__ import annotations

import math
from typing import Any

from jobkit.parameters.directives import gpu_count
from jobkit.placement.resources import CPU, GPU, MEMORY
from jobkit.units import MIB

_EXCLUSIVE = [("mem", "mem_per_cpu", "mem_per_gpu"), ("cpus_per_task", "cpus_per_gpu")]
_MOST_LOCAL_RANKS = 1024  # each is two processes
_SPELLING = {"mem": "mem_gb", "time": "timeout_min"}
# What bundles say instead, so that one executor serves plain jobs, groups and pools.
_SHAPE = (
    *("tasks_per_node", "ntasks", "cpus_per_task", "cpus_per_gpu", "workers", "each"),
    *("gpus_per_node", "gpus_per_task", "gres", "mem_per_gpu"),
)
_MEMORY = ("mem", "mem_per_cpu", "max_mem")
_PLACE = ("partitions", "start_within_min", "max_time")


def reconcile(parameters: dict[str, Any], backend: str) -> dict[str, Any]:
    """Refuse what cannot be honoured, and fill in what follows from the rest."""
    parameters = _for_bundles(parameters)
    if "workers" in parameters or "each" in parameters:
        parameters = _with_room_for_each(parameters)
    for name, spelling in _SPELLING.items():
        if f"max_{name}" in parameters and not parameters.get(name):
            raise ValueError(f"max_{spelling} needs an amount to grow from; set {spelling} too")
    if backend == "slurm":
        return _for_slurm(parameters)
    if backend == "local":
        _check_local(parameters)
    return parameters


def rank_count(parameters: dict[str, Any], backend: str) -> int:
    if "group" in parameters:
        return len(parameters["group"]["bundles"])
    if backend == "debug" or (backend == "slurm" and not parameters["use_srun"]):
        return 1
    evenly = parameters["nodes"] * parameters.get("tasks_per_node", 1)
    return int(parameters.get("ntasks", evenly))


def _for_bundles(parameters: dict[str, Any]) -> dict[str, Any]:
    if "pool" in parameters:
        superseded = {*_SHAPE, *_MEMORY, *_PLACE}
    elif "resources" in parameters or "bundle" in parameters:
        raise ValueError(
            "resources= and bundle= are for tasks in a pool. For a job, set them to None and "
            "use cpus_per_task, gpus_per_node and mem_gb"
        )
    elif "group" in parameters:
        if "nodelist" in parameters:
            raise ValueError("a group's nodes are chosen by label_selectors; set nodelist=None")
        names_memory = any(MEMORY in bundle for bundle in parameters["group"]["bundles"])
        superseded = {*_SHAPE, *(_MEMORY if names_memory else ())}
    else:
        return parameters
    kept = {name: value for name, value in parameters.items() if name not in superseded}
    return kept | {"nodes": 1, "use_srun": True}


def _for_slurm(parameters: dict[str, Any]) -> dict[str, Any]:
    if "partition" in parameters and "partitions" in parameters:
        raise ValueError("give partition or partitions, not both; set the other to None")
    for names in _EXCLUSIVE:
        given = [_SPELLING.get(name, name) for name in names if name in parameters]
        if len(given) > 1:
            raise ValueError(f"Slurm takes only one of {' and '.join(given)}; set {given[0]}=None")
    if "gpus_per_task" in parameters and "ntasks" not in parameters:
        parameters.setdefault("tasks_per_node", 1)  # sbatch wants a task count with it
    if "time" in parameters:
        parameters["time"] = math.ceil(parameters["time"])
    return parameters


def _check_local(parameters: dict[str, Any]) -> None:
    if parameters["nodes"] > 1:
        raise ValueError(
            f"this machine is one node, not {parameters['nodes']}; set local_nodes=1, "
            "and local_tasks_per_node for several ranks"
        )
    if rank_count(parameters, "local") > _MOST_LOCAL_RANKS:
        raise ValueError(f"a local job has at most {_MOST_LOCAL_RANKS} ranks; lower tasks_per_node")
    chosen = parameters.get("visible_gpus")
    if chosen and gpu_count(parameters) > len(chosen):
        raise ValueError(
            f"{gpu_count(parameters)} GPUs are asked for, but visible_gpus is {chosen}"
        )


def _with_room_for_each(parameters: dict[str, Any]) -> dict[str, Any]:
    if "workers" not in parameters:
        raise ValueError(
            "each= is a packed call's share; also set workers=, the allocations to use"
        )
    if (
        max(parameters["nodes"], parameters.get("tasks_per_node", 1), parameters.get("ntasks", 1))
        > 1
    ):
        raise ValueError("a packed call has one rank; set nodes=1 and tasks_per_node=1")
    each = parameters.setdefault("each", {CPU: 1})
    parameters.setdefault("cpus_per_task", max(1, math.ceil(each.get(CPU, 0))))
    if GPU in each and not gpu_count(parameters):
        parameters["gpus_per_node"] = math.ceil(each[GPU])
    if MEMORY in each and parameters.keys().isdisjoint(_EXCLUSIVE[0]):
        calls = parameters["cpus_per_task"] // each.get(CPU, 1)
        parameters["mem"] = math.ceil(each[MEMORY] * max(1, calls) / MIB)
    room = {
        CPU: ("cpus_per_task", parameters["cpus_per_task"]),
        GPU: ("gpus_per_node", gpu_count(parameters)),
        MEMORY: ("mem_gb", parameters.get("mem", 0) * MIB or math.inf),
    }
    for resource, (name, amount) in room.items():
        if each.get(resource, 0) > amount:
            raise ValueError(f"each call needs more {resource} than a worker has; raise {name}")
    return parameters
