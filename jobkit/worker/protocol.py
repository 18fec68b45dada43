"""The `checkpoint` protocol: a callable says which call to run after the stop."""

import os
import traceback
from collections.abc import Callable
from typing import Any

from jobkit.delayed import DelayedSubmission
from jobkit.pickler import Pickler
from jobkit.store import files
from jobkit.worker.output import say


def save_call(path: str, checkpoint: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    """Keep what `checkpoint` returns. False means that it asks not to run again."""
    try:
        following = checkpoint(*args, **kwargs)
        if following is None:
            return False
        if not isinstance(following, DelayedSubmission):
            raise TypeError(f"expected a DelayedSubmission, not {type(following).__name__}")
        files.make_inner_folders(os.path.dirname(path))
        with files.publishing(path) as file:
            Pickler(file, protocol=5).dump((following.function, following.args, following.kwargs))
    except Exception:
        say(f"checkpoint() failed, so the previous checkpoint stands:\n{traceback.format_exc()}")
    else:
        say("saved the call's checkpoint")
    return True
