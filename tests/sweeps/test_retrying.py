"""What a retry inherits, and what it leaves as it was."""

import pytest

import jobkit
from tests import work
from tests.checkpointing import training
from tests.checkpointing.training import Pace


@pytest.mark.slow
@pytest.mark.parametrize("packing", [{}, {"workers": 1}], ids=["lone", "packed"])
def test_cancelling_and_retrying_at_once_loses_no_step(executor, tmp_path, packing):
    pace = Pace(tmp_path, seconds=0.5)
    job = executor.options(**packing).submit(training.counter, pace)
    pace.await_attempt(0, steps=2)
    job.cancel()
    again = job.retry()
    pace.hurry()
    assert again.result() == training.counter()
    assert pace.redone == 0


def test_a_new_function_is_not_undone_by_a_saved_call(local, tmp_path):
    pace = Pace(tmp_path)
    job = local.submit(training.Counting(tmp_path / "saves"), pace)
    pace.await_attempt(0)
    job.cancel()
    assert job.retry(lambda _pace: "new").result() == "new"


def test_a_key_resumes_a_saved_call(local, tmp_path):
    pace, call = Pace(tmp_path), training.Counting(tmp_path / "saves")
    sweep = local.map_array(call, [pace], key="k")
    pace.await_attempt(0)
    sweep.cancel()
    sweep = local.map_array(call, [pace], key="k")
    pace.hurry()
    assert sweep.results() == [training.STEPS]
    assert pace.redone <= 1


def test_a_retry_can_start_afresh(local):
    def count(step_size):
        def call():
            state = {"total": 0}
            for _ in jobkit.steps(3, state):
                state["total"] += step_size
            assert state["total"] == 3
            return state["total"]

        return call

    job = local.submit(count(2))
    job.wait()
    job = job.retry(count(1))
    assert isinstance(job.exception(), AssertionError)
    assert job.retry(count(1), resume=False).result() == 3


def test_a_refused_retry_changes_nothing(on_slurm, tmp_path):
    def call():
        state = {}
        for _ in jobkit.steps(1, state):
            state["runs"] = work.note(tmp_path / "runs")
        return state["runs"] if (tmp_path / "fixed").exists() else work.fail()

    sweep = on_slurm.submit_array([call]).wait()
    with pytest.raises(jobkit.FailedSubmissionError):
        sweep.retry(partition="typo")
    with pytest.raises(TypeError, match="a function"):
        sweep.retry(3)
    assert isinstance(jobkit.open(on_slurm.folder).sweep(sweep.name)[0].exception(), ValueError)
    (tmp_path / "fixed").touch()
    assert sweep.retry().results() == [1]


def test_handles_keep_their_own_calls_and_see_each_others_retries(folder):
    executor = jobkit.DebugExecutor(folder)
    first = executor.map_array(int, ["1", "x", "y"], key="k").wait()
    second = executor.map_array(int, ["7"], key="k").wait()
    first[1].retry(len).wait()
    assert first.counts() == {"COMPLETED": 2, "FAILED": 1}
    assert first.retry(lambda _: jobkit.JobEnvironment().array_task_id).results() == [1, 1, "2"]
    assert jobkit.open(folder)["k"] == second


def test_a_completed_dependency_is_its_own_value_after_a_redo(folder):
    executor = jobkit.DebugExecutor(folder)
    (old,) = executor.map_array(abs, [-2], key="k").wait()
    executor.map_array(work.square, [-2], key="k", on_change="redo").wait()
    assert executor.submit(int, old).result() == 2
