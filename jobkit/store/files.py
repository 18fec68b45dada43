"""Writing that is safe on NFS and Lustre: whole files appear at once; claims have one winner."""

import contextlib
import errno
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

from jobkit.store.records import DamagedRecordError

T = TypeVar("T")

SUBMISSIONS = "submissions"  # the folder that holds one for each
TEMPORARY_PREFIX = "."
# How long a file written on one host may stay invisible to another, with a margin.
VISIBILITY_S = 75.0
_FULL_DISK_S = 600.0


def token() -> str:
    """A name that no other process, on any host, will pick."""
    return os.urandom(6).hex()


def private(path: str, flags: int) -> int:
    """An `opener` for `open`: arguments carry secrets and pickles carry code."""
    return os.open(path, flags, 0o600)


def temporary_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), TEMPORARY_PREFIX + token())


def publish(path: str, data: bytes, *, sync: bool = False) -> None:
    """Make `path` hold `data`, replacing what was there."""
    os.rename(_stage(path, data, sync), path)


@contextlib.contextmanager
def publishing(path: str) -> Iterator[BinaryIO]:
    """A file that replaces `path`, durably, only if the block ends well."""
    staged = temporary_beside(path)
    with _staging(staged, sync=True) as file:
        yield file
    os.rename(staged, path)


def claim(path: str, data: bytes, *, sync: bool = False) -> bool:
    """Create `path` holding `data`, unless it exists. The server decides, not this host's cache."""
    staged = _stage(path, data, sync)
    try:
        os.link(staged, path)
    except FileExistsError:
        # NFS answers a repeated request this way even when the first one made the link.
        return os.stat(staged).st_nlink > 1
    else:
        return True
    finally:
        os.unlink(staged)


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def read_json(path: str) -> Any:
    try:
        return json.loads(read(path))
    except ValueError:
        raise DamagedRecordError(f"{path} is damaged") from None


def once_visible(action: Callable[[], T]) -> T:
    """Do something with a file that is known to exist, though this host may not see it yet."""
    deadline = time.monotonic() + VISIBILITY_S
    while True:
        try:
            return action()
        except FileNotFoundError as error:
            folder = error.filename and os.path.dirname(os.path.abspath(error.filename))
            if time.monotonic() > deadline or (folder and is_surely_missing(folder)):
                raise  # what was deleted with its folder will never show
            time.sleep(0.2)


def is_surely_missing(folder: str) -> bool:
    """Trying to create what this host does not see asks the server, which is never stale."""
    if os.path.isdir(folder):
        return False
    while not os.path.isdir(parent := os.path.dirname(folder)):
        folder = parent
    try:
        os.mkdir(folder)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    os.rmdir(folder)
    return True


def make_folder(folder: str) -> None:
    """Unless it is there. One operation, where `os.makedirs` takes three."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder)


def make_inner_folders(folder: str) -> None:
    """Like `os.makedirs`, except that a submission that was moved or deleted is not made anew."""
    try:
        make_folder(folder)
    except FileNotFoundError:
        parent = os.path.dirname(folder)
        if os.path.basename(os.path.dirname(parent)) == SUBMISSIONS:
            raise
        make_inner_folders(parent)
        make_folder(folder)


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def check_room(folder: str) -> None:
    """Raise if the disk is full."""
    os.unlink(_stage(os.path.join(folder, "probe"), b"x", sync=True))


def once_there_is_room(action: Callable[[], T]) -> T:
    """Store finished work, giving someone a while to make room if the disk is full."""
    deadline = time.monotonic() + _FULL_DISK_S
    while True:
        try:
            return action()
        except OSError as error:
            if not is_full(error) or time.monotonic() > deadline:
                raise
            time.sleep(1)


def names(folder: str) -> list[str]:
    """The published files in a folder that may not exist yet."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(TEMPORARY_PREFIX)]
    except FileNotFoundError:
        return []


def _stage(path: str, data: bytes, sync: bool) -> str:
    staged = temporary_beside(path)
    with _staging(staged, sync) as file:
        file.write(data)
    return staged


@contextlib.contextmanager
def _staging(staged: str, sync: bool) -> Iterator[BinaryIO]:
    try:
        with open(staged, "xb", opener=private) as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(staged)
        raise
