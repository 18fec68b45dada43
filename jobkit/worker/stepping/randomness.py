"""The global random generators. A library that the user has not imported is left alone."""

import base64
import ctypes
import importlib
import pickle
import random
import sys
from typing import Any


def capture() -> dict[str, Any]:
    states: dict[str, Any] = {"random": random.getstate()}
    if numpy_random := sys.modules.get("numpy.random"):
        states["numpy"] = pickle.dumps(numpy_random.get_state(legacy=False))  # to be comparable
    if torch := sys.modules.get("torch"):
        states["torch"] = _bytes_of(torch.get_rng_state())
        if torch.cuda.is_initialized():
            states["cuda"] = [state.tolist() for state in torch.cuda.get_rng_state_all()]
    return states


def restore(states: dict[str, Any]) -> None:
    """Imports what an earlier attempt had imported by this point, perhaps inside a step."""
    if "random" in states:
        random.setstate(states["random"])
    if "numpy" in states:
        importlib.import_module("numpy.random").set_state(pickle.loads(states["numpy"]))
    if "torch" in states:
        torch = importlib.import_module("torch")
        torch.set_rng_state(torch.frombuffer(bytearray(states["torch"]), dtype=torch.uint8))
    if "cuda" in states:
        torch = importlib.import_module("torch")
        torch.cuda.init()  # or a seed that is still queued would be applied afterwards
        for device, state in enumerate(states["cuda"][: torch.cuda.device_count()]):
            torch.cuda.set_rng_state(torch.ByteTensor(state), device)


def moved_since(states: dict[str, Any]) -> dict[str, Any]:
    """The present state of those among the given generators that have changed."""
    return {name: now for name, now in capture().items() if states.get(name, now) != now}


def as_text() -> str:
    return base64.b64encode(pickle.dumps(capture())).decode()


def restore_text(text: str) -> None:
    if text:
        restore(pickle.loads(base64.b64decode(text)))


def _bytes_of(tensor: Any) -> bytes:
    return ctypes.string_at(tensor.data_ptr(), tensor.numel())
