"""Noticing that a replay gives other items than the steps were given.

Every scalar counts towards a digest. Records and batches are sampled, and compared field by field,
since one field may be a fresh id or an unseeded augmentation while another shows the order.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import pickle
from collections.abc import Iterator
from typing import Any, TypeVar

from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.contents import fields_of, fingerprint

T = TypeVar("T")
Samples = dict[int, dict[str, int]]  # items' fields, by the item's place

ITEMS_PROBED = 4
_DENSE_SAMPLES = 64
_DRAWS_KEPT = 2048


@dataclasses.dataclass
class Witness:
    digest: int = 0
    samples: Samples = dataclasses.field(default_factory=dict)
    has_drawn: bool = False  # from a global generator, for an item after the first
    # Of the latest items that drew from one after a step had: it as it was, and the item.
    draws: dict[int, bytes] = dataclasses.field(default_factory=dict)
    drawn: Samples = dataclasses.field(default_factory=dict)

    def watch(self, items: Iterator[T], start: int, *, is_sampled: bool) -> Iterator[T]:
        due = start if is_sampled else math.inf
        for place, item in enumerate(items, start):
            self.digest = hash((self.digest, fingerprint(item)))
            if place >= due:
                self.samples[place] = fields_of(item)
                due += 1 + place // _DENSE_SAMPLES
            yield item

    def keep_draws(self, items: Iterator[T], start: int) -> Iterator[T]:
        """A replay runs no steps, so it needs telling where they left the generators."""

        def while_drawing() -> Iterator[T]:
            before = randomness.capture()
            by_steps = set(before if start else ())  # the generators moved since they were kept
            for place, item in enumerate(items, start):
                moved = randomness.moved_since(before)
                self.has_drawn |= bool(place and moved)
                if by_steps & moved.keys():
                    by_steps -= moved.keys()
                    self._keep(place, item, {name: before[name] for name in moved})
                yield item
                if not self.has_drawn and place + 1 >= start + ITEMS_PROBED:
                    return
                after, before = before | moved, randomness.capture()
                by_steps.update(name for name, now in before.items() if after.get(name) != now)

        return itertools.chain(while_drawing(), items)

    def retrace(self, items: Iterator[Any], replayed: Witness) -> Iterator[Any]:
        """Give each item the draws that it had, and sample the same ones into `replayed`."""
        for place in itertools.count():
            if place in self.draws:
                randomness.restore(pickle.loads(self.draws[place]))
            try:
                item = next(items)
            except StopIteration:
                return
            replayed.digest = hash((replayed.digest, fingerprint(item)))
            if place in self.samples or place in self.drawn:
                replayed.samples[place] = fields_of(item)
            yield item

    def fields_that_differ(self, replayed: Witness) -> set[str]:
        return {
            path
            for place, fields in self._comparable().items()
            for path, _ in fields.items() ^ replayed.samples.get(place, {}).items()
        }

    def differs_seldom(self, replayed: Witness) -> bool:
        """Whether most samples are the same, after the first that is not."""
        same = (fields == replayed.samples.get(place) for place, fields in self.samples.items())
        later = list(itertools.dropwhile(bool, same))
        return 2 * sum(later) > len(later)

    def repeatable_fields(self, replayed: Witness) -> set[str]:
        """No step ran before the first item, so what differs in that one differs in every run."""
        return {path for path, _ in self.samples[0].items() & replayed.samples[0].items()}

    def shows_order(self, ignored: set[str]) -> bool:
        """Whether some other field tells the items apart, as a mere count does not."""
        samples = self._comparable()
        for path in samples.get(0, {}).keys() - ignored:
            column = {place: fields.get(path, 0) for place, fields in samples.items()}
            counts = len({number - place for place, number in column.items()}) == 1
            if len(set(column.values())) > 1 and not counts:
                return True
        return False

    def _comparable(self) -> Samples:
        """Without the items whose draws are forgotten."""
        is_whole = len(self.draws) < _DRAWS_KEPT
        return (self.samples if is_whole else {0: self.samples[0]}) | self.drawn

    def _keep(self, place: int, item: object, generators: dict[str, Any]) -> None:
        self.draws[place], self.drawn[place] = pickle.dumps(generators), fields_of(item)
        if len(self.draws) > _DRAWS_KEPT:
            oldest = next(iter(self.draws))
            del self.draws[oldest], self.drawn[oldest]
