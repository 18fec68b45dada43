import dataclasses
import os
import random

import numpy as np
import pytest

from jobkit.helpers.difference import difference
from jobkit.helpers.resume import ResumeError, check_resume
from jobkit.worker import context
from jobkit.worker.stepping.loop import steps
from tests.stepping.test_exactness import FUNCTIONS


@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_returns_the_result_of_a_function_that_resumes(function):
    assert check_resume(function, every_s=600) == function(600)
    assert context.current() is None


def test_each_run_gets_its_own_arguments_and_the_same_random_state():
    def function(log):
        for _ in steps(5, {"log": log}):
            log.append(random.random())
        return log

    given = []
    assert (len(check_resume(function, given)), given) == (5, [])


def forgets_a_local():
    state, momentum = {"w": 0.0}, 0.0
    for _ in steps(10, state):
        momentum = 0.9 * momentum + 1
        state["w"] += momentum
    return state


def forgets_the_outer_state():
    state = {"n": 0}
    for _ in steps(3, {}):
        for _ in steps(3, state):
            state["n"] += 1
    return state["n"]


def counts_outside():
    state = {"n": 0}
    for index, _ in enumerate(steps(4, state)):
        state["n"] += index
    return state["n"]


def uses_the_last_step():
    for step in steps(4, {}):
        last = step
    return last


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (forgets_a_local, r"differs after \d+ stops: result\['w'\] is"),
        (forgets_the_outer_state, "differs after"),
        (counts_outside, "differs after"),
        (uses_the_last_step, "UnboundLocalError.* after resuming at"),
        (lambda: 1, "has no jobkit.steps loop"),
        (lambda: (list(steps(1, {})), os.urandom(8))[1], "varies even without stops"),
        (lambda: [s.update(x=(n for n in "ab")) for s in [{}] for _ in steps(2, s)], "be saved"),
        (lambda: list(steps(2, {"stream": (n for n in "ab")})), "cannot be saved"),
    ],
)
def test_it_finds_mistakes(function, message):
    with pytest.raises(ResumeError, match=message):
        check_resume(function)


@dataclasses.dataclass
class Fitted:
    weights: np.ndarray


class Plain:
    def __init__(self, value):
        self.value, self.itself = value, self


@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (lambda x: [float("nan"), x], "result[1]"),
        (lambda x: Fitted(np.array([np.nan, x])), "result.weights"),
        (lambda x: {"a": Plain(x)}, "result['a'].value"),
        (lambda x: {x}, "result"),
    ],
)
def test_results_are_compared_to_the_last_bit(wrap, path):
    assert difference(wrap(1.0), wrap(1.0)) is None
    assert difference(wrap(1.0), wrap(1.0 + 2**-52)).startswith(f"{path} is ")
