"""Sets of calls, written as runs so that a million consecutive ones take two numbers."""

import itertools
from collections.abc import Iterable, Iterator, Sequence


def to_runs(calls: Iterable[int]) -> list[range]:
    runs: list[list[int]] = []
    for call in calls:
        if runs and runs[-1][1] == call:
            runs[-1][1] += 1
        else:
            runs.append([call, call + 1])
    return [range(*run) for run in runs]


def to_json(calls: Iterable[int]) -> list[tuple[int, int]]:
    return [(run.start, run.stop) for run in to_runs(calls)]


def from_json(pairs: Iterable[Sequence[int]]) -> Iterator[int]:
    for start, stop in pairs:
        yield from range(start, stop)


def address_runs(addresses: Iterable[tuple[str, int]]) -> list[tuple[str, int, int]]:
    """Calls of several submissions, as runs of a submission's id, a start and a stop."""
    return [
        (name, run.start, run.stop)
        for name, group in itertools.groupby(addresses, key=lambda address: address[0])
        for run in to_runs(call for _, call in group)
    ]


def addresses(runs: Iterable[tuple[str, int, int]]) -> Iterator[tuple[str, int]]:
    return ((name, call) for name, start, stop in runs for call in range(start, stop))
