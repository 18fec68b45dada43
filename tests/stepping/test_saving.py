import errno
import math
import os
import random
import threading
import tracemalloc

import numpy as np
import pytest

from jobkit.worker import context
from jobkit.worker.stepping.loop import steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from tests.stepping.attempts import STOPPED, Call, Fuse, die, request_stop, tick


def count(n=10, every_s=600, **extra):
    state = {"total": 0, **extra}
    for step in steps(n, state, every_s):
        tick()
        state["total"] += step
    return state["total"]


def test_outside_a_job_it_is_a_plain_loop():
    assert list(steps(np.int64(3), {})) == [0, 1, 2]
    assert list(steps(iter("ab"), {})) == ["a", "b"]
    assert len(steps(3, {})) == 3


@pytest.mark.parametrize(
    ("arguments", "error"),
    [((3, [1]), TypeError), ((1e3, {}), TypeError), ((3, {}, -1), ValueError)],
)
def test_bad_arguments(arguments, error):
    with pytest.raises(error):
        steps(*arguments)


def test_a_stop_redoes_no_step_and_the_log_says_where_it_resumes(tmp_path, capfd):
    call = Call(tmp_path, count)
    assert call.attempt(at_tick=4) is STOPPED
    assert call.flags[0][context.RESUMABLE]
    assert (call.attempt(), call.ticks) == (45, 10)
    log = capfd.readouterr().err
    assert "jobkit: saved at step 4" in log
    assert "jobkit: resuming steps(range(0, 10), ['total']) in count from step 4" in log


def test_a_loop_left_by_break_is_not_run_again(tmp_path):
    def stops_early():
        for step in steps(100, {}):
            tick()
            if step == 4:
                break

    call = Call(tmp_path, lambda: (stops_early(), count()))
    assert call.attempt(at_tick=8) is STOPPED
    assert (call.attempt(), call.ticks) == ((None, 45), 15)


def test_an_inner_loop_saves_without_waiting_for_the_outer_step(tmp_path):
    call = Call(tmp_path, lambda: [count() for _ in steps(3, {})])
    assert call.attempt(at_tick=14) is STOPPED
    assert call.ticks == 14


def test_nothing_is_written_while_nothing_is_due(tmp_path):
    def watch():
        return [[p for p in tmp_path.rglob("*") if p.is_file()] for _ in steps(3, {}, math.inf)]

    assert Call(tmp_path, watch).attempt() == [[], [], []]


def test_a_kill_costs_only_the_steps_since_the_periodic_save(tmp_path):
    call = Call(tmp_path, lambda: count(every_s=0))
    assert call.attempt(7, die) is STOPPED
    assert (call.attempt(), call.ticks) == (45, 11)


def test_old_checkpoints_and_killed_saves_are_removed(tmp_path):
    call = Call(tmp_path, lambda: count(every_s=0, fuse=Fuse()))
    assert call.attempt(6, die) is STOPPED
    assert list(tmp_path.glob("checkpoints/steps/*/.*"))
    assert call.attempt(5) is STOPPED
    left = [path for path in tmp_path.glob("checkpoints/steps/**/*") if path.is_file()]
    assert sorted(path.name[:5] for path in left) == ["lates", "state"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in left)


def test_a_failed_save_keeps_the_last_checkpoint_and_the_training(tmp_path, capfd):
    def train():
        state = {"total": 0}
        for step in steps(10, state, every_s=0):
            tick()
            state["total"] += step
            state["lock"] = threading.Lock() if step >= 3 else None
        return state["total"]

    call = Call(tmp_path, train)
    assert call.attempt(at_tick=8) is STOPPED
    assert (call.attempt(), call.ticks) == (45, 8 + 7)
    assert "at step 4, so the previous checkpoint stands" in capfd.readouterr().err


def test_a_full_disk_at_the_commit_keeps_the_last_checkpoint(tmp_path, capfd):
    def fill_disk():
        def rename(old, new, real=os.rename):
            if new.endswith("latest"):
                raise OSError(errno.ENOSPC, "No space left on device")
            real(old, new)

        os.rename = rename

    call = Call(tmp_path, lambda: count(every_s=0))
    assert call.attempt(4, fill_disk) == 45
    assert (call.attempt(), call.ticks) == (45, 10 + 7)
    assert "No space left" in capfd.readouterr().err


def test_entries_that_share_an_object_still_do(tmp_path):
    def function():
        log = []
        state = {"log": log}
        for step in steps(2, state):
            tick()
            if step == 0:
                state["a"] = state["b"] = [log]
        return state["a"] is state["b"], state["a"][0] is log

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=1) is STOPPED
    assert call.attempt() == (True, True)


def test_an_unseeded_outer_loop_keeps_its_first_item(tmp_path):
    def function():
        random.seed()
        for item in steps((random.random() for _ in range(1)), {}):
            state = {"seen": set()}
            for _ in steps(4, state):
                tick()
                state["seen"].add(item)
        return len(state["seen"])

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert call.attempt() == 1


def test_arrays_are_saved_without_a_copy(tmp_path):
    def peak():
        state = {"in place": np.ones(2_000_000), "inside": (np.ones(2_000_000),)}
        tracemalloc.start()
        list(steps(1, state))
        return tracemalloc.get_traced_memory()[1]

    call = Call(tmp_path, peak)
    assert call.attempt() < 8_000_000
    assert call.snapshots()[0].stat().st_size > 32_000_000


def test_short_inner_loops_are_not_each_saved(tmp_path):
    def function():
        state = {"fuse": Fuse()}
        for _ in steps(20_000, state):
            for _ in steps(2, state):
                pass

    call = Call(tmp_path, function)
    call.attempt()
    assert call.ticks < 4_000


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (lambda: count(11), r"range\(0, 10\).* was saved, but .*range\(0, 11\)"),
        (lambda: count(more=1), "was saved, but .*'more'"),
    ],
)
def test_another_loop_does_not_take_the_checkpoint(tmp_path, changed, message):
    assert Call(tmp_path, count).attempt(at_tick=4) is STOPPED
    with pytest.raises(CheckpointMismatchError, match=message):
        Call(tmp_path, changed).attempt()


@pytest.mark.parametrize("around", [lambda: [0], lambda: steps(2, {})])
def test_a_saved_loop_must_be_met_again(tmp_path, around):
    def function():
        for _ in around():
            for _ in range(1 if (tmp_path / "fewer").exists() else 2):
                count()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=14) is STOPPED
    (tmp_path / "fewer").touch()
    with pytest.raises(CheckpointMismatchError, match="not reached again"):
        call.attempt()


def test_an_iterable_must_be_as_long_as_it_was(tmp_path):
    assert Call(tmp_path, lambda: count([1] * 9)).attempt(at_tick=5) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="had done 5 steps, but now has 3"):
        Call(tmp_path, lambda: count([1] * 3)).attempt()


def test_the_number_of_ranks_must_be_the_same(tmp_path):
    assert Call(tmp_path, count).attempt(at_tick=4) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="1 ranks saved, but 2"):
        Call(tmp_path, count, ranks=2).attempt()


def test_overlapping_loops_are_refused(tmp_path):
    with pytest.raises(RuntimeError, match="not overlap"):
        Call(tmp_path, lambda: list(zip(steps(3, {}), steps(3, {}), strict=True))).attempt()


@pytest.mark.parametrize("in_outer_state", [True, False])
def test_an_object_that_only_the_inner_loop_saves_is_refused(tmp_path, in_outer_state):
    class Model:
        state_dict = load_state_dict = lambda *_: None

    def function():
        state = {"model": Model()}
        try:
            for _ in steps(2, state if in_outer_state else {}):
                list(steps(2, state))
        except ValueError as error:
            (tmp_path / "refusal").write_text(str(error))

    (tmp_path / "refusal").touch()
    Call(tmp_path, function).attempt()
    assert ("only an inner loop saves it" in (tmp_path / "refusal").read_text()) != in_outer_state


def test_a_loop_in_another_thread_is_plain(tmp_path, capfd):
    def function():
        done = []
        for _ in steps(1, {}):
            request_stop()
            thread = threading.Thread(target=lambda: done.append(count()))
            thread.start()
            thread.join()
            assert done == [45]

    assert Call(tmp_path, function).attempt() is STOPPED
    assert "is not saved" in capfd.readouterr().err


@pytest.mark.parametrize("hold", [lambda it: it, lambda it: [{"inner": it}]])
def test_a_state_that_could_never_be_saved_is_refused_before_the_first_step(tmp_path, hold):
    call = Call(tmp_path, lambda: count(batches=hold(n for n in range(3))))
    with pytest.raises(TypeError, match=r"state\['batches'\].* cannot be pickled .*generator"):
        call.attempt()
    assert call.ticks == 0
