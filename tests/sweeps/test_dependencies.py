"""Jobs and sweeps as arguments."""

import collections
import functools

import pytest

import jobkit
from tests import work
from tests.waiting import wait_until


def test_the_function_receives_results(executor, tmp_path):
    gate = work.Gate(tmp_path)
    job = executor.submit(lambda: gate() + 5)
    packed = executor.map_array(work.add, range(3), [job] * 3, workers=1)
    total = executor.submit(lambda xs, *, more: sum(xs) + more["job"], packed, more={"job": job})
    gate.await_entry()
    assert total.get_info()["Reason"] == "Dependency"
    gate.open()
    assert total.result() == 23


def test_a_failure_reaches_only_the_calls_that_depend_on_it(executor):
    upstream = executor.map_array(lambda x: 1 / x, [1, 0])
    sweep = executor.map_array(work.square, upstream)
    assert sweep[0].result() == 1
    with pytest.raises(jobkit.DependencyError, match=f"{upstream[1].job_id} raised ZeroDivision"):
        sweep[1].result()
    upstream.retry(lambda x: 7)
    assert sweep.retry().results() == [1, 49]


def test_an_upstream_that_never_wrote_an_outcome(executor, run_script, folder):
    script = """
        import os, sys, jobkit
        executor = jobkit.AutoExecutor("logs", cluster=sys.argv[1])
        upstream = executor.options(setup="sleep 1; false").submit(int)
        print(executor.submit(str, upstream).job_id, flush=True)
        os._exit(0)
    """
    job_id = run_script(script, executor.cluster)
    with pytest.raises(jobkit.DependencyError, match="setup line failed"):
        jobkit.open(folder)[job_id].result()


def test_an_upstream_that_is_requeued(executor, tmp_path):
    gate = work.Gate(tmp_path)
    upstream = executor.submit(gate)
    job = executor.submit(work.add, upstream, 10)
    gate.await_entry()
    upstream.preempt()
    gate.await_entry(2)
    gate.open()
    assert job.result() == 11


def test_a_job_that_starts_too_early_defers_itself(executor, tmp_path):
    gate, go = work.Gate(tmp_path), tmp_path / "go"
    upstream = executor.submit(lambda: gate() + 1 if go.exists() else work.fail())
    upstream.wait()
    job = executor.options(setup=f"until [[ -e {go}2 ]]; do sleep 0.05; done").submit(
        work.square, upstream
    )
    go.touch()
    upstream.retry()
    (tmp_path / "go2").touch()
    wait_until(lambda: "goes back to the queue" in (job.stderr() or ""))
    wait_until(lambda: job.get_info()["Reason"] == "Dependency")
    gate.open()
    assert job.result() == 1


def test_an_upstream_that_has_long_left_the_controller(own_slurm, folder):
    cluster = own_slurm("MinJobAge=2", accounting=False)
    executor = jobkit.SlurmExecutor(folder)
    good, bad = executor.submit(work.square, 3), executor.submit(work.fail)
    wait_until(lambda: not cluster.run("squeue", "-h", "-tall"), timeout=150)
    assert executor.submit(work.square, good).result() == 81
    assert isinstance(executor.submit(work.square, bad).exception(), jobkit.DependencyError)


def test_jobs_inside_partials_and_named_tuples(local):
    job = local.submit(work.square, 3)
    sweep = local.map_array(functools.partial(work.add, job), [1, 2])
    pair = collections.namedtuple("pair", "left right")(job, 0)
    assert (sweep.results(), local.submit(lambda p: p.left, pair).result()) == ([10, 11], 9)


def test_a_folder_moves_with_its_dependencies(tmp_path):
    executor = jobkit.DebugExecutor(tmp_path / "before")
    failed = executor.submit(work.fail, executor.submit(work.square, 3))
    assert failed.exception()
    (tmp_path / "before").rename(tmp_path / "after")
    assert jobkit.open(tmp_path / "after")[failed.job_id].retry(work.square).result() == 81
