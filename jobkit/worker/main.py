"""The worker's entry point. A job script calls it to `run` calls, and then to `settle`."""

import gc
import signal
import sys

from jobkit.worker import stops


def main() -> None:
    # Until the handlers are in place, a stop must wait rather than kill.
    signal.pthread_sigmask(signal.SIG_BLOCK, stops.SIGNALS)
    gc.disable()  # while importing, when there is no garbage to find
    from functools import partial

    from jobkit.worker.assignment import Assignment

    command, *arguments = sys.argv[1:]
    if command == "run":
        from jobkit.worker.run import run as work
    else:
        from jobkit.worker.settle.main import settle

        work = partial(settle, through_shell=command == "settle-through-shell")
    gc.freeze()
    gc.enable()
    Assignment(*arguments).exit_after(work)
