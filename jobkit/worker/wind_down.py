"""The end of a runner: what Python would do at exit, without waiting for what never ends."""

import atexit
import contextlib
import gc
import io
import sys
import time

from jobkit.worker import output

_THREADS_S = 5.0


def wind_down() -> None:
    if threading := sys.modules.get("threading"):
        # An idle pool's threads wait for this, which is how Python tells them that it is exiting.
        for tell in reversed(threading._threading_atexits):
            threading.Thread(target=tell, daemon=True).start()
        deadline = time.monotonic() + _THREADS_S
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
                if thread.is_alive():
                    output.say(f"the function has returned, so its thread {thread.name} is ended")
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
