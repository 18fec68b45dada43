"""The files that sweeps leave behind, found by jobkit's own records and never by a pattern."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jobkit.store import files, sweeps
from jobkit.store.ledger import Ledger
from jobkit.store.overlap import overlapped
from jobkit.store.records import LATER
from jobkit.store.submission import Submission
from jobkit.store.sweeps import History


class File(NamedTuple):
    name: str  # below the top of its tree
    inode: int
    size: int
    links: int


class Tree(NamedTuple):
    """A file, or a folder with all the files below it."""

    path: str
    is_folder: bool
    owner: int
    last_change: float
    files: list[File]

    @property
    def may_hold_results(self) -> bool:
        """Whether it is a submission that was launched, and that nobody has begun to delete."""
        is_hidden = os.path.basename(self.path).startswith(files.TEMPORARY_PREFIX)
        return not is_hidden and any(file.name.startswith("/events/") for file in self.files)


def measure(paths: Sequence[str]) -> list[Tree]:
    """Those of the paths that exist. Links are not followed."""
    return [tree for tree in overlapped(_measure, paths) if tree]


def _measure(path: str) -> Tree | None:
    try:
        own = os.lstat(path)
        if not stat.S_ISDIR(own.st_mode):
            file = File("", own.st_ino, own.st_size, own.st_nlink)
            return Tree(path, False, own.st_uid, own.st_mtime, [file])
        inner = measure([f"{path}/{name}" for name in os.listdir(path)])
    except FileNotFoundError:
        return None
    below = [File(t.path[len(path) :] + f.name, *f[1:]) for t in inner for f in t.files]
    return Tree(path, True, own.st_uid, max([own.st_mtime, *(t.last_change for t in inner)]), below)


class Remains(NamedTuple):
    """Files and whole folders below `root`."""

    root: str
    trees: list[Tree]

    @property
    def file_count(self) -> int:
        return sum(len(tree.files) for tree in self.trees)

    @property
    def size(self) -> int:
        """The bytes that come free. A blob's are counted where its last link is, in the pool."""
        pool = Submission(self.root, "").blobs
        sizes = {
            file.inode: file.size
            for tree in self.trees
            for file in tree.files
            if file.links == 1 or tree.path.startswith(pool)
        }
        return sum(sizes.values())

    def delete(self) -> None:
        """The folders go out of sight first, in order, so that nobody opens half a sweep."""
        hidden = [(tree, _hide(tree.path)) for tree in self.trees if tree.is_folder]
        overlapped(self._delete_file, [tree.path for tree in self.trees if not tree.is_folder])
        for tree, path in hidden:
            overlapped(_unlink, [path + file.name for file in tree.files])
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(path)

    def _delete_file(self, path: str) -> None:
        _unlink(path)
        # The folders that placeholders made for logs go too, once nothing else is in them.
        store, folder = Submission(self.root, "").store, os.path.dirname(path)
        with contextlib.suppress(OSError):
            while folder.startswith(self.root + os.sep) and not folder.startswith(store):
                os.rmdir(folder)
                folder = os.path.dirname(folder)


def _hide(folder: str) -> str:
    hidden = files.temporary_beside(folder)
    with contextlib.suppress(FileNotFoundError):
        os.rename(folder, hidden)
    return hidden


def _unlink(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def of_sweep(history: History, ledgers: Iterable[Ledger], submissions: list[Tree]) -> Remains:
    outside = dict.fromkeys(itertools.chain.from_iterable(map(_logs_and_ids, ledgers)))
    # What the sweep is found by comes first: its first submission, or under a key its history.
    first = Submission(history.root, history.name).path
    trees = measure([*outside, history.path]) + submissions
    return Remains(history.root, sorted(trees, key=lambda tree: tree.path != first))


def unused_blobs(root: str, going: Iterable[Tree]) -> list[Tree]:
    """The blobs to which nothing but the pool will link, once `going` has gone."""
    pool = Submission(root, "").blobs
    lost = Counter(file.inode for tree in going for file in tree.files if file.links > 1)
    blobs = measure([os.path.join(pool, name) for name in files.names(pool)])
    return [blob for blob in blobs for file in blob.files if file.links - lost[file.inode] == 1]


def _logs_and_ids(ledger: Ledger) -> Iterator[str]:
    submission = ledger.submission
    for part in list(ledger.parts.values()):
        names = [ledger.job_id(part.start)] if part.kind == LATER else []
        # Slurm reuses ids, and then the files of that name are the newer submission's.
        is_ours = part.job == submission.id or (
            bool(part.job) and sweeps.holder_of(submission.root, part.job) == submission.id
        )
        for name in names + (part.allocations() if is_ours else []):
            for rank in range(submission.manifest.ranks):
                yield from (submission.log(name, rank, stream) for stream in ("out", "err"))
        if is_ours:
            yield os.path.join(submission.store, "ids", part.job)
