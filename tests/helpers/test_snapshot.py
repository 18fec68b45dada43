import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

from jobkit.helpers.snapshot import RsyncSnapshot


def git(*arguments):
    settings = ("user.name=Test", "user.email=test@example.org", "protocol.file.allow=always")
    options = [word for setting in settings for word in ("-c", setting)]
    return subprocess.check_output(["git", *options, *arguments], text=True).strip()


def make_repository(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("old")
    git("init", "--quiet", root)
    git("-C", root, "add", ".")
    git("-C", root, "commit", "--quiet", "--message=Start")
    return root


def files(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path) for path in paths if ".git" not in path.parts}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    root = make_repository(tmp_path / "my repo", "src/model.py", "é #1.txt", "data.csv")
    monkeypatch.chdir(root / "src")
    return root


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "snapshots" / "first"


def test_tracked_files_are_copied_as_they_are_now(repository, copy):
    (repository / "src/model.py").write_text("new")
    (repository / "data.csv").unlink()
    (repository / "untracked").touch()
    with RsyncSnapshot(copy):
        (repository / "src/model.py").write_text("later")
        assert Path("src/model.py").read_text() == "new"
    assert files(copy) == {"src/model.py", "é #1.txt"}
    assert Path.cwd() == repository / "src"


def test_exclude_and_include(repository, copy):
    (repository / "build").mkdir()
    (repository / "build/fast.so").touch()
    with RsyncSnapshot(copy, exclude=["*.csv", "*.txt"], include=["build"]):
        assert files(copy) == {"src/model.py", "build/fast.so"}


def test_git_knows_the_commit_and_the_changes_in_the_copy(repository, copy):
    commit = git("rev-parse", "HEAD")
    (repository / "data.csv").write_text("new")
    with RsyncSnapshot(copy):
        assert (git("rev-parse", "HEAD"), git("status", "--short")) == (commit, "M data.csv")


def test_a_second_snapshot_updates_the_first(repository, copy):
    for text in ("one", "two"):
        (repository / "data.csv").write_text(text)
        with RsyncSnapshot(copy):
            assert Path("data.csv").read_text() == text


def test_the_root_may_be_a_part_of_a_repository(repository, copy):
    with RsyncSnapshot(copy, root_dir=repository / "src"):
        assert files(copy) == {"model.py"}


def test_imports_lead_to_the_copy(repository, copy, monkeypatch):
    monkeypatch.syspath_prepend(repository / "src")
    before = list(sys.path)
    with RsyncSnapshot(copy):
        assert PathFinder.find_spec("model").origin == str(copy / "src/model.py")
    assert sys.path == before


@pytest.mark.parametrize("wanted", [True, False])
def test_submodules_are_copied_on_request(repository, copy, tmp_path, wanted):
    git("submodule", "--quiet", "add", make_repository(tmp_path / "lib", "lib.py"), "lib")
    with RsyncSnapshot(copy, with_submodules=wanted):
        assert ("src/lib/lib.py" in files(copy)) == wanted


def test_a_missing_rsync_is_named(copy, monkeypatch):
    monkeypatch.setenv("PATH", str(copy))
    assert not RsyncSnapshot.available()
    with pytest.raises(RuntimeError, match="needs rsync"):
        RsyncSnapshot(copy)
