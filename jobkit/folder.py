"""Finding sweeps and jobs again, from any later process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from jobkit.handles import handle
from jobkit.job import Job
from jobkit.store import logs, sweeps
from jobkit.store.catalogue import Catalogue
from jobkit.store.garbage import collection_paused
from jobkit.store.sweeps import History
from jobkit.sweep import Sweep
from jobkit.watcher import Followed, watcher


def absolute(folder: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(folder))


class Folder(Mapping[str, Any]):
    """A job folder. A key or an array's id gives a `Sweep`, and a job's id gives a `Job`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.root = logs.split_folder(absolute(folder))[0]
        if not os.path.isdir(self.root):
            raise FileNotFoundError(f"there is no job folder at {self.root}")

    def __repr__(self) -> str:
        return f"jobkit.open({self.root!r})"

    def _repr_html_(self) -> str:
        from jobkit.ui.notebook import folder_html

        return folder_html(self)

    def __getitem__(self, name: str | int) -> Any:
        keyed = History(self.root, sweeps.name_for_key(str(name)))
        if generations := keyed.read():
            return Sweep(keyed, generations[-1])
        if "_" in str(name) or self._tracker(str(name)).submission.manifest.is_lone:
            return self.job(name)
        return self.sweep(name)

    def __iter__(self) -> Iterator[str]:
        return (sweep.name for sweep in self.sweeps())

    def __len__(self) -> int:
        return len(Catalogue(self.root).whole_sweeps())

    def sweeps(self) -> list[Sweep[Any]]:
        """Every sweep, the oldest first. A lone job is a sweep of one."""
        with collection_paused():
            return sweeps_in(Catalogue(self.root))

    def sweep(self, name: str | int) -> Sweep[Any]:
        """The sweep with this key, or the one that this job or array belongs to."""
        history = History(self.root, sweeps.name_for_key(str(name)))
        if not history.read():
            history = History(self.root, self._tracker(str(name)).submission.manifest.sweep)
        return Sweep(history, history.read()[-1])

    def job(self, job_id: str | int) -> Job[Any]:
        tracker = self._tracker(str(job_id))
        call = tracker.ledger.call_named(str(job_id))
        if call is None:
            raise KeyError(f"{self.root} holds no job {job_id}; an array's are named like 123_4")
        return handle(tracker, call)

    def _tracker(self, name: str) -> Followed:
        submission = sweeps.submission_of(self.root, name.partition("_")[0])
        if submission is None:
            raise KeyError(f"{self.root} holds no sweep or job named {name!r}")
        return watcher.follow(submission)


def sweeps_in(catalogue: Catalogue) -> list[Sweep[Any]]:
    latest = catalogue.whole_sweeps()
    ids = {run[0] for generation in latest.values() for run in generation.runs}
    # All at once, which overlaps their reads, and held until the sweeps hold them.
    _trackers = watcher.follow_all(catalogue.submissions[name] for name in ids)
    found: list[Sweep[Any]] = [Sweep(History(catalogue.root, n), g) for n, g in latest.items()]
    return sorted(found, key=lambda sweep: sweep.created)


def open(folder: str | os.PathLike[str]) -> Folder:
    """The sweeps and jobs in a folder, by key or by id."""
    return Folder(folder)
