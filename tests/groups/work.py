"""What the bundles and tasks of these tests run."""

import os
from pathlib import Path
from typing import NamedTuple

import jobkit
from tests.waiting import wait_until


class Seat(NamedTuple):
    host: str
    bundle: int | None
    hosts: list[str]
    resources: dict[str, float]
    gpus: str | None
    threads: str | None
    partition: str | None
    pid: int


def seat() -> Seat:
    job = jobkit.JobEnvironment()
    print(f"in bundle {job.bundle_index}")
    names = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "SLURM_JOB_PARTITION")
    return Seat(
        *(job.hostname, job.bundle_index, job.bundle_hosts, job.assigned_resources),
        *map(os.environ.get, names),
        os.getpid(),
    )


def hold(gate: Path) -> Seat:
    """Keeps its resources until the gate exists."""
    wait_until(gate.exists, timeout=200)
    return seat()


def meet(folder: Path, count: int, name: object) -> Seat:
    """Returns only if `count` of these run at once."""
    (folder / f"met.{name}").touch()
    wait_until(lambda: len(list(folder.glob("met.*"))) >= count)
    return seat()


def note_run(runs: Path) -> Seat:
    with runs.open("a") as file:
        file.write("ran\n")
    return seat()


def fail() -> None:
    raise KeyError("no such weight")
