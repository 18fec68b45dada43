"""Bringing an iterable that cannot save itself back to where it was."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.contents import fingerprint

T = TypeVar("T")

_ITEMS_PROBED = 4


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

    def __init__(self) -> None:
        self.digest = 0

    def watch(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.digest = hash((self.digest, fingerprint(item)))
            yield item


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
