"""Any size, under any limit."""

import dataclasses
import os
import re
import shutil
import time

import pytest

import jobkit
from tests import work
from tests.waiting import SHORT_LIMIT_S, wait_until


def test_a_sweep_is_split_and_keeps_its_parallelism(own_slurm, folder, tmp_path):
    own_slurm("MaxArraySize=4", accounting=False)

    def call(x):
        (mark := tmp_path / f"running{x}").touch()
        time.sleep(0.3)
        peers = len(list(tmp_path.glob("running*")))
        mark.unlink()
        return x, peers

    sweep = jobkit.SlurmExecutor(folder).map_array(call, range(9), array_parallelism=2)
    values, peers = zip(*sweep.results(), strict=True)
    assert (values, max(peers) <= 2) == (tuple(range(9)), True)
    assert len({job.job_id.partition("_")[0] for job in sweep}) == 3
    assert jobkit.open(folder)[sweep[5].job_id] is sweep[5]


_SUBMIT_AND_DIE = """
    import os, jobkit
    def call(x):
        with open("runs", "a") as file:
            file.write(f"{x}\\n")
        if x == 9:
            raise ValueError
        print(x)
        return x, os.getpid(), jobkit.JobEnvironment().job_id
    jobkit.SlurmExecutor("logs").map_array(call, range(14), key="k")
    os._exit(0)
"""


@pytest.mark.parametrize("limit", ["association", "QOS", "MaxJobCount", "QOS and MaxArraySize"])
def test_a_submit_limit_with_the_client_dead(own_slurm, folder, tmp_path, run_script, limit):
    if limit == "MaxJobCount":
        own_slurm("MaxJobCount=5", accounting=False)
    else:
        lines = ["MaxArraySize=3"] if "Array" in limit else []
        cluster = own_slurm("AccountingStorageEnforce=limits", *lines)
        _set_limit(cluster, "association" if limit == "association" else "QOS", 3)
    run_script(_SUBMIT_AND_DIE)
    wait_until(lambda: len(work.notes(tmp_path / "runs")) == 14, timeout=120)
    sweep = jobkit.open(folder)["k"].wait()
    assert sweep.failed == [sweep[9]]
    values, pids, ids = zip(*(job.result() for job in sweep if job is not sweep[9]), strict=True)
    assert values == (*range(9), *range(10, 14))
    assert len(set(pids)) == 13
    assert (ids[-1], sweep[13].stdout()) == (sweep[13].job_id, "13\n")
    assert len(work.notes(tmp_path / "runs")) == 14


def _set_limit(cluster, kind, count):
    change = ("qos", "normal", "set", f"MaxSubmitJobsPerUser={count}")
    if kind == "association":
        change = ("user", "root", "set", f"MaxSubmitJobs={count}")
    cluster.run("sacctmgr", "-i", "modify", *change)
    cluster.restart_controller()  # so that it surely knows


def test_full_for_now_or_never_allowed(own_slurm, folder, tmp_path):
    cluster, gate = own_slurm("AccountingStorageEnforce=limits"), work.Gate(tmp_path)
    executor = jobkit.SlurmExecutor(folder)
    _set_limit(cluster, "association", 0)
    with pytest.raises(jobkit.FailedSubmissionError, match="no jobs here") as info:
        executor.submit(int)
    assert not isinstance(info.value, jobkit.QueueFullError)
    _set_limit(cluster, "association", 1)
    first = executor.submit(lambda: gate() or time.sleep(2))
    with pytest.raises(jobkit.QueueFullError, match="submit_wait_min"):
        executor.map_array(int, range(3))
    gate.open()
    assert executor.map_array(int, range(3), submit_wait_min=2).results() == [0, 1, 2]
    assert first.done()


def test_drawn_calls_are_cancelled_alone_and_survive_a_requeue(own_slurm, folder, tmp_path):
    cluster = own_slurm("AccountingStorageEnforce=limits")
    _set_limit(cluster, "QOS", 1)
    gates = [work.Gate(tmp_path, name) for name in "abcd"]
    sweep = jobkit.SlurmExecutor(folder).submit_array(gates)
    sweep[2].cancel()
    gates[0].await_entry()
    sweep[0].cancel()
    gates[1].await_entry()
    sweep[1].preempt()
    gates[1].await_entry(2)
    for gate in gates:
        gate.open()
    assert (sweep[1].result(), sweep[3].result(), gates[2].entries) == (1, 0, [])


def test_a_crash_is_retried_and_an_exception_is_not(executor, tmp_path):
    def call(name, crashes):
        if work.note(tmp_path / name) <= crashes:
            work.die()
        return work.fail() if name == "raises" else name

    for packing in ({}, {"workers": 1}):
        sweep = executor.map_array(
            call, ["twice", "always", "raises"], [2, 9, 0], retries=2, **packing
        )
        assert sweep[0].result() == "twice"
        assert isinstance(sweep[1].exception(), jobkit.JobCrashedError)
        assert [len(job.attempts) for job in sweep.wait()] == [3, 3, 1]
        for name in ("twice", "always", "raises"):
            (tmp_path / name).unlink()


@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["array", "packed"])
def test_a_call_that_runs_out_of_memory_grows_alone(own_slurm, folder, run_script, packing):
    cluster = own_slurm("JobAcctGatherParams=OverMemoryKill", "JobAcctGatherFrequency=task=1")
    script = f"""
        import os, time, jobkit
        def hog(megabytes):
            held = b"x" * (megabytes << 20)
            granted = os.environ["SLURM_MEM_PER_NODE"]
            time.sleep(600 if megabytes > int(granted) else 4 if megabytes else 0)
            return granted
        jobkit.SlurmExecutor("logs").map_array(
            hog, [0, 220, 900, 0], key="k", mem="200M", max_mem_gb="500M", **{packing}
        )
        os._exit(0)
    """
    run_script(script)
    wait_until(lambda: not cluster.run("squeue", "-h"), timeout=150)
    sweep = jobkit.open(folder)["k"]
    assert [sweep[index].result() for index in (0, 1, 3)] == ["200", "400", "200"]
    assert isinstance(sweep[2].exception(), jobkit.JobOutOfMemoryError)
    assert "500.0 MB asked" in str(sweep[2].exception())
    assert [attempt.cause for attempt in sweep[2].attempts] == ["out of memory"] * 3


@pytest.mark.slow
def test_a_call_that_runs_out_of_time_grows(executor):
    def call():
        left = jobkit.JobEnvironment().time_left()
        time.sleep(0 if left > (60 if "SLURM_JOB_ID" in os.environ else SHORT_LIMIT_S) else 600)
        return jobkit.JobEnvironment().job_id

    limited = executor.options(slurm_time=1, local_time=f"{SHORT_LIMIT_S}s")
    job = limited.options(max_timeout_min=5).submit(call)
    assert job.result() == job.job_id
    assert [attempt.cause for attempt in job.attempts] == ["timeout", "completed"]


def _limit_jobs_and_memory(own_slurm, jobs):
    polling = "JobAcctGatherParams=OverMemoryKill", "JobAcctGatherFrequency=task=1"
    _set_limit(own_slurm("AccountingStorageEnforce=limits", *polling), "QOS", jobs)


def _hog(_):
    held, granted = b"x" * (220 << 20), os.environ["SLURM_MEM_PER_NODE"]
    time.sleep(600 if int(granted) < 220 else 4)  # however late Slurm's poll comes
    return granted, len(held) >> 20


@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["array", "packed"])
def test_memory_grows_even_when_the_queue_is_full(own_slurm, folder, packing):
    _limit_jobs_and_memory(own_slurm, 1)
    executor = jobkit.SlurmExecutor(folder).options(mem="200M", max_mem_gb=1, **packing)
    assert executor.map_array(_hog, range(2)).results() == [("400", 220)] * 2


_OUT_OF_TIME_AT_ONCE = """
    import math, os, signal, subprocess, jobkit

    def call(_):
        job = jobkit.JobEnvironment()
        if job.attempt < 2:
            # The warning is sent by hand, to spare the wait.
            warning = str(int(signal.SIGWINCH))
            subprocess.run(["scancel", "--signal", warning, os.environ["SLURM_JOB_ID"]])
            while not job.stop_requested:
                pass
            job.requeue()
        return math.ceil(job.time_left() / 60)

    executor = jobkit.SlurmExecutor("logs").options(
        time=1, max_timeout_min=2, max_num_timeout=1, requeue_on_timeout=True, **{}
    )
    job = executor.map_array(call, [0])[0]
    print(job.exception() or job.result(), *(attempt.cause for attempt in job.attempts))
"""


@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["array", "packed"])
def test_time_grows_even_when_the_queue_is_full(own_slurm, user, packing):
    cluster = own_slurm("MaxJobCount=2", accounting=False)
    owner = dataclasses.replace(user, environment=cluster.environment)  # root may change any job
    assert owner.run_python(_OUT_OF_TIME_AT_ONCE.format(packing)) == "2 timeout timeout completed"


def test_growth_that_slurm_refuses_says_why(own_slurm, user):
    lines = "PartitionName=short Nodes=ALL MaxTime=1", "EnforcePartLimits=ALL"
    owner = dataclasses.replace(user, environment=own_slurm(*lines, accounting=False).environment)
    said = owner.run_python(_OUT_OF_TIME_AT_ONCE.format({"partition": "short"}))
    assert re.search("ran out of time, and could not get more: .*time limit is invalid", said)


def test_a_call_gets_its_larger_memory_whichever_worker_takes_it_up(own_slurm, folder):
    _limit_jobs_and_memory(own_slurm, 2)

    def call(is_hog):
        if not is_hog:  # its worker comes free just as the other has gone to grow
            return bool(wait_until(lambda: list(folder.rglob("closed.*"))))
        return _hog(None)

    executor = jobkit.SlurmExecutor(folder).options(mem="200M", max_mem_gb="400M", workers=2)
    assert executor.map_array(call, [True, False]).results() == [("400", 220), True]


def test_growth_in_place_that_never_takes_effect_ends(own_slurm, folder, fake_command):
    _limit_jobs_and_memory(own_slurm, 1)
    fake_command("scontrol", f'[[ $1 == update ]] || exec {shutil.which("scontrol")} "$@"')
    executor = jobkit.SlurmExecutor(folder).options(mem="200M", max_mem_gb=1, workers=1)
    error = executor.map_array(_hog, [0])[0].exception()
    assert isinstance(error, jobkit.JobOutOfMemoryError) and "was not enlarged" in str(error)
