"""The user's sources that lie beyond the snapshot's search, and so are imported from disk.

No copy of them was kept, so one that has changed since the submission is refused.
"""

from __future__ import annotations

import os
import sys

searched: dict[str, bool] = {}
"""The folders whose modules are all frozen, and whether each is on `sys.path`."""

unfinished: set[str] = set()
"""The folders in which the search gave up. Elsewhere, a module that is not frozen is a new one."""

stamp = ""
"""A file that was written when the running call was submitted."""

_imported: dict[str, int] = {}  # each with the time of its last change


def is_beyond_search(folder: str) -> bool:
    """Whether an unbounded search would have come here, where the bounded one froze nothing."""
    if not any(f"{folder}/".startswith(f"{top}/") for top in unfinished):
        return False
    below = ""
    while folder not in searched:
        below, (folder, name) = folder, os.path.split(folder)
        if not name.isidentifier():
            return False
    # A package on `sys.path` that was left out is an installed one.
    return bool(below) and not (searched[folder] and os.path.exists(f"{below}/__init__.py"))


def admit(source: str) -> None:
    _imported[source] = _changed_at(source)
    if stamp and has_changed(source, since=stamp):
        # Not an ImportError, which code that has a fallback would swallow.
        raise RuntimeError(
            f"{source} has changed since the job was submitted, and its folder was beyond the "
            "search for sources to freeze. Retry to run it as it is now. To freeze it, import it "
            "before submitting. If a command in the job writes it, pass snapshot=False."
        )


def has_changed(source: str, since: str) -> bool:
    """Both are times of files, so on a shared file system no client's clock plays a part."""
    return _changed_at(source) > os.stat(since).st_mtime_ns


def turn_to(new_stamp: str, users_sources: set[str]) -> None:
    """Take on another submission. After an edit, all the user's modules are imported anew."""
    global stamp
    stamp = new_stamp
    if all(_changed_at(source) == then for source, then in _imported.items()):
        return
    _imported.clear()
    packages = {name: name.partition(".")[0] for name in sys.modules.copy()}
    stale = {
        package
        for name, package in packages.items()
        if getattr(sys.modules.get(name), "__file__", None) in users_sources
    }
    for name, package in packages.items():
        if package in stale:
            del sys.modules[name]


def _changed_at(source: str) -> int:
    return os.stat(source).st_ctime_ns if os.path.exists(source) else 0
