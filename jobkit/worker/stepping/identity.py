"""What tells apart the runs of a loop, such as those of `train(seed)` for several seeds.

A restart may skip some of them, so their order says nothing. Each has *traits*, of these kinds:

- Its *place* is the call that each frame is making, and the variables of the `for` statements
  around it. That is enough, unless something else repeats it, such as a `while`.
- Then its *values* must match too: the frames' variables, and what `state` holds. Text that was
  fixed before the `while`, such as a fresh run id, is known by the *label* of its variable instead.
- *Globals* and *hints* only break a tie, since a global may be a mere counter, and a run may lack a
  seed. The hints are the random state and the models' weights.

The *inputs* are all the frames' variables. They find no run, but show if its work has changed.
"""

from __future__ import annotations

import itertools
import os
import pickle
import re
import time
from collections.abc import Mapping
from pathlib import PurePath
from types import FrameType
from typing import Any, NamedTuple
from zlib import crc32

from jobkit.worker.context import CallContext
from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.contents import fingerprint, number_for, parts_of, walk
from jobkit.worker.stepping.frames import frames_of
from jobkit.worker.stepping.in_place import parameters_of
from jobkit.worker.stepping.named_globals import globals_of
from jobkit.worker.stepping.sites import site_at

Traits = dict[str, int]
Labels = dict[str | PurePath, str]

# A trait's name begins with its kind.
PLACE, VALUE, LABEL, GLOBAL, HINT, INPUT = "@", "=", "&", "$", "~", "<"
WHOLE_PLACE = "place"
ROOM = 64
_LATEST_DEADLINE_S = 30 * 24 * 3600


class Identity(NamedTuple):
    traits: Traits
    may_share_place: bool
    # From the outermost, each with its variables and how the names of their traits begin.
    frames: list[tuple[FrameType, dict[str, Any], str]]


def identify(state: Mapping[Any, Any], call: CallContext, may_differ: set[str]) -> Identity:
    places: Traits = {}
    values: Traits = {}
    labels: Labels = {}
    is_repeated = False
    frames = list(frames_of(call))[::-1]
    for depth, (frame, variables) in enumerate(frames):
        code, where = frame.f_code, _where(depth, frame)
        site = site_at(code, frame.f_lasti)
        # An edited function has other instructions, so it is not compared with the old one.
        places[f"{PLACE}{where}version {crc32(code.co_code)}"] = site.number
        turns = [_traits_in(_named(variables, names), PLACE + where, call) for names in site.turns]
        places.update(itertools.chain.from_iterable(turn.items() for turn in turns))
        is_mapped = site.is_in_map and depth < len(frames) - 1  # the last only maps the items
        is_unnamed, assigned = is_mapped or not all(turns), set[str]()
        if not is_repeated and (site.is_in_while or is_unnamed):
            is_repeated, values = True, {}  # the frames further out are the same for each run
            labels = {} if is_unnamed else _labels(_named(variables, site.fixed))
            assigned = site.given - site.fixed
        values |= _traits_in(_named(variables, assigned), VALUE + where, call)
        others = _named(variables, site.given - assigned)
        values |= _traits_in(others, VALUE + where, call, labels)
    kind = INPUT if is_repeated else VALUE  # or else the values are all the inputs already
    named = [(f, variables, kind + _where(at, f)) for at, (f, variables) in enumerate(frames)]
    for frame, variables, prefix in named if is_repeated else ():
        earlier = site_at(frame.f_code, frame.f_lasti).earlier
        values |= _traits_in(_named(variables, earlier), prefix, call)
    values |= _traits_in({"state": state}, VALUE, call, labels)
    for home, variables in globals_of([frame for frame, _ in frames]).items():
        values |= _traits_in(variables, f"{GLOBAL}{home}.", call)
    for ignored in map(dotted, may_differ):  # `args.out` goes by `args`, by `out` and by both
        values = {
            k: v for k, v in values.items() if f".{ignored}." not in f".{dotted(variable_of(k))}."
        }
    whole = {WHOLE_PLACE: crc32(repr(places).encode())}
    return Identity(whole | places | values | _hints(state), is_repeated, named)


def variable_of(trait: str) -> str:
    return trait[1:].split(": ", 1)[-1]


def dotted(variable: str) -> str:
    """`runs.rate` for `runs[0]['rate']`."""
    return ".".join(re.findall(r"[^\W\d]\w*", variable))


def _where(depth: int, frame: FrameType) -> str:
    return f"{depth} {frame.f_code.co_name}: "


def _labels(variables: dict[str, Any]) -> Labels:
    return {text: name for name, text in variables.items() if isinstance(text, str | PurePath)}


def _named(variables: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: variables[name] for name in sorted(names & variables.keys())}


def _traits_in(
    variables: dict[str, Any], prefix: str, call: CallContext, labels: Labels | None = None
) -> Traits:
    traits = {}
    for variable, value in variables.items():
        for path, each in parts_of(value, ROOM):
            name = prefix + variable + path
            number = None if _is_of_this_attempt(name, each, call) else number_for(each)
            if number is not None:
                traits[name] = number
            if labels and isinstance(each, str | PurePath) and each in labels:
                traits[LABEL + name] = crc32(labels[each].encode())
    return traits


def _hints(state: Mapping[Any, Any]) -> Traits:
    hints = {name: crc32(pickle.dumps(now)) for name, now in randomness.capture().items()}
    for name, value in itertools.islice(walk(state, ROOM), 2 * ROOM):
        hints[f"kind of {name}"] = fingerprint(type(value))
        for last in list(parameters_of(value))[-1:]:  # the first may well be frozen
            hints[name] = number_for(last) or 0
    return {HINT + name: number for name, number in hints.items()}


def _is_of_this_attempt(name: str, value: object, call: CallContext) -> bool:
    """Whether it is a reading of a clock, a deadline, or this process's id."""
    if type(value) is float and value % 1:
        age = time.monotonic() - call.began + 1
        return 0 <= time.monotonic() - value <= age or (
            -_LATEST_DEADLINE_S <= time.time() - value <= age
        )
    return "pid" in name and type(value) is int and value == os.getpid()
