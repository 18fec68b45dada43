"""However often it is stopped or killed, a function returns what an undisturbed run returns."""

import array
import itertools
import random

import numpy as np
import pytest

import jobkit
from jobkit.worker.stepping.loop import steps
from tests.stepping.attempts import Call, Fuse, tick


def draw(state):
    tick()
    state["x"] = (state["x"] * 31 + random.getrandbits(30)) % 1_000_003


def fresh():
    random.seed(1)
    return {"x": 0, "fuse": Fuse()}


def counter(every_s):
    state = fresh()
    for step in steps(40, state, every_s):
        draw(state)
        state[f"key {step % 3}"] = step
        state.pop(f"key {(step + 1) % 3}", None)
    return [item for item in state.items() if item[0] != "fuse"]


def arrays(every_s):
    np.random.seed(2)
    own, weights, losses = np.random.default_rng(3), np.zeros(50), []
    state = fresh() | {"own": own, "weights": weights, "losses": losses, "w": np.ones(5)}
    for _ in steps(30, state, every_s):
        tick()
        weights += np.random.normal(size=50) * own.random() * own.spawn(1)[0].random()
        state["w"] = state["w"] * 0.9 + weights[:5]
        losses.append(weights.sum())
    return weights.tobytes(), state["w"].tobytes(), losses


def generator(every_s):
    def shuffled():
        yield from random.sample(range(30), 30)

    state = fresh()
    for index, item in steps(enumerate(shuffled()), state, every_s):
        state["x"] += index * item
        draw(state)
    return state["x"]


class Walk:
    """Cannot be replayed: it shares the global generator with the steps, and remembers."""

    def __init__(self):
        self.place = self.taken = 0

    def __iter__(self):
        while self.taken < 15:
            self.place += random.randrange(100)
            self.taken += 1
            yield self.place
        self.taken = 0

    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, saved):
        vars(self).update(saved)


def stateful(every_s):
    state, walk = fresh(), Walk()
    for _ in range(2):
        for place in steps(walk, state, every_s):
            state["x"] += place
            draw(state)
    return state["x"]


def sequential(every_s):
    state, shared, between = fresh(), iter(range(100)), []
    for _ in range(4):
        for item in steps(itertools.islice(shared, 8), state, every_s):
            state["x"] += item
            draw(state)
        between.append((state["x"], random.random()))
    return between


def nested(every_s):
    state = fresh()
    for epoch in steps(4, state, every_s):
        order = random.sample(range(3), 3)
        draw(state)
        for item in steps(order, state, every_s):
            for _ in steps(2, state, every_s):
                draw(state)
            state["x"] += item
        state["x"] += epoch
        own = {"x": state["x"]}
        for _ in steps(epoch % 2 * 3, own, every_s):
            draw(own)
        state["x"] += own["x"]
    return state["x"]


def occasionally_nested(every_s):
    state = fresh()
    for step in steps(20, state, every_s):
        draw(state)
        if step % 5 == 3:
            for _ in steps(4, state, every_s):
                draw(state)
    return state["x"]


def breaks(every_s):
    state, shared = fresh(), iter(range(1000))
    for epoch in steps(100, state, every_s):
        for step in steps(100, state, every_s):
            draw(state)
            if step == 4:
                break
        if epoch == 2:
            break
    for _ in range(2):
        for item in steps(shared, state, every_s):
            draw(state)
            state["x"] += item
            if item % 7 == 6:
                break
    return state["x"]


def other_exits(every_s):
    def search():
        for step in steps(100, state, every_s):
            draw(state)
            if step == 7:
                return step
        return -1

    state = fresh()
    found = [search()]
    for step in steps(100, state, every_s):
        draw(state)
        if step == 5:
            break
    else:
        found.append("else")
    try:
        for step in steps(100, state, every_s):
            draw(state)
            1 / (step - 6)
    except ZeroDivisionError:
        found.append("raised")
    for _ in steps(15, state, every_s):
        draw(state)
    return found, state["x"]


def swallows_stops(every_s):
    state = fresh()
    for _ in steps(5, state, every_s):
        try:
            for _ in steps(6, state, every_s):
                draw(state)
        except BaseException:
            state["x"] = -1
    return state["x"]


FUNCTIONS = [
    counter,
    arrays,
    generator,
    stateful,
    sequential,
    nested,
    occasionally_nested,
    breaks,
    other_exits,
    swallows_stops,
]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("seed", range(2))
def test_stops(tmp_path, function, seed):
    call = Call(tmp_path, lambda: function(600))
    assert call.disturbed(seed, within=14) == function(600)
    assert call.attempts > 2


@pytest.mark.parametrize("function", FUNCTIONS)
def test_stops_and_kills_in_steps_and_in_saves(tmp_path, function):
    call = Call(tmp_path, lambda: function(0))
    assert call.disturbed(seed=3, within=16, kills=True) == function(0)
    assert call.attempts > 2


@pytest.mark.slow
def test_a_hundred_disturbances(tmp_path):
    def long():
        return [nested(0) for _ in range(4)]

    call = Call(tmp_path, long)
    assert call.disturbed(seed=4, within=8, kills=True) == long()
    assert call.attempts > 100


def test_buffers_and_iterators_in_state(tmp_path):
    def run():
        letters, numbers, source = bytearray(), array.array("i"), iter(range(100))
        state = fresh() | {"letters": letters, "numbers": numbers, "source": source}
        for _ in steps(40, state):
            tick()
            letters.append(next(state["source"]))
            numbers.append(len(letters))
        return letters, numbers

    call = Call(tmp_path, run)
    assert call.disturbed(seed=0, within=14) == run() and call.attempts > 2


def test_an_iterator_read_through_a_variable_is_refused(folder):
    def run():
        source = iter(range(100))
        for _ in steps(4, {"source": source}):
            next(source)

    with pytest.raises(ValueError, match=r"only as state\['source'\]"):
        jobkit.DebugExecutor(folder).submit(run).result()
