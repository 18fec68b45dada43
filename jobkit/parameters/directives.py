"""What resolved parameters ask of Slurm."""

from __future__ import annotations

import math
import re
from typing import Any

from jobkit.parameters import kinds
from jobkit.parameters.table import BY_OPTION


def directives_of(parameters: dict[str, Any]) -> dict[str, str | None]:
    """sbatch's long options, with None for a bare flag. Only what was asked for is there."""
    options: dict[str, Any] = {}
    for option, parameter in BY_OPTION.items():
        value = parameters.get(parameter.key)
        if value is None:
            continue
        if parameter.read is kinds.megabytes:
            options[option] = f"{value}MB" if value % 1024 else f"{value // 1024}GB"
        elif parameter.read is kinds.minutes:
            options[option] = math.ceil(value)
        elif value:
            options[option] = value
    options |= parameters.get("additional_parameters", {})
    return {option: None if value is True else str(value) for option, value in options.items()}


def gpu_count(parameters: dict[str, Any]) -> int:
    """The GPUs on each node, in whichever way they were asked for."""
    per_task = _count(parameters.get("gpus_per_task", 0)) * parameters.get("tasks_per_node", 1)
    gres = [entry for entry in parameters.get("gres", "").split(",") if entry.startswith("gpu")]
    return _count(parameters.get("gpus_per_node", 0)) or per_task or sum(map(_count, gres))


def _count(request: int | str) -> int:
    numbers = [re.search(r"(?:^|:)(\d+)$", entry) for entry in str(request).split(",")]
    return sum(int(number[1]) if number else 1 for number in numbers)
