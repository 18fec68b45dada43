"""Inputs and executors that several samples use."""

import contextlib
import os
import time

import jobkit


def configs(count):
    """The points of a hyperparameter search."""
    return [
        {"seed": seed, "lr": 0.1 / (1 + seed % 7), "layers": [64, 32 + seed % 5], "data": "cifar"}
        for seed in range(count)
    ]


def packing_executor(cluster):
    return jobkit.AutoExecutor("logs", cluster, workers=1, cpus_per_task=2)


@contextlib.contextmanager
def blocked_executor(cluster):
    """Its jobs stay pending: Slurm holds them, and here another job takes every CPU."""
    executor = jobkit.AutoExecutor("logs", cluster, slurm_additional_parameters={"hold": True})
    blocker = executor.options(local_cpus_per_task=999).submit(time.sleep, 3600)
    yield executor
    blocker.cancel()


def wait_for_file(name, job):
    while not os.path.exists(name):
        assert not job.done(), f"{job} ended without making {name}: {job.exception()}"
        time.sleep(0.02)
