"""An executor's parameters. One table drives their validation, the script and the manual."""

from jobkit.parameters.directives import directives_of, gpu_count
from jobkit.parameters.value import Parameters

__all__ = ["Parameters", "directives_of", "gpu_count"]
