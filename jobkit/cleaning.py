"""Which sweeps of a folder may be deleted. A sweep goes as a whole, with all its retries."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from jobkit.backend import Backend, Watched
from jobkit.errors import SchedulerError
from jobkit.folder import Folder, sweeps_in
from jobkit.store import remains
from jobkit.store.catalogue import Catalogue
from jobkit.store.garbage import collection_paused
from jobkit.store.overlap import overlapped
from jobkit.store.remains import Remains, Tree
from jobkit.store.submission import Submission
from jobkit.store.sweeps import Generation
from jobkit.sweep import Sweep
from jobkit.watcher import watcher

# After this long without a write, no client is still submitting and no allocation is winding down.
_AT_REST_S = 24 * 3600


class Doomed(NamedTuple):
    name: str
    sweep: Sweep[Any]
    generations: int
    remains: Remains

    def delete(self) -> bool:
        """Unless it has been retried, or run again under its key, since the plan was made."""
        is_unchanged = self.sweep._history.count() <= self.generations
        if is_unchanged:
            self.remains.delete()
        return is_unchanged


class Plan(NamedTuple):
    sweeps: dict[str, Doomed]  # by the name of each one's history
    leftovers: Remains
    kept: dict[str, str]  # why, by the sweep's name

    @property
    def is_empty(self) -> bool:
        return not (self.sweeps or self.leftovers.trees)

    def carry_out(self) -> None:
        """A sweep that is spared after all moves to `kept`."""
        deleted = overlapped(Doomed.delete, list(self.sweeps.values()))
        for history, is_gone in zip(list(self.sweeps), deleted, strict=True):
            if not is_gone:
                self.kept[self.sweeps.pop(history).name] = "it has just been run again"
        self.leftovers.delete()


class _Stored:
    """A sweep with all its submissions, including those that only lend their calls to others."""

    def __init__(
        self, sweep: Sweep[Any], generations: list[Generation], submissions: list[Submission]
    ) -> None:
        self.sweep = sweep
        self.submissions = submissions
        self._generations = len(generations)
        self.trees: list[Tree] = []  # of the submissions, once measured
        launched = {generation.submission for generation in generations}
        self.trackers = watcher.follow_all(s for s in submissions if s.id in launched)
        lenders = {name for s in submissions if s.manifest.has_origins for name, _ in s.origins}
        self._unlaunched = [s.path for s in submissions if s.id not in launched | lenders]

    def measure(self) -> None:
        self.trees = remains.measure([submission.path for submission in self.submissions])

    def is_mine_and_idle(self, seconds: float | None) -> bool:
        return all(_is_mine_and_idle(tree, seconds) for tree in self.trees)

    @property
    def pools(self) -> set[str]:
        """The ids of the pools that its calls were sent to."""
        paths = (submission.manifest.parameters.get("pool") for submission in self.submissions)
        return {Submission.at(path).id for path in paths if path}

    @property
    def is_live(self) -> bool:
        unlaunched = remains.measure(self._unlaunched)
        is_being_submitted = not all(_is_mine_and_idle(tree, _AT_REST_S) for tree in unlaunched)
        return is_being_submitted or not all(t.ledger.is_complete for t in self.trackers)

    @property
    def is_lost(self) -> bool:
        """Then nothing tells whether its jobs have ended."""
        return any(tracker.is_lost for tracker in self.trackers)

    def needs(self, root: str) -> Iterator[str]:
        """The submissions whose calls it borrows, or that its calls need if they run."""
        may_run = self.is_live or self.sweep._failed()
        yield from self.pools if may_run else ()
        for submission in self.submissions:
            if submission.manifest.has_origins:
                yield from (name for name, _ in submission.origins)
            upstream = {(folder, name) for folder, name, _ in submission.upstream() if may_run}
            yield from (n for f, n in upstream if os.path.realpath(f) == os.path.realpath(root))

    def dependent_roots(self) -> set[str]:
        return {other for submission in self.submissions for other in submission.dependent_roots()}

    def doom(self) -> Doomed:
        own = remains.of_sweep(self.sweep._history, (t.ledger for t in self.trackers), self.trees)
        return Doomed(self.sweep.name, self.sweep, self._generations, own)


@collection_paused()
def plan(
    folder: Folder,
    histories: Collection[str] | None,
    idle_s: float | None,
    *,
    with_leftovers: bool = False,
) -> Plan:
    """What can go, of these sweeps or of all, if it has been idle for so long."""
    stored, orphans = _survey(folder.root)
    named = {name: each for name, each in stored.items() if histories is None or name in histories}
    overlapped(_Stored.measure, list(named.values()))
    wanted = {name: each for name, each in named.items() if each.is_mine_and_idle(idle_s)}
    watcher.refresh(tracker for each in wanted.values() for tracker in each.trackers)
    kept = {name: "it has calls that have not ended" for name, s in wanted.items() if s.is_live}
    kept |= {name: "its records are damaged" for name, s in wanted.items() if s.is_lost}
    # A pool may read its tasks again, as when it restarts.
    live = {s.id for each in stored.values() if each.is_live for s in each.submissions}
    kept |= {name: "its pool is still open" for name, s in wanted.items() if s.pools & live}
    kept |= _still_allocated({name: s for name, s in wanted.items() if name not in kept})
    kept |= _needed(folder.root, stored, going=wanted.keys() - kept.keys())

    going = [each for name, each in wanted.items() if name not in kept]
    sweeps = {doomed.sweep._history.name: doomed for doomed in overlapped(_Stored.doom, going)}
    strays = remains.measure(orphans if histories is None or with_leftovers else [])
    age_s = max(idle_s or 0, _AT_REST_S)
    stale = [t for t in strays if _is_mine_and_idle(t, age_s) and not t.may_hold_results]
    blobs = remains.unused_blobs(folder.root, [*stale, *(t for each in going for t in each.trees)])
    reasons = {stored[name].sweep.name: why for name, why in kept.items()}
    return Plan(sweeps, Remains(folder.root, stale + blobs), reasons)


def _survey(root: str) -> tuple[dict[str, _Stored], list[str]]:
    """The sweeps by their histories' names, and the submissions that belong to none."""
    catalogue = Catalogue(root)
    sweeps = {sweep._history.name: sweep for sweep in sweeps_in(catalogue)}
    by_sweep = defaultdict(list)
    for submission in catalogue.submissions.values():
        by_sweep[submission.manifest.sweep].append(submission)
    stored = {n: _Stored(sweep, catalogue.histories[n], by_sweep[n]) for n, sweep in sweeps.items()}
    orphans = [s.path for name in by_sweep.keys() - catalogue.histories for s in by_sweep[name]]
    return stored, catalogue.unfinished + orphans


def _still_allocated(ended: dict[str, _Stored]) -> dict[str, str]:
    """An allocation outlives its calls' outcomes: it may be tearing down, or saving its state."""
    watched: dict[Backend, dict[str, Watched]] = defaultdict(dict)
    sweep_of = {}
    for name, each in ended.items():
        for tracker in () if each.is_mine_and_idle(_AT_REST_S) else each.trackers:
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
    for other in _dependent_roots(root, [stored[name] for name in going]):
        staying += [(each, f" in {other}") for each in _survey(other)[0].values()]
    for each, where in staying:  # which grows
        for name in {sweep_of.get(needed, "") for needed in set(each.needs(root))}:
            if name in going and name not in kept:
                kept[name] = f"{each.sweep.name}{where} needs it"
                staying.append((stored[name], ""))
    return kept


def _dependent_roots(root: str, sweeps: list[_Stored]) -> Iterable[str]:
    noted = set[str]().union(*overlapped(_Stored.dependent_roots, sweeps))
    return (other for other in noted if os.path.isdir(other) and not os.path.samefile(other, root))


def _is_mine_and_idle(tree: Tree, seconds: float | None) -> bool:
    return tree.owner == os.getuid() and (not seconds or time.time() - tree.last_change >= seconds)
