import json
import multiprocessing
import random
import sys
import time
from types import ModuleType

import pytest

from jobkit.store.checkpoints import Checkpoints
from jobkit.worker import context
from jobkit.worker.stepping.loop import steps
from tests.stepping.attempts import STOPPED, Call, Fuse, die, rank, request_stop, tick
from tests.waiting import wait_until

STEP_S = 0.004  # work, long enough for rounds to fall between steps


class AllReduce:
    """A collective: it blocks until every rank has come, and shows ranks at different steps."""

    def __init__(self, ranks):
        self._barrier = multiprocessing.Barrier(ranks)
        self._values = multiprocessing.RawArray("q", ranks)

    def __call__(self, value):
        self._values[rank()] = value
        self._barrier.wait()
        total = sum(self._values)
        self._barrier.wait()
        return total


class Collective(Call):
    def __init__(self, folder, function, ranks):
        super().__init__(folder, lambda: function(self.reduce), ranks)

    def attempt(self, *args, **kwargs):
        self.reduce = AllReduce(self.ranks)
        return super().attempt(*args, **kwargs)


def work(state, reduce=lambda value: value):
    tick()
    time.sleep(STEP_S)
    state["x"] = (state["x"] * 31 + reduce(random.getrandbits(20)) + rank()) % 1_000_003


def fresh():
    random.seed(rank())
    return {"x": 0, "fuse": Fuse()}


def flat(reduce, every_s):
    state = fresh()
    for _ in steps(80, state, every_s):
        work(state, reduce)
    return state["x"]


def nested(reduce, every_s):
    state = fresh()
    for epoch in steps(100, state, every_s):
        work(state, reduce)
        for _ in steps(8, state, every_s):
            work(state, reduce)
        work(state, reduce)
        if epoch == 5:
            break
    for _ in steps(20, state, every_s):
        work(state, reduce)
    return state["x"]


def uneven(reduce, every_s):
    """Some ranks break early or have fewer items, and the last one returns long before rank 0."""
    state = fresh()
    for step in steps(30, state, every_s):
        work(state)
        if step == 5 and rank() == 1:
            break
    for _ in steps(60 - 29 * rank(), state, every_s):
        work(state)
    return state["x"]


@pytest.mark.slow
@pytest.mark.parametrize("function", [flat, nested, uneven])
@pytest.mark.parametrize(("every_s", "kills"), [(600, False), (0.02, False), (0, True)])
def test_ranks_resume_exactly(tmp_path, function, every_s, kills):
    expected = Collective(tmp_path / "calm", lambda reduce: function(reduce, 600), 3).attempt()
    call = Collective(tmp_path / "stormy", lambda reduce: function(reduce, every_s), 3)
    assert call.disturbed(seed=5, within=30, kills=kills) == expected
    assert call.attempts > 1


def endless(reduce, every_s=600):
    state = fresh()
    for _ in steps(10**9, state, every_s):
        work(state, reduce)


def saved_steps(call):
    latest = call.folder / "checkpoints/steps/latest"
    return [part[0]["step"] for part in json.loads(latest.read_text())["parts"]]


def test_all_save_the_same_step_though_one_hears_of_the_stop_late(tmp_path):
    def stop_one_then_all():
        request_stop()
        wait_until(lambda: list(tmp_path.glob("checkpoints/steps/*/ballots/0.0")))
        call.stop_all()

    call = Collective(tmp_path, endless, 3)
    assert call.attempt(5, stop_one_then_all) is STOPPED
    assert len(set(saved_steps(call))) == 1
    assert all(flags[context.SAVED] for flags in call.flags)


def test_a_checkpoint_without_every_part_does_not_count(tmp_path):
    class DiesInSave:
        def __reduce__(self):
            if rank() == 0:
                wait_until(lambda: list(tmp_path.glob("checkpoints/steps/*/ballots/1.1")))
                die()
            return int, ()

    def function(reduce):
        for _ in steps(10**9, {"x": DiesInSave()}, every_s=0):
            reduce(0)

    call = Collective(tmp_path, function, 2)
    assert call.attempt() is STOPPED
    assert Checkpoints(str(tmp_path / "checkpoints"), "next").latest() == []


def test_a_rank_that_cannot_save_keeps_the_others_from_counting(tmp_path, capfd):
    def function(reduce):
        for _ in steps(10**9, state := {"x": None}):
            state["x"] = (n for n in ()) if rank() else None
            tick()
            reduce(0)

    call = Collective(tmp_path, function, 2)
    assert call.attempt(at_tick=3) is STOPPED
    assert not (tmp_path / "checkpoints/steps/latest").exists()
    assert "did not save the same step" in capfd.readouterr().err


def test_a_rank_with_a_stale_view_resumes_where_the_others_do(tmp_path):
    def function(reduce):
        if rank() == 1:
            reduce(0)
            Checkpoints.latest = lambda _: []
        for step in steps(10**9, {}):
            tick()
            if rank() == 0 and not started:
                started.append(reduce(0))
            if call.attempts > 1:
                return step
        return None

    started = []
    call = Collective(tmp_path, function, 2)
    assert call.attempt(at_tick=3) is STOPPED
    step = saved_steps(call)[0]
    assert call.attempt() == [step, step]


def test_a_rank_that_waits_after_its_shorter_loop_does_not_hold_up_the_save(tmp_path):
    def function(reduce):
        if rank() == 0:
            reduce(0)  # the other loop is over
        for _ in steps(3 if rank() else 10**9, {}):
            tick()
        reduce(0)
        reduce(0)

    call = Collective(tmp_path, function, 2)
    assert call.attempt(at_tick=10) is STOPPED
    long, short = saved_steps(call)
    assert (long >= 10, short) == (True, 3)


def test_a_rank_that_enters_steps_late_holds_up_no_save_and_joins_the_later_ones(tmp_path):
    def function():
        if rank():
            wait_until(latest.exists)
        for _ in steps(10**9, {}, every_s=0.02):
            time.sleep(STEP_S / (1 + 9 * rank()))
            if rank() and all(json.loads(latest.read_text())["parts"]):
                call.stop_all()

    latest = tmp_path / "checkpoints/steps/latest"
    call = Call(tmp_path, function, ranks=2)
    assert call.attempt() is STOPPED
    assert len(set(saved_steps(call))) == 1


def test_a_rank_that_enters_steps_in_the_middle_of_a_save_is_not_left_behind(tmp_path):
    def function(reduce):
        if rank():
            wait_until(lambda: list(tmp_path.glob("checkpoints/steps/*/ballots/0.decision")))
        request_stop()
        endless(reduce)

    assert Collective(tmp_path, function, 2).attempt() is STOPPED
    assert not (tmp_path / "checkpoints/steps/latest").exists()


def test_nothing_is_saved_without_a_rank_that_may_share_collectives(tmp_path, capfd, monkeypatch):
    def function():
        if rank():
            return wait_until(lambda: call.flags[0][context.SAVED])
        return endless(lambda value: value)

    monkeypatch.setitem(sys.modules, "mpi4py", ModuleType("mpi4py"))
    call = Call(tmp_path, function, ranks=2)
    assert call.attempt(at_tick=3) is STOPPED
    assert not (tmp_path / "checkpoints/steps/latest").exists()
    assert "rank 1 has not entered steps" in capfd.readouterr().err


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_loop_that_only_one_rank_runs(tmp_path, is_padded):
    def function(reduce):
        if rank() == 0:
            list(steps(3, {}))
        elif is_padded:
            list(steps(0, {}))
        reduce(0)
        for _ in steps(40, {}, every_s=0):
            work(fresh(), reduce)

    call = Collective(tmp_path, function, 2)
    if is_padded:
        assert call.attempt(at_tick=10) is STOPPED
        assert call.attempt() == [None, None]
        assert call.ticks == 40
    else:
        call.reduce = lambda _: 0  # so that the first to raise leaves no one waiting
        with pytest.raises(RuntimeError, match="different numbers of other steps loops"):
            Call.attempt(call)


def test_a_rank_that_returned_without_steps_does_not_hold_up_the_save(tmp_path):
    call = Call(tmp_path, lambda: rank() or endless(lambda value: value), ranks=2)
    assert call.attempt(at_tick=3) is STOPPED
    saved, absent = Checkpoints(str(tmp_path / "checkpoints"), "next").latest()
    assert (saved[0]["step"] >= 3, absent) == (True, [])


def test_rounds_leave_few_files_behind(tmp_path):
    call = Collective(tmp_path, lambda reduce: endless(reduce, every_s=0), 2)
    assert call.attempt(at_tick=60) is STOPPED
    assert len(call.snapshots()) == 2
    assert len(list(tmp_path.glob("checkpoints/steps/*/ballots/*"))) <= 4 + 2  # and a seat each
