"""The clock that a time limit runs on: it stands still while Slurm has the job suspended."""

import mmap
import signal
import struct
import time

SIGNALS = {signal.SIGTSTP, signal.SIGCONT}

# The seconds spent in earlier suspensions, and when the present one began, or 0.
_SUSPENSIONS = struct.Struct("<dd")
_shared_with_forks = mmap.mmap(-1, _SUSPENSIONS.size)


def now() -> float:
    """The same as `time.monotonic()`, until the first suspension."""
    lost, since = _SUSPENSIONS.unpack_from(_shared_with_forks)
    return float((since or time.monotonic()) - lost)


def follow_suspensions() -> None:
    """Slurm sends SIGTSTP two seconds before it stops a job, and SIGCONT when it goes on."""
    for number in SIGNALS:
        signal.signal(number, _note)


def _note(number: int, _frame: object) -> None:
    stood_at, real = now(), time.monotonic()
    since = real if number == signal.SIGTSTP else 0
    _shared_with_forks[:] = _SUSPENSIONS.pack(real - stood_at, since)
