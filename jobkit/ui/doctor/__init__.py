"""The checks of `jobkit doctor`."""

from typing import NamedTuple

OK, WARNING, FAILED = "ok", "warning", "FAILED"


class Finding(NamedTuple):
    check: str
    verdict: str
    detail: str
