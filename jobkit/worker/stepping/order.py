"""Noticing that a list of records or arrays is in another order than before a stop.

A step may change a record, and one may hold a time or an id. So a sample that has merely changed
proves nothing. One that is found on the other side of the last finished step does.
"""

from __future__ import annotations

import collections
from typing import Any

from jobkit.store.checkpoints import Mark
from jobkit.worker.stepping.contents import SCALARS, fields_of
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.sources import DICT_VIEWS

_SAMPLES = 64


def check(items: Any, mark: Mark) -> None:
    """Compare the mark's samples with the items, and take new ones."""
    items = list(items) if type(items) in DICT_VIEWS else items
    moved = [
        (place, digest)
        for place, digest in (mark.samples if mark.step else ())
        if place >= len(items) or _digest(items[place]) != digest
    ]
    if moved:
        sides = collections.defaultdict(set)
        for place, item in enumerate(items):
            sides[_digest(item)].add(place < mark.step)
        if any(sides[digest] == {place >= mark.step} for place, digest in moved):
            raise error(mark)
    if len(items) and not issubclass(type(items[0]), SCALARS):  # of those, every one is checked
        places = range(0, len(items), len(items) // _SAMPLES + 1)
        mark.samples = [[place, _digest(items[place])] for place in places]


def error(mark: Mark) -> CheckpointMismatchError:
    return CheckpointMismatchError(
        f"the first {mark.step} items of {mark.loop} are not the ones that it had done",
        "If they come from a set or a folder, sort them. If they are drawn at random, seed that. "
        "If a step shuffles them, put the list in the state. If they differ only in ids or "
        "augmentation, give steps may_differ='items'.",
    )


def _digest(item: Any) -> int:
    return hash(tuple(fields_of(item).values()))
