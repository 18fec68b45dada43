"""Jobs that were passed as arguments, and arrive as their results."""

from __future__ import annotations

import functools
from typing import Any

from jobkit.store import files
from jobkit.store.ledger import Ledger
from jobkit.store.records import Cause
from jobkit.store.submission import Address, Submission
from jobkit.store.sweeps import History, successors
from jobkit.worker.execution import UpstreamFailure
from jobkit.worker.loading import being_loaded, load, split_ranks


def result_of(root: str, submission_id: str, call: int, rank: int | None) -> Any:
    """What a pickled dependency becomes. A job of several ranks gives the list of their values."""
    if dependent := being_loaded.get(None):
        root = dependent.root_of(root, submission_id)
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
    following = _successors(root, _ledger(root, address[0]).submission.manifest.sweep)
    addresses = [address]
    # A key may redo a call that completed, but that call's own value stays what it was.
    while address in following and _cause(root, address) != Cause.COMPLETED:
        addresses.append(address := following[address])
    return addresses


def _ended(root: str, address: Address) -> tuple[Ledger, int]:
    for submission_id, call in reversed(lineage(root, address)):
        ledger = _ledger(root, submission_id)
        if _cause(root, (submission_id, call)):
            return ledger, call
    raise FileNotFoundError(f"{root} holds no outcome for job {ledger.job_id(call)}")


def _cause(root: str, address: Address) -> int:
    ledger = _ledger(root, address[0])
    return ledger.causes[address[1]] or ledger.refresh().causes[address[1]]


@functools.cache
def _ledger(root: str, submission_id: str) -> Ledger:
    return Ledger(Submission(root, submission_id))


@functools.cache
def _successors(root: str, sweep: str) -> dict[Address, Address]:
    return successors(History(root, sweep).read())


def forget() -> None:
    """For a process that lives long enough to see another retry."""
    _successors.cache_clear()
