"""Planning speed beside Ray's autoscaler, packing quality, and dispatch beside random choice.

    python benchmarks/placement.py speed            # needs ray
    python benchmarks/placement.py quality FILE
    python benchmarks/placement.py dispatch

FILE is JSON: {"instances": [{"name", "optimum", "capacity": [...], "items": [[...], ...]}]}.
Times are CPU time, and jobkit's include validating the bundles.
"""

from __future__ import annotations

import argparse
import json
import logging
import time
from collections import Counter
from pathlib import Path
from random import Random
from statistics import mean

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


def random_bundles(count: int, shape_count: int, random: Random) -> list[Bundle]:
    shapes: list[Bundle] = []
    while len(shapes) < shape_count:
        shape: Bundle = {"CPU": random.randint(1, 16), "memory": random.randint(1, 64) * GIB}
        if random.random() < 0.25:
            shape["GPU"] = random.randint(1, 2)
        if shape not in shapes:
            shapes.append(shape)
    return shapes + random.choices(shapes, k=count - shape_count)


def plan_with_jobkit(bundles: list[Bundle]) -> tuple[float, Counter[str]]:
    start = time.process_time()
    result = plan(PlacementGroup(bundles), [NodeType(*entry) for entry in NODE_TYPES.items()])
    return time.process_time() - start, Counter(node.node_type.name for node in result.nodes)


def plan_with_ray(bundles: list[Bundle]) -> tuple[float, Counter[str]]:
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


def capacity(nodes: Counter[str]) -> Resources:
    return Resources.sum(Resources.parse(NODE_TYPES[name]) * count for name, count in nodes.items())


def speed(seeds: int) -> None:
    for count, shape_count in (10_000, 20), (2_000, 500):
        for seed in range(seeds):
            bundles = random_bundles(count, shape_count, Random(seed))
            (ours, our_nodes), (rays, ray_nodes) = plan_with_jobkit(bundles), plan_with_ray(bundles)
            verdict = "no more" if capacity(our_nodes).fits_in(capacity(ray_nodes)) else "MORE"
            print(f"{count} bundles of {shape_count} shapes, seed {seed}: ", end="")
            print(f"{rays / ours:.1f}x faster, {verdict} capacity")
            for name, seconds, nodes in ("jobkit", ours, our_nodes), ("ray", rays, ray_nodes):
                print(f"  {name:6} {seconds:6.3f} s  {nodes.total()} nodes  {capacity(nodes)}")


def quality(file: Path, every: int) -> None:
    def named(amounts: list[int]) -> Bundle:
        return {f"r{kind}": amount for kind, amount in enumerate(amounts)}

    gaps, times = [], []
    for instance in json.loads(file.read_text())["instances"][::every]:
        start = time.process_time()
        group = PlacementGroup([named(item) for item in instance["items"]])
        nodes = len(plan(group, [NodeType("node", named(instance["capacity"]))]).nodes)
        times.append(time.process_time() - start)
        gaps.append(nodes / instance["optimum"] - 1)
        print(f"{instance['name']:20} {nodes:4} of {instance['optimum']:4}  {times[-1]:.2f} s")
    print(
        f"{len(gaps)} instances: {mean(gaps):.2%} above the fewest nodes, {gaps.count(0)} optimal"
    )
    print(f"{mean(times):.2f} s on average, {max(times):.2f} s at most")


def dispatch(waves: int = 200, bundles: int = 16, workers: int = 4) -> None:
    """Each wave has one task for every worker, so with perfect dispatch none would wait."""
    demand = Demand(Resources.parse({"CPU": 1}))
    for policy, random in ("cost", None), ("random", Random(0)):
        targets = [Target(demand.resources * workers, f"node{i}") for i in range(bundles)]
        dispatcher = Dispatcher(targets, random)
        waiting = 0
        start = time.process_time()
        for _ in range(waves):
            for bundle in range(bundles):
                dispatcher.record_load(bundle, queued=0, idle_workers=workers)
            sent = Counter(dispatcher.assign(demand).bundle for _ in range(bundles * workers))
            waiting += sum(max(0, count - workers) for count in sent.values())
        tasks = waves * bundles * workers
        each = (time.process_time() - start) / tasks
        print(
            f"{policy:6} {waiting / tasks:.1%} wait while a worker idles, {each * 1e6:.0f} us each"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("speed")
    command.add_argument("--seeds", type=int, default=1)
    command.set_defaults(run=speed)
    command = commands.add_parser("quality")
    command.add_argument("file", type=Path)
    command.add_argument("--every", type=int, default=1, help="take only every Nth instance")
    command.set_defaults(run=quality)
    commands.add_parser("dispatch").set_defaults(run=dispatch)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
