"""Large sweeps, beside Parsl, dask-jobqueue and `ProcessPoolExecutor`."""

from benchmarks.cases import sweeps as cases
from benchmarks.harness import Bench, duration, heading, row
from jobkit.units import format_size


def run(bench: Bench) -> None:
    heading("Packed sweeps", "Work", "Peer", "jobkit", "Result", "Target")
    sides = [(library, "slurm", 10_000) for library in ("parsl", "dask", "jobkit")]
    parsl, dask, ours = (s["seconds"] for s in bench.medians(cases.trivial_calls, sides, 3))
    peers = f"Parsl {duration(parsl)}, dask-jobqueue {duration(dask)}"
    ratio = f"{min(parsl, dask) / ours:.3g}x"
    row("10,000 trivial calls on two CPUs of Slurm", peers, duration(ours), ratio, "6x")

    sides = [(library, "local", 100_000) for library in ("process_pool", "jobkit")]
    pool, small = bench.medians(cases.trivial_calls, sides, 3)
    peer = f"`ProcessPoolExecutor` {duration(pool['seconds'])}"
    ratio = f"{pool['seconds'] / small['seconds']:.3g}x"
    row("100,000 calls locally, every result stored", peer, _describe(small), ratio, "2x")

    large = bench.sample(cases.trivial_calls, "jobkit", "local", 1_000_000)
    growth = f"{large['seconds'] / small['seconds']:.3g} times as long"
    row("1,000,000 calls", "", _describe(large), growth, "linear, 500 MB, 2,000 files")

    one, four = (s["ratio"] - 1 for s in bench.medians(cases.makespan, [(1,), (4,)], 1))
    excess = f"{one:.1%} in one worker, {four:.1%} in four"
    row("400 calls of 10 to 500 ms on 8 slots, over the ideal makespan", "", "", excess, "10%")

    reopened = duration(bench.sample(cases.reopen)["seconds"])
    row("a new process reopens 100,000 calls and counts their states", "", reopened, "", "1 s")

    counts = bench.sample(cases.queries_while_waiting, delay_s=0)
    rates = ", ".join(f"{count:g} {name}" for name, count in counts.items())
    row("a minute of waiting on 10,000 jobs, after the first", "", rates, "", "6 commands")


def _describe(sample: dict[str, float]) -> str:
    memory = format_size(sample["memory"])
    return f"{duration(sample['seconds'])}, {memory} in the client, {sample['files']:,} files"
