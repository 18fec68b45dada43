"""Running failed calls again."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import NamedTuple

from jobkit.job import Job
from jobkit.ui import overviews
from jobkit.ui.commands.common import Status, find, parameters
from jobkit.ui.words import counted, one_line


class Retried(NamedTuple):
    name: str
    job_ids: list[str]


def run(arguments: Namespace) -> tuple[Retried, Status]:
    found, changes = find(arguments.folder, arguments.name), parameters(arguments.parameters)
    if isinstance(found, Job):
        found = overviews.newest(found)
    before = set(overviews.as_sweep(found)._by_tracker())
    # The snapshot of today's sources is to be of the submitter's folders, not this command's.
    known = {folder for tracker in before for folder in tracker.submission.manifest.path}
    sys.path += sorted(known.difference(sys.path))
    after = overviews.as_sweep(found.retry(**changes))
    job_ids = [t.ledger.job_id(call) for t, call in after._calls() if t not in before]
    return Retried(arguments.name, job_ids), Status.OK


def render(result: Retried) -> Iterable[str]:
    name, job_ids = one_line(result.name), result.job_ids
    if not job_ids:
        return [f"No call of {name} has failed."]
    return [f"Retried {counted(len(job_ids), 'call')} of {name}: {one_line(', '.join(job_ids))}"]
