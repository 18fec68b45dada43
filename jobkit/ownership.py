"""Tells the user's own code from Python's, installed packages' and jobkit's."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import site
import sys
import sysconfig
from typing import Any

_JOBKIT = os.path.dirname(os.path.abspath(__file__))
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def user_path() -> list[str]:
    """The entries of `sys.path` that the interpreter does not bring by itself, made absolute."""
    cwd = ""
    with contextlib.suppress(FileNotFoundError):  # it was deleted
        cwd = os.getcwd()
    return [*_user_path(cwd, *(entry for entry in sys.path if isinstance(entry, str)))]


@functools.lru_cache(maxsize=1)  # it is asked for with every source file
def _user_path(cwd: str, *entries: str) -> tuple[str, ...]:
    # Setuptools puts a marker there, which is no path, for editable namespace packages.
    paths = (os.path.join(cwd, e) for e in entries if not e.endswith(".__path_hook__"))
    absolute = dict.fromkeys(os.path.normpath(path) for path in paths if os.path.isabs(path))
    return tuple(path for path in absolute if not _is_pythons(path))


@functools.cache
def is_users(path: str) -> bool:
    """Whether this absolute path is the user's. Editable installs are."""
    if _is_within(path, _JOBKIT) or _is_pythons(path) or _INSTALL_FOLDERS & {*path.split(os.sep)}:
        return False
    return not any(
        _is_within(path, installed) for entry in user_path() for installed in _installed_in(entry)
    )


def is_users_module(name: object) -> bool:
    """Also true of cells and of any other code that no imported module accounts for."""
    if name == "__main__" or not isinstance(name, str) or name not in sys.modules:
        return True
    return any(map(is_users, locations(sys.modules[name])))


def locations(module: object) -> list[str]:
    """A module's file, then a package's folders."""
    try:
        # Asking for an attribute in the usual way would make a lazy module load.
        names: dict[str, Any] = object.__getattribute__(module, "__dict__")
        paths = [names.get("__file__"), *names.get("__path__", ())]
    except (AttributeError, KeyError, TypeError):  # anything may sit in sys.modules
        return []
    return [os.path.normpath(p) for p in paths if isinstance(p, str) and os.path.isabs(p)]


@functools.cache
def _is_pythons(path: str) -> bool:
    libraries, scripts = _python_folders()
    # Thousands of modules lie plainly in a library, and resolving each would ask the file server.
    if (path + os.sep).startswith(libraries):
        return True
    real = os.path.realpath(path)
    return (real + os.sep).startswith(libraries) or scripts in (real, os.path.dirname(real))


@functools.cache
def _python_folders() -> tuple[tuple[str, ...], str]:
    stdlib = os.path.dirname(os.__file__)
    archive = os.path.join(os.path.dirname(stdlib), "python{}{}.zip".format(*sys.version_info))
    extensions = os.path.join(sys.base_exec_prefix, os.path.relpath(stdlib, sys.base_prefix))
    libraries = [stdlib, archive, extensions, *site.getsitepackages(), site.getusersitepackages()]
    prefixes = tuple(
        {folder + os.sep for folder in (*libraries, *map(os.path.realpath, libraries))}
    )
    return prefixes, os.path.realpath(sysconfig.get_path("scripts"))


@functools.cache
def _installed_in(entry: str) -> set[str]:
    """What `pip install --target` put in a folder."""
    names = set()
    for record in glob.glob(os.path.join(glob.escape(entry), "*.dist-info", "RECORD")):
        with contextlib.suppress(OSError), open(record, errors="replace") as lines:
            names |= {line.partition(",")[0].partition("/")[0] for line in lines}
    return {os.path.join(entry, name) for name in names if name.strip(".\n")}


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)
