"""Several ranks on one node, where no `srun` starts them."""

import contextlib
import os
import signal
import traceback
from collections.abc import Callable, Iterable

from jobkit.processes import describe_exit
from jobkit.worker import status, stops
from jobkit.worker.assignment import Assignment
from jobkit.worker.output import say


def fork_ranks(
    assignment: Assignment, ranks: Iterable[int], supervise: Callable[[int], int]
) -> int:
    """Pass signals on to every rank, and end them all when one exits badly."""
    children = {_fork(assignment, supervise, rank): rank for rank in ranks}

    def signal_all(number: int, _frame: object = None) -> None:
        for child in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, number)

    for number in stops.SIGNALS:
        signal.signal(number, signal_all)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    worst = status.DONE
    while children:
        child, how = os.wait()
        rank = children.pop(child, None)
        if how and not worst:
            code = os.waitstatus_to_exitcode(how)
            worst = code if code > 0 else 128 - code
            if code < 0:
                say(f"rank {rank} {describe_exit(code)}")
            signal_all(signal.SIGKILL)
    return worst


def _fork(assignment: Assignment, supervise: Callable[[int], int], rank: int) -> int:
    if child := os.fork():
        return child
    try:
        assignment.exit_after(lambda _: supervise(rank))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
