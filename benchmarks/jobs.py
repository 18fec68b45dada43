"""Everyday work, beside submitit."""

from benchmarks.cases import jobs as cases
from benchmarks.harness import Bench, duration, heading, row
from jobkit.units import format_size

# What is timed, its case and arguments, how many samples, and the ratio to reach.
WORK = [
    ("the function returns, until `result()` does", cases.result_latency, (), 9, 10),
    ("local `submit` to `result`", cases.local_round_trip, (), 7, 6),
    ("the process is killed, until the error is raised", cases.kill_latency, (), 3, 15),
    (
        "`map_array` of 1,000 calls sharing 2 MB in a closure",
        cases.shared_payload,
        ("closure",),
        3,
        20,
    ),
    ("the same, as an argument", cases.shared_payload, ("argument",), 3, 20),
    ("20 `submit` calls in a loop", cases.submit_loop, (), 3, 10),
    ("`done()` on each of 1,000 pending jobs", cases.done_on_pending, (), 5, 20),
    ("an array of 200 trivial calls, end to end", cases.array, ("slurm", 200, {}), 3, 1.6),
    ("40 trivial calls locally", cases.array, ("local", 40, {}), 3, 8),
]


def run(bench: Bench) -> None:
    heading("Beside submitit", "Work", "submitit", "jobkit", "Ratio", "Target")
    for work, case, arguments, repeats, target in WORK:
        sides = [("submitit", *arguments), ("jobkit", *arguments)]
        if arguments[:1] == ("slurm",):
            sides.append(("jobkit", "slurm", 200, {"use_srun": False}))
        peer, *ours = bench.medians(case, sides, repeats)
        labels = [(work, target), ("the same, with `use_srun=False`", 2)]
        for sample, (label, reach) in zip(ours, labels, strict=False):
            ratio = peer["seconds"] / sample["seconds"]
            row(label, _describe(peer), _describe(sample), f"{ratio:.3g}x", f"{reach}x")


def _describe(sample: dict[str, float]) -> str:
    text = duration(sample["seconds"])
    if "bytes" in sample:
        text += f", {format_size(sample['bytes'])}, {sample['files']:,} files"
    return text
