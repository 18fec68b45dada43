"""Planning, beside Ray's autoscaler and known optima. Times are CPU time."""

import json
import logging
import time
from collections import Counter
from pathlib import Path
from random import Random
from statistics import mean

import measuring

from jobkit.placement import NodeType, PlacementGroup, Resources, plan
from jobkit.placement.dispatch import Dispatcher, Target
from jobkit.placement.task import Demand
from jobkit.units import GIB

Bundle = dict[str, float]

NODE_TYPES: dict[str, Bundle] = {
    "small": {"CPU": 16, "memory": 64 * GIB},
    "large": {"CPU": 64, "memory": 256 * GIB},
    "gpu": {"CPU": 32, "memory": 256 * GIB, "GPU": 4},
}


def _random_bundles(count: int, shape_count: int, random: Random) -> list[Bundle]:
    shapes: list[Bundle] = []
    while len(shapes) < shape_count:
        shape: Bundle = {"CPU": random.randint(1, 16), "memory": random.randint(1, 64) * GIB}
        if random.random() < 0.25:
            shape["GPU"] = random.randint(1, 2)
        if shape not in shapes:
            shapes.append(shape)
    return shapes + random.choices(shapes, k=count - shape_count)


def _plan_with_jobkit(bundles: list[Bundle]) -> tuple[float, Counter[str]]:
    start = time.process_time()
    result = plan(PlacementGroup(bundles), [NodeType(*entry) for entry in NODE_TYPES.items()])
    return time.process_time() - start, Counter(node.node_type.name for node in result.nodes)


def _plan_with_ray(bundles: list[Bundle]) -> tuple[float, Counter[str]]:
    from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
    from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
    from ray.autoscaler.v2.utils import ResourceRequestUtil

    logging.getLogger("ray").setLevel(logging.ERROR)
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs={
            name: NodeTypeConfig(name, 0, len(bundles), resources=resources)
            for name, resources in NODE_TYPES.items()
        },
        resource_requests=ResourceRequestUtil.group_by_count(
            [ResourceRequestUtil.make(bundle) for bundle in bundles]
        ),
    )
    start = time.process_time()
    reply = ResourceDemandScheduler().schedule(request)
    seconds = time.process_time() - start
    assert not reply.infeasible_resource_requests
    return seconds, Counter({launch.instance_type: launch.count for launch in reply.to_launch})


def _capacity(nodes: Counter[str]) -> Resources:
    return Resources.sum(Resources.parse(NODE_TYPES[name]) * count for name, count in nodes.items())


def beside_ray(count: int, shape_count: int) -> dict[str, float]:
    """jobkit's time includes validating the bundles."""
    bundles = _random_bundles(count, shape_count, Random(0))
    (ours, our_nodes), (rays, ray_nodes) = _plan_with_jobkit(bundles), _plan_with_ray(bundles)
    is_no_larger = _capacity(our_nodes).fits_in(_capacity(ray_nodes))
    return {"jobkit": ours, "ray": rays, "is_no_larger": is_no_larger}


def _planned_nodes(items: list[list[int]], capacity: list[int]) -> int:
    def named(amounts: list[int]) -> Bundle:
        return {f"r{kind}": amount for kind, amount in enumerate(amounts)}

    group = PlacementGroup([named(item) for item in items])
    return len(plan(group, [NodeType("node", named(capacity))]).nodes)


def quality(file: str) -> dict[str, float]:
    """The file is JSON: {"instances": [{"optimum": 6, "capacity": [...], "items": [[...]]}]}."""
    gaps, times = [], []
    for instance in json.loads(Path(file).read_text())["instances"]:
        start = time.process_time()
        nodes = _planned_nodes(instance["items"], instance["capacity"])
        times.append(time.process_time() - start)
        gaps.append(nodes / instance["optimum"] - 1)
    return {"instances": len(gaps), "gap": mean(gaps), "slowest": max(times)}


def _can_pack(items: list[list[int]], rooms: list[list[int]]) -> bool:
    """By trying every way."""
    if not items:
        return True
    for place, room in enumerate(rooms):
        left = [free - amount for free, amount in zip(room, items[0], strict=True)]
        is_worth_trying = min(left) >= 0 and room not in rooms[:place]
        if is_worth_trying and _can_pack(items[1:], [*rooms[:place], left, *rooms[place + 1 :]]):
            return True
    return False


def small_groups(count: int) -> dict[str, float]:
    random, capacity, optimal = Random(0), [100] * 3, 0
    for _ in range(count):
        items = [[random.randint(5, 60) for _ in capacity] for _ in range(random.randint(8, 12))]
        optimal += not _can_pack(items, [capacity] * (_planned_nodes(items, capacity) - 1))
    return {"optimal": optimal}


def simulated_dispatch(waves: int = 200, bundles: int = 16, workers: int = 4) -> dict[str, float]:
    """Each wave has one task for every worker, so with perfect dispatch none would wait."""
    demand, shares = Demand(Resources.parse({"CPU": 1})), {}
    for policy, random in ("cost", None), ("random", Random(0)):
        targets = [Target(demand.resources * workers, f"node{i}") for i in range(bundles)]
        dispatcher = Dispatcher(targets, random)
        waiting = 0
        for _ in range(waves):
            for bundle in range(bundles):
                dispatcher.record_load(bundle, queued=0, idle_workers=workers)
            sent = Counter(dispatcher.assign(demand).bundle for _ in range(bundles * workers))
            waiting += sum(max(0, count - workers) for count in sent.values())
        shares[policy] = waiting / (waves * bundles * workers)
    return shares


if __name__ == "__main__":
    measuring.run_case(globals())
