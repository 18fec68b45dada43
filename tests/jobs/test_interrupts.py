"""Whatever interrupts a wait, a later one ends with the truth."""

import contextlib
import sys
from concurrent import futures

import pytest

import jobkit
from jobkit.store.ledger import Ledger
from tests import work
from tests.checkpointing import training


def test_an_interrupt_while_outcomes_are_read_loses_none(local, mocker):
    add_outcomes, interrupts = Ledger._add_outcomes, [KeyboardInterrupt]

    def interrupted_once(*arguments):
        if interrupts:
            raise interrupts.pop()
        add_outcomes(*arguments)

    mocker.patch.object(Ledger, "_add_outcomes", interrupted_once)
    sweep = local.map_array(abs, range(100), workers=1)
    with contextlib.suppress(KeyboardInterrupt):
        sweep.wait()
    assert not interrupts
    assert sweep.results(timeout=60) == list(range(100))


def test_a_callback_that_exits_keeps_no_other_future_waiting(local, tmp_path):
    gate = work.Gate(tmp_path)
    jobs = list(local.map_array(gate, range(4), workers=1))
    jobs[0].add_done_callback(lambda _: sys.exit())
    gate.open()
    assert not futures.wait(jobs, timeout=60).not_done
    later = local.submit(abs, -1)
    assert futures.wait([later], timeout=60).done == {later}


def test_an_interrupt_while_futures_are_completed_leaves_none_waiting(local, tmp_path, mocker):
    set_result, interrupts = futures.Future.set_result, [KeyboardInterrupt]

    def interrupted_once(job, value):
        if interrupts:
            raise interrupts.pop()
        set_result(job, value)

    gate = work.Gate(tmp_path)
    job = local.submit(gate)
    mocker.patch.object(futures.Future, "set_result", interrupted_once)
    gate.open()
    with contextlib.suppress(KeyboardInterrupt):
        job.wait()
    assert futures.wait([job], timeout=60).done == {job} and not interrupts


@pytest.mark.slow
@pytest.mark.parametrize(
    "during", ["submitting.inheritance._await_last_saves", "local.backend.Local.start"]
)
def test_an_interrupted_retry_changes_nothing(local, folder, tmp_path, mocker, during):
    pace = training.Pace(tmp_path)
    sweep = local.map_array(training.counter, [pace], key="k")
    pace.await_attempt(0)
    sweep.cancel()
    interrupt = mocker.patch(f"jobkit.{during}", side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep.retry(setup="false")
    mocker.stop(interrupt)
    assert jobkit.open(folder)["k"].counts() == {"CANCELLED": 1}
    pace.hurry()
    assert (sweep.retry().results(), pace.redone) == ([training.counter()], 0)


@pytest.mark.slow
def test_a_forked_child_can_wait_for_futures(run_script):
    script = """
        import os, time, jobkit
        from concurrent import futures

        job = jobkit.LocalExecutor("logs").submit(time.sleep, 0.5)
        if not os.fork():
            os._exit(len(futures.wait([job], timeout=30).not_done))
        print(os.wait()[1])
    """
    assert run_script(script) == "0"
