"""A runner's signal handlers."""

from __future__ import annotations

import mmap
import os
import signal
import time
from typing import Any

from jobkit.worker import context, job_clock, stops

_SUPERVISOR_HEARS_WITHIN_S = 0.5


def install(flags: mmap.mmap, parameters: dict[str, Any]) -> None:
    def on_term(number: int, _frame: object) -> None:
        # Some sites signal every process. If the supervisor hears nothing, this is a plain kill.
        deadline = time.monotonic() + _SUPERVISOR_HEARS_WITHIN_S
        while not flags[context.TERMINATED]:
            if time.monotonic() > deadline:
                signal.signal(number, signal.SIG_DFL)
                os.kill(os.getpid(), number)
            time.sleep(0.005)

    def on_nudge(_number: int, _frame: object) -> None:
        current = context.current()
        flags[context.NUDGED] = flags[context.STOP]
        if flags[context.STOP] and current and current.save and not current.uses_steps:
            save_and_stop(current)

    def restore_term() -> None:
        if signal.getsignal(signal.SIGTERM) is on_term:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.set_wakeup_fd(-1)
    for number in (*stops.SIGNALS, *job_clock.SIGNALS, signal.SIGCHLD, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, on_term)
    signal.signal(stops.NUDGE, on_nudge if parameters["handle_signals"] else signal.SIG_DFL)
    # An ignored signal stays ignored in the programs that the function starts, so they survive it.
    on_warning = _pass_on if stops.passes_warning_on(parameters) else signal.SIG_IGN
    signal.signal(stops.user_signal(parameters), on_warning)
    # `Pool.terminate` and its like expect their workers to die.
    os.register_at_fork(after_in_child=restore_term)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def save_and_stop(current: context.CallContext) -> None:
    """Run the `checkpoint` protocol, if the call has it, and end the attempt."""
    save, current.save = current.save, None
    if save and current.rank:
        return  # rank 0 saves, and may need the others for it; its exit ends them
    if save:
        save()
    current.flags[context.RESUMABLE] = current.flags[context.LEAVES_ALONE] = 1
    current.stop()


def _pass_on(number: int, _frame: object) -> None:
    current = context.current()
    for listener in current.on_warning if current else ():
        listener(number)
