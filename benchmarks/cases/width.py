"""One sample of many operations. A `scale` of 10 is ten times the work of a `scale` of 1."""

import concurrent.futures
import contextlib
import json
import os
import resource
import sys
import time

import jobkit
from jobkit.ui import cli

figures = {}


@contextlib.contextmanager
def measured(operation):
    import sitecustomize  # which only a sample has

    before, began = dict(sitecustomize.counts), time.perf_counter()
    yield
    counts = {name: count - before[name] for name, count in sitecustomize.counts.items()}
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    figures[operation] = {"seconds": time.perf_counter() - began, "memory": memory, **counts}


def command(*words):
    """`jobkit ...` in a process that has not seen the folder, as from a terminal."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        sys.modules["jobkit.watcher"].watcher._trackers.clear()
        with measured(name := f"`jobkit {words[0]}`"), open(os.devnull, "w") as sys.stdout:
            cli.main([words[0], "logs", *words[1:]])
        os.write(writer, json.dumps({name: figures[name]}).encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        figures.update(json.load(pipe))
    os.waitpid(child, 0)


def _blocked(cluster):
    """An executor whose jobs stay pending, and the job that holds this machine meanwhile."""
    executor = jobkit.AutoExecutor("logs", cluster, slurm_additional_parameters={"hold": True})
    return executor, executor.options(local_cpus_per_task=999).submit(time.sleep, 3600)


def _score(config):
    if config["seed"] % 100 == 0:
        raise ValueError(config)
    return {"loss": config["lr"] * config["seed"]}


def separate_submissions(cluster, scale):
    executor, blocker = _blocked(cluster)
    count = scale * (1000 if cluster == "local" else 10)
    with measured("`submit`"):
        jobs = [executor.submit(_score, {"seed": seed}) for seed in range(count)]
    with measured("a wait of 2 s that finds nothing"):
        concurrent.futures.wait(jobs, timeout=2)
    with measured("`state` of each"):
        assert {job.state for job in jobs} == {"PENDING"}
    command("ls")
    with measured("`cancel` of each"):
        assert all(job.cancel() for job in jobs)
    blocker.cancel()
    command("clean", "--yes")


def pending_array(cluster, scale):
    executor, blocker = _blocked(cluster)
    configs = [{"lr": 0.1, "seed": seed} for seed in range(scale * 1000)]
    with measured("`map_array`"):
        sweep = executor.map_array(_score, configs)
    with measured("`batch`"), executor.batch():
        batched = [executor.submit(_score, config) for config in configs]
    with measured("`get_info`, which asks about them all"):
        batched[0].get_info()
    with measured("`counts`"):
        sweep.counts()
    command("show", sweep.name)
    with measured("`Sweep.cancel`"):
        sweep.cancel()
    command("cancel", batched[0].job_id.partition("_")[0])
    blocker.cancel()


def packed_sweep(cluster, scale):
    executor = jobkit.AutoExecutor("logs", cluster, workers=1, cpus_per_task=2)
    configs = [{"lr": 0.1, "seed": seed} for seed in range(scale * 10_000)]
    with measured("`map_array` with a key"):
        sweep = executor.map_array(_score, configs, key="k")
    with measured("`as_completed`, to the last"):
        assert sum(1 for _ in sweep.as_completed()) == len(configs)
    with measured("`table`"):
        sweep.table()
    with measured("notebook display"):
        sweep._repr_html_()
    command("show", "k")
    command("usage", "k")
    with measured("`retry` of 1%, to its end"):
        sweep.retry(len).wait()
    with measured("`results`"):
        sweep.results()
    with measured("`map_array` again, with nothing to run"):
        executor.map_array(_score, configs, key="k", on_change="keep")
    with measured("a job that depends on them all"):
        executor.submit(len, sweep).result()


def large_data(cluster, scale):
    import numpy as np

    executor = jobkit.AutoExecutor("logs", cluster)
    data = np.random.default_rng(0).random(scale * 12_500_000)
    with measured("`submit`"):
        job = executor.submit(np.negative, data)
    with measured("the job loads it, and stores as much"):
        job.wait()
    with measured("`result`"):
        job.result()


def long_log(cluster, scale):
    def talk():
        sys.stderr.write(("x" * 99 + "\n") * scale * 100_000)
        os._exit(1)

    job = jobkit.AutoExecutor("logs", cluster).submit(talk)
    job.wait()
    with measured("`exception`, with the log's tail"):
        job.exception()
    with measured("`stderr`"):
        job.stderr()
    command("logs", job.job_id)


def many_ranks(cluster, scale):
    executor = jobkit.AutoExecutor("logs", cluster, ntasks=6 if scale == 1 else 64)
    executor.update_parameters(slurm_additional_parameters={"overcommit": True})
    with measured("`submit` to `results`"):
        executor.submit(os.getpid).results()


if __name__ == "__main__":
    globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    print(json.dumps(figures))
