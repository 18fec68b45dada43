"""Submitting from a copy of a git repository, so that later edits do not reach queued jobs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


class RsyncSnapshot:
    """Copies the files that git tracks, as they are now, and works in the copy inside `with`.

    `root_dir` defaults to the repository around the working directory. `exclude` holds rsync
    patterns; `include` names untracked files to copy too, such as build products, from the root.
    """

    def __init__(
        self,
        snapshot_dir: str | os.PathLike[str],
        root_dir: str | os.PathLike[str] | None = None,
        with_submodules: bool = False,
        exclude: Sequence[str] = (),
        include: Sequence[str] = (),
    ) -> None:
        self.available(throw=True)
        self.snapshot_dir = Path(snapshot_dir).resolve()
        self.root_dir = Path(root_dir or _git(Path.cwd(), "rev-parse", "--show-toplevel")).resolve()
        self.with_submodules = with_submodules
        self.exclude = exclude
        self.include = include

    @staticmethod
    def available(throw: bool = False) -> bool:
        found = shutil.which("rsync") is not None
        if throw and not found:
            raise RuntimeError("RsyncSnapshot needs rsync, which is not on PATH; install it")
        return found

    def __enter__(self) -> None:
        if not self.snapshot_dir.exists():
            self._clone_last_commit()
        self._copy_files()
        self.original_dir = Path.cwd()
        # Jobs import through this process's path, which would lead them to the live files.
        self._import_paths = self._copied_import_paths()
        sys.path[:0] = self._import_paths
        os.chdir(self.snapshot_dir)

    def __exit__(self, *args: object) -> None:
        os.chdir(self.original_dir)
        sys.path[:] = [entry for entry in sys.path if entry not in self._import_paths]

    def _clone_last_commit(self) -> None:
        """Lets a job ask git for its commit and its diff, as experiment trackers do."""
        repository = Path(_git(self.root_dir, "rev-parse", "--show-toplevel"))
        if repository == self.root_dir:  # The history of a larger tree would not fit these files.
            clone = ("clone", "--quiet", "--depth=1", "--no-checkout")
            _git(repository, *clone, repository.as_uri(), str(self.snapshot_dir))
            _git(self.snapshot_dir, "reset", "--quiet")

    def _copy_files(self) -> None:
        recursion = ["--recurse-submodules"] if self.with_submodules else []
        tracked = _git(self.root_dir, "ls-files", "-z", *recursion).split("\0")
        # git also lists deleted files, and each submodule as a folder.
        files = [n for n in tracked if (path := self.root_dir / n).is_file() or path.is_symlink()]
        self.snapshot_dir.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [
                # By content, because times miss an edit made within a second of the last copy.
                *("rsync", "--archive", "--recursive", "--checksum", "--from0", "--files-from=-"),
                *(f"--exclude={pattern}" for pattern in self.exclude),
                *(self.root_dir, self.snapshot_dir),
            ],
            input=b"\0".join(map(os.fsencode, [*files, *self.include])),
            check=True,
        )

    def _copied_import_paths(self) -> list[str]:
        copies = [
            self.snapshot_dir / path.relative_to(self.root_dir)
            for entry in sys.path
            if (path := Path(entry).resolve()).is_relative_to(self.root_dir)
        ]
        return [str(copy) for copy in (*copies, self.snapshot_dir) if copy.exists()]


def _git(folder: Path, *arguments: str) -> str:
    return os.fsdecode(subprocess.check_output(["git", *arguments], cwd=folder)).removesuffix("\n")
