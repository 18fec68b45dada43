"""Finding a cluster's processes from any other process, and ending them.

Each daemon carries a mark in its environment. Unlike a pid file, a mark is there from the first
instant, covers the daemon's forks, and can never point at a stranger.
"""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tests.waiting import wait_until

T = TypeVar("T")


def marked(mark: str) -> set[int]:
    """The processes that were started with `mark`, a `NAME=value`, in their environment."""
    environments = _of_each_process(lambda process: (process / "environ").read_bytes())
    return {pid for pid, text in environments.items() if os.fsencode(mark) in text.split(b"\0")}


def end(find: Callable[[], set[int]], how: signal.Signals = signal.SIGKILL) -> None:
    """Signals what `find` returns until it returns nothing, since a process may fork meanwhile."""
    signalled: set[int] = set()

    def none_left() -> bool:
        pids = find()
        for pid in sorted(pids - signalled):
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        signalled.update(pids)
        return not pids

    wait_until(none_left, what="the cluster's processes to end")


def end_node(slurmd: int) -> None:
    """Kills `slurmd` and all that it started, which is whatever shares its private host name."""
    # Held open, so that the kernel cannot give its number to a node of another cluster.
    with open(f"/proc/{slurmd}/ns/uts") as namespace:
        node = os.fstat(namespace.fileno()).st_ino

        def on_node() -> set[int]:
            namespaces = _of_each_process(lambda process: (process / "ns/uts").stat().st_ino)
            return {pid for pid, number in namespaces.items() if number == node}

        end(on_node)


def _of_each_process(read: Callable[[Path], T]) -> dict[int, T]:
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            found[int(process.name)] = read(process)
    return found
