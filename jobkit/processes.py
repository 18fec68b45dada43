"""Other processes on this host."""

import contextlib
import os
import signal

_HINTS = {
    signal.SIGSEGV: ", a crash in compiled code",
    signal.SIGKILL: ", which may mean that the node ran out of memory",
}


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    # A process that has died answers the signal until its parent has waited for it.
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[0] != b"Z"
    return True


def describe_exit(code: int) -> str:
    """How a process ended, from its exit status or its negated signal."""
    if code >= 0:
        return f"exited with status {code} before giving a result"
    names = {int(number): number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}{_HINTS.get(-code, '')}"  # type: ignore[call-overload]
