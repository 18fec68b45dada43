"""Which sweeps of a folder may be deleted. A sweep goes as a whole, with all its retries."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from jobkit.backend import Backend, Watched
from jobkit.errors import SchedulerError
from jobkit.folder import Folder
from jobkit.store import remains
from jobkit.store.ledger import Ledger
from jobkit.store.remains import Remains
from jobkit.store.submission import Submission
from jobkit.sweep import Sweep
from jobkit.watcher import watcher

# After this long without a write, no client is still submitting and no allocation is winding down.
_AT_REST_S = 24 * 3600


class Plan(NamedTuple):
    sweeps: dict[str, tuple[Sweep[Any], Remains]]  # by the name of each one's history
    leftovers: Remains
    kept: dict[str, str]  # why, by the sweep's name

    @property
    def paths(self) -> list[str]:
        return [p for _, own in self.sweeps.values() for p in own.paths] + self.leftovers.paths

    def carry_out(self) -> None:
        for _, own in self.sweeps.values():
            own.delete()
        self.leftovers.delete()


class _Stored:
    """A sweep with all its submissions, including those that only lend their calls to others."""

    def __init__(self, sweep: Sweep[Any], submissions: list[Submission]) -> None:
        self.sweep = sweep
        self.submissions = submissions
        launched = {generation.submission for generation in sweep._history.read()}
        self.trackers = [watcher.follow(s) for s in submissions if s.id in launched]
        lenders = {name for s in submissions if s.manifest.has_origins for name, _ in s.origins}
        self._unlaunched = [s for s in submissions if s.id not in launched | lenders]

    @property
    def idle_s(self) -> float:
        return min((_idle_s(submission.path) for submission in self.submissions), default=0)

    @property
    def pools(self) -> set[str]:
        """The ids of the pools that its calls were sent to."""
        paths = (submission.manifest.parameters.get("pool") for submission in self.submissions)
        return {Submission.at(path).id for path in paths if path}

    @property
    def is_live(self) -> bool:
        is_being_submitted = any(_idle_s(s.path) < _AT_REST_S for s in self._unlaunched)
        return is_being_submitted or not all(t.ledger.is_complete for t in self.trackers)

    def needs(self, root: str) -> Iterator[str]:
        """The submissions whose calls it borrows, or that its calls need if they run."""
        may_run = self.is_live or self.sweep._failed()
        yield from self.pools if may_run else ()
        for submission in self.submissions:
            if submission.manifest.has_origins:
                yield from (name for name, _ in submission.origins)
            for folder, name, _ in submission.upstream() if may_run else ():
                if os.path.realpath(folder) == os.path.realpath(root):
                    yield name

    def remains(self) -> Remains:
        ledgers = [Ledger(submission).refresh() for submission in self.submissions]
        return remains.of_sweep(self.sweep._history, ledgers)


def plan(
    folder: Folder,
    histories: Collection[str] | None,
    idle_s: float | None,
    *,
    with_leftovers: bool = False,
) -> Plan:
    """What can go, of these sweeps or of all, if it has been idle for so long."""
    stored, orphans = _survey(folder)
    wanted = {
        name: each
        for name, each in stored.items()
        if (histories is None or name in histories) and (not idle_s or each.idle_s >= idle_s)
    }
    watcher.refresh(tracker for each in wanted.values() for tracker in each.trackers)
    kept = {name: "it has calls that have not ended" for name, s in wanted.items() if s.is_live}
    # A pool may read its tasks again, as when it restarts.
    live = {s.id for each in stored.values() if each.is_live for s in each.submissions}
    kept |= {name: "its pool is still open" for name, s in wanted.items() if s.pools & live}
    kept |= _still_allocated({name: s for name, s in wanted.items() if name not in kept})
    kept |= _needed(folder.root, stored, going=wanted.keys() - kept.keys())
    going = {name: (s.sweep, s.remains()) for name, s in wanted.items() if name not in kept}

    wants_orphans = histories is None or with_leftovers
    stale = Remains(folder.root, (p for p in orphans if wants_orphans and _idle_s(p) > _AT_REST_S))
    blobs = remains.unused_blobs(folder.root, [stale, *(own for _, own in going.values())])
    reasons = {stored[name].sweep.name: why for name, why in kept.items()}
    return Plan(going, Remains(folder.root, stale.paths + blobs), reasons)


def _survey(folder: Folder) -> tuple[dict[str, _Stored], list[str]]:
    """This user's sweeps by their histories' names, and the submissions that belong to none."""
    whole, partial = remains.survey(folder.root)
    by_sweep = defaultdict(list)
    for submission in whole:
        by_sweep[submission.manifest.sweep].append(submission)
    sweeps = {sweep._history.name: sweep for sweep in folder.sweeps()}
    stored = {n: _Stored(s, by_sweep.pop(n)) for n, s in sweeps.items() if n in by_sweep}
    return stored, partial + [submission.path for rest in by_sweep.values() for submission in rest]


def _still_allocated(ended: dict[str, _Stored]) -> dict[str, str]:
    """An allocation outlives its calls' outcomes: it may be tearing down, or saving its state."""
    watched: dict[Backend, dict[str, Watched]] = defaultdict(dict)
    sweep_of = {}
    for name, each in ended.items():
        for tracker in each.trackers if each.idle_s < _AT_REST_S else ():
            if tracker.submission.manifest.backend != "debug":
                sweep_of[tracker.submission.id] = name
                own = (a for part in tracker.ledger.parts.values() for a in part.allocations())
                watched[tracker.backend] |= dict.fromkeys(own, Watched.of(tracker.submission))
    kept: dict[str, str] = {}
    for backend, allocations in watched.items():
        try:
            answers = backend.poll(allocations, thorough=True)
            busy = [name for name, answer in answers.items() if not answer.has_ended]
            why = "the scheduler still holds an allocation for it"
        except SchedulerError:
            busy, why = list(allocations), "the scheduler cannot say whether it is over"
        kept |= {sweep_of[allocations[name].submission]: why for name in busy}
    return kept


def _needed(root: str, stored: dict[str, _Stored], going: set[str]) -> dict[str, str]:
    """Those of `going` that a sweep which stays needs, and those that they need in turn."""
    sweep_of = {s.id: name for name, each in stored.items() for s in each.submissions}
    kept: dict[str, str] = {}
    staying = [(each, "") for name, each in stored.items() if name not in going]
    for other in _dependent_roots(root, (stored[name] for name in going)):
        staying += [(each, f" in {other}") for each in _survey(Folder(other))[0].values()]
    for each, where in staying:  # which grows
        for name in {sweep_of.get(needed, "") for needed in set(each.needs(root))}:
            if name in going and name not in kept:
                kept[name] = f"{each.sweep.name}{where} needs it"
                staying.append((stored[name], ""))
    return kept


def _dependent_roots(root: str, sweeps: Iterable[_Stored]) -> set[str]:
    noted = {other for each in sweeps for s in each.submissions for other in s.dependent_roots()}
    return {other for other in noted if os.path.isdir(other) and not os.path.samefile(other, root)}


def _idle_s(path: str) -> float:
    return time.time() - remains.last_change(path)
