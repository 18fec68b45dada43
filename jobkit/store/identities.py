"""What a key knows a submission's calls by, and what code they ran."""

import zlib

from jobkit.store import files
from jobkit.store.records import encode_json
from jobkit.store.submission import Submission


def save_identities(submission: Submission, of_calls: list[bytes], code: dict[str, str]) -> None:
    files.publish(submission.file("identities"), b"".join(of_calls))
    submission.save("fingerprint", code)


def read_identities(submission: Submission) -> list[bytes]:
    data = files.once_visible(lambda: files.read(submission.file("identities")))
    size = len(data) // submission.manifest.calls
    return [data[start : start + size] for start in range(0, len(data), size)]


def read_fingerprint(submission: Submission) -> dict[str, str]:
    return dict(submission.load("fingerprint"))


def note_imports(submission: Submission, paths: list[str]) -> None:
    """Keep which frozen sources a worker really imported. Equal notes share a file."""
    data = encode_json(paths).encode()
    files.make_folder(submission.file("imports"))
    files.publish(submission.file("imports", f"{len(data)}-{zlib.crc32(data):08x}"), data)


def read_imports(submission: Submission) -> set[str]:
    names = files.names(submission.file("imports"))
    return {path for name in names for path in files.read_json(submission.file("imports", name))}
