"""How long `jobkit ls` and a notebook's display take, and importing jobkit beside submitit.

    python benchmarks/cli.py imports                  # needs submitit
    python benchmarks/cli.py ls [--sweeps 1000] [--calls 5]
    python benchmarks/cli.py display [--calls 1000000]

Each figure is the best of several runs. CPU time is given too, for machines that are busy.
"""

from __future__ import annotations

import argparse
import operator
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit

import jobkit

RUNS = 15
TIMED = """
import time
wall, cpu = time.perf_counter(), time.process_time()
{}
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def report(label: str, timings: list[tuple[float, ...]]) -> None:
    wall, cpu = map(min, zip(*timings, strict=True))
    print(f"{label:<44}{wall * 1000:8.1f} ms{cpu * 1000:8.1f} ms of CPU")


def time_statement(statement: str) -> tuple[float, ...]:
    """In a new interpreter, whose own start is not counted."""
    output = subprocess.check_output([sys.executable, "-c", TIMED.format(statement)])
    return tuple(map(float, output.split()))


def time_command(*words: str) -> tuple[float, ...]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = time.perf_counter(), cpu()
    subprocess.run([sys.executable, "-m", "jobkit", *words], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - before[0], cpu() - before[1]


def imports(folder: str, _: argparse.Namespace) -> None:
    for package in ("jobkit", "submitit"):
        bare = f"import {package}"
        usable = f"{bare}; {package}.AutoExecutor({folder!r}, cluster='local')"
        for label, statement in ((bare, bare), (f"{bare}, and make an AutoExecutor", usable)):
            report(label, [time_statement(statement) for _ in range(RUNS)])


def ls(folder: str, arguments: argparse.Namespace) -> None:
    # The debug backend leaves the same records as any other, and needs no cluster.
    executor, calls = jobkit.DebugExecutor(folder), arguments.calls or 5
    for number in range(arguments.sweeps):
        key = f"sweep-{number}" if number % 2 else None
        executor.map_array(operator.neg, range(calls), key=key).wait()
    for options in ([], ["--json"]):
        label = " ".join(["jobkit ls", *options]) + f", {arguments.sweeps:,} sweeps of {calls}"
        report(label, [time_command("ls", folder, *options) for _ in range(5)])


def display(folder: str, arguments: argparse.Namespace) -> None:
    calls = arguments.calls or 1_000_000
    divisors = (number % 1000 for number in range(calls))  # one call in a thousand fails
    executor = jobkit.LocalExecutor(folder)
    sweep = executor.map_array(operator.truediv, range(calls), divisors, workers=1).wait()
    seconds = min(timeit.repeat(sweep._repr_html_, number=1, repeat=5))
    print(f"{sweep!r}: {len(sweep._repr_html_()):,} characters of HTML in {seconds * 1000:.0f} ms")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (imports, ls, display)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--calls", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as bytecode:
        # An installed package is compiled, and a checkout must not be timed while compiling.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        benchmarks[arguments.benchmark](folder, arguments)
