"""A submission in the making."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import time
from types import TracebackType
from typing import Any, NamedTuple

from jobkit.calls.sources import freeze
from jobkit.errors import FailedSubmissionError
from jobkit.ownership import user_path
from jobkit.parameters.rules import rank_count
from jobkit.store.records import POOL_SITE, Manifest
from jobkit.store.submission import Submission
from jobkit.submitting.capture import Capture
from jobkit.submitting.launch import launch, was_accepted
from jobkit.watcher import Followed, watcher


class Target(NamedTuple):
    """Where calls go, and with which resolved parameters."""

    root: str
    logs: str
    backend: str
    parameters: dict[str, Any]

    def manifest(self, sweep: str, calls: int, function: str = "") -> Manifest:
        # Another interpreter has its own packages, and needs only the user's folders.
        path = user_path() if "python" in self.parameters else list(map(os.path.abspath, sys.path))
        return Manifest(
            sweep=sweep,
            function=function,
            calls=calls,
            backend=self.backend,
            site=self.site,
            parameters=self.parameters,
            ranks=rank_count(self.parameters, self.backend),
            logs=self.logs,
            created=time.time(),
            client=(os.uname().nodename, os.getpid(), os.getuid()),
            cwd=os.getcwd(),
            path=path,
        )

    def placed(self) -> Target:
        """With the choices of where to run, if there are any. What can never start raises here."""
        parameters = {name: value for name, value in self.parameters.items() if name != "choices"}
        has_tiers = self.backend == "slurm" and parameters.keys() & {
            "partitions",
            "start_within_min",
        }
        if "pool" in parameters:
            from jobkit.groups.pool_backend import check_task

            check_task(parameters, self.backend, self.root)
        elif "group" in parameters or has_tiers:
            from jobkit.groups.planning import choose

            parameters["choices"] = choose(parameters, self.backend, self.site, self.root)
        return self._replace(parameters=parameters)

    @property
    def site(self) -> str:
        if "pool" in self.parameters:
            return POOL_SITE + str(self.parameters["pool"])
        if self.backend == "local":
            from jobkit.local.backend import this_site

            return this_site()
        from_shell = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS", "")
        return str(self.parameters.get("additional_parameters", {}).get("clusters", from_shell))


class Draft(Capture):
    """As a context manager, it leaves nothing behind if its block fails before `commit`."""

    def __init__(self, target: Target) -> None:
        self.target = target.placed()
        super().__init__(Submission.new(target.root), target.parameters["max_pickle_size"])
        self._is_committed = False

    def __enter__(self) -> Draft:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if not self._is_committed:
            self.discard()

    def commit(self, sweep: str | None = None, **fields: Any) -> Submission:
        """Put everything that the calls need on disk. `fields` override the manifest's."""
        wants_sources = self.target.parameters["snapshot"] and self.target.backend != "debug"
        sources = freeze() if wants_sources else b""
        manifest = self.target.manifest(
            sweep or self.submission.id, len(self.writer), self.function
        )
        manifest = manifest._replace(
            python=sys.version_info[:2] if self.carries_code else None,
            sources=self.writer.put_file(sources) if sources else "",
            has_upstream=bool(self.dependencies.addresses),
        )
        self.writer.finish()
        if manifest.has_upstream:
            self.submission.save_upstream(list(self.dependencies.addresses))
        self.submission.commit(manifest._replace(**fields))
        self._is_committed = True
        return self.submission

    def submit(self, **fields: Any) -> Followed:
        """Commit and launch the calls, as a sweep of their own."""
        submission = self.commit(**fields)
        try:
            launch(submission)
        except FailedSubmissionError:
            if not was_accepted(submission):
                self.discard()
            raise
        return watcher.follow(submission, is_fresh=True)

    def discard(self) -> None:
        with contextlib.suppress(OSError):  # as on the full disk that may be why
            self.writer.close()
        shutil.rmtree(self.submission.path, ignore_errors=True)
