"""What `jobkit.steps` costs: for each step, and for a large save.

python benchmarks/steps.py [--gigabytes 1] [--folder /shared/scratch]
"""

import argparse
import importlib.util
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jobkit.worker import context
from jobkit.worker.stepping.loop import steps

STEPS = 2_000_000
ARRAYS = 16
REPEATS = 5


def seconds_in_job(folder: str, action: Callable[[str], None]) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        context.enter(context.CallContext(scratch, "attempt", 0, 1, context.new_flags()))
        started = time.perf_counter()
        action(scratch)
        return time.perf_counter() - started


def run_through(items: Iterable[int]) -> None:
    for _ in items:
        pass


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_step(folder: str) -> None:
    def best(items: Iterable[int]) -> float:
        return min(seconds_in_job(folder, lambda _: run_through(items)) for _ in range(REPEATS))

    added = best(steps(STEPS, {})) - best(range(STEPS))
    print(f"a step with nothing due: {added / STEPS * 1e9:.0f} ns more than a plain loop")


def measure_save(folder: str, label: str, arrays: list[Any], state: dict[str, Any]) -> None:
    def write(scratch: str) -> None:
        with open(f"{scratch}/plain", "wb") as file:
            file.writelines(arrays)
            file.flush()
            os.fsync(file.fileno())

    def save(_scratch: str) -> None:
        run_through(steps(1, state))  # a loop saves at its end

    peak_before = peak_megabytes()
    pairs = [(seconds_in_job(folder, write), seconds_in_job(folder, save)) for _ in range(REPEATS)]
    plain, saved = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{label}: {saved:.2f} s to save, {plain:.2f} s to write and fsync ({saved / plain:.2f}x); "
        f"peak memory grew by {peak_megabytes() - peak_before:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--folder", default=tempfile.gettempdir())
    options = parser.parse_args()
    measure_step(options.folder)
    arrays = [np.random.random(int(options.gigabytes * 1e9 / 8 / ARRAYS)) for _ in range(ARRAYS)]
    size = f"{options.gigabytes:g} GB"
    measure_save(options.folder, f"{size} of NumPy arrays", arrays, {"arrays": arrays})
    if importlib.util.find_spec("torch"):
        import torch

        tensors = [torch.from_numpy(array) for array in arrays]
        measure_save(options.folder, f"{size} of torch tensors", arrays, {"tensors": tensors})


if __name__ == "__main__":
    main()
