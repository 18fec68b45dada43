"""The pickler for calls, results and checkpoints. Plain `pickle` loads what it writes.

Stored pickles name the loading functions of this package, so those keep their names. They do
without cloudpickle, which is imported only once something is to be pickled.
"""

from types import ModuleType
from typing import TYPE_CHECKING

from jobkit.lazy import exports
from jobkit.pickler import definitions
from jobkit.worker.hooks import in_spawned_children, when_imported

if TYPE_CHECKING:
    from jobkit.pickler.core import Pickler as Pickler
else:
    _, __getattr__ = exports(__name__, {"pickler.core": "Pickler"})


def enter_job() -> None:
    """Call this once in a process that exists to run calls, before it loads any."""
    if not definitions.in_job:
        definitions.in_job = True
        in_spawned_children(lambda: (_children().restore_main, (_children().dump_main(),)))
        when_imported("multiprocessing.reduction", lambda module: _children().teach(module))


def _children() -> ModuleType:
    from jobkit.pickler import children

    return children
