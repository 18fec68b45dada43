"""Running a sweep's failed calls again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from jobkit.parameters import Parameters
from jobkit.store.ranges import address_runs, addresses
from jobkit.store.records import Cause
from jobkit.store.submission import Address, Submission
from jobkit.store.sweeps import Generation, History
from jobkit.submitting import keyed
from jobkit.submitting.draft import Target
from jobkit.submitting.rerun import advance, borrow
from jobkit.watcher import Followed, watcher
from jobkit.worker import upstream


def retry(
    history: History,
    fn: Callable[..., Any] | None,
    changes: Mapping[str, Any],
    only: Address | None = None,
) -> Generation:
    """Give the sweep's newest generation, after adding those that the retry needs."""
    parameters = Parameters().updated(changes)
    generations = history.read()
    trackers = _follow(history.root, generations[-1])
    watcher.refresh(trackers.values())
    failed = {
        (name, call)
        for name, call in addresses(generations[-1].runs)
        if trackers[name].ledger.causes[call] > Cause.COMPLETED and only in (None, (name, call))
    }
    # What another process retries meanwhile drops out of the sweep, and so out of this loop.
    while origins := [address for address in addresses(generations[-1].runs) if address in failed]:
        # Calls that ran with different parameters keep them, so each kind is a submission.
        manifest = trackers[origins[0][0]].submission.manifest
        alike = {
            n
            for n, t in trackers.items()
            if t.submission.manifest.parameters == manifest.parameters
        }
        origins = [address for address in origins if address[0] in alike]
        resolved = parameters.resolve(manifest.backend, base=manifest.parameters)
        draft = borrow(
            Target(history.root, manifest.logs, manifest.backend, resolved),
            history.name,
            origins,
            fn,
        )
        latest = generations[-1]
        if latest.key is not None:
            keyed.inherit_identity(draft.submission, origins, fn)
        places = {old: (draft.submission.id, call) for call, old in enumerate(origins)}
        runs = address_runs(places.get(address, address) for address in addresses(latest.runs))
        generation = Generation(runs, draft.submission.id, list(origins), latest.key)
        if not advance(history, len(generations), generation):
            draft.discard()
        generations = history.read(at_least=len(generations) + 1)
    return generations[-1]


def retry_call(
    tracker: Followed, call: int, fn: Callable[..., Any] | None, changes: Mapping[str, Any]
) -> tuple[Followed, int]:
    submission = tracker.submission

    def newest() -> Address:
        upstream.forget()
        return upstream.lineage(submission.root, (submission.id, call))[-1]

    retry(History(submission.root, submission.manifest.sweep), fn, changes, only=newest())
    name, index = newest()
    return watcher.follow(submission.sibling(name)), index


def _follow(root: str, generation: Generation) -> dict[str, Followed]:
    return {name: watcher.follow(Submission(root, name)) for name, _, _ in generation.runs}
