"""A client with many threads, or one that forks."""

import os
from concurrent import futures

import pytest

from tests import work


def test_many_threads_share_an_executor(executor):
    with futures.ThreadPoolExecutor(32) as threads:
        values = threads.map(lambda x: executor.submit(work.square, x).result(), range(32))
        assert list(values) == [x * x for x in range(32)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_client_that_forks(executor, tmp_path):
    gate = work.Gate(tmp_path)
    job = executor.submit(gate).cancel_at_deletion()
    if not (child := os.fork()):
        try:
            gate.open()
            ended = futures.wait([job, executor.submit(int)], timeout=120).done
            os._exit(10 + len(ended))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 12
    assert job.result() == 0


@pytest.mark.slow
def test_a_forked_child_can_wait_for_futures(executor, run_script):
    script = """
        import os, sys, time, jobkit
        from concurrent import futures

        job = jobkit.AutoExecutor("logs", sys.argv[1]).submit(time.sleep, 0.5)
        if not os.fork():
            os._exit(len(futures.wait([job], timeout=120).not_done))
        print(os.wait()[1])
    """
    assert run_script(script, executor.cluster) == "0"
