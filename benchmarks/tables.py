"""Figures as Markdown, each beside its target."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from benchmarks.harness import Bench

LINEAR = 1.2  # how much faster than the work a cost may grow, since single samples are noisy

Row = Sequence[str]
Case = Callable[[Bench], Iterable[Row]]


class Table(NamedTuple):
    title: str
    columns: Row
    cases: dict[str, Case]
    legend: str = ""

    def show(self, bench: Bench, names: list[str]) -> None:
        """Run these cases, and print each row as soon as it is known."""
        print(f"\n## {self.title}\n\n{self.legend}".rstrip(), end="\n\n")
        self._print(self.columns)
        self._print("-" * len(self.columns))
        for name in names:
            try:
                for row in self.cases[name](bench):
                    self._print(row)
            except Exception as error:
                bench.failures.add(name)
                self._print([name, failed(error)])

    def _print(self, row: Row) -> None:
        print("|" + "|".join(row) + "|" * (1 + len(self.columns) - len(row)), flush=True)


def by_name(*cases: Case) -> dict[str, Case]:
    return {case.__name__: case for case in cases}


def failed(error: Exception) -> str:
    reason = " ".join(str(error).replace("|", "/").split())  # so that it stays in its cell
    return f"**failed**: {reason[:120]}"


def target(text: str, is_met: bool) -> str:
    return text if is_met else f"{text}, **missed**"


def speedup(peer_s: float, our_s: float, reach: float) -> tuple[str, str]:
    """The ratio's cell and its target's."""
    return f"{figure(peer_s / our_s)}x", target(f"{reach}x", peer_s / our_s >= reach)


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    for unit, length in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= length:
            return f"{figure(seconds / length)} {unit}"
    return f"{figure(seconds * 1e9)} ns"
