"""Executors and jobs where `concurrent.futures` and asyncio expect their own."""

import asyncio
import queue
import threading
from concurrent import futures

import pytest

import jobkit
from tests import work


@pytest.fixture(params=["local", "debug"])
def here(request, folder) -> jobkit.Executor:
    return jobkit.AutoExecutor(folder, request.param)


def test_an_executor_maps_and_waits_at_the_end_of_its_block(here, tmp_path):
    with here as entered:
        assert isinstance(entered, futures.Executor)
        assert list(entered.map(work.add, [1, 2], [10, 20, 30])) == [11, 22]
        entered.submit(work.note, tmp_path / "ran")
    assert work.notes(tmp_path / "ran") == ["ran"]
    with pytest.raises(RuntimeError, match="shut down"):
        here.submit(work.add, 1, 2)


def test_a_map_that_times_out_cancels_nothing(local, folder, tmp_path):
    gate = work.Gate(tmp_path)
    with pytest.raises(futures.TimeoutError):
        next(local.map(gate, [1], timeout=0.05))
    gate.open()
    assert jobkit.open(folder).sweeps()[0].results() == [0]


def test_shutdown_can_cancel_what_has_not_started(local, tmp_path):
    gate = work.Gate(tmp_path)
    running, waiting = local.map_array(gate, [1, 2], array_parallelism=1)
    gate.await_entry()
    local.shutdown(wait=False, cancel_futures=True)
    gate.open()
    assert waiting.cancelled() and running.result() == 0


def test_wait_as_completed_and_callbacks(executor, tmp_path):
    gate, called = work.Gate(tmp_path), queue.SimpleQueue()
    failing, held = executor.submit(work.fail), executor.submit(gate)
    held.add_done_callback(called.put)
    assert futures.wait([failing, held], return_when=futures.FIRST_EXCEPTION) == ({failing}, {held})
    completions = futures.as_completed([held, failing])
    assert next(completions) is failing and called.empty()
    gate.open()
    assert list(completions) == [held] and called.get() is held


def test_a_cancelled_job_ends_a_wait(local, tmp_path):
    job = local.submit(work.Gate(tmp_path))
    assert job.cancel() and futures.wait([job]).done == {job}
    with pytest.raises(futures.CancelledError):
        job.result()


def test_a_callback_fires_for_a_job_that_nobody_holds(here):
    values = queue.SimpleQueue()
    here.submit(work.add, 1, 2).add_done_callback(lambda job: values.put(job.result()))
    assert values.get() == 3


def test_asyncio_takes_jobs_and_executors(here):
    async def main():
        with pytest.raises(ValueError, match="boom"):
            await asyncio.wrap_future(here.submit(work.fail))
        return await asyncio.gather(
            here.submit(work.square, 2),
            asyncio.wrap_future(here.submit(work.square, 3)),
            asyncio.get_running_loop().run_in_executor(here, work.square, 4),
        )

    assert asyncio.run(main()) == [4, 9, 16]


def test_giving_up_on_an_await_cancels_nothing(local, tmp_path):
    gate = work.Gate(tmp_path)
    job = local.submit(gate)

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(job, 0.05)
        gate.open()
        return await job

    assert asyncio.run(main()) == 0


def test_many_awaited_jobs_share_one_thread(local, tmp_path):
    before, gate = set(threading.enumerate()), work.Gate(tmp_path)
    jobs = [job for _ in range(2) for job in local.map_array(gate, range(100), workers=1)]

    async def main():
        everything = asyncio.gather(*jobs, *map(asyncio.wrap_future, jobs))
        await asyncio.sleep(0)
        assert len(set(threading.enumerate()) - before) <= 1
        gate.open()
        return await everything

    assert asyncio.run(main()) == [0] * 400


def test_leaving_python_neither_waits_nor_cancels_unless_asked(executor, run_script, tmp_path):
    script = """
        import pathlib, sys, jobkit
        from tests import work

        executor = jobkit.AutoExecutor("logs", sys.argv[1])
        left, tied = (executor.submit(work.Gate(pathlib.Path.cwd())) for _ in range(2))
        left.add_done_callback(print)
        tied.cancel_at_deletion()
        print(left.job_id, tied.job_id)
    """
    left, tied = (
        jobkit.Job(executor.folder, n) for n in run_script(script, executor.cluster).split()
    )
    work.Gate(tmp_path).open()
    assert left.result() == 0 and tied.cancelled()


def test_importing_configures_no_logging_and_starts_no_thread(run_script):
    script = """
        import sys, jobkit
        print(sorted(name for name in sys.modules if name.startswith("jobkit.")))

        import logging, threading
        from jobkit import *

        AutoExecutor("logs", "slurm")
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        print([logger for logger in loggers if getattr(logger, "handlers", None)])
        print(logging.root.level == logging.WARNING, threading.active_count())
        print([name for name in ("rich", "jobkit.ui", "asyncio") if name in sys.modules])
    """
    assert run_script(script).splitlines() == ["['jobkit.lazy']", "[]", "True 1", "[]"]
