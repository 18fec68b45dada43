"""Which of the user's sources a submission's own jobs have written to."""

import os
from zlib import crc32


def note(submission_path: str, source: str) -> None:
    os.close(os.open(_marker(submission_path, source), os.O_WRONLY | os.O_CREAT, 0o600))


def is_noted(submission_path: str, source: str) -> bool:
    return os.path.exists(_marker(submission_path, source))


def _marker(submission_path: str, source: str) -> str:
    return f"{submission_path}/wrote.{crc32(os.fsencode(source)):08x}"
