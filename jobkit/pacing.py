"""How often to look and to ask. Both slow down as a wait grows."""

import time

_LOOK_S = (0.002, 2.0)
_REMOTE_S = (1.0, 30.0)
_LOCAL_S = (0.2, 2.0)
_AFTER_SUBMISSION_S = 5.0
_THOROUGH_EVERY = 3


def look_interval(waited_s: float) -> float:
    """News is noticed within a hundredth of the time spent waiting for it."""
    return _clamp(waited_s / 100, _LOOK_S)


def rest_after(busy_s: float) -> float:
    """A large array has news all the time, and reading it must not take over a login node."""
    return min(3 * busy_s, _LOOK_S[1])


def _clamp(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])


class Schedule:
    """When to query one scheduler, for as long as it holds live jobs."""

    def __init__(self, is_remote: bool) -> None:
        self._limits = _REMOTE_S if is_remote else _LOCAL_S
        self._began = time.monotonic()
        self._asked_at: float | None = None
        self._due = self._began + self._limits[0]
        self._earliest = 0.0
        self._queries = 0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @property
    def was_just_asked(self) -> bool:
        return self._asked_at is not None and time.monotonic() - self._asked_at < self._limits[0]

    @property
    def is_resting(self) -> bool:
        """Whether another query now would take more than its share of the time."""
        return time.monotonic() < self._earliest

    @property
    def wants_thorough(self) -> bool:
        """Accounting can call a job live for ever, such as an element cancelled while pending."""
        return self._queries % _THOROUGH_EVERY == 1

    def note_query(self) -> None:
        self._asked_at = now = time.monotonic()
        self._due = now + _clamp((now - self._began) / 2, self._limits)
        self._queries += 1

    def note_cost(self, seconds: float) -> None:
        """However many jobs there are, asking about them takes a twentieth of the time at most."""
        self._earliest = time.monotonic() + min(20 * seconds, _REMOTE_S[1])
        self._due = max(self._due, self._earliest)

    def hasten(self) -> None:
        """A new job that cannot even start should be heard of soon, however old the others."""
        self._due = min(self._due, max(self._earliest, time.monotonic() + _AFTER_SUBMISSION_S))
