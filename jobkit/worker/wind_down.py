"""The end of a runner: what Python would do at exit, without waiting for what never ends."""

import atexit
import contextlib
import gc
import io
import sys
import time

from jobkit.worker import output

_THREADS_S = 1.0


def wind_down() -> None:
    if threading := sys.modules.get("threading"):
        deadline = time.monotonic() + _THREADS_S
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
    _flush_files()
    if multiprocessing := sys.modules.get("multiprocessing"):
        # Its exit handler would wait for them.
        for child in multiprocessing.active_children():
            if not child.daemon:
                child.kill()
    if atexit._ncallbacks():
        atexit._run_exitfuncs()
        _flush_files()
    output.flush()


def _flush_files() -> None:
    """Files that the function left open hold data that it believes written."""
    buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for candidate in gc.get_objects():
        if type(candidate) in buffered:
            with contextlib.suppress(Exception):
                candidate.flush()
