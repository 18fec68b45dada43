"""The worker's entry point. A job script calls it to `run` calls, and then to `settle`."""

import os
import signal
import sys


def main() -> None:
    # Until the handlers are in place, a stop must wait rather than kill.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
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

        return run(Assignment(*arguments))
    from jobkit.worker.settle.main import settle

    return settle(Assignment(*arguments), through_shell=command == "settle-through-shell")


_STOP_SIGNALS = {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGURG}
