"""The process that runs users' code: it takes leases from its supervisor until there are none."""

from __future__ import annotations

import mmap
import os
import pickle
import sys
import time
from typing import BinaryIO

from jobkit.store import files
from jobkit.store.records import Cause, encode_json
from jobkit.store.submission import Submission
from jobkit.worker import context, interrupts, output, sources, stops, unfrozen
from jobkit.worker.execution import Execution
from jobkit.worker.hooks import when_imported
from jobkit.worker.lease import MESSAGE, NO_CALL, POSITION, Lease
from jobkit.worker.wind_down import wind_down

JOB_VARIABLE = "JOBKIT_JOB"
# Past this, the rest of a lease goes back, so that other runners can share it.
_LEASE_S = 0.05


def serve(
    submission: Submission, leases: BinaryIO, reports: BinaryIO, flags: mmap.mmap, at: mmap.mmap
) -> None:
    manifest = submission.manifest
    interrupts.install(flags, manifest.parameters)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    sys.argv[1:] = []
    sys.path[:] = dict.fromkeys([*manifest.path, *sys.path])
    if manifest.parameters["snapshot"]:
        snapshot = manifest.sources and submission.file(manifest.sources)
        files.once_visible(lambda: sources.install(snapshot, manifest.path, submission.stamp))
    when_imported("jobkit.pickler", lambda pickler: pickler.enter_job())
    execution = Execution(submission, flags)
    keeps_own_checkpoints = int(stops.passes_warning_on(manifest.parameters))
    imports_noted = 0
    while lease := pickle.load(leases):
        announce(lease)
        if lease.has_own_log:
            execution, imports_noted = _turn_to(lease, flags), 0
        execution.calls.read_ahead(lease.calls)
        give_back_at = time.monotonic() + _LEASE_S
        index = lease.calls.start
        while index < lease.calls.stop:
            flags[context.RESUMABLE] = keeps_own_checkpoints
            logs_at = output.offsets()
            POSITION.pack_into(at, 0, index, time.time(), *logs_at)
            _, cause, entry = execution.run(lease, index, logs_at)
            if len(sources.imported) > imports_noted:
                imports_noted = _note_imports(execution.calls.submission)
            _send(reports, index, cause, entry)
            POSITION.pack_into(at, 0, NO_CALL, 0, 0, 0)
            index += 1
            if flags[context.STOP] or flags[context.SAVED] or time.monotonic() > give_back_at:
                break
        _send(reports, index, Cause.NONE, b"")
    wind_down()


def _note_imports(submission: Submission) -> int:
    """Under a key, a later edit to any of these makes the results stale."""
    from jobkit.store.identities import note_imports
    from jobkit.store.sweeps import is_keyed

    if is_keyed(submission.manifest.sweep):
        files.once_there_is_room(lambda: note_imports(submission, sorted(sources.imported)))
    return len(sources.imported)


def _turn_to(lease: Lease, flags: mmap.mmap) -> Execution:
    """In a pool, each lease may be of another submission."""
    submission = Submission.at(lease.submission)
    unfrozen.turn_to(submission.stamp, sources.imported)
    output.flush()
    output.redirect(*(submission.log(lease.job_id, 0, stream) for stream in ("out", "err")))
    if submission.manifest.has_upstream:
        from jobkit.worker import upstream

        upstream.forget()
    return Execution(submission, flags)


def announce(lease: Lease) -> None:
    """Tell `JobEnvironment`, in this process and in any that it starts, which job this is."""
    os.environ[JOB_VARIABLE] = encode_json(lease._asdict() | {"calls": None})


def _send(reports: BinaryIO, call: int, cause: Cause, entry: bytes) -> None:
    reports.write(MESSAGE.pack(call, cause, len(entry)) + entry)
    reports.flush()
