"""The ids that squeue and sacct print."""

import re

MAX_ARRAY_SIZE = 4_000_001  # The most that Slurm can be configured to allow.

_ALLOCATION = re.compile(r"[0-9]+(?:[_+][0-9]+)?")
_STEP = re.compile(rf"{_ALLOCATION.pattern}\.\w\S*")
_ELEMENTS = re.compile(r"([0-9]+)_\[([^%.\]]*)(\.\.\.)?(%[0-9]*)?(\])?")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?::([1-9][0-9]{0,17}))?)?")


def members(text: str) -> list[str]:
    """The allocations that a printed id stands for: several for `7_[1-5]`, none for a step."""
    if _ALLOCATION.fullmatch(text):
        return [text]
    if _STEP.fullmatch(text):
        return []
    match = _ELEMENTS.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a Slurm job id")
    array, listed, ellipsis, throttle, bracket = match.groups()
    parts = listed.split(",")
    if ellipsis or not (throttle or bracket):  # squeue also cuts without a mark.
        # The last part may have lost digits or a stride, so only a whole lower bound is certain.
        low, dash, _ = parts.pop().partition("-")
        if dash:
            parts.append(low)
    ranges = [_parse(part, text) for part in parts]
    if sum(map(len, ranges)) > MAX_ARRAY_SIZE:
        raise ValueError(f"{text!r} has more elements than any Slurm array can")
    return [f"{array}_{index}" for indices in ranges for index in indices]


def _parse(part: str, text: str) -> range:
    if match := _RANGE.fullmatch(part):
        low, high, stride = match.groups()
        if indices := range(int(low), int(high or low) + 1, int(stride or 1)):
            return indices
    raise ValueError(f"{part!r} in the job id {text!r} is neither an index nor an ascending range")
