"""The worker's entry point. A job script calls it to `run` calls, and then to `settle`."""

import os
import signal
import sys


def main() -> None:
    # Until the handlers are in place, a stop must wait rather than kill.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    from jobkit.worker.assignment import Assignment

    command, *arguments = sys.argv[1:]
    assignment = Assignment(*arguments)
    if command == "run":
        from jobkit.worker.run import run

        status = run(assignment)
    else:
        from jobkit.worker.settle.main import settle

        status = settle(assignment, through_shell=command == "settle-through-shell")
    sys.stderr.flush()
    # Nothing here needs the interpreter's own shutdown, and the node is waiting.
    os._exit(status)


_STOP_SIGNALS = {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGURG}
