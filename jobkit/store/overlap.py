"""Many small file operations, on a file system where each may wait for a server."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from jobkit.store.garbage import collection_paused

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 16
_THREAD_NAME = "jobkit-files"
_NOTICEABLE_S = 0.02


def overlapped(action: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`action` of each item. Once that proves to be mostly waiting, several wait at a time.

    Threads are not used from the start, because on a local disk they only contend.
    """
    results: list[R] = []
    began, began_working = time.monotonic(), time.thread_time()
    for item in items:
        results.append(action(item))
        taken = time.monotonic() - began
        is_worth_it = len(items) - len(results) >= _THREADS and taken > _NOTICEABLE_S
        if is_worth_it and taken > 4 * (time.thread_time() - began_working):
            return results + _in_threads(action, items[len(results) :])
    return results


def _in_threads(action: Callable[[T], R], items: Sequence[T]) -> list[R]:
    import threading  # which most jobs never need

    is_nested = threading.current_thread().name.startswith(_THREAD_NAME)
    # Python starts no pool once the main thread has ended, as in an `atexit` handler.
    if is_nested or not threading.main_thread().is_alive():
        return list(map(action, items))
    from concurrent.futures import ThreadPoolExecutor

    # A finalizer that ran in one of these threads could wait for a lock that the caller holds.
    with collection_paused(), ThreadPoolExecutor(_THREADS, _THREAD_NAME) as pool:
        return list(pool.map(action, items))
