"""The snapshot: the user's own Python sources, as they are on disk when a call is submitted.

The disk wins over what the client imported earlier, so that fixing a file and retrying works
without restarting a notebook.
"""

from __future__ import annotations

import collections
import functools
import os
import sys
from collections.abc import Iterable

from jobkit.calls.disk import glance_at_folder, list_folder, read_source
from jobkit.ownership import is_users, locations, user_path
from jobkit.units import MIB, format_size
from jobkit.worker import sources as frozen

__all__ = ["SIZE_LIMIT", "freeze", "user_path"]

SIZE_LIMIT = 32 * MIB

# A folder without `__init__.py` can be imported too, but it may as well be data or another
# project. Until something imports it, it gets only a bounded search.
_GUESSED_DEPTH = 3
_GUESSED_FOLDERS = 100
_GUESSED_SIZE = 2 * MIB

_Places = tuple[tuple[str, str], ...]  # a module's name, with its file or one of its folders

_last_scan: tuple[list[object], _Places] = [], ()


def freeze() -> bytes:
    """Equal sources give equal bytes, and a whole search that finds none gives none."""
    places = _imported() + _editable()
    folders = [entry for entry in user_path() if is_users(entry)]
    folders += [path for _, path in places if not path.endswith(".py")]
    files, plain_folders = _walk_packages(folders)
    texts = _read([*files, *(path for _, path in places if path.endswith(".py")), *frozen.texts])
    _check_size(texts)
    guessed, unfinished = _guess(plain_folders)
    texts |= guessed
    top_level = tuple((name, path) for name, path in places if "." not in name and path in texts)
    if not (texts or unfinished):
        return b""
    return _pack(tuple(texts.items()), top_level, frozenset(unfinished))


@functools.lru_cache(maxsize=1)
def _pack(
    texts: tuple[tuple[str, bytes], ...], top_level: _Places, unfinished: frozenset[str]
) -> bytes:
    # Leaving out what `sys.path` finds keeps the bytes the same when more of it is imported.
    on_path = {_source_of(os.path.join(e, name)) for e in user_path() for name, _ in top_level}
    elsewhere = {name: path for name, path in top_level if path not in on_path}
    return frozen.pack(dict(texts), elsewhere, unfinished)


def _source_of(stem: str) -> str:
    return os.path.join(stem, "__init__.py") if os.path.isdir(stem) else stem + ".py"


def _imported() -> _Places:
    global _last_scan
    modules = sys.modules.copy()
    if (seen := list[object](modules.values())) != _last_scan[0]:
        places = [
            (name, path)
            for name, module in modules.items()
            if name not in ("__main__", "__mp_main__")
            for path in locations(module)
            if is_users(path) and (path.endswith(".py") or os.path.isdir(path))
        ]
        _last_scan = seen, tuple(places)
    return _last_scan[1]


def _editable() -> _Places:
    """Setuptools' editable installs, which need not be on `sys.path`."""
    places = []
    for finder in sys.meta_path:
        module = getattr(finder, "__module__", "")
        if module.startswith("__editable__"):
            for name, stem in getattr(sys.modules.get(module), "MAPPING", {}).items():
                places += [(name, _source_of(stem.removesuffix(".py"))), (name, stem)]
    return tuple((name, path) for name, path in places if is_users(path))


def _walk_packages(roots: list[str]) -> tuple[list[str], list[str]]:
    """The modules in these folders and their packages, and the other folders found on the way."""
    files: list[str] = []
    plain_folders: set[str] = set()
    walked = set()
    waiting = list(roots)
    while waiting:
        if (folder := waiting.pop()) not in walked:
            walked.add(folder)
            listing = list_folder(folder)
            files += listing.modules
            waiting += listing.packages
            plain_folders.update(listing.plain_folders)
    return files, sorted(plain_folders - walked)


def _guess(folders: list[str]) -> tuple[dict[str, bytes], set[str]]:
    """The sources found, and those of the folders that may hold more."""
    texts: dict[str, bytes] = {}
    unfinished = set()
    room = _GUESSED_SIZE
    waiting = collections.deque((folder, folder, 1) for folder in folders)
    for _ in range(_GUESSED_FOLDERS):
        if not waiting:
            break
        top, folder, depth = waiting.popleft()
        listing = glance_at_folder(folder)
        found = _read(listing.modules)
        room -= sum(map(len, found.values()))
        if room < 0:
            unfinished.add(top)
            break
        texts |= found
        waiting += [(top, package, depth) for package in listing.packages]
        if depth < _GUESSED_DEPTH:
            waiting += [(top, inner, depth + 1) for inner in listing.plain_folders]
        if not listing.is_whole or (depth == _GUESSED_DEPTH and listing.plain_folders):
            unfinished.add(top)
    return texts, unfinished | {top for top, _, _ in waiting}


def _read(paths: Iterable[str]) -> dict[str, bytes]:
    return {path: text for path in dict.fromkeys(paths) if (text := read_source(path)) is not None}


def _check_size(texts: dict[str, bytes]) -> None:
    size = sum(map(len, texts.values()))
    if size > SIZE_LIMIT:
        largest = sorted(texts, key=lambda path: -len(texts[path]))[:5]
        listed = ", ".join(f"{path} ({format_size(len(texts[path]))})" for path in largest)
        raise ValueError(
            f"Your {len(texts)} Python sources come to {format_size(size)}, and a snapshot holds "
            f"at most {format_size(SIZE_LIMIT)}. The largest: {listed}. Move what jobs do not need "
            "off sys.path, or pass snapshot=False to run whatever is on disk when a job starts."
        )
