"""Pickling a snapshot straight into its file, with no second copy of its arrays.

Protocol 5 does that for NumPy. A torch storage would copy itself twice and forget which tensors
share it, so storages follow the pickle as raw blocks.
"""

from __future__ import annotations

import ctypes
import importlib
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from jobkit.pickler import Pickler


def dump(value: object, file: BinaryIO, anchors: dict[str, Any]) -> Iterator[memoryview]:
    """Write the pickle, in which anchors are only named, and give the blocks that go after it."""
    pickler = _Pickler(file, anchors)
    pickler.dump(value)
    # One at a time, so that the host never holds all of a GPU's memory.
    return (_memory_of(storage.cpu()) for _, storage in pickler.storages.values())


def load(file: BinaryIO, blocks: BinaryIO, find_anchor: Callable[[str], Any]) -> Any:
    return _Unpickler(file, blocks, find_anchor).load()


class _Pickler(Pickler):
    def __init__(self, file: BinaryIO, anchors: dict[str, Any]) -> None:
        super().__init__(file, protocol=5)
        self.storages: dict[int, tuple[int, Any]] = {}
        self._anchor_names = {id(value): name for name, value in anchors.items()}
        torch = sys.modules.get("torch")
        self._storage_types = (torch.TypedStorage, torch.UntypedStorage) if torch else ()

    def persistent_id(self, value: Any) -> object:
        if type(value) not in self._storage_types:
            return self._anchor_names.get(id(value))
        storage = getattr(value, "_untyped_storage", value)
        if storage.device.type == "meta":
            return None
        number, _ = self.storages.setdefault(storage._cdata, (len(self.storages), storage))
        dtype = None if storage is value else value.dtype
        return number, storage.nbytes(), str(storage.device), dtype


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, blocks: Any, find_anchor: Callable[[str], Any]) -> None:
        super().__init__(file)
        self._blocks = blocks
        self._find_anchor = find_anchor
        self._storages: list[Any] = []

    def persistent_load(self, reference: Any) -> Any:
        if isinstance(reference, str):
            return self._find_anchor(reference)
        torch = importlib.import_module("torch")
        number, size, device, dtype = reference
        if number == len(self._storages):
            storage = torch.UntypedStorage(size)
            if self._blocks.readinto(_memory_of(storage)) != size:
                raise pickle.UnpicklingError(f"{self._blocks.name} is cut short")
            self._storages.append(storage if device == "cpu" else _on_device(storage, device))
        # Even a storage that was saved without a type is rebuilt from one that has it.
        return torch.TypedStorage(
            wrap_storage=self._storages[number], dtype=dtype or torch.uint8, _internal=True
        )


def _on_device(storage: Any, device: str) -> Any:
    return type(storage)(storage.nbytes(), device=device).copy_(storage)


def _memory_of(storage: Any) -> memoryview:
    memory: Any = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner = storage  # keeps the address valid
    return memoryview(memory)
