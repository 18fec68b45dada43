"""A worker's standard streams."""

import contextlib
import os
import sys


def say(message: str) -> None:
    """Write a line to the job's error log. A full disk is no reason to lose the job."""
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"jobkit: {message}\n"))


def redirect(out: str, err: str) -> None:
    """Append this process's output, and that of all it starts, to two files."""
    for descriptor, path in ((1, out), (2, err)):
        if not os.path.isdir(folder := os.path.dirname(path)):  # spares the file server a request
            os.makedirs(folder, exist_ok=True)
        log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        os.dup2(log, descriptor)
        os.close(log)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 - runs once for each packed call, where `suppress` shows
            stream.flush()
        except Exception:  # the user may have closed or replaced it
            pass


def offsets() -> tuple[int, int]:
    """How long the two logs are."""
    flush()
    try:
        return os.lseek(1, 0, os.SEEK_END), os.lseek(2, 0, os.SEEK_END)
    except OSError:
        return 0, 0
