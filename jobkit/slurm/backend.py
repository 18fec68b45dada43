"""Slurm as a backend."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jobkit.backend import Answer, ArrayTooLargeError, Restart, Standing, Watched
from jobkit.errors import FailedSubmissionError, QueueFullError, SchedulerError
from jobkit.slurm import commands, queries
from jobkit.slurm.sbatch import sbatch
from jobkit.slurm.script import render
from jobkit.slurm.standing import parse_standing
from jobkit.store import choices
from jobkit.store.events import Events
from jobkit.store.records import Part
from jobkit.store.submission import Submission
from jobkit.variables import inheritable

_IDS_PER_COMMAND = 2000
_MOST_DEPENDENCIES = 200  # any subset will do: they only delay the start
_REQUEUE_PATIENCE_S = 300.0
_UPDATE_TRIES = 30
_DONE_OR_STARTED = re.compile("No error|Success|no longer pending|already (finished|completing)")


class Slurm(NamedTuple):
    cluster: str  # empty for the default one
    conf: str | None

    @property
    def is_remote(self) -> bool:
        return True

    @property
    def _cluster_option(self) -> list[str]:
        return [f"--clusters={self.cluster}"] if self.cluster else []

    def script(self, submission: Submission, part: Part) -> str:
        return render(submission, part).text

    def start(self, submission: Submission, part: Part, after: Sequence[str]) -> Part:
        text, options, arguments = render(submission, part)
        arguments += self._cluster_option + _submitters_environment(submission, part)
        if "chdir" not in options and submission.manifest.cwd != os.getcwd():
            arguments.append(f"--chdir={submission.manifest.cwd}")
        if after:
            arguments.append(f"--dependency={_after(after, options.get('dependency'))}")

        def find() -> tuple[str, str] | None:
            with contextlib.suppress(SchedulerError):
                found = Events(submission).part(part.name) or self.find(submission, part)
                return found and (found.job, found.site)
            return None

        path = submission.save_script(part, text)
        try:
            job, cluster = sbatch([*arguments, path], options, self.conf, find)
        except FailedSubmissionError as error:
            if "Invalid job array specification" in str(error) and part.size > self._array_limit():
                raise ArrayTooLargeError(self._array_limit()) from None
            if after and "Job dependency problem" in str(error):
                return self.start(submission, part, [])  # the job's own check is what counts
            if isinstance(error, QueueFullError) and part.size == 1 and self._allows_none(error):
                reason = str(error).partition(": ")[2]
                raise FailedSubmissionError(
                    f"Slurm lets you submit no jobs here: {reason}"
                ) from None
            raise
        return part._replace(job=job, site=cluster)

    def _allows_none(self, refusal: QueueFullError) -> bool:
        """A limit on the user's own jobs that refuses the very first will never make room."""
        if not re.search("AssocMaxSubmit|MaxSubmitJobPerUser", str(refusal)):
            return False
        rows = queries.squeue({os.getuid()}, self._cluster_option, self.conf)
        return not rows

    def _array_limit(self) -> int:
        config = self._scontrol("show", "config")
        limits = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config, re.MULTILINE)
        return max(1, min(map(int, limits)))

    def find(self, submission: Submission, part: Part) -> Part | None:
        rows = queries.squeue({submission.manifest.client[2]}, self._cluster_option, self.conf)
        script = submission.script(part).removeprefix(submission.root)
        ours = [name for name, row in rows.items() if row.identity.endswith(script)]
        if not ours:
            return None
        job = min((re.split("[_+]", name)[0] for name in ours), key=int)
        return part._replace(job=job, site=self.cluster)

    def poll(self, watched: Mapping[str, Watched], *, thorough: bool) -> dict[str, Answer]:
        return queries.poll(watched, self._cluster_option, self.conf, thorough=thorough)

    def cancel(self, allocations: Sequence[str]) -> None:
        for start in range(0, len(allocations), _IDS_PER_COMMAND):
            chunk = allocations[start : start + _IDS_PER_COMMAND]
            # With --quiet, a job that has already ended is no error.
            commands.check(["scancel", *self._cluster_option, "--quiet", *chunk], self.conf)

    def preempt(self, allocation: str) -> None:
        self._scontrol("requeue", "Incomplete", allocation)

    def move(self, job: str, partitions: str) -> None:
        """Have what is still pending of a job wait in other partitions."""
        self._update(job, f"Partition={partitions}")

    def _update(self, job: str, *changes: str) -> None:
        for tries_left in reversed(range(_UPDATE_TRIES)):
            try:
                self._scontrol("update", f"JobId={job}", *changes)
                return
            except SchedulerError as error:
                # It fails if any element has started, with a line for each outcome.
                if all(map(_DONE_OR_STARTED.search, str(error).splitlines())):
                    return
                if not (tries_left and _is_by_chance(error)):
                    raise

    def standing(self, allocation: str, restarts: int) -> Standing:
        return parse_standing(self._scontrol("--oneliner", "show", "job", allocation), restarts)

    def requeue(self, allocation: str, restart: Restart) -> None:
        # A plain requeue would also revive a job that was cancelled a moment ago.
        words = ["requeue", *([] if restart.revive else ["Incomplete"]), allocation]
        try:
            self._scontrol(*words, patience_s=_REQUEUE_PATIENCE_S)
        except SchedulerError as error:
            if "Job is pending execution" not in str(error):
                raise
        changes = [f"Dependency={_after(restart.after)}"] if restart.after else []
        changes += [f"MinMemoryNode={restart.memory}"] if restart.memory else []
        changes += [f"TimeLimit={restart.minutes}"] if restart.minutes else []
        if changes:
            with contextlib.suppress(SchedulerError):  # it would only start and ask again
                self._update(allocation, *changes)

    def _scontrol(self, *words: str, patience_s: float = 0) -> str:
        command = ["scontrol", *self._cluster_option, *words]
        return commands.check_patiently(command, self.conf, patience_s)


def _is_by_chance(refusal: SchedulerError) -> bool:
    """Without accounting, 24.11 refuses nearly half of all moves with a stray system error."""
    return any(os.strerror(code) in str(refusal) for code in errno.errorcode)


def _submitters_environment(submission: Submission, part: Part) -> list[str]:
    """A group that falls back gets its submitter's variables, whichever client sends it."""
    manifest, kept = submission.manifest, choices.environment_file(submission)
    if not manifest.is_group:
        return []
    if part.choice and os.path.exists(kept):
        return [f"--export-file={kept}"]
    if part.choice + 1 < len(manifest.parameters["choices"]):
        choices.keep_environment(submission, inheritable())
    return []


def _after(allocations: Sequence[str], own: str | None = None) -> str:
    if own and "?" in own:
        return own  # Slurm cannot mix "any of" with "all of"
    ours = "afterany:" + ":".join(allocations[-_MOST_DEPENDENCIES:])
    return f"{own},{ours}" if own else ours
