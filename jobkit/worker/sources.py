"""Makes a job import the sources that were frozen when it was submitted.

A frozen module keeps its real path, and whatever is not frozen is found on disk as usual.
"""

from __future__ import annotations

import marshal
import os
import sys
from importlib import machinery

from jobkit.worker import authorship, unfrozen
from jobkit.worker.hooks import in_spawned_children
from jobkit.worker.lines import pin_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from types import CodeType, ModuleType
    from typing import Any

_MARSHAL_VERSION = 2  # the last whose output depends on values alone

texts: dict[str, bytes] = {}
"""The frozen sources of this process, by absolute path."""

imported: set[str] = set()
"""The user's sources that have been imported, frozen or not."""

_top_level: dict[str, str] = {}
_folders: set[str] = set()


def pack(sources: dict[str, bytes], top_level: dict[str, str], unfinished: Iterable[str]) -> bytes:
    """`top_level` names the sources that something other than `sys.path` may have found."""
    parts: Any = sorted(sources.items()), sorted(top_level.items()), *sorted(unfinished)
    return marshal.dumps(parts, _MARSHAL_VERSION)


def unpack(path: str) -> tuple[list[tuple[str, bytes]], list[tuple[str, str]], list[str]]:
    with open(path, "rb") as file:
        sources, top_level, *unfinished = marshal.loads(file.read())
    return sources, top_level, unfinished


def install(path: str, search_path: Sequence[str] = (), stamp: str = "") -> None:
    """Serve later imports from the snapshot in this file. An empty snapshot has no file."""
    path = path and os.path.abspath(path)
    sources, top_level, unfinished = unpack(path) if path else ([], [], [])
    unfrozen.unfinished.update(unfinished)
    unfrozen.stamp = stamp
    texts.update(sources)
    _top_level.update(top_level)
    unfrozen.searched.update(dict.fromkeys(map(os.path.dirname, texts), False))
    unfrozen.searched.update(dict.fromkeys(search_path, True))
    for source in texts:
        while (source := os.path.dirname(source)) not in _folders:
            _folders.add(source)
    if path:
        authorship.watch(_thaw)
    for entry in list(sys.path_importer_cache):
        if os.path.abspath(entry) in _folders:
            del sys.path_importer_cache[entry]
    sys.path_hooks.insert(0, _FolderFinder)
    # Editable installs put their finders after this place.
    sys.meta_path.insert(sys.meta_path.index(machinery.PathFinder) + 1, _TopLevelFinder())
    in_spawned_children(lambda: (install, (path, search_path, unfrozen.stamp)), first=True)


def _thaw(source: str) -> None:
    """A module that the job generates must be the one that it imports, not an earlier job's."""
    ending = os.sep + os.path.basename(source)  # the rest of its path may go through a link
    may_be_frozen = any(path.endswith(ending) for path in texts)
    if may_be_frozen or unfrozen.is_beyond_search(os.path.dirname(source)):
        authorship.claim(source)
        texts.pop(source, None)


class _FolderFinder(machinery.FileFinder):
    def __init__(self, entry: str) -> None:
        folder = os.path.abspath(entry)
        if folder not in _folders and not unfrozen.is_beyond_search(folder):
            raise ImportError(f"nothing in {folder} is frozen")
        super().__init__(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        stem = os.path.join(self.path, name.rpartition(".")[2])
        for source in (os.path.join(stem, "__init__.py"), stem + ".py"):
            if source in texts:
                return _frozen_spec(name, source)
        spec = super().find_spec(name, target)
        if spec is None and stem in _folders:  # a namespace package, since deleted
            spec = machinery.ModuleSpec(name, None)
            spec.submodule_search_locations = [stem]
        source = getattr(spec, "origin", None) or ""
        is_unfrozen = source.endswith(".py") and unfrozen.is_beyond_search(os.path.dirname(source))
        if is_unfrozen and not authorship.is_claimed(source):
            imported.add(source)
            unfrozen.admit(source)
        return spec


class _TopLevelFinder:
    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> machinery.ModuleSpec | None:
        return _frozen_spec(name, _top_level[name]) if _top_level.get(name) in texts else None


def _frozen_spec(name: str, source: str) -> machinery.ModuleSpec:
    loader = _FrozenLoader(name, source)
    spec = machinery.ModuleSpec(name, loader, origin=source)
    spec.has_location = True
    if loader.is_package(name):
        spec.submodule_search_locations = [os.path.dirname(source)]
    return spec


class _FrozenLoader(machinery.SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        return texts[path] if path == self.path and path in texts else super().get_data(path)

    def get_code(self, name: str) -> CodeType | None:
        is_unchanged = self._is_as_on_disk()
        if not is_unchanged and authorship.is_claimed(self.path):
            texts.pop(self.path, None)
        else:
            imported.add(self.path)
            if not is_unchanged:
                authorship.refuse_if_in_doubt(self.path)
        lines = (self.get_source(name) or "").removesuffix("\n").split("\n")
        pin_lines(self.path, [line + "\n" for line in lines])
        may_use_cache = is_unchanged and self._has_fresh_cache()
        return super().get_code(name) if may_use_cache else self._compile()

    def path_stats(self, path: str) -> dict[str, Any]:
        # A fresh stat might describe a later edit, and file the frozen bytecode under it.
        return {"mtime": self._stat.st_mtime, "size": self._stat.st_size}

    def _compile(self) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def _is_as_on_disk(self) -> bool:
        try:
            with open(self.path, "rb") as file:
                self._stat = os.fstat(file.fileno())
                return file.read() == texts.get(self.path)
        except OSError:
            return False

    def _has_fresh_cache(self) -> bool:
        cache = _frozen_spec(self.name, self.path).cached or ""
        # Python compares whole seconds, so it takes an older .pyc for that of a quick edit.
        return not os.path.exists(cache) or os.stat(cache).st_mtime_ns > self._stat.st_ctime_ns
