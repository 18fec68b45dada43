"""Runs each sample in a fresh process and a fresh folder, on an idle cluster."""

import argparse
import compileall
import contextlib
import importlib.util
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.cluster import Cluster
from tests.waiting import wait_until

Sample = dict[str, Any]

_BENCHMARKS = Path(__file__).resolve().parent
_CHECKOUT = _BENCHMARKS.parent


class SampleFailedError(Exception):
    def __init__(self, reason: str, partial: Sample) -> None:
        super().__init__(reason)
        self.partial = partial  # what it had reported by then


class Bench:
    def __init__(self, cluster: Cluster, scratch: Path, options: argparse.Namespace) -> None:
        self.options = options
        self.failures: set[str] = set()  # noted by whoever shows them
        self._cluster = cluster
        self._scratch = scratch
        self._patience_s = 1800 if options.full else 300

    def sample(self, case: str, *arguments: object, delay_s: float | None = None) -> Sample:
        """Run a function of cases/, named like "jobs.array", and give the figures that it reports.

        `delay_s` counts file operations, and adds that much to each.
        """
        script, function = case.split(".")
        # As a script, so that its functions travel by value, as those of a notebook do.
        command = [f"{_BENCHMARKS}/cases/{script}.py", function, json.dumps(arguments)]
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            home = Path(folder)
            (home / "figures").touch()
            failure = self._run(command, home, self._variables(home, delay_s))
            lines = (home / "figures").read_text().splitlines()
        figures = {name: value for line in lines for name, value in json.loads(line).items()}
        if failure:
            raise SampleFailedError(failure, figures)
        return figures

    def medians(self, case: str, sides: list[tuple], repeats: int) -> list[Sample]:
        """For each side's arguments, the median of each figure. The sides take turns."""
        rounds = [[self.sample(case, *side) for side in sides] for _ in range(repeats)]
        return [
            {figure: statistics.median(sample[figure] for sample in own) for figure in own[0]}
            for own in zip(*rounds, strict=True)
        ]

    def _variables(self, home: Path, delay_s: float | None) -> dict[str, str]:
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        path = [self._scratch / "site-packages", *(Path(entry).resolve() for entry in inherited)]
        if delay_s is not None:
            path.insert(0, self._scratch / "site-packages/instrument")
        return {
            **os.environ,
            "SLURM_CONF": str(self._cluster.conf),
            "JOBKIT_LOCAL_QUEUE": f"{home}/queue",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(str(entry) for entry in path if entry != _CHECKOUT),
            "BENCHMARK_HOME": str(home),
            "BENCHMARK_DELAY_S": str(delay_s),
        }

    def _run(self, command: list[str], home: Path, variables: dict[str, str]) -> str | None:
        """Why the sample failed, if it did. Either way, nothing of it is left running."""
        quiet = subprocess.DEVNULL
        place = {"cwd": home, "env": variables, "stdin": quiet, "stdout": quiet}
        with open(home / "errors", "w") as errors:
            process = subprocess.Popen(
                [sys.executable, *command], stderr=errors, start_new_session=True, **place
            )
        try:
            if not process.wait(self._patience_s):
                return None
            text = (home / "errors").read_text(errors="replace")[-4000:].strip()
            print(text, file=sys.stderr)
            return text.rpartition("\n")[2] or f"exit status {process.returncode}"
        except subprocess.TimeoutExpired:
            return f"no end after {self._patience_s} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if process.wait() and (home / "logs").exists():  # local jobs outlive their client
                subprocess.run([sys.executable, "-m", "jobkit", "cancel", "logs", "--all"], **place)
            self._drain()

    def _drain(self) -> None:
        if jobs := set(self._cluster.run("squeue", "-h", "-o%F").split()):
            self._cluster.attempt("scancel", *jobs)
        wait_until(lambda: not self._cluster.run("squeue", "-h"), timeout=120)


def _install(packages: Path) -> None:
    """Samples run a compiled copy of the checkout, so that edits during a run do not reach them."""
    for folder in (_CHECKOUT / "jobkit", _CHECKOUT / "hydra_plugins", _BENCHMARKS / "instrument"):
        shutil.copytree(folder, packages / folder.name, ignore=lambda *_: ["__pycache__"])
    compileall.compile_dir(packages, quiet=1)
    for spec in filter(None, map(importlib.util.find_spec, ("submitit", "cloudpickle"))):
        compileall.compile_dir(Path(spec.origin).parent, quiet=1)


@contextlib.contextmanager
def start_bench(options: argparse.Namespace) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        scratch = Path(folder)
        _install(scratch / "site-packages")
        cluster = Cluster(scratch / "cluster")
        cluster.up("MaxJobCount=100000")
        try:
            yield Bench(cluster, scratch, options)
        finally:
            cluster.down()
