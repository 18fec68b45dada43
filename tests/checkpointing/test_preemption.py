"""Real stops on a real cluster: the result is that of an undisturbed run."""

import os
import re
import signal
import subprocess
import sys

import pytest

import jobkit
from tests import work
from tests.checkpointing import training
from tests.checkpointing.training import Pace
from tests.waiting import wait_until

SENDS_SIGNAL = "SlurmctldParameters=preempt_send_user_signal"


@pytest.fixture
def site(own_slurm, folder):
    """A private cluster, and an executor for one of its preemptible partitions."""

    def start(partition="scavenge", *conf_lines):
        cluster = own_slurm(*conf_lines, accounting=False)
        return cluster, jobkit.SlurmExecutor(folder).options(partition=partition)

    return start


def _sends_signal() -> str:
    package = subprocess.run(
        ["dpkg-query", "-Wf${Version}", "slurmctld"], capture_output=True, text=True
    )
    return SENDS_SIGNAL if package.stdout < "23" else "PreemptParameters=send_user_signal"


@pytest.mark.parametrize("sends_signal", [False, True], ids=["default", "send_user_signal"])
@pytest.mark.parametrize("partition", ["scavenge", "graceful"])
def test_a_counter_under_every_kind_of_preemption(site, tmp_path, partition, sends_signal):
    cluster, executor = site(partition, "JobRequeue=0", *[_sends_signal()] * sends_signal)
    pace = Pace(tmp_path)
    job = executor.options(max_num_timeout=0).submit(training.counter, pace)
    for attempt in range(2):
        pace.await_attempt(attempt)
        cluster.preempt(job.job_id)
    pace.await_attempt(2)
    pace.hurry()
    assert job.result() == training.counter()
    assert [attempt.cause for attempt in job.attempts] == ["preempted", "preempted", "completed"]
    assert pace.redone == 0
    wait_until(lambda: not list(executor.folder.rglob("checkpoints/*")))


@pytest.mark.parametrize("partition", ["scavenge", "graceful"])
@pytest.mark.parametrize("shape", [{}, {"nodes": 2}], ids=["one rank", "DDP on two nodes"])
def test_a_torch_model(site, tmp_path, partition, shape):
    pytest.importorskip("torch")
    cluster, executor = site(partition)
    pace = Pace(tmp_path)
    job = executor.options(**shape).submit(training.model, pace)
    pace.await_attempt(0)
    cluster.preempt(job.job_id)
    pace.await_attempt(1)
    pace.hurry()
    undisturbed = executor.options(partition="gpu", **shape).submit(training.model)
    assert job.results() == undisturbed.results()
    assert pace.redone <= 1


@pytest.mark.parametrize("partition", ["scavenge", "graceful"])
def test_a_rank_outside_steps_does_not_cost_the_other_its_progress(site, tmp_path, partition):
    cluster, executor = site(partition)
    pace = Pace(tmp_path)
    job = executor.options(nodes=2).submit(training.beside_a_helper, pace)
    pace.await_attempt(0)
    cluster.preempt(job.job_id)
    pace.await_attempt(1)
    pace.hurry()
    assert (job.results()[0], pace.redone) == (sum(range(500)), 0)


@pytest.mark.parametrize("partition", ["scavenge", "graceful"])
@pytest.mark.parametrize("children", ["DataLoader workers", "a subprocess"])
def test_the_stop_kills_the_functions_children(site, tmp_path, partition, children):
    cluster, executor = site(partition)
    pace = Pace(tmp_path)
    if children == "a subprocess":
        job, expected = executor.submit(training.with_a_subprocess, pace), sum(range(40))
    else:
        pytest.importorskip("torch")
        job = executor.submit(training.model, pace, loader_workers=2, every_s=0.2)
        expected = executor.options(partition="gpu").submit(training.model).result()
    pace.await_attempt(0, steps=4)
    cluster.preempt(job.job_id)
    pace.await_attempt(1)
    pace.hurry()
    assert job.result() == expected
    assert min(number for attempt, number in pace.done() if attempt == 1) > 0


def test_a_node_that_fails(site, tmp_path):
    cluster, executor = site("main")
    pace = Pace(tmp_path)
    job = executor.submit(training.counter, pace, every_s=0.2)
    pace.await_attempt(0, steps=8)
    cluster.fail_node(job.attempts[0].node)
    pace.await_attempt(1)
    pace.hurry()
    assert job.result() == training.counter()
    assert [attempt.cause for attempt in job.attempts] == ["node failure", "completed"]
    assert job.attempts[0].node != job.attempts[1].node
    assert pace.redone < 8


def test_a_lost_peer_ends_the_attempt_and_not_the_call(site, tmp_path):
    pytest.importorskip("torch")
    cluster, executor = site("main")
    pace = Pace(tmp_path)
    # With no periodic save, the survivor is sure to be in a collective, not waiting for a vote.
    job = executor.options(nodes=2, exclude="gpu2").submit(training.model, pace)
    pace.await_attempt(0, steps=10)
    hosts = cluster.run("scontrol", "show", "hostnames", job.get_info()["NodeList"]).split()
    cluster.cut_power(hosts[1])
    wait_until(lambda: "Error" in job.task(0).stderr())
    assert not job.done(force_check=True)
    cluster.fail_node(hosts[1])
    pace.await_attempt(1)
    pace.hurry()
    assert job.results() == executor.options(nodes=2).submit(training.model).results()


@pytest.mark.parametrize(
    "first_killed", [None, os.getpid, os.getppid], ids=["as it comes", "runner", "supervisor"]
)
def test_a_step_that_is_longer_than_the_notice(site, tmp_path, first_killed):
    """Slurm kills a job's processes one by one, and those that are left go on meanwhile."""
    cluster, executor = site("scavenge", *["KillWait=600"] * bool(first_killed))

    def train():
        state = {"done": []}
        for step in jobkit.steps(4, state, every_s=0):
            work.note(tmp_path / "steps", step)
            if step == 2 and not jobkit.JobEnvironment().attempt:
                wait_until(lambda: first_killed and jobkit.JobEnvironment().stop_requested, 600)
                os.kill(first_killed(), signal.SIGKILL)
                signal.pause()
            state["done"].append(step)
        return state["done"]

    job = executor.submit(train)
    wait_until(lambda: "2" in work.notes(tmp_path / "steps"))
    cluster.preempt(job.job_id)
    assert job.result() == [0, 1, 2, 3]
    assert work.notes(tmp_path / "steps") == ["0", "1", "2", "2", "3"]
    assert [attempt.cause for attempt in job.attempts] == ["preempted", "completed"]
    assert re.search("was killed .*before it could save", job.stderr())


def test_a_site_that_cancels_what_it_preempts(site, tmp_path):
    cluster, executor = site("scavenge", "PreemptMode=CANCEL")
    pace = Pace(tmp_path)
    job = executor.submit(training.counter, pace)
    pace.await_attempt(0)
    cluster.preempt(job.job_id)
    with pytest.raises(jobkit.JobPreemptedError):
        job.result()
    pace.hurry()
    assert job.retry().result() == training.counter()
    assert pace.redone == 0


@pytest.mark.parametrize("shape", [{}, {"nodes": 2}], ids=["one rank", "two nodes"])
def test_the_nodes_come_back_without_waiting_for_the_kill(site, tmp_path, shape):
    cluster, executor = site("scavenge", "KillWait=600")
    pace = Pace(tmp_path)
    job = executor.options(**shape).submit(training.Counting(tmp_path / "saves"), pace)
    pace.await_attempt(0)
    cluster.preempt(job.job_id)
    pace.await_attempt(1)
    pace.hurry()
    assert job.results()[0] == training.STEPS
    assert len(work.notes(tmp_path / "saves")) == 1


def test_a_container_with_no_slurm_commands(site, tmp_path):
    cluster, executor = site("graceful")
    pace, home = Pace(tmp_path), f"{jobkit.__path__[0]}/.."
    container = tmp_path / "container"
    container.write_text(
        f'#!/bin/sh\necho banner\nPATH=/none PYTHONPATH={home} exec {sys.executable} "$@"'
    )
    container.chmod(0o755)
    job = executor.options(python=str(container)).submit(training.counter, pace)
    pace.await_attempt(0)
    cluster.preempt(job.job_id)
    pace.await_attempt(1)
    pace.hurry()
    assert job.result() == training.counter()
    assert job.attempts[0].cause == "preempted"


def test_an_element_never_restarts_its_siblings(on_slurm, slurm, tmp_path):
    pace = Pace(tmp_path)

    def call(index):
        work.note(tmp_path / f"runs{index}")
        if index == 2 and not jobkit.JobEnvironment().attempt:
            jobkit.JobEnvironment().requeue()
        return training.counter(pace if index == 0 else None)

    sweep = on_slurm.map_array(call, range(3))
    sweep[2].wait()
    pace.hurry()
    assert sweep.results() == [training.counter()] * 3
    assert [len(work.notes(tmp_path / f"runs{index}")) for index in range(3)] == [1, 1, 2]


def test_a_cancel_during_grace_time_is_a_cancel(site, tmp_path):
    cluster, executor = site("graceful")
    gate = work.Gate(tmp_path)

    def slow_step():
        for _ in jobkit.steps(2, {}):
            gate()

    job = executor.submit(slow_step)
    gate.await_entry()
    cluster.preempt(job.job_id)
    wait_until(lambda: "PreemptTime=2" in cluster.run("scontrol", "show", "job", job.job_id))
    cluster.run("scancel", job.job_id)
    gate.open()
    assert isinstance(job.exception(), jobkit.JobCancelledError)
