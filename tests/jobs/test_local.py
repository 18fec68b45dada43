"""The local queue, and the debug backend."""

import concurrent.futures
import os
import signal
import time

import pytest

import jobkit
from jobkit.local import machine
from jobkit.local.backend import Local
from jobkit.store.submission import Submission
from tests import work
from tests.waiting import wait_until

CPUS = machine.cpu_count()


def test_no_more_jobs_run_than_there_are_cpus(local, tmp_path):
    gate = work.Gate(tmp_path)
    sweep = local.map_array(gate, range(CPUS))
    extra = local.submit(gate)
    gate.await_entry(CPUS)
    assert extra.get_info()["State"] == "PENDING"
    gate.open()
    assert [*sweep.results(), extra.result()] == [0] * (CPUS + 1)


def test_a_query_in_the_middle_of_a_cancel(local, tmp_path, mocker):
    local.options(cpus_per_task=CPUS).submit(work.Gate(tmp_path))
    waiting, mark = local.submit(int), Submission.cancel

    def ask_and_mark(*arguments):
        waiting.watcher.update()
        mark(*arguments)

    mocker.patch.object(Submission, "cancel", ask_and_mark)
    assert waiting.cancel()


@pytest.mark.slow
def test_new_jobs_states_do_not_repeat_a_costly_query(local, tmp_path, mocker):
    poll = Local.poll

    def as_for_thousands(*arguments, **options):
        until = time.thread_time() + 0.25
        while time.thread_time() < until:
            pass
        return poll(*arguments, **options)

    blocker = local.options(cpus_per_task=CPUS).submit(work.Gate(tmp_path))
    costly = mocker.patch.object(Local, "poll", side_effect=as_for_thousands, autospec=True)
    blocker.watcher.update()
    costly.reset_mock()
    assert [local.submit(int).state for _ in range(5)] == ["PENDING"] * 5
    assert costly.call_count < 2


def test_a_request_for_more_cpus_than_exist_runs_alone(local, tmp_path):
    gate = work.Gate(tmp_path)
    large, small = local.options(cpus_per_task=CPUS + 7).submit(gate), local.submit(int)
    gate.await_entry()
    assert small.get_info()["State"] == "PENDING"
    gate.open()
    assert (large.result(), small.result()) == (0, 0)


def test_each_gpu_goes_to_one_job_at_a_time(local, tmp_path):
    gate = work.Gate(tmp_path)

    def gpus(_):
        gate()
        return os.environ["CUDA_VISIBLE_DEVICES"]

    sweep = local.map_array(gpus, range(2), gpus_per_node=1, visible_gpus=[5])
    gate.await_entry()
    assert sweep[1].get_info()["State"] == "PENDING"
    gate.open()
    assert sweep.results() == ["5", "5"]


def test_a_job_that_asks_for_gpus_that_are_not_here_says_so(local, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.warns(UserWarning, match="asks for 2 GPUs"):
        assert local.options(gpus_per_node=2).submit(int).result() == 0


def test_the_time_limit(local):
    job = local.options(time="1s").submit(time.sleep, 600)
    with pytest.raises(jobkit.JobTimeoutError, match="timed-out and not checkpointable"):
        job.result()
    assert job.state == "TIMEOUT"


def test_jobs_outlive_their_client(folder, tmp_path, start_script):
    script = """
        import os, time, jobkit
        def call(x):
            while not os.path.exists("go"):
                time.sleep(0.01)
            return x
        jobkit.LocalExecutor("logs").map_array(call, range(5), key="k", array_parallelism=1)
        os.kill(os.getpid(), 9)
    """
    assert start_script(script).wait() == -signal.SIGKILL
    (tmp_path / "go").touch()
    assert jobkit.open(folder)["k"].results() == [0, 1, 2, 3, 4]


def test_a_queue_that_is_killed(local, tmp_path):
    gate = work.Gate(tmp_path)
    executor = local.options(cpus_per_task=CPUS, setup=f"echo $PPID > {tmp_path}/queue")
    running, waiting = executor.submit(gate), executor.submit(int)
    gate.await_entry()
    os.kill(int((tmp_path / "queue").read_text()), signal.SIGKILL)
    with pytest.raises(jobkit.UncompletedJobError, match="no longer knows it"):
        waiting.result()
    assert not running.done(force_check=True)
    gate.open()
    assert running.result() == 0


def test_debug_runs_here_when_asked(folder, tmp_path, capsys):
    def call():
        print("shown")
        return work.note(tmp_path / "runs"), os.getpid(), jobkit.JobEnvironment().cluster

    job = jobkit.DebugExecutor(folder).submit(call)
    assert (job.state, work.notes(tmp_path / "runs")) == ("PENDING", [])
    assert job.result() == job.result() == (1, os.getpid(), "debug")
    assert capsys.readouterr().out == job.stdout() == "shown\n"
    with pytest.raises(RuntimeError):
        jobkit.JobEnvironment()


def test_debug_keeps_the_frames_of_a_failure(folder):
    error = jobkit.DebugExecutor(folder).submit(work.fail, "why").exception()
    frames = error.__cause__.__traceback__
    while frames.tb_next:
        frames = frames.tb_next
    assert frames.tb_frame.f_locals == {"message": "why"}


def test_debug_jobs_run_for_every_kind_of_wait(folder):
    executor = jobkit.DebugExecutor(folder)
    first = executor.submit(work.square, 3)
    assert concurrent.futures.wait([second := executor.submit(work.add, first, 1)]).done == {second}
    assert second.result() == 10
    assert [job.result() for job in executor.map_array(abs, [-1, -2]).as_completed()] == [1, 2]


def test_waiting_helpers(local, tmp_path):
    gate = work.Gate(tmp_path)
    quick, slow = local.submit(work.fail), local.submit(gate)
    ended = jobkit.helpers.as_completed([slow, quick])
    assert next(ended) is quick
    with pytest.raises(TimeoutError):
        list(jobkit.helpers.as_completed([slow], timeout=0.01))
    wait_until(slow.running)
    reports = []

    def log(_began, total, by_state):
        reports.append((total, by_state["DONE"], by_state["FAILED"]))
        gate.open()

    jobkit.helpers.monitor_jobs([slow, quick], custom_logging=log)
    assert reports == [(2, {1}, {1}), (2, {0, 1}, {1})]
    assert list(ended) == [slow]
