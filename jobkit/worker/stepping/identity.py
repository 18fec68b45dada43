"""Telling apart the runs of a loop, such as those of `train(seed)` for several seeds.

A restart may skip some of them, so their order says nothing. Each has *traits*, of three kinds:

- Its *place* is the call that each frame is making, and the variables of the `for` statements
  around it. That is enough, unless something else repeats it, such as a `while`.
- Then its *values* must match too: the frames' variables, and what `state` holds. Text that was
  fixed before the `while`, such as a fresh run id, is known by the *label* of its variable instead.
- *Hints* only break a tie, since a run may lack a seed: the random state and the models' weights.
"""

from __future__ import annotations

import inspect
import itertools
import os
import pickle
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import FrameType
from typing import Any, NamedTuple
from zlib import crc32

from jobkit.store.checkpoints import Mark
from jobkit.worker.context import CallContext
from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.contents import SCALARS, fingerprint, walk
from jobkit.worker.stepping.in_place import parameters_of
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.sites import site_at

Traits = dict[str, int]
Labels = dict[str | PurePath, str]

# A trait's name begins with its kind.
_PLACE, _VALUE, _LABEL, _HINT = "@", "=", "&", "~"
WHOLE_PLACE = "place"
_ROOM = 64
_SAMPLES = 16
_OWN_REFERENCES = 3  # the frame's, a variable's and that of `getrefcount`
_ADVICE = "Repeat it with `for` over numbers or names, such as `for turn in itertools.count()`"


class Identity(NamedTuple):
    traits: Traits
    may_share_place: bool


def identify(state: Mapping[Any, Any], call: CallContext) -> Identity:
    places: Traits = {}
    values: Traits = {}
    labels: Labels = {}
    is_repeated = False
    frames = list(_frames_of(call))[::-1]
    for depth, (frame, variables) in enumerate(frames):
        code, where = frame.f_code, f"{depth} {frame.f_code.co_name}: "
        site = site_at(code, frame.f_lasti)
        # An edited function has other instructions, so it is not compared with the old one.
        places[f"{_PLACE}{where}version {crc32(code.co_code)}"] = site.number
        turns = [
            _traits_in(_chosen(variables, names), _PLACE + where, call) for names in site.turns
        ]
        places.update(itertools.chain.from_iterable(turn.items() for turn in turns))
        is_mapped = site.is_in_map and depth < len(frames) - 1  # the last only maps the items
        is_unnamed, assigned = is_mapped or not all(turns), set[str]()
        if not is_repeated and (site.is_in_while or is_unnamed):
            is_repeated, values = True, {}  # the frames further out are the same for each run
            labels = {} if is_unnamed else _labels(_chosen(variables, site.fixed))
            assigned = site.given - site.fixed
        values |= _traits_in(_chosen(variables, assigned), _VALUE + where, call)
        others = _chosen(variables, site.given - assigned)
        values |= _traits_in(others, _VALUE + where, call, labels)
    values |= _traits_in({"state": state}, _VALUE, call, labels)
    whole = {WHOLE_PLACE: crc32(repr(places).encode())}
    return Identity(whole | places | values | _hints(state), is_repeated)


def recognise(loop: str, identity: Identity, marks: list[Mark], first: int) -> int:
    """Which of the marks from `first` on is this run's. Raises unless exactly one can be."""
    traits = identity.traits
    in_place = (
        index
        for index in range(first, len(marks))
        if marks[index].loop == loop and not _conflict(_PLACE, traits, marks[index])
    )
    found = next(in_place, None)
    if found is None:
        raise CheckpointMismatchError(
            f"{loop} was saved for another turn of a `for` around it, or from another line"
        )
    visits = sum(mark.traits.get(WHOLE_PLACE) == traits[WHOLE_PLACE] for mark in marks)
    if visits <= 1 and not identity.may_share_place:
        return found
    fitting = [index for index in (found, *in_place) if not _conflict(_VALUE, traits, marks[index])]
    if not fitting:
        raise CheckpointMismatchError(
            f"{loop} was saved with another value of {_conflict(_VALUE, traits, marks[found])}, "
            f"so perhaps for another run. {_ADVICE}"
        )
    hints = {trait for trait in traits.items() if trait[0].startswith(_HINT)}
    matches = [len(hints & marks[index].traits.items()) for index in fitting]
    if matches.count(max(matches)) > 1:
        raise CheckpointMismatchError(f"nothing tells the saved runs of {loop} apart. {_ADVICE}")
    return fitting[matches.index(max(matches))]


def _conflict(kind: str, traits: Traits, mark: Mark) -> str:
    """A variable in which the two differ. One that either lacks says nothing."""
    for name, value in mark.traits.items():
        if name.startswith(kind) and traits.get(name, value) != value:
            label = _LABEL + name
            if label not in traits or traits[label] != mark.traits.get(label):
                return name[1:].split(": ", 1)[-1]
    return ""


def _labels(variables: dict[str, Any]) -> Labels:
    return {text: name for name, text in variables.items() if isinstance(text, str | PurePath)}


def _chosen(variables: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: variables[name] for name in sorted(names & variables.keys())}


def _traits_in(
    variables: dict[str, Any], prefix: str, call: CallContext, labels: Labels | None = None
) -> Traits:
    traits = {}
    for variable, value in variables.items():
        is_record = type(value).__dictoffset__ and not (callable(value) or isinstance(value, dict))
        inside = itertools.islice(walk({0: vars(value) if is_record else value}, _ROOM), 2 * _ROOM)
        for path, each in [("", value), *inside]:
            name = prefix + variable + path.removeprefix("state[0]")
            number = None if _is_of_this_attempt(name, each, call) else _number_for(each)
            if number is not None:
                traits[name] = number
            if labels and isinstance(each, str | PurePath) and each in labels:
                traits[_LABEL + name] = crc32(labels[each].encode())
    return traits


def _hints(state: Mapping[Any, Any]) -> Traits:
    hints = {name: crc32(pickle.dumps(now)) for name, now in randomness.capture().items()}
    for name, value in itertools.islice(walk(state, _ROOM), 2 * _ROOM):
        hints[f"kind of {name}"] = fingerprint(type(value))
        for last in list(parameters_of(value))[-1:]:  # the first may well be frozen
            hints[name] = _number_for(last) or 0
    return {_HINT + name: number for name, number in hints.items()}


def _number_for(value: Any) -> int | None:
    if type(value) in (int, float):
        return crc32(pickle.dumps(value))  # `hash` takes -1 for -2
    if isinstance(value, SCALARS):
        return fingerprint(value)
    if type(value).__name__ not in ("ndarray", "Tensor", "Parameter"):
        return None
    try:
        flat = value.flat if hasattr(value, "flat") else value.detach().reshape(-1)
        sample = flat[:: len(flat) // _SAMPLES + 1].tolist()
    except Exception:  # a sparse tensor, one without data, or a namesake
        return None
    return hash((*value.shape, *map(fingerprint, sample)))


def _is_of_this_attempt(name: str, value: object, call: CallContext) -> bool:
    """Whether it is a reading of a clock, or this process's id."""
    if type(value) is float and value % 1:
        age = time.monotonic() - call.began
        return any(0 <= clock() - value <= age + 1 for clock in (time.time, time.monotonic))
    return "pid" in name and type(value) is int and value == os.getpid()


def _frames_of(call: CallContext) -> Iterator[tuple[FrameType, dict[str, Any]]]:
    """From the loop outwards, up to the frame that runs the call, which holds its context."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    while frame:
        variables = variables_of(frame)
        if any(value is call for value in variables.values()):
            return
        yield frame, variables
        frame = frame.f_back


def variables_of(frame: FrameType) -> dict[str, Any]:
    view = frame.f_locals
    variables = dict(view)
    # Before Python 3.13 the frame keeps a copy, which would keep alive what the function drops.
    is_copy = type(view) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(view) <= _OWN_REFERENCES:
        view.clear()
    return variables
