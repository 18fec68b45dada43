"""Time limits: a real minute on the cluster, and a few seconds on this machine."""

import signal
import sys
import time

import pytest

import jobkit
from jobkit.processes import is_alive
from jobkit.script import PACKAGE_HOME
from tests import work
from tests.checkpointing import training
from tests.checkpointing.training import Pace
from tests.waiting import SHORT_LIMIT_S, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def limited(executor):
    return executor.options(slurm_time=1, local_time=f"{SHORT_LIMIT_S}s")


def test_counters_and_models_under_a_real_limit(on_slurm, tmp_path):
    pytest.importorskip("torch")
    runs = []
    for function, nodes in ((training.counter, 1), (training.model, 1), (training.model, 2)):
        (own := tmp_path / f"{function.__name__}{nodes}").mkdir()
        pace, executor = Pace(own), on_slurm.options(nodes=nodes)
        runs.append(
            (
                pace,
                executor.options(time=1, max_num_timeout=9).submit(function, pace),
                executor.submit(function),
            )
        )
    for pace, job, undisturbed in runs:
        pace.await_attempt(1)
        pace.hurry()
        assert job.results() == undisturbed.results()
        assert job.attempts[0].cause == "timeout"
        assert pace.redone <= len(job.attempts) - 1


def test_timeouts_count_down_and_preemptions_do_not(limited, tmp_path):
    pace = Pace(tmp_path)
    job = limited.options(max_num_timeout=1).submit(training.Counting(tmp_path / "saves"), pace)
    pace.await_attempt(0)
    job.preempt()
    with pytest.raises(jobkit.JobTimeoutError, match="timed-out too many times"):
        job.result()
    assert [attempt.cause for attempt in job.attempts][1:] == ["timeout", "timeout"]
    assert len(work.notes(tmp_path / "saves")) == 3
    pace.hurry()
    assert job.retry().result() == training.STEPS
    assert pace.redone <= 3


def test_a_function_that_cannot_checkpoint_runs_to_its_limit(limited, tmp_path):
    def call():
        import subprocess

        job = jobkit.JobEnvironment()
        work.note(tmp_path / "left", job.time_left())
        child = subprocess.Popen(["sleep", "600"])
        while not job.stop_requested:
            time.sleep(0.05)
        time.sleep(0.2)
        work.note(tmp_path / "outlived the warning", child.poll())
        time.sleep(600)

    job = limited.submit(call)
    wait_until((tmp_path / "left").exists)
    job.preempt()
    with pytest.raises(jobkit.JobTimeoutError, match="timed-out and not checkpointable"):
        job.result()
    assert (job.state, len(job.attempts)) == ("TIMEOUT", 2)
    assert work.notes(tmp_path / "outlived the warning") == ["None"]
    assert all(0 < float(left) <= 60 for left in work.notes(tmp_path / "left"))


def test_a_step_that_outlasts_the_limit(limited):
    def train():
        state = {"done": []}
        for step in jobkit.steps(3, state, every_s=0):
            if step == 1 and not jobkit.JobEnvironment().attempt:
                time.sleep(600)
            state["done"].append((jobkit.JobEnvironment().attempt, step))
        return state["done"]

    job = limited.submit(train)
    assert job.result() == [(0, 0), (1, 1), (1, 2)]
    assert "did not save within the notice" in job.stderr()


def test_a_command_that_keeps_its_own_checkpoints(limited, tmp_path):
    script = f"""
        cd {tmp_path}; [[ -e saved ]] && {{ cat saved; exit 0; }}
        trap 'echo warned >> saved; exit 0' USR1
        while true; do sleep 0.1; done
    """
    command = jobkit.helpers.CommandFunction(["bash", "-c", script], verbose=False)
    job = limited.options(requeue_on_timeout=True, signal="USR1").submit(command)
    assert job.result() == "warned"
    assert [attempt.cause for attempt in job.attempts] == ["timeout", "completed"]


def test_a_function_that_keeps_its_own_checkpoints(local):
    def call():
        job = jobkit.JobEnvironment()
        while job.attempt < 2:
            if job.attempt == 0 and job.stop_requested:
                job.requeue()
            time.sleep(0.05)
        return job.attempt

    job = local.options(time=f"{SHORT_LIMIT_S}s", requeue_on_timeout=True).submit(call)
    assert job.result() == 2
    assert [attempt.cause for attempt in job.attempts] == ["timeout", "timeout", "completed"]


def test_the_warning_reaches_a_function_in_a_container(local, tmp_path):
    launcher = tmp_path / "launcher.py"  # which, like Apptainer, passes on all signals but one
    launcher.write_text(
        "import signal, subprocess, sys\n"
        "child = subprocess.Popen([sys.executable, *sys.argv[1:]])\n"
        "for number in set(range(1, 32)) - {9, 19, signal.SIGCHLD, signal.SIGURG}:\n"
        "    signal.signal(number, lambda number, _: child.send_signal(number))\n"
        "sys.exit(child.wait())\n"
    )

    def call():
        job = jobkit.JobEnvironment()
        while not job.stop_requested:
            time.sleep(0.05)
        return job.time_left()

    python = f"{sys.executable} {launcher}"
    contained = local.options(time=f"{SHORT_LIMIT_S}s", requeue_on_timeout=True, python=python)
    assert contained.submit(call).result() > 1


def test_signals_left_to_a_framework(limited):
    def call():
        heard = []
        signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))
        while not heard:
            time.sleep(0.05)
        time.sleep(0.3)
        return len(heard)

    job = limited.options(handle_signals=False, signal="USR1").submit(call)
    assert job.result() == 1
    assert len(job.attempts) == 1


def test_time_left_under_a_partitions_limit(own_slurm, folder):
    own_slurm("PartitionName=short Nodes=ALL DefaultTime=10", accounting=False)
    executor = jobkit.SlurmExecutor(folder).options(partition="short")
    assert 500 < executor.submit(lambda: jobkit.JobEnvironment().time_left()).result() <= 600


@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["lone", "packed"])
def test_a_call_cannot_requeue_itself_for_ever(local, packing):
    job = local.map_array(lambda _: jobkit.JobEnvironment().requeue(), [0], **packing)[0]
    with pytest.raises(jobkit.UncompletedJobError, match=r"called requeue\(\) over 100 times"):
        job.result(timeout=200)
    assert len(job.attempts) == 101


@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["lone", "packed"])
def test_a_wrapper_that_the_warning_kills(limited, tmp_path, packing):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(f'PYTHONPATH={PACKAGE_HOME} {sys.executable} "$@"; exit')
    gate = work.Gate(tmp_path)
    job = limited.map_array(gate, [0], python=f"sh {wrapper}", **packing)[0]
    assert isinstance(job.exception(timeout=120), jobkit.JobTimeoutError)
    (process,) = gate.entries
    wait_until(lambda: not is_alive(process))


def test_time_that_is_spent_suspended_is_not_used_up(on_slurm, slurm, tmp_path):
    gate = work.Gate(tmp_path)

    def call():
        job = jobkit.JobEnvironment()
        began, left = time.monotonic(), job.time_left()
        gate()
        return (time.monotonic() - began) - (left - job.time_left())

    job = on_slurm.options(time=10).submit(call)
    gate.await_entry()
    slurm.run("scontrol", "suspend", job.job_id)
    time.sleep(4)  # the suspension itself
    slurm.run("scontrol", "resume", job.job_id)
    gate.open()
    assert job.result() > 1
