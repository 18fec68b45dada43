"""Choosing how a round is settled."""

import signal
import time

from jobkit.backend import backend_for
from jobkit.slurm.log_causes import may_launch_again
from jobkit.store.records import WORKERS
from jobkit.worker import status, stops
from jobkit.worker.assignment import Assignment
from jobkit.worker.output import say
from jobkit.worker.settle.allocation import Allocation
from jobkit.worker.settle.gate import await_upstream
from jobkit.worker.settle.lone import settle_lone
from jobkit.worker.settle.packed import settle_packed

_CONTROLLER_RESTART_S = 1.0


def settle(assignment: Assignment, *, through_shell: bool) -> int:
    # Ignored rather than blocked, so that the scheduler's commands survive a stop as well.
    for number in stops.SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if assignment.status in status.CANNOT_WRITE:
        return assignment.status
    assignment.open()
    if assignment.is_duplicate():
        return status.DONE
    if through_shell:
        from jobkit.slurm import commands, shell_proxy

        commands.execute = shell_proxy.execute
    backend = backend_for(assignment.submission.manifest.backend, assignment.part.site)
    allocation = Allocation(assignment, backend)
    if assignment.status < 0:
        return await_upstream(allocation)
    if assignment.status and may_launch_again(assignment.log):
        say("srun could not reach the controller, and is run again")
        time.sleep(_CONTROLLER_RESTART_S)
        return status.AGAIN
    return settle_packed(allocation) if assignment.part.kind == WORKERS else settle_lone(allocation)
