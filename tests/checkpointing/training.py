"""Long computations for tests to interrupt. Each notes its steps, and is slow until let go."""

import os
import random
import subprocess
import time
from pathlib import Path

import jobkit
from jobkit.helpers import Checkpointable
from tests.work import note, notes

STEPS = 2000


class Pace:
    """Keeps a loop running for as long as a test needs it to, and counts the steps done."""

    def __init__(self, folder: Path, seconds: float = 0.1) -> None:
        self._steps, self._hurry, self._seconds = folder / "steps", folder / "hurry", seconds

    def step(self, number: int) -> None:
        job = jobkit.JobEnvironment()
        if job.global_rank == 0:
            with open(self._steps, "a") as file:
                file.write(f"{job.attempt} {number}\n")
        if not self._hurry.exists():
            time.sleep(self._seconds)

    def hurry(self) -> None:
        self._hurry.touch()

    def done(self) -> list[tuple[int, int]]:
        """The attempt and number of every step that was begun."""
        return [tuple(map(int, line.split())) for line in notes(self._steps)]

    def await_attempt(self, attempt: int, steps: int = 3) -> None:
        from tests.waiting import wait_until

        def is_under_way():
            return sum(done == attempt for done, _ in self.done()) >= steps

        wait_until(is_under_way, timeout=150, what=f"attempt {attempt} to make {steps} steps")

    @property
    def redone(self) -> int:
        numbers = [number for _, number in self.done()]
        return len(numbers) - len(set(numbers))


def counter(pace=None, steps=STEPS, every_s=600):
    random.seed(5)
    state = {"total": 0.0}
    for step in jobkit.steps(steps, state, every_s=every_s):
        state["total"] = state["total"] * 0.999 + random.random() * step
        pace and pace.step(step)
    return state["total"]


def with_a_subprocess(pace=None):
    state = {"total": 0}
    for step in jobkit.steps(40, state, every_s=0.5):
        state["total"] += step
        if pace:
            pace.step(step)
            subprocess.run(
                ["sleep", "0.01" if jobkit.JobEnvironment().attempt else "1"], check=True
            )
    return state["total"]


def beside_a_helper(pace, requeue_at=None):
    """Only rank 0 uses steps. The other runs for as long as it does."""
    job = jobkit.JobEnvironment()
    if job.global_rank:
        while not any(step == 499 for _, step in pace.done()):
            time.sleep(0.05)
        return None
    state = {"total": 0}
    for step in jobkit.steps(500, state):
        pace.step(step)
        state["total"] += step
        if step == requeue_at:
            job.requeue()
    return state["total"]


def model(pace=None, *, loader_workers=0, every_s=600):
    """A small network with dropout, on shuffled data. With several ranks, under DDP."""
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.Dropout(0.3), torch.nn.Linear(8, 1)
    network = trained = torch.nn.Sequential(*layers)
    if "JOBKIT_JOB" in os.environ and jobkit.JobEnvironment().num_tasks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        ranks = jobkit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
        torch.distributed.init_process_group("gloo")
        trained = torch.nn.parallel.DistributedDataParallel(network)
        torch.manual_seed(ranks.rank)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    data = torch.utils.data.TensorDataset(torch.randn(1200, 4), torch.randn(1200, 1))
    loader = torch.utils.data.DataLoader(data, 2, shuffle=True, num_workers=loader_workers)
    state = {"network": network, "optimizer": optimizer, "step": 0}
    for inputs, targets in jobkit.steps(loader, state, every_s=every_s):
        optimizer.zero_grad()
        ((trained(inputs) - targets) ** 2).mean().backward()
        optimizer.step()
        pace and pace.step(state["step"])
        state["step"] += 1
    return [parameter.tolist() for parameter in network.parameters()]


class Counting(Checkpointable):
    """The same through the `checkpoint` protocol."""

    def __init__(self, saves: Path) -> None:
        self.step = 0
        self._saves = saves

    def __call__(self, pace: Pace) -> int:
        while self.step < STEPS:
            pace.step(self.step)
            self.step += 1
        return self.step

    def checkpoint(self, *args, **kwargs):
        note(self._saves, os.getpid())
        return super().checkpoint(*args, **kwargs)
