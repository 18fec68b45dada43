"""Large sweeps, beside Parsl, dask-jobqueue and `ProcessPoolExecutor`."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Sample
from benchmarks.tables import LINEAR, Row, Table, by_name, duration, figure, speedup, target
from jobkit.units import format_size


def packed_on_slurm(bench: Bench) -> Iterator[Row]:
    sides = [(library, "slurm", 10_000) for library in ("parsl", "dask", "jobkit")]
    parsl, dask, ours = (s["seconds"] for s in bench.medians("sweeps.trivial_calls", sides, 3))
    yield (
        "10,000 trivial calls on two CPUs of Slurm",
        f"Parsl {duration(parsl)}, dask-jobqueue {duration(dask)}",
        duration(ours),
        *speedup(min(parsl, dask), ours, 6),
    )


def packed_locally(bench: Bench) -> Iterator[Row]:
    def cost(sample: Sample) -> str:
        memory = format_size(sample["memory"])
        return f"{duration(sample['seconds'])}, {memory} in the client, {sample['files']:,} files"

    sides = [(library, "local", 100_000) for library in ("process_pool", "jobkit")]
    pool, small = bench.medians("sweeps.trivial_calls", sides, 3)
    yield (
        "100,000 calls locally, every result stored",
        f"`ProcessPoolExecutor` {duration(pool['seconds'])}",
        cost(small),
        *speedup(pool["seconds"], small["seconds"], 2),
    )
    large = bench.sample("sweeps.trivial_calls", "jobkit", "local", 1_000_000)
    time, memory = (large[name] / small[name] for name in ("seconds", "memory"))
    is_met = max(time, memory) <= 10 * LINEAR and large["memory"] < 500e6 and large["files"] < 2000
    growth = f"{figure(time)}x the time, {figure(memory)}x the memory"
    yield "1,000,000 calls", "", cost(large), growth, target("linear, 500 MB, 2,000 files", is_met)
    display = f"{duration(large['display seconds'])}, {large['display characters']:,} characters"
    yield "their display in a notebook", "", display


def makespan(bench: Bench) -> Iterator[Row]:
    one, four = (bench.sample("sweeps.makespan", workers)["ratio"] - 1 for workers in (1, 4))
    work = "400 calls of 10 to 500 ms on 8 slots, over the ideal makespan"
    excess = f"{one:.1%} in one worker, {four:.1%} in four"
    yield work, "", "", excess, target("10%", max(one, four) <= 0.1)


def reopen(bench: Bench) -> Iterator[Row]:
    seconds = bench.sample("sweeps.reopen", 100_000)["seconds"]
    work = "a new process reopens 100,000 calls and counts their states"
    yield work, "", duration(seconds), "", target("1 s", seconds < 1)


def queries_while_waiting(bench: Bench) -> Iterator[Row]:
    counts = bench.sample("sweeps.queries_while_waiting", 60, delay_s=0)
    cost = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    work = "a minute of waiting on 10,000 jobs, after the first"
    yield work, "", cost, "", target("6 commands", counts["Slurm commands"] <= 6)


TABLE = Table(
    "Packed sweeps",
    ("Work", "Peer", "jobkit", "Result", "Target"),
    by_name(packed_on_slurm, packed_locally, makespan, reopen, queries_while_waiting),
)
