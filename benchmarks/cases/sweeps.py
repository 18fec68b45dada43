"""One sample of a large sweep, for jobkit or a peer."""

import contextlib
import random
import subprocess
import sys
import time
from pathlib import Path

import measuring


def _trivial(x):
    return x


def _jobkit(cluster, count):
    import jobkit

    executor = jobkit.AutoExecutor("logs", cluster=cluster)
    began = time.perf_counter()
    sweep = executor.map_array(_trivial, range(count), workers=1, cpus_per_task=2)
    return began, sweep.results()


def _process_pool(_cluster, count):
    from concurrent.futures import ProcessPoolExecutor

    began = time.perf_counter()
    return began, list(ProcessPoolExecutor(2).map(_trivial, range(count)))


def _parsl(_cluster, count):
    import parsl
    from parsl.executors import HighThroughputExecutor
    from parsl.providers import SlurmProvider

    provider = SlurmProvider(cores_per_node=2, exclusive=False, init_blocks=1, max_blocks=1)
    pool = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2, provider=provider)
    app = parsl.python_app(_trivial)
    began = time.perf_counter()
    parsl.load(parsl.Config(executors=[pool], initialize_logging=False))
    return began, [future.result() for future in [app(x) for x in range(count)]]


def _dask(_cluster, count):
    from dask_jobqueue import SLURMCluster
    from distributed import Client

    began = time.perf_counter()
    cluster = SLURMCluster(
        cores=2,
        processes=2,
        memory="2GB",
        n_workers=2,
        scheduler_options={"host": "127.0.0.1", "dashboard_address": None},
        worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
    )
    client = Client(cluster)
    return began, client.gather(client.map(_trivial, range(count)))


def trivial_calls(library, cluster, count):
    began, values = globals()[f"_{library}"](cluster, count)
    seconds = time.perf_counter() - began
    assert values == list(range(count))
    files = sum(path.is_file() for path in Path("logs").rglob("*"))
    measuring.report({"seconds": seconds, "memory": measuring.peak_memory(), "files": files})
    if library == "jobkit":
        _display()


def _display():
    import jobkit

    (sweep,) = jobkit.open("logs").sweeps()
    began = time.perf_counter()
    characters = len(sweep._repr_html_())
    seconds = time.perf_counter() - began
    measuring.report({"display seconds": seconds, "display characters": characters})


def makespan(workers):
    import jobkit

    def call(seconds):
        began = time.time()
        time.sleep(seconds)
        return began, time.time()

    lengths = [random.uniform(0.01, 0.5) for _ in range(400)]
    executor = jobkit.SlurmExecutor("logs").options(workers=workers, cpus_per_task=8 // workers)
    starts, ends = zip(*executor.map_array(call, lengths).results(), strict=True)
    return {"ratio": (max(ends) - min(starts)) / (sum(lengths) / 8)}


def reopen(count):
    import jobkit

    executor = jobkit.LocalExecutor("logs").options(workers=1, cpus_per_task=2)
    name = executor.map_array(_trivial, range(count)).wait().name
    script = f"import jobkit; assert jobkit.open('logs')[{name!r}].counts()['COMPLETED'] == {count}"
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], check=True)
    return {"seconds": time.perf_counter() - began}


def queries_while_waiting(minute_s):
    import sitecustomize

    import jobkit

    executor = jobkit.SlurmExecutor("logs").options(additional_parameters={"hold": True})
    sweep = executor.map_array(_trivial, range(10_000))
    for _minute in range(2):
        before = dict(sitecustomize.counts)
        with contextlib.suppress(TimeoutError):
            sweep.wait(minute_s)
    return {name: count - before[name] for name, count in sitecustomize.counts.items()}


if __name__ == "__main__":
    measuring.run_case(globals())
