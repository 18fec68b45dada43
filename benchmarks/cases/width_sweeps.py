"""Operations on many calls at once. Each scenario takes a backend and a size."""

import asyncio
import concurrent.futures
import functools
import sys
from pathlib import Path

from measuring import FAILED, LIVE, command, in_new_process, measured, run_case
from workloads import blocked_executor, configs, packing_executor

from jobkit import helpers


def _loss(config):
    return {"loss": config["lr"] * config["seed"]}


def _loss_or_error(config):
    if config["seed"] % 100 == 0:
        raise ValueError(config)
    return _loss(config)


def pending_array(cluster, count):
    points = configs(count)
    with blocked_executor(cluster) as executor:
        with measured("`map_array`"):
            sweep = executor.map_array(_loss, points)
        with measured("`batch`"), executor.batch():
            batched = [executor.submit(_loss, point) for point in points]
        with measured("`submit_array`"):
            partials = executor.submit_array([functools.partial(_loss, one) for one in points])
        with measured("`get_info`, which asks about them all"):
            batched[0].get_info()
        with measured("`counts` and `done`"):
            assert sweep.counts() == {"PENDING": count} and not sweep.done()
        with measured("iterating, for each `job_id`"):
            assert len({job.job_id for job in sweep}) == count
        command("show", sweep.name, status=LIVE)
        with measured("`Sweep.cancel`"):
            sweep.cancel()
        command("cancel", partials.name)
        executor.shutdown(wait=False, cancel_futures=True)


def packed_sweep(cluster, count):
    executor, points = packing_executor(cluster), configs(count)
    with measured("`map_array` with a key"):
        sweep = executor.map_array(_loss_or_error, points, key="k")
    with measured("`as_completed`, to the last"):
        assert sum(1 for _ in sweep.as_completed()) == count
    with measured("`failed`, and the `exception` of each"):
        assert len([job.exception() for job in sweep.failed]) == count // 100
    with measured("`table`"):
        sweep.table()
    with measured("a sweep's display"):
        sweep._repr_html_()
    in_new_process("`open(…)[key]`, in a new process", "import jobkit; jobkit.open('logs')['k']")
    command("show", "k", status=FAILED)
    for words in "ls", "usage", "logs --failed", "retry":
        command(words, "k")
    command("wait", "k", status=FAILED)
    with measured("`retry` of 1%, to its end"):
        sweep.retry(_loss).wait()
    with measured("`results`"):
        sweep.results()
    with measured("`map_array` again, with nothing to run"):
        executor.map_array(_loss_or_error, points, key="k", on_change="keep")
    with measured("a job that depends on them all"):
        assert executor.submit(len, sweep).result() == count
    command("clean", "--yes")


async def _gathered(jobs):
    return await asyncio.gather(*jobs)


def waiting(cluster, count):
    executor, points = packing_executor(cluster), configs(count)
    with measured("`Executor.map`"):
        assert len(list(executor.map(_loss, points))) == count
    for operation, wait in {
        "`wait(progress=True)`": lambda sweep: sweep.wait(progress=True),
        "`helpers.as_completed` on a list": lambda sweep: list(helpers.as_completed(list(sweep))),
        "`helpers.monitor_jobs`": helpers.monitor_jobs,
        "`concurrent.futures.wait`": concurrent.futures.wait,
        "`asyncio.gather`": lambda sweep: asyncio.run(_gathered(sweep)),
        "the end of a `with` block": lambda _: executor.shutdown(),
    }.items():
        with measured(operation):
            wait(sweep := executor.map_array(_loss, points))
        assert sweep.counts() == {"COMPLETED": count}


def with_joblib(cluster, count):
    import joblib

    from jobkit.integrations.joblib import JobkitBackend

    parallel = joblib.Parallel(backend=JobkitBackend(packing_executor(cluster)), n_jobs=-1)
    with measured("`Parallel`, packed"):
        assert len(parallel(map(joblib.delayed(_loss), configs(count)))) == count


def _run_of_hydra(config):
    Path(f"run-{config.seed}").touch()


def with_hydra(cluster, count):
    import hydra

    settings = f"cluster={cluster}", f"folder={Path.cwd()}/logs", "workers=1", "cpus_per_task=2"
    sys.argv[1:] = ["--multirun", "hydra/launcher=jobkit", f"+seed=range({count})"]
    sys.argv += [f"hydra.launcher.{setting}" for setting in settings]
    with measured("`--multirun`, packed"):
        hydra.main(version_base=None)(_run_of_hydra)()
    assert len(list(Path().glob("run-*"))) == count


if __name__ == "__main__":
    run_case(globals())
