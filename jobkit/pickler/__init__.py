"""The pickler for calls, results and checkpoints. Plain `pickle` loads what it writes.

Stored pickles name the loading functions of this package, so those keep their names.
"""

from jobkit.pickler.children import enter_job
from jobkit.pickler.core import Pickler

__all__ = ["Pickler", "enter_job"]
