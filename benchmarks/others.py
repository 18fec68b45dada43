"""The benchmarks that also run by themselves, with options of their own."""

from benchmarks.harness import Bench


def run(bench: Bench) -> None:
    bench.script("steps.py")
    bench.script("placement.py", "speed")
    for cluster in ("local", "slurm"):
        bench.script("pool.py", "--cluster", cluster)
    for part in ("imports", "ls", "display"):
        bench.script("cli.py", part)
