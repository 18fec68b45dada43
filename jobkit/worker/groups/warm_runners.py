"""A pool's runners, which persist from task to task with what they have imported."""

from __future__ import annotations

import os
from typing import NamedTuple

from jobkit.placement.budget import Grant
from jobkit.placement.resources import thread_count
from jobkit.store.submission import Submission
from jobkit.worker.groups.layout import confine_to, shares_a_gpu
from jobkit.worker.process import Runner
from jobkit.worker.supervisor import Supervisor

_MOST_IDLE = 8  # of other kinds, when one more is started


class _Kind(NamedTuple):
    """What a process cannot change once it has imported its libraries."""

    gpus: tuple[int, ...]
    shares_a_gpu: bool
    threads: int
    sources: str
    path: list[str]
    cwd: str


class WarmRunners:
    def __init__(self, supervisor: Supervisor, pool: Submission) -> None:
        self._supervisor = supervisor
        self._cwd = pool.manifest.cwd
        self._kinds: dict[Runner, _Kind] = {}

    def for_task(self, submission: Submission, grant: Grant, busy: set[Runner]) -> Runner:
        manifest, threads = submission.manifest, thread_count(grant.resources)
        kind = _Kind(
            grant.gpus, shares_a_gpu(grant), threads, manifest.sources, manifest.path, manifest.cwd
        )
        self._kinds = {runner: own for runner, own in self._kinds.items() if runner.is_fit}
        idle = [runner for runner in self._kinds if runner not in busy]
        for runner in idle:
            if self._kinds[runner] == kind and _still_has_its_sources(runner):
                return runner
        for age, runner in enumerate(reversed(idle)):
            # An idle process still holds the memory that it took on its GPUs.
            if age >= _MOST_IDLE or set(self._kinds[runner].gpus) & set(kind.gpus):
                runner.give(None)
                del self._kinds[runner]

        def prepare() -> None:
            confine_to(grant)
            if manifest.cwd != self._cwd:
                os.chdir(manifest.cwd)

        runner = self._supervisor.start_runner(prepare, submission)
        self._kinds[runner] = kind
        return runner


def _still_has_its_sources(runner: Runner) -> bool:
    """The processes that it spawns read them from its first task's folder, which may be gone."""
    first = runner.submission
    return not first.manifest.sources or os.path.exists(first.file(first.manifest.sources))
