"""Waiting for a condition, never for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# A local time limit for tests that reach it. On a busy machine a job takes seconds to start, and
# it must also have time to act on the warning, which comes after three quarters.
SHORT_LIMIT_S = 12


def wait_until(condition: Callable[[], T | None], timeout: float = 120, what: str = "") -> T:
    """The first true value of `condition`. `what` names it in the failure."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            # Not TimeoutError, which a test may be expecting from jobkit.
            raise AssertionError(f"waited {timeout} s in vain for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
