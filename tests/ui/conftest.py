import json
import os
import pty
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from jobkit.script import PACKAGE_HOME
from jobkit.ui.cli import main


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(folder: Path, capsys: pytest.CaptureFixture[str]) -> Callable[..., Answer]:
    """Runs a subcommand on `folder`, in this process."""

    def run(command: str, *words: object) -> Answer:
        capsys.readouterr()
        status = main([command, str(folder), *map(str, words)])
        return Answer(status, *capsys.readouterr())

    return run


class Terminal:
    """A Python process on a pseudo-terminal."""

    def __init__(self, words: list[object]) -> None:
        self.screen = ""
        self._ours, theirs = pty.openpty()
        variables = {"PYTHONPATH": PACKAGE_HOME, "TERM": "xterm-256color", "COLUMNS": "120"}
        self.process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env={name: v for name, v in os.environ.items() if name != "NO_COLOR"} | variables,
        )
        os.close(theirs)

    def expect(self, text: str) -> None:
        while text not in self.screen:
            assert self._read(), f"it ended without printing {text!r}:\n{self.screen}"

    def type(self, line: str) -> None:
        os.write(self._ours, f"{line}\n".encode())

    def finish(self) -> int:
        while self._read():
            pass
        return self.process.wait()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def _read(self) -> bool:
        try:
            data = os.read(self._ours, 1 << 16)
        except OSError:  # the other end has closed
            return False
        self.screen += data.decode(errors="replace")
        return bool(data)


@pytest.fixture
def terminal() -> Iterator[Callable[..., Terminal]]:
    opened: list[Terminal] = []

    def start(*words: object) -> Terminal:
        opened.append(Terminal(list(words)))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
