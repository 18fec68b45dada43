"""Tasks in a reserved group."""

import copy
import io
import os
import pickle
import shutil
import signal
import sys
import time

import pytest

import jobkit
from jobkit import PlacementGroup
from jobkit.processes import is_alive
from tests.groups.work import fail, hold, meet, seat
from tests.waiting import SHORT_LIMIT_S, wait_until
from tests.work import Gate

ONE_CPU = PlacementGroup([{"CPU": 1}])


@pytest.fixture
def reserve(local):
    pools = []

    def start(*bundles, executor=local, strategy="PACK", **parameters):
        pools.append(executor.reserve(PlacementGroup(list(bundles), strategy), **parameters))
        return pools[-1]

    yield start
    for pool in pools:
        pool.release()


def running(*jobs):
    wait_until(lambda: all(job.running() for job in jobs))


def test_tasks_are_ordinary_jobs(executor, reserve, folder):
    pool = reserve({"CPU": 2}, {"CPU": 1, "GPU": 1}, executor=executor, strategy="SPREAD")
    early = pool.submit(seat)
    assert early.result().resources == {"CPU": 1}
    assert early.stdout() == f"in bundle {early.result().bundle}\n"
    assert jobkit.open(folder)[early.job_id] is early
    assert pool.submit(lambda: jobkit.JobEnvironment().job_id).result().startswith("k")
    assert pool.map_array(pow, range(20), [2] * 20).results() == [n * n for n in range(20)]
    assert pool.submit(sum, pool.map_array(abs, [-1, -2])).result() == 3
    with pytest.raises(KeyError, match="no such weight"):
        pool.submit(fail).result()
    for bundle in (0, 1):
        there = pool.options(bundle=bundle).submit(seat).result()
        assert (there.bundle, there.host) == (bundle, there.hosts[bundle])


def test_runners_stay_warm_and_keep_their_logs_apart(reserve):
    pool = reserve({"CPU": 1})
    jobs = [pool.submit(lambda n: print(n) or os.getpid(), n) for n in range(30)]
    assert len({job.result() for job in jobs}) == 1
    assert [job.stdout() for job in jobs] == [f"{n}\n" for n in range(30)]


def test_a_task_inherits_neither_folder_nor_streams_from_the_last(reserve, tmp_path):
    def untidy():
        os.chdir(tmp_path)
        sys.stdout = io.StringIO()
        sys.stderr.close()
        return os.getpid()

    def tidy():
        print("out")
        print("err", file=sys.stderr)
        return os.getpid(), os.getcwd()

    pool = reserve({"CPU": 1})
    first, second = pool.submit(untidy), pool.submit(tidy)
    assert second.result() == (first.result(), os.getcwd())
    assert (second.stdout(), second.stderr()) == ("out\n", "err\n")


def test_a_task_gets_its_function_and_classes_as_they_were_submitted(reserve):
    class Counter:
        count = 0

    seen = []

    def bump():
        Counter.count += 1
        seen.append(Counter.count)
        return seen

    pool = reserve({"CPU": 1})
    jobs = [pool.submit(bump), pool.submit(bump)]
    Counter.count = 10
    jobs.append(pool.submit(bump))
    assert [job.result() for job in jobs] == [[1], [1], [11]]


def test_what_could_never_start_is_refused_at_submission(reserve):
    pool = reserve({"a": 1}, {"CPU": 1})
    with pytest.raises(ValueError, match="from 0 to 1"):
        pool.options(bundle=2)
    with pytest.raises(ValueError, match="bundle 0 has 1 a"):
        pool.options(bundle=0).submit(seat)
    with pytest.raises(ValueError, match="fits no bundle"):
        pool.map_array(abs, [1], resources={"a": 2})
    with pytest.raises(ValueError, match="mem_gb is fixed"):
        pool.options(mem_gb=1)
    assert pool.options(bundle=0, resources={"CPU": 0}).submit(seat).result().resources == {}


def test_resources_are_refused_outside_a_pool(local):
    with pytest.raises(ValueError, match="for tasks in a pool"):
        local.options(resources={"GPU": 1}).submit(seat)


def test_unpinned_tasks_fill_what_pinned_ones_leave(reserve, tmp_path):
    pool = reserve(*[{"CPU": 2}] * 3)
    pinned = [pool.options(bundle=i).submit(hold, tmp_path / f"{i}") for i in range(3)]
    running(*pinned)
    others = [pool.submit(hold, tmp_path / "others") for _ in range(3)]
    running(*others)
    large = pool.options(resources={"CPU": 2}).submit(seat)
    assert pool.ready(timeout=0)
    (tmp_path / "others").touch()
    assert sorted(job.result().bundle for job in others) == [0, 1, 2]
    pool.submit(seat).result()  # which was handed over later
    assert large.state == "PENDING"
    (tmp_path / "1").touch()
    assert large.result().bundle == 1


def test_a_task_waits_until_the_group_is_ready(reserve, tmp_path):
    pool = reserve({"CPU": 1}, setup=f"until [[ -e {tmp_path}/go ]]; do sleep 0.02; done")
    job = pool.submit(abs, -1)
    assert not pool.ready(timeout=0)
    assert job.state == "PENDING"
    assert f"waiting for its pool, job {pool.job.job_id}, to start" in job._repr_html_()
    (tmp_path / "go").touch()
    assert pool.ready()
    assert job.result() == 1


def test_a_task_is_assigned_exactly_what_it_asked(reserve, monkeypatch):
    pool = reserve({"CPU": 4, "GPU": 1, "memory": 1000})
    small = pool.options(resources={"CPU": 1, "memory": 100}).submit(seat).result()
    assert (small.resources, small.gpus, small.threads) == ({"CPU": 1, "memory": 100}, "", "1")
    assert pool.options(resources={"CPU": 3}).submit(seat).result().threads == "3"
    pool.release()
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert reserve({"CPU": 1}).submit(seat).result().threads == "7"


def test_eight_quarters_share_two_gpus(executor, reserve, tmp_path):
    pool = reserve({"CPU": 1, "GPU": 2}, executor=executor)
    sweep = pool.map_array(meet, [tmp_path] * 8, [8] * 8, range(8), resources={"GPU": 0.25})
    gpus = sorted(each.gpus for each in sweep.results())
    assert gpus == [gpus[0]] * 4 + [gpus[-1]] * 4
    assert "" != gpus[0] != gpus[-1]


def test_a_fraction_that_fits_only_the_sum_is_handed_back_and_runs_later(reserve, tmp_path):
    pool = reserve({"GPU": 2}).options(resources={"GPU": 0.6})
    first, second, third = pool.map_array(hold, [tmp_path / name for name in "abb"])
    running(first, second)
    assert third.state == "PENDING"
    assert "waiting for room in its pool" in third._repr_html_()
    (tmp_path / "a").touch()
    running(third)
    (tmp_path / "b").touch()
    assert third.result().gpus == first.result().gpus != second.result().gpus


@pytest.mark.parametrize("rule", ["cost", "random"])
def test_short_tasks_get_past_a_long_one(reserve, tmp_path, rule):
    pool = reserve({"CPU": 1}, {"CPU": 1}, dispatch=rule)
    running(pool.options(bundle=0).submit(hold, tmp_path / "never"))
    assert {pool.submit(seat).result().bundle for _ in range(10)} == {1}


def test_a_task_goes_to_the_node_that_wrote_its_input(on_slurm, reserve):
    pool = reserve({"CPU": 1}, {"CPU": 1}, executor=on_slurm, strategy="STRICT_SPREAD")
    for bundle in (1, 0):
        there = pool.options(bundle=bundle)
        written = there.submit(bytes, 100)
        written.wait()
        # A node stores a result before it tells the dispatcher, but tells before its next task.
        there.options(resources={"CPU": 0}).submit(int).wait()
        assert pool.submit(lambda _: seat(), written).result().bundle == bundle


def test_the_handle_can_be_copied_pickled_and_sent_into_a_task(reserve):
    pool = reserve({"CPU": 2})
    returned = pool.submit(lambda inner: inner, pool).result()
    for other in (copy.copy(pool), copy.deepcopy(pool), pickle.loads(pickle.dumps(pool)), returned):
        assert (other, hash(other)) == (pool, hash(pool))
    assert pool.submit(lambda inner: inner.submit(abs, -4).result(), pool).result() == 4
    assert pool != reserve({"CPU": 2})


def test_a_crash_or_a_cancel_costs_only_that_task(reserve, tmp_path):
    def crash_once():
        if not jobkit.JobEnvironment().attempt:
            os.kill(os.getpid(), signal.SIGKILL)
        return "survived"

    pool = reserve({"CPU": 1})
    assert isinstance(pool.submit(crash_once).exception(), jobkit.JobCrashedError)
    assert pool.options(retries=1).submit(crash_once).result() == "survived"
    held, queued = pool.submit(hold, tmp_path / "never"), pool.submit((tmp_path / "ran").touch)
    running(held)
    assert queued.cancel() and held.cancel()
    assert pool.submit(abs, -1).result(timeout=60) == 1
    assert not (tmp_path / "ran").exists()


def test_a_task_whose_folder_is_deleted_leaves_the_pool_running(reserve, tmp_path):
    pool = reserve({"CPU": 1})
    gate = Gate(tmp_path)
    held, queued = pool.submit(gate), pool.submit(abs, 1)
    gate.await_entry()
    for job in (held, queued):
        shutil.rmtree(job._submission.path)
    gate.open()
    assert pool.submit(abs, -1).result(timeout=60) == 1


def test_a_task_that_is_deleted_as_it_starts_frees_its_place_at_once(reserve, tmp_path):
    gate = Gate(tmp_path)

    def delay_the_next_task():
        from jobkit.worker.loading import StoredCalls

        def read_late(calls, indices):
            StoredCalls.read_ahead = read_ahead
            gate()
            read_ahead(calls, indices)

        read_ahead, StoredCalls.read_ahead = StoredCalls.read_ahead, read_late

    pool = reserve({"CPU": 1})
    pool.submit(delay_the_next_task).result()
    doomed = pool.submit(abs, 1)
    gate.await_entry()
    shutil.rmtree(doomed._submission.path)
    gate.open()
    assert pool.submit(abs, -1).result(timeout=30) == 1


def test_a_task_can_spawn_processes_after_an_earlier_one_was_deleted(run_script, tmp_path):
    (tmp_path / "model.py").write_text("def run(): pass")
    source = """
        import multiprocessing, shutil, jobkit, model

        def spawn():
            child = multiprocessing.get_context("spawn").Process(target=model.run)
            child.start()
            child.join()
            return child.exitcode

        with jobkit.LocalExecutor("logs").reserve(jobkit.PlacementGroup([{"CPU": 1}])) as pool:
            first = pool.submit(spawn)
            print(first.result())
            shutil.rmtree(first._submission.path)
            print(pool.submit(spawn).result())
    """
    assert run_script(source).split() == ["0", "0"]


def test_tasks_see_the_sources_of_their_own_submission(run_script, tmp_path):
    source = """
        import pathlib, jobkit

        def version():
            import model
            return model.VERSION

        with jobkit.LocalExecutor("logs").reserve(jobkit.PlacementGroup([{"CPU": 1}])) as pool:
            for text in ("VERSION = 1", "VERSION = 22"):
                pathlib.Path("model.py").write_text(text)
                print(pool.submit(version).result())
    """
    assert run_script(source).split() == ["1", "22"]


def test_the_block_waits_for_its_tasks_and_leaves_nothing(executor):
    with executor.reserve(ONE_CPU) as pool:
        job = pool.options(bundle=0).submit(lambda: time.sleep(0.2) or (os.getpid(), os.getppid()))
    assert not any(map(is_alive, job.result(timeout=0)))
    assert pool.job.state == "COMPLETED"
    assert not pool.ready()
    if executor.cluster == "slurm":
        assert pool.job.job_id not in os.popen("squeue -h -o%i").read().split()
    with pytest.raises(RuntimeError, match="shut down"):
        pool.submit(seat)


def test_a_block_that_fails_releases_at_once(local, tmp_path):
    with pytest.raises(KeyError), local.reserve(ONE_CPU) as pool:
        held, queued = pool.submit(hold, tmp_path / "never"), pool.submit(abs, -1)
        running(held)
        fail()
    for job in (held, queued):
        with pytest.raises(jobkit.JobCancelledError, match=r"its pool, job \d+, was released"):
            job.result(timeout=0)
    assert queued.retry(pool=None).result() == 1


def test_failed_tasks_can_be_retried_in_another_pool(reserve, tmp_path):
    first = reserve({"CPU": 1})
    task = first.submit(hold, tmp_path / "go")
    first.release()
    (tmp_path / "go").touch()
    elsewhere = reserve({"CPU": 1}, executor=jobkit.LocalExecutor(tmp_path / "elsewhere"))
    with pytest.raises(ValueError, match=r"takes only local jobs in .*elsewhere"):
        task.retry(pool=elsewhere)
    second = reserve({"a": 1}, {"CPU": 1})
    with pytest.raises(ValueError, match="bundles replace mem_gb"):
        task.retry(pool=second, mem_gb=1)
    assert task.retry(pool=second).result().bundle == 1


def test_an_idle_pool_releases_itself_but_a_busy_one_does_not(reserve, tmp_path):
    pool = reserve({"CPU": 1}, idle_min=0.005, setup=f"until [[ -e {tmp_path}/go ]]; do :; done")
    job = pool.submit(time.sleep, 0.6)
    (tmp_path / "go").touch()
    job.result()
    pool.job.wait(timeout=60)
    with pytest.raises(jobkit.FailedSubmissionError, match=r"released after 0\.3 s without a task"):
        pool.submit(seat)


def test_tasks_fail_with_the_cause_when_the_pool_cannot_start(reserve, tmp_path):
    pool = reserve(
        {"CPU": 1}, setup=[f"until [[ -e {tmp_path}/go ]]; do sleep 0.02; done", "false"]
    )
    task = pool.submit(seat)
    (tmp_path / "go").touch()
    with pytest.raises(jobkit.UncompletedJobError, match="a setup line failed"):
        task.result()
    with pytest.raises(jobkit.UncompletedJobError, match="a setup line failed"):
        pool.ready()


def test_tasks_fail_with_the_cause_when_the_pool_is_preempted(reserve, tmp_path):
    pool = reserve({"CPU": 1})
    jobs = pool.map_array(hold, [tmp_path / "never"] * 2)
    running(jobs[0])
    pool.job.preempt()
    assert [type(job.exception(timeout=60)) for job in jobs] == [jobkit.JobPreemptedError] * 2


@pytest.mark.slow
def test_tasks_fail_with_the_cause_when_the_pool_times_out(reserve, tmp_path):
    pool = reserve({"CPU": 1}, timeout_min=SHORT_LIMIT_S / 60)
    with pytest.raises(jobkit.JobTimeoutError, match=r"(?s)its pool.*Reserve a pool"):
        pool.submit(hold, tmp_path / "never").result(timeout=60)


def test_tasks_fail_with_the_cause_when_the_pool_is_cancelled(on_slurm, slurm, reserve, tmp_path):
    pool = reserve({"CPU": 1}, {"GPU": 1}, executor=on_slurm, strategy="STRICT_SPREAD")
    jobs = pool.map_array(hold, [tmp_path / "never"] * 2)
    running(jobs[0])
    slurm.run("scancel", pool.job.job_id)
    for job in jobs:
        with pytest.raises(jobkit.JobCancelledError, match=f"job {pool.job.job_id}, was cancelled"):
            job.result(timeout=90)
