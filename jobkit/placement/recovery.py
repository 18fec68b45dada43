"""How much a node type's last failure to start still counts against it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

_GRACE_S = 10


class Health(NamedTuple):
    """A node type's standing in one scheduling round. Both are 1 if it has not failed."""

    recovery: float = 1.0
    recency: float = 1.0


@dataclass
class Failures:
    """When each node type, by name, last failed to start in time."""

    times: dict[str, float] = field(default_factory=dict)
    window_s: float = 600

    def record_failure(self, name: str, now: float) -> None:
        self.times[name] = now

    def record_success(self, name: str) -> None:
        self.times.pop(name, None)

    def health(self, now: float) -> dict[str, Health]:
        """What `plan` takes as `health`."""
        return {name: self._health_at(max(0, now - time)) for name, time in self.times.items()}

    def _health_at(self, age: float) -> Health:
        recovery = 0 if age <= _GRACE_S else min(1, age / self.window_s)
        # Recency never reaches 1, so it still orders types that have fully recovered.
        return Health(recovery, recency=age / (age + self.window_s))
