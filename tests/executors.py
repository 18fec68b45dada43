"""Executors as fixtures. `executor` runs a test on this machine and then on the real cluster."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import jobkit
from jobkit.script import PACKAGE_HOME


@pytest.fixture
def folder(tmp_path: Path) -> Iterator[Path]:
    """A job folder whose local jobs end with the test."""
    path = tmp_path / "logs"
    yield path
    for sweep in jobkit.open(path).sweeps() if path.is_dir() else ():
        if not sweep.done() and isinstance(sweep[0], jobkit.LocalJob):
            sweep.cancel(check=False)


@pytest.fixture
def local(folder: Path) -> jobkit.Executor:
    return jobkit.LocalExecutor(folder)


@pytest.fixture
def on_slurm(slurm, folder: Path) -> jobkit.Executor:
    return jobkit.SlurmExecutor(folder)


@pytest.fixture(params=["local", pytest.param("on_slurm", marks=pytest.mark.slurm)])
def executor(request: pytest.FixtureRequest) -> jobkit.Executor:
    return request.getfixturevalue(request.param)


@pytest.fixture
def start_script(tmp_path: Path) -> Callable[..., subprocess.Popen[str]]:
    """Starts a user's script, as another client, in `tmp_path`."""

    def start(source: str, *arguments: object, **variables: str) -> subprocess.Popen[str]:
        script = tmp_path / f"script_{len(list(tmp_path.glob('script_*.py')))}.py"
        script.write_text(textwrap.dedent(source))
        return subprocess.Popen(
            [sys.executable, script, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": PACKAGE_HOME, **variables},
            stdout=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def run_script(start_script: Callable[..., subprocess.Popen[str]]) -> Callable[..., str]:
    """The stripped output of a user's script that must succeed."""

    def run(*arguments: object, **variables: str) -> str:
        process = start_script(*arguments, **variables)
        output = process.communicate()[0]
        assert process.returncode == 0
        return output.strip()

    return run


@pytest.fixture
def fake_command(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[[str, str], None]:
    """Puts shell code in front of a command, for what the real cluster cannot be made to do."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def install(name: str, code: str) -> None:
        (folder / name).write_text(f"#!/bin/bash\n{textwrap.dedent(code)}\n")
        (folder / name).chmod(0o755)

    return install
