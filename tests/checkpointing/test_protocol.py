"""The `checkpoint` protocol, cancelling, and stops at any moment."""

import os
import random
import signal
import time

import pytest

import jobkit
from jobkit.helpers import Checkpointable, DelayedSubmission, FunctionSequence
from jobkit.processes import is_alive
from tests import work
from tests.checkpointing import training
from tests.checkpointing.training import Counting, Pace
from tests.waiting import wait_until


def test_a_cancelled_job_saves_and_is_never_revived(executor, request, tmp_path):
    pace = Pace(tmp_path)
    job = executor.submit(Counting(tmp_path / "saves"), pace)
    pace.await_attempt(0)
    job.cancel()
    (pid,) = wait_until(lambda: work.notes(tmp_path / "saves"))
    wait_until(lambda: not is_alive(int(pid)))
    if executor.cluster == "slurm":
        slurm = request.getfixturevalue("slurm")
        slurm.wait_for_state(job.job_id, "CANCELLED")
        slurm.run("scontrol", "requeue", job.job_id)
        slurm.wait_for_state(job.job_id, "COMPLETED")
    assert job.state == "CANCELLED"
    assert {attempt for attempt, _ in pace.done()} == {0}


def test_a_requeue_from_outside_causes_no_second_one(on_slurm, slurm, tmp_path):
    pace = Pace(tmp_path)
    job = on_slurm.options(max_num_timeout=0).submit(Counting(tmp_path / "saves"), pace)
    pace.await_attempt(0)
    slurm.run("scontrol", "requeue", job.job_id)
    pace.await_attempt(1)
    assert " Restarts=1 " in slurm.run("scontrol", "show", "job", job.job_id)
    pace.hurry()
    assert job.result() == training.STEPS
    assert pace.redone <= 1


def test_the_warning_sent_by_hand(on_slurm, slurm, tmp_path):
    pace = Pace(tmp_path)
    job = on_slurm.options(max_num_timeout=0, use_srun=False).submit(training.counter, pace)
    pace.await_attempt(0)
    slurm.run("scancel", "--batch", "--signal=USR2", job.job_id)
    pace.await_attempt(1)
    pace.hurry()
    assert job.result() == training.counter()


class _Chooser:
    def __init__(self, gate, choose):
        self._gate, self.checkpoint = gate, choose

    def __call__(self, word):
        return word, self._gate()


def test_checkpoint_chooses_the_next_call(local, tmp_path):
    gate = work.Gate(tmp_path)
    call = _Chooser(gate, lambda word: DelayedSubmission(str.upper, word))
    job = local.submit(call, "next")
    gate.await_entry()
    job.preempt()
    assert job.result() == "NEXT"


def test_checkpoint_may_end_the_job(local, tmp_path):
    gate = work.Gate(tmp_path)
    job = local.options(time=10).submit(_Chooser(gate, lambda word: None), "")
    gate.await_entry()
    os.kill(_parent_of(gate.entries[0]), signal.SIGUSR2)
    with pytest.raises(jobkit.UncompletedJobError, match=r"checkpoint\(\) returned None"):
        job.result()


def _parent_of(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return int(stat.read().rpartition(")")[2].split()[1])


def test_a_failed_save_leaves_the_previous_checkpoint(local, tmp_path):
    gate = work.Gate(tmp_path)

    class Flaky(Checkpointable):
        starts = 0

        def __call__(self):
            self.starts += 1
            self.unpicklable = (x for x in ()) if self.starts == 2 else None
            gate()
            return self.starts

    job = local.submit(Flaky())
    for entry in (1, 2):
        gate.await_entry(entry)
        job.preempt()
    gate.await_entry(3)
    gate.open()
    assert job.result() == 2
    assert "the previous checkpoint stands" in job.stderr()


def test_checkpoint_runs_only_in_the_owner_and_not_beside_steps(local, tmp_path):
    pace = Pace(tmp_path)

    class Both(Counting):
        def __call__(self, pace):
            if not os.fork():
                time.sleep(600)
            return training.counter(pace)

    job = local.submit(Both(tmp_path / "saves"), pace)
    pace.await_attempt(0)
    job.preempt()
    pace.await_attempt(1)
    pace.hurry()
    assert job.result() == training.counter()
    assert work.notes(tmp_path / "saves") == []


@pytest.mark.slow
def test_ranks_that_stop_end_one_that_is_outside_steps(local, tmp_path):
    pace = Pace(tmp_path)
    job = local.options(tasks_per_node=2).submit(training.beside_a_helper, pace, requeue_at=4)
    pace.await_attempt(1, steps=1)
    pace.hurry()
    assert (job.results()[0], len(job.attempts), pace.redone) == (sum(range(500)), 2, 0)


def test_a_sequence_resumes_after_its_finished_calls(local, tmp_path):
    gate, sequence = work.Gate(tmp_path), FunctionSequence()
    sequence.add(work.note, tmp_path / "first")
    sequence.add(gate)
    job = local.submit(sequence)
    gate.await_entry()
    job.preempt()
    gate.await_entry(2)
    gate.open()
    assert job.result() == [1, 1]


@pytest.mark.slow
def test_a_stop_cannot_be_swallowed(local, tmp_path):
    pace = Pace(tmp_path)

    def stubborn():
        try:
            return training.counter(pace)
        except BaseException:
            if jobkit.JobEnvironment().attempt:
                time.sleep(600)
            return "not the result"

    job = local.submit(stubborn)
    for attempt in range(2):
        pace.await_attempt(attempt)
        job.preempt()
    pace.await_attempt(2)
    pace.hurry()
    assert job.result() == training.counter()


@pytest.mark.slow
@pytest.mark.timeout(900)  # it starts Python 200 times
def test_a_hundred_stops_at_random_moments(local, tmp_path):
    def train(pace=None):
        random.seed(1)
        state = {"total": 0.0, "ballast": bytes(200_000)}
        for step in jobkit.steps(20_000, state, every_s=0.002):
            state["total"] = state["total"] * 0.99 + random.random()
            if pace:
                pace.step(step)
                (tmp_path / "pid").exists() or work.note(tmp_path / "pid", os.getpid())
        return state["total"]

    moments, pace = random.Random(7), Pace(tmp_path, seconds=0.001)
    job = local.options(retries=100).submit(train, pace)
    for _ in range(100):
        (pid,) = map(int, wait_until(lambda: work.notes(tmp_path / "pid")))
        time.sleep(moments.uniform(0, 0.02))
        # About half of its time goes into saving, so many of these kills tear a save.
        job.preempt() if moments.random() < 0.5 else os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid))  # noqa: B023
        (tmp_path / "pid").unlink()
    pace.hurry()
    assert job.result() == train()
    assert len(job.attempts) == 101


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_requeue_after_the_last_loop_ends_the_attempt_and_keeps_the_loop(local, ranks):
    def function():
        job, state = jobkit.JobEnvironment(), {"attempts": []}
        for _ in jobkit.steps(2, state):
            state["attempts"].append(job.attempt)
        if not job.attempt:
            job.requeue()
            print("went on")
        return state["attempts"], job.attempt

    job = local.options(tasks_per_node=ranks).submit(function)
    assert job.results(60) == [([0, 0], 1)] * ranks
    assert "went on" not in job.stdout()


def test_a_requeue_is_not_lost_by_returning_from_the_loop(local):
    def function():
        job = jobkit.JobEnvironment()
        for _ in jobkit.steps(2, {}):
            if not job.attempt:
                return job.requeue()
        return "finished"

    assert local.submit(function).result(60) == "finished"


def test_a_callable_saves_though_it_sleeps_through_the_first_signal(local, tmp_path):
    class Sleeper(Checkpointable):
        has_begun = False

        def __call__(self):
            if self.has_begun:
                return "resumed"
            self.has_begun = True
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
            (tmp_path / "begun").touch()
            signal.sigwait([signal.SIGURG])
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
            return time.sleep(3600)

    job = local.submit(Sleeper())
    wait_until((tmp_path / "begun").exists)
    job.preempt()
    assert job.result(60) == "resumed"
