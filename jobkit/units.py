"""Times and sizes, as Slurm users type them."""

import math
import re

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_SIZE = rf"({_NUMBER})\s*(?:([kmgt])(?:i?b)?|(b))?"
_SIZE_UNITS = {"b": 1, "k": KIB, "m": MIB, "g": GIB, "t": TIB}
_CLOCK = r"(?:(\d+)-)?(\d+(?::\d+){0,2})"
_SPAN = rf"({_NUMBER})\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
_SPAN_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_size(value: float | str, bare_unit: int = MIB) -> int:
    """Bytes in `"16G"` or `"1.5gb"`. A number with no unit counts in `bare_unit`."""
    if not isinstance(value, str):
        return math.ceil(_amount(value) * bare_unit)
    match = re.fullmatch(_SIZE, value.strip().lower())
    if not match:
        raise ValueError(f"{value!r} is not a size; write it like '16G', '1.5gb' or '500M'")
    number, prefix, byte = match.groups()
    return math.ceil(float(number) * _SIZE_UNITS.get(prefix or byte, bare_unit))


def parse_minutes(value: float | str) -> float:
    """Minutes in `90`, `"1:30:00"`, `"2-00:00"` or `"2h"`. As in Slurm, 0 means no limit."""
    if not isinstance(value, str):
        return _amount(value)
    text = value.strip().lower()
    if text in ("unlimited", "infinite"):
        return 0
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.fullmatch(f"(?:{_SPAN})+", text):
        return sum(float(n) * _SPAN_SECONDS[unit[0]] for n, unit in re.findall(_SPAN, text)) / 60
    match = re.fullmatch(_CLOCK, text)
    if not match:
        raise ValueError(f"{value!r} is not a time; write minutes (90), '1:30:00' or '2-00:00'")
    days, fields = match[1], [int(field) for field in match[2].split(":")]
    # Two fields are hours and minutes after a day count, but minutes and seconds without one.
    weights = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    seconds = sum(field * weight for field, weight in zip(fields, weights, strict=False))
    return int(days or 0) * 1440 + seconds / 60


def format_size(size: float) -> str:
    for name, unit in (("TB", TIB), ("GB", GIB), ("MB", MIB), ("KB", KIB)):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size:.0f} B"


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def _amount(value: float) -> float:
    if isinstance(value, bool) or not hasattr(value, "__float__") or not 0 <= value < math.inf:
        raise ValueError(f"{value!r} is not a number of zero or more")
    return float(value)
