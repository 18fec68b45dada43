"""The small pictures in notebook displays: a bar of states, and a timeline of attempts."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from jobkit.record import Attempt
from jobkit.ui import colours
from jobkit.ui.markup import FAINT, Html, join, tag

_TRACK = f"height:8px;border-radius:4px;overflow:hidden;background:{FAINT}"
_MOST_ATTEMPTS = 10


def badge(state: str, label: str = "") -> Html:
    dot = tag("span", "● ", style=f"color:{colours.of_state(state)}")
    return tag("span", dot, label or state, style="white-space:nowrap")


def legend(counts: dict[str, int]) -> Html:
    return join(
        tag("span", badge(state, f"{count:,} {state}"), " ", style="margin-right:10px")
        for state, count in colours.in_order(counts)
    )


def state_bar(counts: dict[str, int]) -> Html:
    # The least width keeps one failure in a million in sight.
    parts = (
        tag("div", style=f"flex:{count};min-width:3px;background:{colours.of_state(state)}")
        for state, count in colours.in_order(counts)
    )
    return tag("div", *parts, style=f"display:flex;gap:1px;min-width:120px;{_TRACK}")


class Timeline:
    """Draws attempts on the one axis that holds all of those it was given."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._now = datetime.now().astimezone()
        times = [time for attempt in attempts for time in (attempt.start, self._end(attempt))]
        self._start = min(times, default=self._now)
        self.seconds = (max(times, default=self._now) - self._start).total_seconds()

    def track(self, attempts: list[Attempt]) -> Html:
        marks = map(self._mark, attempts[-_MOST_ATTEMPTS:])
        return tag("div", *marks, style=f"position:relative;width:160px;{_TRACK}")

    def _mark(self, attempt: Attempt) -> Html:
        left, right = self._percent(attempt.start), self._percent(self._end(attempt))
        place = f"left:{min(left, 98):.1f}%;width:{max(right - left, 2):.1f}%;height:100%"
        return tag(
            "div",
            style=f"position:absolute;{place};background:{colours.of_attempt(attempt.cause)}",
            title=f"{attempt.cause} on {attempt.node}, from {attempt.start:%H:%M:%S}",
        )

    def _end(self, attempt: Attempt) -> datetime:
        return attempt.end or (self._now if attempt.cause == "running" else attempt.start)

    def _percent(self, time: datetime) -> float:
        return 100 * (time - self._start).total_seconds() / (self.seconds or 1)
