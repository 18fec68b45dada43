"""What one call may change about its process, and the next call must not inherit."""

import os
import sys
from typing import TextIO

# Copying `os.environ` itself would cost as much as the whole of a short call.
_variables: dict[bytes, bytes] = vars(os.environ)["_data"]


class Surroundings:
    """The working directory, the environment and the standard streams."""

    def __init__(self) -> None:
        self._folder = _current_folder()
        self._variables = _variables.copy()
        self._streams = sys.stdout, sys.stderr

    def restore(self) -> None:
        # Asking costs nothing, where changing folder asks the file server.
        if _current_folder() != self._folder:
            os.chdir(self._folder)
        if self._variables != _variables:
            os.environb.clear()
            os.environb.update(self._variables)
        sys.stdout, sys.stderr = (
            _reopened(descriptor, stream) if stream.closed else stream
            for descriptor, stream in enumerate(self._streams, start=1)
        )


def _reopened(descriptor: int, like: TextIO) -> TextIO:
    return os.fdopen(descriptor, "w", 1, like.encoding, like.errors, closefd=False)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # as when a call leaves itself in a temporary folder
        return os.sep
