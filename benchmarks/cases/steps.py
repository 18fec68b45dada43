"""What `jobkit.steps` costs: for each step, for a large save, and when Slurm wants the node."""

import itertools
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import measuring
from workloads import wait_for_file

import jobkit
from jobkit.worker import context

STEPS = 2_000_000
ARRAYS = 16
REPEATS = 5


def _seconds_as_job(action):
    """`action` gets the call's folder of checkpoints."""
    with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
        context.enter(context.CallContext(folder, "attempt", 0, 1, context.new_flags()))
        began = time.perf_counter()
        action(folder)
        return time.perf_counter() - began


def _run_through(items):
    for _ in items:
        pass


def idle_step():
    def best(make_items):
        return min(_seconds_as_job(lambda _: _run_through(make_items())) for _ in range(REPEATS))

    return {"seconds": (best(lambda: jobkit.steps(STEPS, {})) - best(lambda: range(STEPS))) / STEPS}


def idle_step_files():
    def count():
        from sitecustomize import counts

        seen = [counts["file operations"] for _ in jobkit.steps(100_000, {})]
        return seen[-1] - seen[0]

    return {"file operations": jobkit.LocalExecutor("logs").submit(count).result()}


def large_save(kind, size):
    import numpy as np

    values = arrays = [np.random.random(size // 8 // ARRAYS) for _ in range(ARRAYS)]
    if kind == "tensors":
        import torch

        values = [torch.from_numpy(array) for array in arrays]

    def write(folder):
        with open(f"{folder}/plain", "wb") as file:
            file.writelines(arrays)
            file.flush()
            os.fsync(file.fileno())

    def save(_folder):
        _run_through(jobkit.steps(1, {"values": values}))  # a loop saves at its end

    measuring.reset_peak_memory()
    before = measuring.peak_memory()
    pairs = [(_seconds_as_job(write), _seconds_as_job(save)) for _ in range(REPEATS)]
    plain, saved = map(statistics.median, zip(*pairs, strict=True))
    return {"ratio": saved / plain, "growth": measuring.peak_memory() - before}


class _Model:
    """It notes when its save begins, since its process may be ended as soon as the save is over."""

    def state_dict(self):
        Path("saved").write_text(str(time.time()))
        return {}

    def load_state_dict(self, _state):
        pass


def _train():
    for _ in jobkit.steps(itertools.count(), {"model": _Model()}):
        Path("training").touch()
        time.sleep(0.05)


def nodes_back(partition):
    def squeue(field):
        return subprocess.check_output(["squeue", "-h", field, "-j", job.job_id], text=True).strip()

    job = jobkit.SlurmExecutor("logs").options(partition=partition).submit(_train)
    wait_for_file("training", job)
    preempted = time.time()
    urgent = ["--partition=urgent", "--exclusive", f"--nodelist={squeue('-o%N')}"]
    subprocess.run(["sbatch", *urgent, "--wrap", "true"], check=True)
    while (state := squeue("-o%T")) in ("RUNNING", "SIGNALING", "COMPLETING"):
        time.sleep(0.02)
    freed, saved = time.time(), float(Path("saved").read_text())
    assert state == "PENDING" and saved > preempted, f"no save and requeue; the job is {state}"
    return {"seconds": freed - saved}


if __name__ == "__main__":
    measuring.run_case(globals())
