"""Where logs lie, and the placeholders that a folder's name may hold."""

from __future__ import annotations

import os
import re

PLACEHOLDER = re.compile("(%[jtAa])")
_BYTES_PER_LINE = 200
_BLOCK = 64 * 1024


def split_folder(folder: str) -> tuple[str, str]:
    """The longest part of `folder` without a placeholder, and the rest."""
    match = PLACEHOLDER.search(folder)
    if not match:
        return folder, ""
    cut = folder.rindex(os.sep, 0, match.start())
    return folder[:cut] or os.sep, folder[cut + 1 :]


def placeholders(job_id: str, rank: int) -> dict[str, str]:
    array, _, element = job_id.partition("_")
    return {"%j": job_id, "%t": str(rank), "%A": array, "%a": element or "0"}


def log_folder(root: str, pattern: str, job_id: str, rank: int) -> str:
    values = placeholders(job_id, rank)
    below = PLACEHOLDER.sub(lambda match: values[match[0]], pattern)
    return os.path.join(root, below) if below else root


def log_name(job_id: str, rank: int, stream: str) -> str:
    return f"{job_id}_{rank}_log.{stream}"


def read_log(path: str, start: int = 0, stop: int | None = None) -> str | None:
    try:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start).decode(errors="replace")
    except FileNotFoundError:
        return None


def read_tail(path: str, start: int = 0, stop: int | None = None, lines: int = 20) -> str:
    """For a message: the last lines, or the end of them if they are long."""
    stop = log_size(path) if stop is None else stop
    text = read_log(path, min(max(start, stop - lines * _BYTES_PER_LINE), stop), stop) or ""
    return "\n".join(text.rstrip().split("\n")[-lines:])


def start_of_last_lines(path: str, start: int, stop: int | None, lines: int) -> int:
    """Found from the end, so that a long log costs no more than a short one."""
    size = log_size(path)
    end = size if stop is None else min(stop, size)
    if not lines or end <= start:
        return max(start, end)
    end -= 1  # a newline there starts no line
    with open(path, "rb") as file:
        while end > start:
            position = file.seek(max(start, end - _BLOCK))
            rest, *last = file.read(end - position).rsplit(b"\n", lines)
            if len(last) == lines:
                return position + len(rest) + 1
            lines, end = lines - len(last), position
    return start


def log_size(path: str) -> int:
    try:
        with open(path, "rb") as file:
            return file.seek(0, os.SEEK_END)
    except FileNotFoundError:
        return 0
