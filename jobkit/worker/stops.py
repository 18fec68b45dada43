"""Which signals mean what, under a submission's parameters."""

from __future__ import annotations

import signal

TYPE_CHECKING = False  # `typing` would delay the moment from which signals are held
if TYPE_CHECKING:
    from typing import Any

# Both are ignored by default, so they harm no child of the user's where a site signals them all.
NUDGE = signal.SIGURG  # from a supervisor to its runner
QUIET_WARNING = signal.SIGWINCH  # not SIGURG, which Apptainer and Singularity do not pass on
SIGNALS = {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, NUDGE, QUIET_WARNING}

# Messages by which a supervisor tells whoever settles how a call was stopped.
TERMINATED = "was killed by SIGTERM"
UNSAVED = "before it could save, so the call goes on from its last checkpoint, if there is one"
DECLINED = "was stopped, and its checkpoint() returned None"


def passes_warning_on(parameters: dict[str, Any]) -> bool:
    """Whether the function, or a framework in it, does its own saving."""
    return bool(parameters["requeue_on_timeout"] or not parameters["handle_signals"])


def user_signal(parameters: dict[str, Any]) -> signal.Signals:
    return signal.Signals["SIG" + parameters["signal"]]


def warning_signal(parameters: dict[str, Any]) -> signal.Signals:
    """What the scheduler sends before the time limit."""
    # Some sites signal every process, so a warning that is also passed on would arrive twice.
    return QUIET_WARNING if passes_warning_on(parameters) else user_signal(parameters)


def lead_s(parameters: dict[str, Any]) -> float:
    """How long before the limit the warning comes. A short limit is not spent on the lead."""
    lead: float = parameters["signal_delay_s"]
    return min(lead, parameters["time"] * 60 / 4) if parameters.get("time") else lead
