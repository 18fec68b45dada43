"""Types flow through executors, as a user's own mypy sees them."""

import subprocess
import sys

import pytest

from jobkit.script import PACKAGE_HOME

# With --strict, an ignore comment on a line that passes is an error too.
PROGRAM = """
from concurrent import futures
from typing_extensions import assert_type

import jobkit

def fit(rate: float, *, name: str = "") -> list[int]: return []
def count(values: list[int], scale: int = 1) -> int: return 0

executor = jobkit.AutoExecutor("logs")
job = executor.submit(fit, 0.1, name="a")
assert_type(job, jobkit.Job[list[int]])
assert_type(job.result(), list[int])
assert_type(job.retry().debug(), list[int])
assert_type(executor.options(mem_gb=1), jobkit.AutoExecutor)
assert_type(executor.submit(count, job), jobkit.Job[int])

sweep = executor.map_array(fit, [0.1])
assert_type(sweep.wait(progress=True).results(), list[list[int]])
assert_type(sweep[0], jobkit.Job[list[int]])
assert_type(next(futures.as_completed(sweep)).result(), list[int])
standard: futures.Executor = executor

async def main() -> None:
    assert_type(await job, list[int])

executor.submit(fit, "fast")  # type: ignore[call-overload]
executor.submit(fit)  # type: ignore[call-overload]
executor.submit(fit, 0.1, nmae="a")  # type: ignore[call-arg]
jobkit.AutoExecuter  # type: ignore[attr-defined]
"""


@pytest.mark.slow
def test_mypy_checks_arguments_and_knows_results(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", PACKAGE_HOME)
    (tmp_path / "program.py").write_text(PROGRAM)
    words = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    checked = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
