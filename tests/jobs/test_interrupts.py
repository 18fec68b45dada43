"""Whatever interrupts a wait, a later one ends with the truth."""

import contextlib
import sys
from concurrent import futures

import pytest

import jobkit
from jobkit.local.backend import Local
from jobkit.slurm.backend import Slurm
from jobkit.store.ledger import Ledger
from jobkit.submitting import inheritance
from tests import work
from tests.checkpointing import training


def test_an_interrupt_while_outcomes_are_read_loses_none(executor, mocker):
    add_outcomes, interrupts = Ledger._add_outcomes, [KeyboardInterrupt]

    def interrupted_once(*arguments):
        if interrupts:
            raise interrupts.pop()
        add_outcomes(*arguments)

    mocker.patch.object(Ledger, "_add_outcomes", interrupted_once)
    sweep = executor.map_array(abs, range(100), workers=1)
    with contextlib.suppress(KeyboardInterrupt):
        sweep.wait()
    assert not interrupts
    assert sweep.results(timeout=60) == list(range(100))


def test_a_callback_that_exits_keeps_no_other_future_waiting(executor, tmp_path):
    gate = work.Gate(tmp_path)
    jobs = list(executor.map_array(gate, range(4), workers=1))
    jobs[0].add_done_callback(lambda _: sys.exit())
    gate.open()
    assert not futures.wait(jobs, timeout=60).not_done
    later = executor.submit(abs, -1)
    assert futures.wait([later], timeout=60).done == {later}


def test_an_interrupt_while_futures_are_completed_leaves_none_waiting(executor, tmp_path, mocker):
    set_result, interrupts = futures.Future.set_result, [KeyboardInterrupt]

    def interrupted_once(job, value):
        if interrupts:
            raise interrupts.pop()
        set_result(job, value)

    gate = work.Gate(tmp_path)
    job = executor.submit(gate)
    mocker.patch.object(futures.Future, "set_result", interrupted_once)
    gate.open()
    with contextlib.suppress(KeyboardInterrupt):
        job.wait()
    assert futures.wait([job], timeout=60).done == {job} and not interrupts


@pytest.mark.slow
@pytest.mark.parametrize("during", ["last saves", "start"])
def test_an_interrupted_retry_changes_nothing(executor, folder, tmp_path, mocker, during):
    pace = training.Pace(tmp_path)
    sweep = executor.map_array(training.counter, [pace], key="k")
    pace.await_attempt(0)
    sweep.cancel()
    backend = {"local": Local, "slurm": Slurm}[executor.cluster]
    target = (backend, "start") if during == "start" else (inheritance, "_await_last_saves")
    interrupt = mocker.patch.object(*target, side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep.retry(setup="false")
    mocker.stop(interrupt)
    assert jobkit.open(folder)["k"].counts() == {"CANCELLED": 1}
    pace.hurry()
    assert (sweep.retry().results(), pace.redone) == ([training.counter()], 0)
