"""Installing into a fresh environment, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).parent.parent


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_first_example_and_the_command_work(tmp_path, source):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*words, cwd=tmp_path):
        return subprocess.check_output(list(map(str, words)), cwd=cwd, env=variables, text=True)

    clone, scripts = tmp_path / "clone", tmp_path / "venv/bin"
    shutil.copytree(TOP, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "logs"))
    run(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        run(scripts / "pip", "wheel", "--quiet", "--no-deps", clone)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        for words in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "all")):
            run("git", *words, cwd=clone)
        requirement = f"git+{clone.as_uri()}"
    run(scripts / "pip", "install", "--quiet", requirement)
    shutil.copy(clone / "examples/first_job.py", tmp_path)
    shutil.rmtree(clone)

    assert run(scripts / "python", "first_job.py").endswith("[1, 4, 9, 16, 25]\n")
    assert "5 COMPLETED" in run(scripts / "jobkit", "ls", "logs")
    assert list(tmp_path.glob("venv/lib/*/site-packages/jobkit/py.typed"))
