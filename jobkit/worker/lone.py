"""Supervising one rank of a call that has its allocation to itself."""

from __future__ import annotations

import time
from collections.abc import Callable

from jobkit.store import logs
from jobkit.store.ranks import RankReports
from jobkit.store.records import Cause, Report
from jobkit.worker import context, output, status, stops
from jobkit.worker.assignment import Assignment
from jobkit.worker.lease import Lease, Outcome
from jobkit.worker.process import Runner
from jobkit.worker.supervisor import EXIT_HANDLERS_S, Supervisor

# A rank that loses a peer raises within moments, and the peer's own end is the one to report.
_PEERS_FIRST_S = 0.3
_CANCEL_POLL_S = 1.0
_BRIEFLY_S = 1.0


def run_lone(
    assignment: Assignment, rank: int, seat: Callable[[Lease], Lease] | None = None
) -> int:
    """`seat` adds to the lease what a bundle of a group is told."""
    submission, call = assignment.submission, assignment.call
    if not assignment.is_first_round and assignment.events.has_ended(call):
        return status.DONE
    if assignment.is_cancelled():
        return status.DONE
    supervisor = Supervisor(assignment)
    output.redirect(*(submission.log(assignment.job_id, rank, stream) for stream in ("out", "err")))
    lease = Lease(
        submission.path,
        range(call, call + 1),
        assignment.attempt,
        assignment.allocation,
        number=assignment.number,
        job_id=assignment.job_id,
        rank=rank,
        ranks=assignment.ranks,
        deadline=assignment.deadline,
    )
    if rank == 0:
        _record_start(assignment)
    runner = supervisor.start_runner()
    runner.give(seat(lease) if seat else lease)
    # An allocation that draws calls is not cancelled with one of them, so it has to look.
    poll = _CANCEL_POLL_S if assignment.may_draw else None
    while not (outcomes := supervisor.wait(poll)):
        if poll and assignment.is_cancelled():
            runner.cancel()
        if supervisor.terminated_at and assignment.ranks > 1 and assignment.reports.is_over():
            runner.kill(Cause.STOPPED)  # a peer has left, so there is no save to wait for
    return _finish(assignment, supervisor, rank, *outcomes[0])


def _record_start(assignment: Assignment) -> None:
    earlier = assignment.earlier
    if earlier and not earlier[-1].cause:
        _explain_silent_end(assignment, earlier[-1])
    # What the scheduler wrote before this offset is about other attempts.
    log = ("", 0, 0, logs.log_size(assignment.log), 0)
    start = assignment.report(Cause.NONE)._replace(number=assignment.number, log=log)
    assignment.events.start(assignment.call, start)


def _explain_silent_end(assignment: Assignment, start: Report) -> None:
    from jobkit.slurm.log_causes import cause_in_log

    assert start.log
    cause = cause_in_log(assignment.log, start.log[3]) or Cause.NODE_FAILURE
    assignment.events.stop(assignment.call, start._replace(cause=cause, log=None))
    output.say(f"the last attempt was killed ({cause.label}) {stops.UNSAVED}")


def _finish(
    assignment: Assignment, supervisor: Supervisor, rank: int, runner: Runner, outcome: Outcome
) -> int:
    call, cause, entry = outcome
    alone = assignment.ranks == 1
    if alone and cause == Cause.COMPLETED:
        assignment.events.end(call, cause, entry)
        supervisor.dismiss(EXIT_HANDLERS_S)
        assignment.submission.discard_checkpoints(call)
        return status.DONE
    if cause == Cause.EXCEPTION and not alone:
        time.sleep(_PEERS_FIRST_S)
    # A bad exit ends the other ranks, which must not happen while they still save their parts.
    leaves_alone = bool(runner.flags[context.LEAVES_ALONE])
    if assignment.submission.manifest.is_group:  # its peers stop only if they were signalled too
        leaves_alone = supervisor.stopping_since is None
    stops_with_peers = cause == Cause.STOPPED and not (alone or leaves_alone)
    is_orderly = cause == Cause.COMPLETED or stops_with_peers
    assignment.reports.add(str(rank) if is_orderly else RankReports.FIRST, entry)
    supervisor.dismiss(EXIT_HANDLERS_S if cause == Cause.COMPLETED else _BRIEFLY_S)
    return status.DONE if is_orderly else status.UNSETTLED
