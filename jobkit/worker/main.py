"""The worker's entry point. A job script calls it to `run` calls, and then to `settle`."""

import gc
import os
import signal
import sys

from jobkit.worker import stops


def main() -> None:
    # Until the handlers are in place, a stop must wait rather than kill.
    signal.pthread_sigmask(signal.SIG_BLOCK, stops.SIGNALS)
    gc.disable()  # while importing, when there is no garbage to find
    from jobkit.store.files import is_full
    from jobkit.worker.status import DISK_FULL

    try:
        status = _perform(*sys.argv[1:])
    except OSError as error:
        if not is_full(error):
            raise
        status = DISK_FULL  # the one way left to say so
    # Nothing here needs the interpreter's own shutdown, and the node is waiting.
    os._exit(status)


def _perform(command: str, *arguments: str) -> int:
    from jobkit.worker.assignment import Assignment

    if command == "run":
        from jobkit.worker.run import run

        _resume_collecting()
        return run(Assignment(*arguments))
    from jobkit.worker.settle.main import settle

    _resume_collecting()
    return settle(Assignment(*arguments), through_shell=command == "settle-through-shell")


def _resume_collecting() -> None:
    gc.freeze()
    gc.enable()
