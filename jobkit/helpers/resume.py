"""Finding out, before a job depends on it, whether a function resumes exactly."""

from __future__ import annotations

import contextlib
import functools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import cloudpickle

from jobkit.helpers.difference import difference
from jobkit.store import files
from jobkit.worker import context
from jobkit.worker.stepping import randomness, session
from jobkit.worker.stepping.alone import Alone
from jobkit.worker.stepping.loop import is_rehearsal
from jobkit.worker.stepping.trail import END, Position, describe

P = ParamSpec("P")
R = TypeVar("R")

_OUTER_STEPS_TRIED = 3
_LOOPS_TRIED = 10
_ADVICE = (
    "Put every variable that one step hands to the next, or to the code after the loop, in the "
    "loop's state, and read it from there. An outer loop's state must include what its inner "
    "loops carry from one of its steps to the next."
)


class ResumeError(AssertionError):
    """`check_resume` could not confirm that a function resumes exactly."""


def check_resume(fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run `fn` here, undisturbed and then with many stops. Return its result if the two are equal.

    Each run gets fresh copies of the function and its arguments, as an attempt does. Keep the run
    short, and return what matters, such as the weights: only the result is compared.
    """
    name = getattr(fn, "__name__", type(fn).__name__)
    call = cloudpickle.dumps(functools.partial(fn, *args, **kwargs))
    generators = randomness.capture()

    def run() -> R:
        randomness.restore(generators)
        result: R = pickle.loads(call)()
        return result

    with _running_as(None):
        expected = run()
    stops: list[Position] = []
    try:
        actual = _run_with_stops(run, stops)
    except Exception as error:
        where = f"resuming at {describe(stops[-1])}" if stops else "starting to save"
        raise ResumeError(f"{name} raised {error!r} after {where}. {_ADVICE}") from error
    if not stops:
        raise ResumeError(f"{name} has no jobkit.steps loop, so a stop would start it over.")
    if found := difference(expected, actual):
        with _running_as(None):
            if unstable := difference(expected, run()):
                raise ResumeError(f"{name} varies even without stops: {unstable}. Seed it.")
        raise ResumeError(f"{name} differs after {len(stops)} stops: {found}. {_ADVICE}")
    return expected


def _run_with_stops(run: Callable[[], R], stops: list[Position]) -> R:
    with tempfile.TemporaryDirectory(prefix="jobkit-") as folder:
        while True:
            call = context.CallContext(folder, files.token(), 0, 1, context.new_flags())
            with _running_as(call), contextlib.suppress(context.Stopped):
                session.begin(_Rehearsal(call, stops))
                result = run()
                session.finish(call)
                if not call.flags[context.SAVED]:
                    return result


@contextlib.contextmanager
def _running_as(call: context.CallContext | None) -> Iterator[None]:
    outer, token = context.enter(call), is_rehearsal.set(True)
    try:
        yield
    finally:
        is_rehearsal.reset(token)
        context.enter(outer)


class _Rehearsal(Alone):
    """Stops at a sample of the boundaries, once at each."""

    def __init__(self, call: context.CallContext, stops: list[Position]) -> None:
        super().__init__(call)
        self._stops = stops

    def reach(self, position: Position, move_mark: Callable[[], bool], wanted: bool) -> bool:
        def must_move_mark() -> bool:
            if not move_mark():
                raise pickle.PicklingError("the state cannot be saved; stderr has the cause")
            return True

        if _is_sampled(position) and position not in self._stops:
            self.call.flags[context.STOP] = 1
        elif not wanted:
            return False
        if stops := super().reach(position, must_move_mark, wanted):
            self._stops.append(position)
        return stops

    def agree(self, position: Position, proposal: bool) -> bool:
        return position[-1] < _OUTER_STEPS_TRIED

    def _schedule(self) -> None:
        self.due = -math.inf


def _is_sampled(position: Position) -> bool:
    """Steps 1, 2, 3, 7, 15 and so on: odd ones, which fall inside cycles of 2, 4 or 10 steps."""
    *path, step = position
    is_early = max(path[::2]) < _OUTER_STEPS_TRIED and max(path[1::2]) < _LOOPS_TRIED
    return is_early and (step in (2, END) or (step + 1).bit_count() == 1)
