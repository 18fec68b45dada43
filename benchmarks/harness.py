"""Runs each sample in a fresh process and a fresh folder, on an idle cluster."""

import compileall
import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.cluster import Cluster
from tests.waiting import wait_until

Sample = dict[str, float]


class Bench:
    def __init__(self, cluster: Cluster, scratch: Path) -> None:
        self._cluster = cluster
        self._scratch = scratch

    def sample(self, case: Callable, *arguments: object, delay_s: float | None = None) -> Sample:
        """`delay_s` counts file operations, and adds that much to each."""
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as home:
            variables = {
                **os.environ,
                "SLURM_CONF": str(self._cluster.conf),
                "JOBKIT_LOCAL_QUEUE": f"{home}/queue",
                "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            }
            if delay_s is not None:
                variables["PYTHONPATH"] = str(Path(__file__).with_name("instrument"))
                variables |= {"BENCHMARK_FOLDER": f"{home}/logs", "BENCHMARK_DELAY_S": str(delay_s)}
            # As a script, so that its functions travel by value, as those of a notebook do.
            script = sys.modules[case.__module__].__file__
            command = [sys.executable, script, case.__name__, json.dumps(arguments)]
            output = subprocess.check_output(command, cwd=home, env=variables, text=True)
            self._drain()
        return json.loads(output.splitlines()[-1])

    def script(self, name: str, *arguments: str) -> None:
        """Run one of the benchmarks that stand alone, and print their own reports."""
        print(f"\n## {name} {' '.join(arguments)}\n", flush=True)
        command = [sys.executable, str(Path(__file__).with_name(name)), *arguments]
        variables = os.environ | {"SLURM_CONF": str(self._cluster.conf)}
        subprocess.run(command, cwd=self._scratch, env=variables, check=True)
        self._drain()

    def medians(self, case: Callable, sides: list[tuple], repeats: int) -> list[Sample]:
        """For each side's arguments, the median of each figure. The sides take turns."""
        rounds = [[self.sample(case, *side) for side in sides] for _ in range(repeats)]
        return [
            {figure: statistics.median(sample[figure] for sample in own) for figure in own[0]}
            for own in zip(*rounds, strict=True)
        ]

    def _drain(self) -> None:
        if jobs := set(self._cluster.run("squeue", "-h", "-o%F").split()):
            self._cluster.attempt("scancel", *jobs)
        wait_until(lambda: not self._cluster.run("squeue", "-h"), timeout=120)


@contextlib.contextmanager
def bench() -> Iterator[Bench]:
    for package in ("jobkit", "submitit", "cloudpickle"):
        for folder in importlib.util.find_spec(package).submodule_search_locations:
            compileall.compile_dir(folder, quiet=1)
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        cluster = Cluster(Path(scratch, "cluster"))
        cluster.up("MaxJobCount=100000")
        try:
            yield Bench(cluster, Path(scratch))
        finally:
            cluster.down()


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def row(*cells: object) -> None:
    print("|" + "|".join(map(str, cells)) + "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*"-" * len(columns))


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began
