"""Which of the user's sources a submission's jobs have written to, and when they ran commands."""

import os
import time
from zlib import crc32

_COMMANDS = "commands."


def note(submission_path: str, source: str) -> None:
    os.close(os.open(_marker(submission_path, source), os.O_WRONLY | os.O_CREAT, 0o600))


def is_noted(submission_path: str, source: str) -> bool:
    return os.path.exists(_marker(submission_path, source))


def note_command(submission_path: str, call: str, began: float) -> None:
    """One that ends now. `began` is a reading of the monotonic clock."""
    path = f"{submission_path}/{_COMMANDS}{os.uname().nodename}.{os.getpid()}"
    with open(path, "a") as file:
        os.utime(file.fileno())
        ended = os.fstat(file.fileno()).st_mtime
        # Measured after the stamp, so that a delay here widens the span and never shifts it.
        seconds = time.monotonic() - began
        file.write(f"{call} {ended - seconds} {ended}\n")


def commands(submission_path: str, call: str) -> list[tuple[float, float]]:
    """When each of the call's began and ended, by the clock that stamps files."""
    spans = []
    for name in os.listdir(submission_path):
        if name.startswith(_COMMANDS):
            with open(f"{submission_path}/{name}") as file:
                lines = [line.split() for line in file if line.endswith("\n")]
            spans += [(float(line[-2]), float(line[-1])) for line in lines if line[0] == call]
    return spans


def _marker(submission_path: str, source: str) -> str:
    return f"{submission_path}/wrote.{crc32(os.fsencode(os.path.realpath(source))):08x}"
