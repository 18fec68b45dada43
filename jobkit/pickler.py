"""The pickler for calls, results and checkpoints."""

import cloudpickle


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles by value what the other side cannot import."""
