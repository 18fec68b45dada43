"""Bringing an iterable that cannot save itself back to where it was."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from jobkit.store.checkpoints import Mark
from jobkit.worker.stepping import order, randomness, sources
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.snapshots import Snapshots
from jobkit.worker.stepping.state import LoopState
from jobkit.worker.stepping.witness import ITEMS_PROBED, Witness

T = TypeVar("T")


class Replay(Generic[T]):
    def __init__(self, steps: Steps[T], mark: Mark, state: LoopState) -> None:
        self._items = steps.items
        self._is_compared = "items" not in steps.may_differ
        self._mark = mark
        self._state = state
        self._is_sized = sources.is_sized(steps.items)

    def rest(self, snapshots: Snapshots) -> Iterator[T]:
        """Restore the state, and give the items that are still to do."""
        mark, state = self._mark, self._state
        order.check(state.unsaved_collection if self._is_compared else (), mark)
        is_computed = not sources.is_stored(self._items)
        rest = iter(self._items)
        if mark.snapshot:
            state.witness = state.saved_witness(snapshots, mark.snapshot)
            self._pass_over_done(rest, snapshots)
        if not self._is_sized:
            rest = _probed(rest, mark.loop)
        elif is_computed:
            rest = state.witness.keep_draws(rest, mark.step)
        return state.witness.watch(rest, mark.step, is_sampled=is_computed)

    def _pass_over_done(self, items: Iterator[T], snapshots: Snapshots) -> None:
        mark, state, replayed = self._mark, self._state, Witness()
        follows_state = bool(state.witness.samples) and sources.refers_to(self._items, state.ids)
        if state.work_lists:
            state.restore(snapshots, mark.snapshot)
        again = state.witness.retrace(items, replayed)
        done = (1 for _ in itertools.islice(again, mark.step + mark.exhausted))
        found = next(done, 0)  # no step ran before the first item, so that one is always the same
        after_first = randomness.capture()
        found += sum(done)
        drawn_from = randomness.moved_since(after_first)
        randomness.restore(state.restore(snapshots, mark.snapshot))
        shared = randomness.moved_since(drawn_from)
        if shared and not self._is_sized and not mark.exhausted:
            raise _shared_generator_error(mark.loop, shared)
        if state.work_lists:
            return
        if found != mark.step:
            raise CheckpointMismatchError(
                f"{mark.loop} had done {mark.step} steps, but now has "
                f"{'more' if found > mark.step else found} items"
            )
        if not self._is_compared:
            return
        if not (shared or state.witness.draws) and replayed.digest != state.witness.digest:
            raise order.error(mark)
        # Items that are made from the state differ in a replay, which has it as it was on entry.
        if not follows_state and (self._is_sized or not shared):
            self._compare_samples(replayed, drawn_from if state.witness.draws else shared)

    def _compare_samples(self, replayed: Witness, shared: dict[str, Any]) -> None:
        witness = self._state.witness
        if shared and not witness.draws and witness.differs_seldom(replayed):
            return  # an item that drew, long after the first, has left no trace in the next
        if differing := witness.fields_that_differ(replayed):
            if shared and differing & witness.repeatable_fields(replayed):
                raise _shared_generator_error(self._mark.loop, shared)
            if not witness.shows_order(ignored=differing):
                raise order.error(self._mark)


def _probed(items: Iterator[T], loop: str) -> Iterator[T]:
    """Refuse a shared generator within the first steps, and not only after a stop."""

    def first_items() -> Iterator[T]:
        by_items: set[str] = set()
        by_steps: set[str] = set()
        after_step = None  # no step runs before the first item, so that one is always the same
        for item in itertools.islice(items, ITEMS_PROBED):
            by_items.update(randomness.moved_since(after_step or {}))
            if shared := by_items & by_steps:
                raise _shared_generator_error(loop, shared)
            before_step = randomness.capture()
            yield item
            by_steps.update(randomness.moved_since(before_step))
            after_step = randomness.capture()

    return itertools.chain(first_items(), items)


def _shared_generator_error(loop: str, generators: Iterable[str]) -> ValueError:
    """A replay runs no steps, so the items get other draws, which the iterable may remember."""
    return ValueError(
        f"{loop} cannot resume exactly: its items and its steps both draw from the global "
        f"generator of {' and '.join(sorted(generators))}. Give the iterable a generator of "
        "its own, such as random.Random(seed), or draw in the step. For epochs, nest "
        "steps(loader, state) in steps(epochs, state)."
    )
