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
        file.write(f"{call} {began} {time.monotonic()}\n")


def commands(submission_path: str, call: str) -> list[tuple[float, float]]:
    """When each of the call's began and ended, by the clock that stamps files."""
    spans = []
    for name in os.listdir(submission_path):
        if name.startswith(_COMMANDS):
            with open(f"{submission_path}/{name}") as file:
                lines = [line.split() for line in file if line.endswith("\n")]
                # The last line was written as its command ended, which relates the two clocks.
                offset = os.fstat(file.fileno()).st_mtime - float(lines[-1][-1]) if lines else 0
            own = (line[-2:] for line in lines if line[0] == call)
            spans += [(float(began) + offset, float(ended) + offset) for began, ended in own]
    return spans


def _marker(submission_path: str, source: str) -> str:
    return f"{submission_path}/wrote.{crc32(os.fsencode(os.path.realpath(source))):08x}"
