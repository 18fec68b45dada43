"""A sweep's progress, shown while waiting for it."""

from typing import Any

from jobkit.sweep import Sweep
from jobkit.watcher import watcher


def wait_with_progress(sweep: Sweep[Any], timeout: float | None) -> bool:
    has_ended = watcher.wait(sweep.done, timeout)
    print(sweep)
    return has_ended
