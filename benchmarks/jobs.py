"""Everyday work, beside submitit."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Sample
from benchmarks.tables import Case, Row, Table, by_name, duration, speedup, target
from jobkit.units import format_size

LIBRARIES = ("submitit", "jobkit")


def _row(work: str, peer: Sample, ours: Sample, reach: float) -> Row:
    seconds = peer["seconds"], ours["seconds"]
    return work, *map(duration, seconds), *speedup(*seconds, reach)


def _comparison(work: str, case: str, *arguments: object, repeats: int, reach: float) -> Case:
    sides = [(library, *arguments) for library in LIBRARIES]
    return lambda bench: [_row(work, *bench.medians(f"jobs.{case}", sides, repeats), reach)]


def shared_payload(bench: Bench) -> Iterator[Row]:
    for way, work in (
        ("closure", "`map_array` of 1,000 calls sharing 2 MB in a closure"),
        ("argument", "the same, as an argument"),
    ):
        sides = [(library, way) for library in LIBRARIES]
        peer, ours = bench.medians("jobs.shared_payload", sides, 3)
        yield _row(work, peer, ours, 20)
        stored = (f"{format_size(side['bytes'])}, {side['files']:,} files" for side in (peer, ours))
        is_small = ours["bytes"] < 5e6 and ours["files"] < 20
        yield "what that stores", *stored, "", target("5 MB, 20 files", is_small)


def slurm_array(bench: Bench) -> Iterator[Row]:
    sides = [(library, "slurm", 200, {}) for library in LIBRARIES]
    sides.append(("jobkit", "slurm", 200, {"use_srun": False}))
    peer, ours, without_srun = bench.medians("jobs.array", sides, 3)
    yield _row("an array of 200 trivial calls, end to end", peer, ours, 1.6)
    yield _row("the same, with `use_srun=False`", peer, without_srun, 2)


CASES = {
    "result_latency": _comparison(
        "the function returns, until `result()` does", "result_latency", repeats=9, reach=10
    ),
    "local_round_trip": _comparison(
        "local `submit` to `result`", "local_round_trip", repeats=7, reach=6
    ),
    "kill_latency": _comparison(
        "the process is killed, until the error is raised", "kill_latency", repeats=3, reach=15
    ),
    "submit_loop": _comparison("20 `submit` calls in a loop", "submit_loop", repeats=3, reach=10),
    "done_on_pending": _comparison(
        "`done()` on each of 1,000 pending jobs", "done_on_pending", repeats=5, reach=20
    ),
    "local_array": _comparison(
        "40 trivial calls locally", "array", "local", 40, {}, repeats=3, reach=8
    ),
    **by_name(slurm_array, shared_payload),
}
TABLE = Table("Beside submitit", ("Work", *LIBRARIES, "Ratio", "Target"), CASES)
