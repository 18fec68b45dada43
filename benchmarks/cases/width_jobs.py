"""Operations on single jobs. Each scenario takes a backend and a size."""

import asyncio
import concurrent.futures
import os
import pickle
import shutil
import sys
import time
from pathlib import Path

from measuring import FAILED, command, in_new_process, measured, run_case
from workloads import blocked_executor, configs, wait_for_file

import jobkit
from jobkit import helpers


def lone_jobs(cluster, count):
    with blocked_executor(cluster) as executor:
        with measured("`submit` of each"):
            jobs = [executor.submit(lambda config: config["lr"], one) for one in configs(count)]
        with measured("a wait of 1 s that finds nothing"):
            concurrent.futures.wait(jobs, timeout=1)
        with measured("`state`, `done` and `running` of each"):
            assert {(j.state, j.done(), j.running()) for j in jobs} == {("PENDING", False, False)}
        opened = "import jobkit; folder = jobkit.open('logs')"
        in_new_process("`open(…)[job_id]`, in a new process", f"{opened}[{jobs[-1].job_id!r}]")
        in_new_process("`Folder.sweeps`, in a new process", f"{opened}; folder.sweeps()")
        in_new_process("a folder's display, in a new process", f"{opened}; folder._repr_html_()")
        command("ls")
        with measured("`cancel` of each of one half"):
            assert all(job.cancel() for job in jobs[::2])
        with measured("`shutdown` that cancels the other half"):
            executor.shutdown(wait=False, cancel_futures=True)
    command("clean", "--yes")


def _mean_rate(records):
    return sum(record["lr"] for record in records) / len(records)


def _fail(records):
    raise ValueError(f"none of {len(records)} records is usable")


async def _awaited(job):
    return await job


def one_job(cluster, count):
    records = configs(count)
    with measured("`AutoExecutor`, `update_parameters` and `options`"):
        executor = jobkit.AutoExecutor("logs", cluster)
        executor.update_parameters(timeout_min="1:30:00", mem_gb=2, name="train")
        executor = executor.options(setup=["export OMP_NUM_THREADS=1"])
    with measured("`script`, for as many calls"):
        executor.script(count)
    with measured("`submit` to `await job`"):
        asyncio.run(_awaited(job := executor.submit(_mean_rate, records)))
    with measured("`attempts`, `paths` and `get_info`"):
        assert job.attempts and job.paths.submission_file and job.get_info()
    with measured("a job's display"):
        job._repr_html_()
    with measured("pickling a job, and `Job(folder, job_id)`"):
        assert pickle.loads(pickle.dumps(job)) is jobkit.Job("logs", job.job_id)
    with measured("`submission`"):
        job.submission()
    with measured("`debug`"):
        assert job.debug() == job.result()
    with measured("`submit` to `exception`"):
        broken = executor.submit(_fail, records)
        assert broken.exception()
    with measured("`Job.retry` to `result`"):
        broken.retry(_mean_rate).result()
    with measured("`DebugExecutor`, `submit` to `result`"):
        jobkit.DebugExecutor("logs").submit(_mean_rate, records).result()
    if cluster == "local":  # the command takes Slurm wherever it finds sbatch
        os.mkdir("bin")
        os.symlink(shutil.which("bash"), "bin/bash")
        os.environ["PATH"] = os.path.abspath("bin")
    command("doctor")


def large_data(cluster, megabytes):
    import numpy as np

    executor = jobkit.AutoExecutor("logs", cluster)
    data = np.random.default_rng(0).random(megabytes * 10**6 // 8)
    with measured("`submit`"):
        job = executor.submit(np.negative, data)
    with measured("`wait`, while the job loads it and stores as much"):
        job.wait()
    with measured("`result`"):
        job.result()


def long_log(cluster, megabytes):
    def talk():
        for step in range(megabytes * 10):
            sys.stderr.write(f"step {step:8} {'loss 0.6931 ' * 7}\n" * 1000)
        os._exit(1)

    executor = jobkit.AutoExecutor("logs", cluster)
    job = executor.submit(talk)
    command("logs -f", job.job_id, status=FAILED)
    job.wait()
    with measured("`exception`, with the log's tail"):
        job.exception()
    with measured("`stdout` and `stderr`"):
        assert len(job.stdout() + job.stderr()) > megabytes * 0.9e6
    with measured("`follow`, after the end"):
        job.follow()
    command("logs", job.job_id)
    command("logs --tail 20", job.job_id)


def _look_around():
    if jobkit.JobEnvironment().global_rank == 0:
        with measured("in the job, `JobEnvironment` and `TorchDistributedEnvironment`"):
            environment = jobkit.JobEnvironment()
            assert environment.hostnames and environment.paths and not environment.stop_requested
            helpers.TorchDistributedEnvironment().export()
        with measured("in the job, `time_left`"):
            environment.time_left()
    return os.getpid()


def ranks(cluster, count):
    executor = jobkit.AutoExecutor("logs", cluster, ntasks=count, timeout_min=10)
    executor.update_parameters(slurm_additional_parameters={"overcommit": True})
    with measured("`submit` to `results`"):
        values = (job := executor.submit(_look_around)).results()
    with measured("`task(rank).result` of each"):
        assert [job.task(rank).result() for rank in range(count)] == values
    with measured("`stdout` of all"):
        job.stdout()


def _layers(megabytes):
    import numpy as np

    return [np.random.random(10**6 // 8) for _ in range(megabytes)]


def _save_and_fail(megabytes):
    state, is_retry = {"layers": _layers(megabytes)}, Path("failed").exists()
    with measured(f"in the job, `steps` {'resumes' if is_retry else 'saves'}"):
        for _ in jobkit.steps(1, state):  # a loop saves at its end
            assert not is_retry
    if not is_retry:
        Path("failed").touch()
        raise ValueError("so that a retry resumes")


class _Trainer(helpers.Checkpointable):
    layers = None

    def __call__(self, megabytes):
        if self.layers is None:
            self.layers = _layers(megabytes)
            Path("training").touch()
            time.sleep(3600)


def checkpoints(cluster, megabytes):
    executor = jobkit.AutoExecutor("logs", cluster)
    job = executor.submit(_save_and_fail, megabytes)
    assert isinstance(job.exception(), ValueError), job.exception()
    job.retry().result()
    job = executor.submit(_Trainer(), megabytes)
    wait_for_file("training", job)
    with measured("`preempt` of a `Checkpointable`, until it has saved"):
        job.preempt()
        while not job.attempts[0].end:
            time.sleep(0.02)
    job.cancel()


if __name__ == "__main__":
    run_case(globals())
