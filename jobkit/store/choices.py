"""The ways in which a submission may be asked for, the preferred first, and how they fared."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from jobkit.store import files
from jobkit.store.records import Manifest, encode_json
from jobkit.store.submission import STORE, Submission


class Choice(NamedTuple):
    components: list[dict[str, str]]  # sbatch's options; several make a heterogeneous job
    node_types: list[str]  # on which it may start
    # For a group, in the order of the components: each node's bundles and what it asks for.
    nodes: list[tuple[list[int], dict[str, float]]]


def choices_in(parameters: Mapping[str, Any]) -> list[Choice]:
    return [Choice(*fields) for fields in parameters.get("choices", ())]


def may_fall_back(manifest: Manifest) -> bool:
    # Only Slurm has partitions, and a job of another user's is not this process's to move.
    is_own = manifest.backend == "slurm" and manifest.client[2] == os.getuid()
    return is_own and "start_within_min" in manifest.parameters


def note_move(submission: Submission, job: str, choice: int) -> None:
    """Say that a job, under the same id, now waits where a later choice puts it."""
    submission.save(f"moved.{job}", choice)


def moved_to(submission: Submission, job: str) -> int:
    try:
        return int(submission.load(f"moved.{job}"))
    except FileNotFoundError:
        return 0


def environment_file(submission: Submission) -> str:
    """The variables of a group's submitter, for whichever client has to submit it again."""
    return submission.file("environment")


def keep_environment(submission: Submission, variables: Mapping[str, str]) -> None:
    entries = (os.fsencode(f"{name}={value}\0") for name, value in variables.items())
    files.publish(environment_file(submission), b"".join(entries))


def discard_environment(submission: Submission) -> None:
    """As soon as the group cannot fall back any more, since variables carry secrets."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(environment_file(submission))


def read_failures(root: str) -> dict[str, float]:
    """When each node type last failed to start a job in time."""
    try:
        return dict(json.loads(files.read(_failures_file(root))))
    except (OSError, ValueError):
        return {}


def write_failures(root: str, times: dict[str, float]) -> None:
    with contextlib.suppress(OSError):  # they only break ties
        files.publish(_failures_file(root), encode_json(times).encode())


def _failures_file(root: str) -> str:
    # One for each host, because the times are by its clock.
    return os.path.join(root, STORE, f"late-starts.{os.getuid()}.{os.uname().nodename}")
