"""Functions for tests to submit. Every job imports this, so it stays light."""

import os
import signal
import time
from pathlib import Path

import jobkit


def add(a, b):
    return a + b


def square(x):
    return x * x


def fail(message="boom"):
    raise ValueError(message)


def die(number=signal.SIGKILL):
    os.kill(os.getpid(), number)
    time.sleep(60)


def note(path: Path, text: object = "ran") -> int:
    """Append a line, and give how many there are now."""
    with open(path, "a") as file:
        file.write(f"{text}\n")
    return len(notes(path))


def notes(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []


def await_file(path: Path) -> None:
    while not path.exists():
        time.sleep(0.02)


class Gate:
    """A call that says when it has started, and returns its attempt once the test lets it."""

    def __init__(self, folder: Path, name: str = "gate") -> None:
        self._entered, self._opened = folder / f"{name}.entered", folder / f"{name}.opened"

    def __call__(self, *_arguments) -> int:
        note(self._entered, os.getpid())
        await_file(self._opened)
        return jobkit.JobEnvironment().attempt

    @property
    def entries(self) -> list[int]:
        """The process of each attempt."""
        return [int(pid) for pid in notes(self._entered)]

    def await_entry(self, count: int = 1, timeout: float = 120) -> None:
        from tests.waiting import wait_until

        wait_until(lambda: len(self.entries) >= count, timeout, f"entry {count} to the gate")

    def open(self) -> None:
        self._opened.touch()
