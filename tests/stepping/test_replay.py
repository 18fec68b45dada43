"""An iterable that computes its items gives the same ones again, or the restart raises."""

import operator
import random
import time
import uuid

import numpy as np
import pytest

import jobkit
from jobkit.worker.stepping.loop import steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from tests.stepping.attempts import STOPPED, Call, tick


class Loader:
    """Sized, and draws from the global generator."""

    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __iter__(self):
        return self.make(self.size)


def noisy(size):
    return ({"label": n % 7, "x": random.random()} for n in range(size))


def wandering(size):
    place = 0.0
    for n in range(size):
        place += random.random()
        yield {"label": n % 7, "x": place}


def through_a_buffer(size):
    buffer = list(range(1000))
    for n in range(1000, 1000 + size):
        slot = random.randrange(len(buffer))
        yield {"x": buffer[slot]}
        buffer[slot] = n


def in_blocks(size):
    for start in range(0, size, 10):
        yield from ({"x": n} for n in random.sample(range(start, start + 10), 10))


def seldom_noisy(size):
    return ({"x": random.random() if n % 10 == 9 else n} for n in range(size))


def train(items):
    random.seed(0)
    state = {"total": 0.0}
    for item in steps(items, state):
        tick()
        state["total"] = state["total"] / 2 + item["x"] * random.random()
    return state["total"]


@pytest.mark.parametrize("make", [noisy, wandering, through_a_buffer])
def test_a_loader_that_shares_the_steps_generator_resumes_exactly(tmp_path, make):
    call = Call(tmp_path, lambda: train(Loader(40, make)))
    assert call.disturbed(seed=0, within=12) == train(Loader(40, make))


class Bar(Loader):
    def __iter__(self):
        yield from self.make(self.size)


def test_a_progress_bar_inside_enumerate_is_seen_through(tmp_path):
    def function():
        return train(map(operator.itemgetter(1), enumerate(Bar(20, wandering))))

    assert Call(tmp_path, function).disturbed(seed=0, within=8) == function()


def test_a_loader_may_draw_for_a_rare_item(tmp_path):
    call = Call(tmp_path, lambda: train(Loader(40, seldom_noisy)))
    assert [call.attempt(at_tick=25), call.attempt()] == [STOPPED, train(Loader(40, seldom_noisy))]


def test_one_that_remembers_nothing_resumes_at_any_length(tmp_path):
    call = Call(tmp_path, lambda: train(Loader(2200, noisy)))
    assert [call.attempt(at_tick=2190), call.attempt()] == [STOPPED, train(Loader(2200, noisy))]


@pytest.mark.parametrize(
    ("make", "stop"), [(wandering, 2060), (through_a_buffer, 2060), (in_blocks, 15)]
)
def test_one_that_remembers_draws_that_were_not_kept_is_refused(tmp_path, make, stop):
    call = Call(tmp_path, lambda: train(Loader(2200, make)))
    assert call.attempt(at_tick=stop) is STOPPED
    with pytest.raises(ValueError, match="a generator of its own"):
        call.attempt()


def listed(order):
    return ({"path": f"{n}.wav", "split": "test", "read": time.time()} for n in order)


def batched(order):
    return (np.array(order[at : at + 2]) for at in range(0, len(order), 2))


def count(items, **options):
    state = {"seen": 0}
    for _ in steps(items, state, **options):
        tick()
        state["seen"] += 1
    return state["seen"]


@pytest.mark.parametrize("wrap", [iter, enumerate])
@pytest.mark.parametrize("make", [listed, batched])
@pytest.mark.parametrize("later", [[9, 4, 6, 1, 0, 8, 2, 3, 7, 5], [0, 1, 9, 3, 4, 5, 6, 7, 8, 2]])
def test_records_that_come_in_another_order_are_refused(tmp_path, wrap, make, later):
    orders = [list(range(10)), later]
    call = Call(tmp_path, lambda: count(wrap(make(orders[call.attempts - 1]))))
    assert call.attempt(at_tick=3) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="not the ones that it had done"):
        call.attempt()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"name": f"{n}.wav", "id": uuid.uuid4().hex},
        lambda n: (np.random.default_rng().normal(size=3), np.array([n % 2])),
        lambda n: {"number": n, "read": time.time()},
    ],
    ids=["a fresh id", "an unseeded augmentation", "a time"],
)
def test_records_in_the_same_order_may_differ(tmp_path, make):
    call = Call(tmp_path, lambda: count(make(n) for n in range(8)))
    assert [call.attempt(at_tick=3), call.attempt(), call.ticks] == [STOPPED, 8, 8]


def test_items_of_which_nothing_repeats_can_be_declared_harmless(tmp_path):
    def function():
        views = (np.random.default_rng().normal(size=3) for _ in range(8))
        return count(views, may_differ=declared)

    call, declared = Call(tmp_path, function), []
    assert call.attempt(at_tick=3) is STOPPED
    with pytest.raises(CheckpointMismatchError, match="may_differ='items'"):
        call.attempt()
    declared.append("items")
    assert (call.attempt(), call.ticks) == (8, 8)


def test_items_may_be_made_from_the_state(tmp_path):
    def function():
        own = np.random.default_rng(0)
        state = {"own": own, "total": 0.0}
        for batch in steps((own.normal(size=3) for _ in range(8)), state):
            tick()
            state["total"] += batch.sum() * own.random()
        return state["total"]

    assert Call(tmp_path, function).disturbed(seed=0, within=4) == function()


def stopping(items):
    for number, item in enumerate(items):
        if number == 4 and not jobkit.JobEnvironment().attempt:
            jobkit.JobEnvironment().requeue()
        yield item


@pytest.mark.slow
def test_in_a_job(executor):
    shared = executor.submit(train, Loader(9, lambda size: stopping(wandering(size))))
    reordered = executor.submit(
        lambda: count(stopping(listed(range(9)[:: -1 if jobkit.JobEnvironment().attempt else 1])))
    )
    assert (shared.result(120), len(shared.attempts)) == (train(Loader(9, wandering)), 2)
    assert "not the ones that it had done" in str(reordered.exception(120))
