"""The user's modules as a job would import them, studied without importing them."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from jobkit.calls.disk import read_source
from jobkit.ownership import is_users, locations
from jobkit.store.identities import read_imports
from jobkit.store.submission import Submission
from jobkit.worker.sources import unpack
from jobkit.worker.unfrozen import has_changed

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Import(NamedTuple):
    module: str
    names: tuple[str, ...] = ()
    level: int = 0

    def candidates(self, package: str | None) -> list[str]:
        """The modules that this statement may import, when it runs in `package`."""
        try:
            module = importlib.util.resolve_name("." * self.level + self.module, package)
        except ImportError:
            return []
        return [module, *(f"{module}.{name}" for name in self.names)]


class Summary(NamedTuple):
    """Hashes are blind to comments, docstrings and layout."""

    hash: str
    definitions: dict[str, str]
    imports: list[str]


def summarise(name: str) -> Summary | None:
    """None unless this is a module of the user's, with a file."""
    paths = _locate(name)
    text = read_source(paths[0]) if paths and is_users(paths[0]) else None
    if text is None:
        return None
    is_package = os.path.basename(paths[0]).startswith("__init__.")
    return _summarise(text, name if is_package else name.rpartition(".")[0])


def edited_since(submission: Submission) -> list[str]:
    """Those of the sources that its workers imported that now say something else."""
    paths, snapshot = sorted(read_imports(submission)), submission.manifest.sources
    frozen = dict(unpack(submission.file(snapshot))[0]) if paths and snapshot else {}

    def is_edited(path: str) -> bool:
        old, new = frozen.get(path), read_source(path)
        if old is None or new is None:
            return new is None or has_changed(path, since=submission.stamp)
        return old != new and _summarise(old, "").hash != _summarise(new, "").hash

    return list(filter(is_edited, paths))


def _locate(name: str) -> list[str]:
    if name in sys.modules:
        return locations(sys.modules[name])
    parent, _, child = name.rpartition(".")
    if not parent:
        spec = importlib.util.find_spec(name) if name else None
        if spec is None:
            return []
        file = [spec.origin] if spec.origin and spec.has_location else []
        return [os.path.abspath(path) for path in (*file, *(spec.submodule_search_locations or ()))]
    # `find_spec` would import the parent.
    stems = [os.path.join(folder, child) for folder in _locate(parent) if is_users(folder)]
    for stem in stems:
        for paths in ([os.path.join(stem, "__init__.py"), stem], [stem + ".py"]):
            if read_source(paths[0]) is not None:
                return paths
    return [stem for stem in stems if os.path.isdir(stem)]


@functools.lru_cache(maxsize=4096)
def _summarise(text: bytes, package: str) -> Summary:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the import will give them, with the file's name
            tree = ast.parse(text)
    except (SyntaxError, ValueError):  # a compiled extension, or a file in mid-edit
        return Summary(_hash(text), {}, [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | _Definition) and ast.get_docstring(node) is not None:
            del node.body[0]
    definitions = {node.name: _hash(node) for node in tree.body if isinstance(node, _Definition)}
    imports = [name for statement in _imports(tree) for name in statement.candidates(package)]
    return Summary(_hash(tree), definitions, imports)


def _imports(tree: ast.AST) -> Iterator[Import]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (Import(alias.name) for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                yield Import(module or "", tuple(alias.name for alias in aliases), level)
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield Import(name)


def _hash(source: ast.AST | bytes) -> str:
    text = source if isinstance(source, bytes) else ast.dump(source).encode()
    return hashlib.sha256(text).hexdigest()[:32]
