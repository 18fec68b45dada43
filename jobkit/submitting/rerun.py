"""Submitting stored calls again, as the next generation of their sweep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jobkit.store.submission import Address, Submission
from jobkit.store.sweeps import Generation, History
from jobkit.submitting.draft import Draft, Target
from jobkit.submitting.launch import launch
from jobkit.watcher import watcher


def borrow(
    target: Target, sweep: str, origins: Sequence[Address], fn: Callable[..., Any] | None = None
) -> Draft:
    """Commit a submission that points at stored calls, rather than copying them."""
    sources = [Submission(target.root, name) for name in dict.fromkeys(name for name, _ in origins)]
    manifest = sources[-1].manifest
    with Draft(target) as draft:
        if fn is None:
            draft.writer.share(b"")
        else:
            draft.share(fn)
        draft.dependencies.addresses = {a: None for source in sources for a in source.upstream()}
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
    number: int,
    generation: Generation,
    resumes: Callable[[Address], bool] = lambda _address: True,
) -> bool:
    """Make `generation` the sweep's next and launch its calls, unless another process was first."""
    if not history.extend(number, generation):
        return False
    if generation.submission:
        submission = Submission(history.root, generation.submission)
        replaced = {old: call for call, old in enumerate(generation.replaces or ()) if old}
        for name in {name for name, _ in replaced}:
            source = submission.sibling(name)
            for call in source.calls_with_checkpoints():
                if (name, call) in replaced and resumes((name, call)):
                    submission.inherit_checkpoints(replaced[name, call], source, call)
        launch(submission)
        watcher.follow(submission, is_fresh=True)
    return True
