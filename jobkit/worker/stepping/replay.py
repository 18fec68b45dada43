"""Bringing an iterable that cannot save itself back to where it was."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.contents import SCALARS, fingerprint, number_for, walk

T = TypeVar("T")

_ITEMS_PROBED = 4
_ITEMS_OPENED = 16


def shared_generator_error(loop: str, generators: Iterable[str]) -> ValueError:
    """A replay runs no steps, so the items get other draws, which the iterable may remember."""
    return ValueError(
        f"{loop} cannot resume exactly: its items and its steps both draw from the global "
        f"generator of {' and '.join(sorted(generators))}. Give the iterable a generator of "
        "its own, such as random.Random(seed), or draw in the step. For epochs, nest "
        "steps(loader, state) in steps(epochs, state)."
    )


class Witness(Generic[T]):
    """Keeps a digest of the items that it hands on, to compare a replay with."""

    def __init__(self, collections: list[Any]) -> None:
        self._digest = 0
        # A step may change a record or an array further on, so those are looked into beforehand.
        self._heads = [list(map(_contents_of, each[:_ITEMS_OPENED])) for each in collections]

    def digest(self, done: int) -> int:
        return hash((self._digest, *(tuple(head[:done]) for head in self._heads)))

    def watch(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self._digest = hash((self._digest, fingerprint(item)))
            yield item


def _contents_of(item: Any) -> int:
    if isinstance(item, SCALARS):
        return 0
    record = getattr(item, "__dict__", item) if dataclasses.is_dataclass(item) else item
    return hash(tuple(number_for(value) or 0 for _, value in walk({0: record}, _ITEMS_OPENED)))


def probed(items: Iterator[T], loop: str) -> Iterator[T]:
    """Refuse a shared generator within the first steps, and not only after a stop."""

    def first_items() -> Iterator[T]:
        by_items: set[str] = set()
        by_steps: set[str] = set()
        after_step = None  # no step runs before the first item, so that one is always the same
        for item in itertools.islice(items, _ITEMS_PROBED):
            by_items.update(randomness.moved_since(after_step or {}))
            if shared := by_items & by_steps:
                raise shared_generator_error(loop, shared)
            before_step = randomness.capture()
            yield item
            by_steps.update(randomness.moved_since(before_step))
            after_step = randomness.capture()

    return itertools.chain(first_items(), items)
