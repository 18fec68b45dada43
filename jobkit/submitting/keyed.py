"""Sweeps with a key: submitting one again keeps what is done, and runs only the rest."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jobkit import control
from jobkit.calls.digest import Digester
from jobkit.calls.fingerprint import changes, fingerprint
from jobkit.calls.modules import edited_since
from jobkit.errors import CodeChangedError
from jobkit.previews import function_name
from jobkit.store.identities import read_fingerprint, read_identities, save_identities
from jobkit.store.ranges import address_runs
from jobkit.store.records import Cause
from jobkit.store.submission import Address, Submission
from jobkit.store.sweeps import Generation, History, name_for_key, standing
from jobkit.submitting.draft import Draft, Target
from jobkit.submitting.rerun import advance, borrow
from jobkit.submitting.sharing import are_materialised
from jobkit.watcher import Followed, watcher
from jobkit.worker.loading import StoredCalls

_ON_CHANGE = ("raise", "keep", "redo")


class _Identities:
    """What each call is known by: the digest of its arguments, and which occurrence it is."""

    def __init__(self, *, can_remember: bool) -> None:
        self.of_calls: list[bytes] = []
        self._can_remember = can_remember
        self._digester = Digester()
        self._code: dict[int, Any] = {}
        self._occurrences: Counter[bytes] = Counter()

    def add(self, row: tuple[Any, ...]) -> None:
        digest = self._digester.digest(row)
        self.of_calls.append(digest + self._occurrences[digest].to_bytes(4, "little"))
        self._occurrences[digest] += 1
        if not self._can_remember:  # an iterator may yield one object in changing states
            self._code |= {id(code): code for code in self._digester.code}
            self._digester = Digester()

    @property
    def code(self) -> list[Any]:
        return [*self._code.values(), *self._digester.code]


def submit(
    target: Target,
    fn: Callable[..., Any],
    columns: Sequence[Iterable[Any]],
    key: str,
    on_change: str,
) -> tuple[History, Generation]:
    if not isinstance(key, str) or not key:
        raise ValueError(f"key must be a name, such as 'lr-search', not {key!r}")
    if on_change not in _ON_CHANGE:
        raise ValueError(f"on_change must be one of {_ON_CHANGE}, not {on_change!r}")
    history = History(target.root, name_for_key(key))
    identities = _Identities(can_remember=are_materialised(columns))
    with Draft(target) as captured:
        captured.add_rows(fn, columns, identities.add)
        code = _fingerprint(fn, identities.code)
        save_identities(captured.submission, identities.of_calls, code)
        captured.commit(history.name)
    generations = history.read()
    try:
        while True:
            match = _Match(history, generations, identities.of_calls, code, key, on_change)
            if generation := match.submit(captured):
                return history, generation
            generations = history.read(at_least=len(generations) + 1)
    finally:
        if not any(_uses(history.root, g, captured.submission.id) for g in history.read()):
            captured.discard()


class _Match:
    """Today's calls, set against those that the key already holds."""

    def __init__(
        self,
        history: History,
        generations: list[Generation],
        identities: list[bytes],
        code: dict[str, str],
        key: str,
        on_change: str,
    ) -> None:
        self._history, self._generations, self._key = history, generations, key
        self._identities, self._code = identities, code
        known: dict[bytes, Address] = {}
        for name in filter(None, (generation.submission for generation in standing(generations))):
            stored = read_identities(Submission(history.root, name))
            known |= {identity: (name, call) for call, identity in enumerate(stored)}
        self._earlier = [known.get(identity) for identity in identities]
        names = {address[0] for address in self._earlier if address}
        self._trackers = {name: watcher.follow(Submission(history.root, name)) for name in names}
        watcher.refresh(self._trackers.values())
        self._changed = {
            name: _changes_since(tracker.submission, code)
            for name, tracker in self._trackers.items()
        }
        usable = [a for a in self._earlier if a and self._cause(a) <= Cause.COMPLETED]
        self._stale = [address for address in usable if self._changed[address[0]]]
        if self._stale and on_change == "raise":
            raise self._refusal()
        self._stale = self._stale if on_change == "redo" else []
        self._kept = set(usable).difference(self._stale)

    def _cause(self, address: Address) -> int:
        return self._trackers[address[0]].ledger.causes[address[1]]

    def _refusal(self) -> CodeChangedError:
        names = sorted({change for name, _ in self._stale for change in self._changed[name]})
        return CodeChangedError(
            f"{len(self._stale)} calls under the key {self._key!r} were submitted with other code. "
            f"What changed: {', '.join(names)}.\n"
            "Pass on_change='keep' to keep them or on_change='redo' to run them again, "
            "or use a new key."
        )

    def submit(self, captured: Draft) -> Generation | None:
        """The sweep's new generation, or None if another process has added one since."""
        to_run = [i for i, earlier in enumerate(self._earlier) if earlier not in self._kept]
        draft = self._draft_for(captured, to_run)
        name = draft.submission.id if draft else ""
        places = {index: (name, call) for call, index in enumerate(to_run)}
        runs = address_runs(
            places.get(i) or earlier or ("", 0) for i, earlier in enumerate(self._earlier)
        )
        if self._generations and runs == self._generations[-1].runs:
            return self._generations[-1]
        replaces = [self._earlier[index] for index in to_run]
        generation = Generation(runs, name, replaces if any(replaces) else None, self._key)
        # A checkpoint is a partial result, so other code does not continue from it.
        resuming = {old for old in replaces if old and not self._changed[old[0]]}
        if not draft:
            return generation if self._history.extend(len(self._generations), generation) else None
        if advance(self._history, self._generations, generation, draft, resuming):
            self._cancel_stale()
            return generation
        if draft is not captured:
            draft.discard()
        return None

    def _draft_for(self, captured: Draft, to_run: list[int]) -> Draft | None:
        if not to_run or len(to_run) == len(self._identities):
            return captured if to_run else None
        origins = [(captured.submission.id, index) for index in to_run]
        draft = borrow(captured.target, self._history.name, origins)
        save_identities(draft.submission, [self._identities[index] for index in to_run], self._code)
        return draft

    def _cancel_stale(self) -> None:
        calls: dict[Followed, list[int]] = defaultdict(list)
        for name, call in self._stale:
            calls[self._trackers[name]].append(call)
        control.cancel(calls, check=False)


def inherit_identity(
    submission: Submission, origins: Sequence[Address], fn: Callable[..., Any] | None
) -> None:
    """Let a retry's calls be found under the key, with the fingerprint of the code they run."""
    sources = {name: submission.sibling(name) for name, _ in origins}
    identities = {name: read_identities(source) for name, source in sources.items()}
    name, call = origins[0]
    code = read_fingerprint(sources[name])
    # If the function cannot be loaded here, the old fingerprint stands, which errs on raising.
    with contextlib.suppress(Exception):
        code |= _fingerprint(fn or StoredCalls(sources[name]).function(call), [])
    save_identities(submission, [identities[name][call] for name, call in origins], code)


def _changes_since(submission: Submission, code: dict[str, str]) -> list[str]:
    # No reading of the code finds what it imports by a computed name, but its workers saw.
    edited = edited_since(submission)
    return changes(read_fingerprint(submission), code) or [f"module {path}" for path in edited]


def _fingerprint(fn: Callable[..., Any], arguments: list[Any]) -> dict[str, str]:
    return fingerprint(fn, arguments) | {"the function's name": function_name(fn)}


def _uses(root: str, generation: Generation, name: str) -> bool:
    if generation.submission in ("", name):
        return bool(generation.submission)
    submission = Submission(root, generation.submission)
    return submission.manifest.has_origins and submission.origins[0][0] == name
