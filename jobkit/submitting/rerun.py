"""Submitting stored calls again, as the next generation of their sweep."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

from jobkit.store.submission import Address, Submission
from jobkit.store.sweeps import Generation, History
from jobkit.submitting import inheritance
from jobkit.submitting.draft import Draft, Target
from jobkit.submitting.launch import launch, was_accepted
from jobkit.watcher import watcher


def borrow(
    target: Target, sweep: str, origins: Sequence[Address], fn: Callable[..., Any] | None = None
) -> Draft:
    """Commit a submission that points at stored calls, rather than copying them."""
    sources = [Submission(target.root, name) for name in dict.fromkeys(name for name, _ in origins)]
    manifest = sources[-1].manifest
    with Draft(target) as draft:
        draft.dependencies.addresses = {a: None for source in sources for a in source.upstream()}
        if fn is None:
            draft.writer.share(b"")
        else:
            draft.share(draft.dependencies.substitute(fn))
        draft.submission.save("origins", origins)
        fresh = target.manifest(sweep, len(origins))
        fields: dict[str, Any] = {} if draft.carries_code else {"python": manifest.python}
        draft.commit(
            sweep,
            function=manifest.function,
            calls=len(origins),
            has_origins=True,
            is_lone=manifest.is_lone,
            # It may be another process, in another folder, that asks.
            cwd=manifest.cwd,
            path=list(dict.fromkeys([*manifest.path, *fresh.path])),
            **fields,
        )
    return draft


def advance(
    history: History,
    earlier: list[Generation],
    generation: Generation,
    draft: Draft,
    resuming: Container[Address],
    *,
    keeps_function: bool = True,
) -> bool:
    """Make `generation` the sweep's next and launch its calls, unless another process was first.

    Of the calls that it replaces, those in `resuming` hand their checkpoints on.
    """
    submission, replaced = draft.submission, enumerate(generation.replaces or ())
    try:
        # This may wait for minutes, so it comes before anything has changed.
        moves = inheritance.prepare(submission, {o: n for n, o in replaced if o and o in resuming})
    except BaseException:
        draft.discard()
        raise
    if not history.extend(len(earlier), generation):
        return False
    try:
        launch(submission, lambda: inheritance.hand_on(moves, keeps_function=keeps_function))
    except BaseException:
        # A refusal or an interrupt must not replace the calls' real errors, nor their parameters.
        if earlier and not was_accepted(submission):
            undoing = Generation(earlier[-1].runs, key=generation.key, undoes=True)
            if history.extend(len(earlier) + 1, undoing):
                inheritance.give_back(moves)
        raise
    watcher.follow(submission, is_fresh=True)
    return True
