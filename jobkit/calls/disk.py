"""Reading source files and folders again and again, for the price of a stat."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Generic, NamedTuple, TypeVar

from jobkit.ownership import is_users
from jobkit.worker import sources as frozen

T = TypeVar("T")

_COARSEST_TIMESTAMP_S = 2
_GLANCE_ENTRIES = 300
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_NEVER_PACKAGES = {"__pycache__", "node_modules"}


class Listing(NamedTuple):
    modules: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    plain_folders: tuple[str, ...] = ()  # data, or namespace packages
    is_whole: bool = True


class _UntilChanged(Generic[T]):
    """Remembers what was read from each path. Gives `missing` for one that cannot be read."""

    def __init__(self, read: Callable[[str], T], missing: T) -> None:
        self._read = read
        self._missing = missing
        self._known: dict[str, tuple[object, T]] = {}

    def __call__(self, path: str) -> T:
        try:
            stat = os.stat(path)
            version = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            known = self._known.get(path)
            if known and known[0] == version:
                return known[1]
            # A second edit within one tick of the file system's clock would leave no trace.
            settled = time.time() - stat.st_ctime > _COARSEST_TIMESTAMP_S
            value = self._read(path)
        except OSError:
            return self._missing
        if settled:
            self._known[path] = version, value
        return value


def read_source(path: str) -> bytes | None:
    """What a job submitted now would run. Inside a job, that is what this job runs."""
    return frozen.texts[path] if path in frozen.texts else _read_file(path)


def _read(path: str) -> bytes | None:
    with open(path, "rb") as file:
        return file.read()


def _list(folder: str, most: int | None = None) -> Listing:
    with os.scandir(folder) as scan:
        entries = {entry.name: entry for entry in itertools.islice(scan, most)}
    if most and (len(entries) == most or _ENVIRONMENT_MARKS & entries.keys()):
        return Listing(is_whole=False)
    modules, packages, plain_folders = [], [], []
    for name, entry in sorted(entries.items()):
        if name.endswith(".py"):
            compiled = any(name[:-3] + suffix in entries for suffix in EXTENSION_SUFFIXES)
            if not compiled and "." not in name[:-3] and entry.is_file() and is_users(entry.path):
                modules.append(entry.path)
        elif name.isidentifier() and name not in _NEVER_PACKAGES and entry.is_dir():
            if not os.path.isfile(os.path.join(entry.path, "__init__.py")):
                plain_folders.append(entry.path)
            elif is_users(entry.path) and not _links_upwards(entry):
                packages.append(entry.path)
    return Listing(tuple(modules), tuple(packages), tuple(plain_folders))


def _links_upwards(entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return False
    target, above = os.path.realpath(entry.path), entry.path
    while above != (above := os.path.dirname(above)):
        if os.path.realpath(above) == target:
            return True
    return False


_read_file = _UntilChanged(_read, None)
list_folder = _UntilChanged(_list, Listing())
glance_at_folder = _UntilChanged(lambda folder: _list(folder, _GLANCE_ENTRIES), Listing())
"""Like `list_folder`, but gives up on an environment, and on a crowded folder as data."""
