"""One sample of everyday work, written once for jobkit and for submitit."""

import contextlib
import importlib
import os
import random
import signal
import time
from pathlib import Path

import measuring


def _executor(library, cluster, **parameters):
    executor = importlib.import_module(library).AutoExecutor("logs", cluster=cluster)
    executor.update_parameters(timeout_min=30, **parameters)
    return executor


def _held(library):
    return _executor(library, "slurm", slurm_additional_parameters={"hold": True})


def _trivial(x):
    return x


def result_latency(library):
    def call():
        time.sleep(random.random())  # so that its end falls anywhere in a peer's polling
        return time.time()

    returned = _executor(library, "slurm").submit(call).result()
    return {"seconds": time.time() - returned}


def local_round_trip(library):
    executor = _executor(library, "local")
    began = time.perf_counter()
    assert executor.submit(_trivial, 1).result() == 1
    return {"seconds": time.perf_counter() - began}


def kill_latency(library):
    def call():
        Path("killed").write_text(str(time.time()))
        os.kill(os.getpid(), signal.SIGKILL)

    job = _executor(library, "slurm").submit(call)
    with contextlib.suppress(RuntimeError):
        job.result()
    return {"seconds": time.time() - float(Path("killed").read_text())}


def shared_payload(library, way):
    executor, data = _held(library), os.urandom(2_000_000)
    began = time.perf_counter()
    if way == "closure":
        executor.map_array(lambda i: data[i], range(1000))
    else:
        executor.map_array(lambda shared, i: shared[i], [data] * 1000, range(1000))
    seconds = time.perf_counter() - began
    files = [path.stat() for path in Path("logs").rglob("*") if path.is_file()]
    sizes = {file.st_ino: file.st_size for file in files}  # hard links count once
    return {"seconds": seconds, "bytes": sum(sizes.values()), "files": len(sizes)}


def submit_loop(library):
    executor = _held(library)
    began = time.perf_counter()
    for x in range(20):
        executor.submit(_trivial, x)
    return {"seconds": time.perf_counter() - began}


def done_on_pending(library):
    jobs = list(_held(library).map_array(_trivial, range(1000)))
    began = time.perf_counter()
    assert not any(job.done() for job in jobs)
    return {"seconds": time.perf_counter() - began}


def array(library, cluster, count, parameters):
    executor = _executor(library, cluster, **parameters)
    began = time.perf_counter()
    assert [job.result() for job in executor.map_array(_trivial, range(count))] == [*range(count)]
    return {"seconds": time.perf_counter() - began}


if __name__ == "__main__":
    measuring.run_case(globals())
