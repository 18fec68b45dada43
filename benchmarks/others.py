"""The targets for checkpoints, placement and the command line."""

import importlib.util
from collections.abc import Iterator

from benchmarks.harness import Bench
from benchmarks.tables import Row, Table, by_name, duration, figure, speedup, target
from jobkit.units import format_size

BACKENDS = {"local": "locally", "slurm": "on Slurm"}


def idle_step(bench: Bench) -> Iterator[Row]:
    seconds = bench.sample("steps.idle_step")["seconds"]
    files = bench.sample("steps.idle_step_files", delay_s=0)["file operations"]
    cost = f"{duration(seconds)}, {files} file operations"
    is_met = seconds < 1e-6 and not files
    yield "a step of `steps` with nothing due", cost, target("1 µs, none", is_met)


def large_save(bench: Bench) -> Iterator[Row]:
    size = 10**9
    for kind in ["arrays", "tensors"] if importlib.util.find_spec("torch") else ["arrays"]:
        sample = bench.sample("steps.large_save", kind, size)
        yield (
            f"saving 1 GB of {kind}, against a plain write and fsync",
            f"{figure(sample['ratio'])}x; memory grows by {format_size(sample['growth'])}",
            target("1.3x, no copy", sample["ratio"] <= 1.3 and sample["growth"] < size / 20),
        )


def nodes_back(bench: Bench) -> Iterator[Row]:
    for partition, how in ("scavenge", "without grace time"), ("graceful", "with 20 s of grace"):
        worst = max(bench.sample("steps.nodes_back", partition)["seconds"] for _ in range(3))
        work = f"preemption {how}, from the save until the node is free"
        yield work, f"{duration(worst)} at most", target("2 s", worst <= 2)


def planning(bench: Bench) -> Iterator[Row]:
    for bundles, shapes, reach in (10_000, 20, 10), (2_000, 500, 2):
        sample = bench.sample("placement.beside_ray", bundles, shapes)
        ratio, verdict = speedup(sample["ray"], sample["jobkit"], reach)
        capacity = "no more" if sample["is_no_larger"] else "more"
        yield (
            f"planning {bundles:,} bundles of {shapes} shapes",
            f"{duration(sample['jobkit'])}, against Ray's {duration(sample['ray'])}: {ratio}, "
            f"with {capacity} capacity",
            f"{verdict}; {target('no more', sample['is_no_larger'])}",
        )


def fewest_nodes(bench: Bench) -> Iterator[Row]:
    optimal = bench.sample("placement.small_groups", 200)["optimal"]
    work = "200 random groups of 8 to 12 bundles"
    yield work, f"{optimal} take the fewest nodes", target("all", optimal == 200)


def packing_quality(bench: Bench) -> Iterator[Row]:
    if not (file := bench.options.instances):
        yield "packing published instances", "not run: it needs `--instances FILE`"
        return
    sample = bench.sample("placement.quality", str(file.resolve()))
    yield (
        f"packing {sample['instances']} published instances",
        f"{sample['gap']:.2%} more nodes than the fewest, in {duration(sample['slowest'])} at most",
        target("1.5%, 1 s", sample["gap"] <= 0.015 and sample["slowest"] <= 1),
    )


def warm_pool(bench: Bench) -> Iterator[Row]:
    for cluster, where in BACKENDS.items():
        sample = bench.sample("pool.round_trips", cluster)
        cost = "; ".join(
            f"{pace} {duration(median)}, 95% within {duration(high)}"
            for pace, (median, high) in sample.items()
        )
        is_met = all(median < 0.05 for median, _ in sample.values())
        yield f"a task in a warm pool {where}, `submit` to `result`", cost, target("50 ms", is_met)


def dispatch(bench: Bench) -> Iterator[Row]:
    cost, random = (bench.sample("pool.uneven_tasks", rule) for rule in ("cost", "random"))
    yield (
        f"200 uneven tasks in a pool, which need {duration(cost['ideal'])}",
        f"{duration(cost['seconds'])} by cost, {duration(random['seconds'])} by random choice",
    )
    waiting = bench.sample("placement.simulated_dispatch")
    yield (
        "simulated tasks that wait while a worker idles",
        f"{waiting['cost']:.1%} by cost, {waiting['random']:.1%} by random choice",
    )


def imports(bench: Bench) -> Iterator[Row]:
    for work, statement, share in (
        ("`import jobkit`", "import {0}", 0.5),
        ("the same, and an `AutoExecutor`", "import {0}; {0}.AutoExecutor('logs', 'local')", None),
    ):
        sides = [(statement.format(library),) for library in ("jobkit", "submitit")]
        ours, peer = (side["seconds"] for side in bench.medians("startup.statement", sides, 9))
        verdict = target("half", ours <= share * peer) if share else ""
        yield work, f"{duration(ours)}, against submitit's {duration(peer)}", verdict


def ls(bench: Bench) -> Iterator[Row]:
    for command, seconds in bench.sample("startup.ls", 1000).items():
        yield f"`{command}` on 1,000 sweeps", duration(seconds), target("1 s", seconds < 1)


TABLE = Table(
    "Checkpoints, placement and the command line",
    ("Work", "Result", "Target"),
    by_name(idle_step, large_save, nodes_back)
    | by_name(planning, fewest_nodes, packing_quality, warm_pool, dispatch)
    | by_name(imports, ls),
)
