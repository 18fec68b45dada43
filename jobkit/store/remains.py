"""The files that sweeps leave behind, found by jobkit's own records and never by a pattern."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from jobkit.store import files, sweeps
from jobkit.store.ledger import Ledger
from jobkit.store.records import LATER
from jobkit.store.submission import Submission
from jobkit.store.sweeps import History


class Remains:
    """Files and whole folders below `root`, in the order in which they can go."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._root = root
        self.paths = [path for path in dict.fromkeys(paths) if os.path.lexists(path)]

    @cached_property
    def stats(self) -> list[os.stat_result]:
        return [stat for path in self.paths for stat in _stats_below(path)]

    @property
    def count(self) -> int:
        return len(self.stats)

    @property
    def size(self) -> int:
        """The bytes that come free. A blob's are counted where its last link is, in the pool."""
        pool = Submission(self._root, "").blobs
        blobs = {os.lstat(path).st_ino for path in self.paths if os.path.dirname(path) == pool}
        sizes = {s.st_ino: s.st_size for s in self.stats if s.st_nlink == 1 or s.st_ino in blobs}
        return sum(sizes.values())

    def delete(self) -> None:
        for path in self.paths:
            with contextlib.suppress(FileNotFoundError):
                if os.path.isdir(path) and not os.path.islink(path):
                    # Out of sight first, so that nobody opens half a submission.
                    os.rename(path, hidden := files.temporary_beside(path))
                    shutil.rmtree(hidden)
                else:
                    os.unlink(path)
                    self._prune(os.path.dirname(path))

    def _prune(self, folder: str) -> None:
        """Remove the folders that placeholders made for logs, once nothing else is in them."""
        store = Submission(self._root, "").store
        with contextlib.suppress(OSError):
            while folder.startswith(self._root + os.sep) and not folder.startswith(store):
                os.rmdir(folder)
                folder = os.path.dirname(folder)


def of_sweep(history: History, ledgers: Sequence[Ledger]) -> Remains:
    """`ledgers` are those of all its submissions."""
    outside = [path for ledger in ledgers for path in _logs_and_ids(ledger)]
    inside = [history.path, *(ledger.submission.path for ledger in ledgers)]
    return Remains(history.root, [*outside, *inside])


def survey(root: str) -> tuple[list[Submission], list[str]]:
    """This user's submissions, and the paths of those that were never, or are no longer, whole."""
    folder = os.path.dirname(Submission(root, "any").path)
    whole, partial = [], []
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        submission = Submission(root, name)
        try:
            if os.stat(submission.path).st_uid != os.getuid():
                continue
            is_whole = not name.startswith(files.TEMPORARY_PREFIX) and submission.manifest
        except FileNotFoundError:
            is_whole = False
        if is_whole:
            whole.append(submission)
        else:
            partial.append(submission.path)
    return whole, partial


def last_change(path: str) -> float:
    """When anything in a submission's folder was last written."""
    return max((stat.st_mtime for stat in _stats_below(path, with_folders=True)), default=0)


def unused_blobs(root: str, going: Iterable[Remains]) -> list[str]:
    """The blobs to which nothing but the pool will link, once `going` has gone."""
    pool = Submission(root, "").blobs
    lost_links = Counter(stat.st_ino for remains in going for stat in remains.stats)
    paths = (os.path.join(pool, name) for name in files.names(pool))
    return [p for p in paths for s in _stats_below(p) if s.st_nlink - lost_links[s.st_ino] == 1]


def _logs_and_ids(ledger: Ledger) -> Iterator[str]:
    submission = ledger.submission
    for part in ledger.parts.values():
        names = [ledger.job_id(part.start)] if part.kind == LATER else []
        # Slurm reuses ids, and then the files of that name are the newer submission's.
        owner = sweeps.submission_of(submission.root, part.job)
        is_ours = owner is not None and owner.id == submission.id
        for name in names + (part.allocations() if is_ours else []):
            for rank in range(submission.manifest.ranks):
                yield from (submission.log(name, rank, stream) for stream in ("out", "err"))
        if is_ours:
            yield os.path.join(submission.store, "ids", part.job)


def _stats_below(path: str, *, with_folders: bool = False) -> Iterator[os.stat_result]:
    with contextlib.suppress(FileNotFoundError):
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if with_folders or not is_folder:
            yield os.lstat(path)
        for name in os.listdir(path) if is_folder else ():
            yield from _stats_below(os.path.join(path, name), with_folders=with_folders)
