"""Every kind of operation, small and ten times larger, and again on a slow file system."""

from benchmarks.cases import width as cases
from benchmarks.harness import Bench, duration, heading, row
from jobkit.units import format_size

DELAY_S = 0.002
SIZES = {
    cases.separate_submissions: "Lone jobs: 1,000 and 10,000 locally, 10 and 100 on Slurm",
    cases.pending_array: "A pending array: 1,000 and 10,000 calls",
    cases.packed_sweep: "A packed sweep: 10,000 and 100,000 calls, of which 1% fail",
    cases.large_data: "An array as argument and result: 100 MB and 1 GB",
    cases.long_log: "A log: 10 MB and 100 MB",
    cases.many_ranks: "Ranks: 6 and 64",
}
COLUMNS = (
    "Small",
    "Large",
    "Growth",
    "Small, slow files",
    "File operations",
    "Slurm commands",
    "Memory",
)


def run(bench: Bench) -> None:
    for case, title in SIZES.items():
        heading(title, "Operation", "On", *COLUMNS)
        for cluster in ("local", "slurm"):
            runs = [(1, 0), (10, 0), (1, DELAY_S)]
            samples = [bench.sample(case, cluster, scale, delay_s=delay) for scale, delay in runs]
            for operation in samples[0]:
                small, large, slow = (sample[operation] for sample in samples)
                row(
                    *(operation, cluster, duration(small["seconds"]), duration(large["seconds"])),
                    f"{large['seconds'] / small['seconds']:.1f}x",
                    duration(slow["seconds"]),
                    *(
                        f"{small[n]:,} / {large[n]:,}"
                        for n in ("file operations", "Slurm commands")
                    ),
                    format_size(large["memory"]),
                )
