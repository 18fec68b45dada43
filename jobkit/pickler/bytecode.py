"""Code objects travel with their source lines, for tracebacks and debuggers."""

from __future__ import annotations

import functools
import marshal
import pickle
import sys
from types import CodeType, ModuleType
from typing import Any

from jobkit.pickler import definitions
from jobkit.worker.hooks import when_imported
from jobkit.worker.lines import pin_lines

_PYTHON = "{}.{}".format(*sys.version_info)
_SHARED_FILE_NAMES = ("<string>", "<stdin>")  # each stands for many unrelated texts

_made_up_files: set[str] = set()


def reduce(code: CodeType) -> tuple[Any, ...]:
    return load, (_PYTHON, *_pack(code, code.co_filename))


@functools.lru_cache(maxsize=4096)  # a packed runner loads the same code for every call
def load(python: str, marshalled: bytes, source: str) -> CodeType:
    if python != _PYTHON:
        raise pickle.UnpicklingError(
            f"This holds a function or class pickled as Python {python} bytecode, which Python "
            f"{_PYTHON} cannot run. Use Python {python}, or define it in an importable module."
        )
    code: CodeType = marshal.loads(marshalled)
    if source:
        # Most jobs never print a traceback, and so never need this module.
        first = code.co_firstlineno - 1
        when_imported("linecache", lambda cache: _show(cache, code.co_filename, first, source))
    return code


@functools.lru_cache(maxsize=4096)
def _pack(code: CodeType, file: str) -> tuple[bytes, str]:
    """`file` is part of the cache's key, since equal code may come from different files."""
    return marshal.dumps(code), source_of(code, file)


def source_of(code: CodeType, file: str) -> str:
    import linecache

    lines = [] if file in _SHARED_FILE_NAMES else linecache.getlines(file)
    end = _last_line(code)
    while "".join(lines[end : end + 1]).lstrip().startswith((")", "]", "}")):
        end += 1  # Python 3.10 does not count a line that only closes a bracket
    return "".join(lines[code.co_firstlineno - 1 : end])


def _last_line(code: CodeType) -> int:
    if sys.version_info >= (3, 11):
        ends = [end for _, end, _, _ in code.co_positions()]
    else:
        ends = [line for _, _, line in code.co_lines()]
    inner = [_last_line(const) for const in code.co_consts if isinstance(const, CodeType)]
    return max(filter(None, [code.co_firstlineno, *ends, *inner]), default=0)


def _show(linecache: ModuleType, file: str, start: int, source: str) -> None:
    lines = list(linecache.getlines(file))
    if not lines:
        _made_up_files.add(file)
    if not definitions.in_job and file not in _made_up_files:
        return  # a client's own cells and files stay as they are
    shown = [line + "\n" for line in source.removesuffix("\n").split("\n")]
    lines += ["\n"] * (start - len(lines))
    lines[start : start + len(shown)] = shown
    pin_lines(file, lines)
