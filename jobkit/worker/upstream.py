"""Jobs that were passed as arguments, and arrive as their results."""

from __future__ import annotations

import functools
from typing import Any

from jobkit.store import files
from jobkit.store.ledger import Ledger
from jobkit.store.records import Cause
from jobkit.store.submission import Address, Submission
from jobkit.store.sweeps import History
from jobkit.worker.execution import UpstreamFailure
from jobkit.worker.loading import load, split_ranks


def result_of(root: str, submission_id: str, call: int, rank: int | None) -> Any:
    """What a pickled dependency becomes. A job of several ranks gives the list of their values."""
    ledger, call = files.once_visible(lambda: _ended(root, (submission_id, call)))
    if ledger.causes[call] != Cause.COMPLETED:
        report = ledger.outcome(call)
        reason = report.message or f"ended: {report.cause.label}"
        raise UpstreamFailure(f"did not run, because job {ledger.job_id(call)} {reason}")
    payloads = split_ranks(ledger.submission, ledger.payload(call))
    if rank is not None or len(payloads) == 1:
        return load(ledger.submission, payloads[rank or 0])
    return [load(ledger.submission, payload) for payload in payloads]


def lineage(root: str, address: Address) -> list[Address]:
    """A call, followed by each retry that took its place."""
    successors = _successors(root, _ledger(root, address[0]).submission.manifest.sweep)
    addresses = [address]
    while addresses[-1] in successors:
        addresses.append(successors[addresses[-1]])
    return addresses


def _ended(root: str, address: Address) -> tuple[Ledger, int]:
    for submission_id, call in reversed(lineage(root, address)):
        ledger = _ledger(root, submission_id)
        if ledger.causes[call] or ledger.refresh().causes[call]:
            return ledger, call
    raise FileNotFoundError(f"{root} holds no outcome for job {ledger.job_id(call)}")


@functools.cache
def _ledger(root: str, submission_id: str) -> Ledger:
    return Ledger(Submission(root, submission_id))


@functools.cache
def _successors(root: str, sweep: str) -> dict[Address, Address]:
    return History(root, sweep).successors()


def forget() -> None:
    """For a process that lives long enough to see another retry."""
    _successors.cache_clear()
