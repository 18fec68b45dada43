"""Holding off Python's collection of cyclic garbage."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """While many lasting objects are made, collections would only walk them again and again."""
    if not gc.isenabled():  # then it is for whoever disabled it to enable it
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
