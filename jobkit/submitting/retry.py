"""Running failed calls again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jobkit.parameters import Parameters
from jobkit.store.ranges import address_runs, addresses
from jobkit.store.records import Cause
from jobkit.store.submission import Address, Submission
from jobkit.store.sweeps import Generation, History, Run, successors
from jobkit.submitting import keyed
from jobkit.submitting.draft import Target
from jobkit.submitting.rerun import advance, borrow
from jobkit.watcher import Followed, watcher


def retry(
    history: History,
    runs: list[Run],
    fn: Callable[..., Any] | None,
    changes: Mapping[str, Any],
    *,
    resume: bool,
) -> None:
    """Retry those of a sweep's calls that have failed."""
    if fn is not None and not callable(fn):
        raise TypeError(f"expected a function to retry with, not {type(fn).__name__}")
    parameters = Parameters().updated(changes)
    generations = history.read()
    runs = catch_up(history.root, generations, runs)
    trackers = _follow(history.root, runs)
    watcher.refresh(trackers.values())
    failed = {address for address in addresses(runs) if _has_failed(trackers, address)}
    # What another process retries meanwhile is replaced too, and so drops out of this loop.
    while origins := [address for address in addresses(runs) if address in failed]:
        # Calls that ran with different parameters keep them, so each kind is a submission.
        ran_with = {name: t.submission.manifest.parameters for name, t in trackers.items()}
        manifest = trackers[origins[0][0]].submission.manifest
        alike = {name for name in trackers if ran_with[name] == manifest.parameters}
        origins = [address for address in origins if address[0] in alike]
        resolved = parameters.resolve(manifest.backend, base=manifest.parameters)
        target = Target(history.root, manifest.logs, manifest.backend, resolved)
        draft, latest = borrow(target, history.name, origins, fn), generations[-1]
        if latest.key is not None:
            keyed.inherit_identity(draft.submission, origins, fn)
        places = {old: (draft.submission.id, call) for call, old in enumerate(origins)}
        replaced = address_runs(places.get(address, address) for address in addresses(latest.runs))
        generation = Generation(replaced, draft.submission.id, list(origins), latest.key)
        resuming = set(origins if resume else ())
        keeps = fn is None
        if not advance(history, generations, generation, draft, resuming, keeps_function=keeps):
            draft.discard()
        generations = history.read(at_least=len(generations) + 1)
        runs = catch_up(history.root, generations, runs)


def catch_up(root: str, generations: list[Generation], runs: list[Run]) -> list[Run]:
    """The same calls, with each failure that has been run again replaced by its newest retry."""
    following = successors(generations)
    trackers = _follow(root, [(name, 0, 0) for name, _ in following])
    watcher.look(trackers.values())

    def newest(address: Address) -> Address:
        while address in following and _has_failed(trackers, address):
            address = following[address]
        return address

    return address_runs(map(newest, addresses(runs))) if following else runs


def _has_failed(trackers: dict[str, Followed], address: Address) -> bool:
    return trackers[address[0]].ledger.causes[address[1]] > Cause.COMPLETED


def _follow(root: str, runs: Iterable[Run]) -> dict[str, Followed]:
    names = {name for name, _, _ in runs}
    return {name: watcher.follow(Submission(root, name)) for name in names}
