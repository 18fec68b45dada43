"""The `jobkit` command: reading its arguments, and printing a subcommand's one result."""

from __future__ import annotations

import argparse
import importlib
import json
import math
import os
import sys
import warnings
from collections.abc import Sequence
from datetime import datetime
from types import ModuleType
from typing import Any

from jobkit import __version__
from jobkit.errors import FailedSubmissionError, SchedulerError
from jobkit.store.records import DamageWarning, NewerFormatError
from jobkit.ui import terminal
from jobkit.ui.commands.common import Status, UsageError
from jobkit.ui.words import printable
from jobkit.units import parse_minutes

_NAME = "a key, an array's id or a job's id"
_STATUSES = (
    "Exit status: 0 all is well, 1 a call or a check failed, 2 bad arguments, "
    "3 calls are still live, 4 the scheduler refused or could not be reached."
)


def main(words: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(words)
    command = importlib.import_module(f"jobkit.ui.commands.{arguments.command}")
    try:
        result, status = _run(command, arguments)
        if arguments.json:
            print(json.dumps(_plain(result)))
        else:
            terminal.show(command.render(result))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.BROKEN_PIPE
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except (SchedulerError, FailedSubmissionError) as error:
        return _complain(error, Status.SCHEDULER)
    except (UsageError, ValueError, OSError, NewerFormatError) as error:
        return _complain(error, Status.USAGE)
    return int(status)


def _run(command: ModuleType, arguments: argparse.Namespace) -> tuple[Any, Status]:
    """With part of the folder out of sight, all is not well."""
    kinds: set[type[Warning]] = set()

    def show(warning: Warning, kind: type[Warning], *_: object) -> None:
        kinds.add(kind)
        _complain(warning, Status.FAILED)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        warnings.simplefilter("default", DamageWarning)
        result, status = command.run(arguments)
    return result, status or (Status.FAILED if DamageWarning in kinds else Status.OK)


def _complain(error: Exception, status: Status) -> int:
    print(f"jobkit: {printable(str(error))}", file=sys.stderr)
    return status


def _plain(value: Any) -> Any:
    """What strict JSON can hold."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_plain(entry) for entry in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jobkit", description="Look after the jobs in a folder.", epilog=_STATUSES
    )
    parser.add_argument("--version", action="version", version=f"jobkit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose, epilog=_STATUSES)
        own.add_argument("folder", help="the folder that the executor was given")
        own.add_argument("--json", action="store_true", help="print JSON instead of text")
        return own

    ls = command("ls", "list the sweeps, or the calls of one")
    ls.add_argument("name", nargs="?", help=_NAME)
    ls.add_argument("--failed", action="store_true", help="only those with a failure")

    show = command("show", "show a sweep or a job: why it waits, and what went wrong")
    show.add_argument("name", help=_NAME)

    logs = command("logs", "print what a job, or each job of a sweep, has printed")
    logs.add_argument("name", help=_NAME)
    logs.add_argument("-f", "--follow", action="store_true", help="go on until the job ends")
    logs.add_argument("-n", "--tail", type=_count, metavar="N", help="only each log's last lines")
    logs.add_argument("--failed", action="store_true", help="only the jobs that failed")
    logs.add_argument("--rank", type=int, help="only this rank")
    logs.add_argument("--stream", choices=("out", "err"), help="only this stream")

    wait = command("wait", "wait until sweeps or jobs have ended")
    wait.add_argument("names", nargs="*", metavar="name", help=f"{_NAME}; by default, all")
    wait.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="the jobs go on after it")

    cancel = command("cancel", "cancel the calls that have not ended")
    cancel.add_argument("names", nargs="*", metavar="name", help=_NAME)
    cancel.add_argument("--all", action="store_true", help="everything in the folder")

    retry = command("retry", "run the failed calls again")
    retry.add_argument("name", help=_NAME)
    retry.add_argument("parameters", nargs="*", metavar="parameter=value", help="like mem_gb=32")

    usage = command("usage", "set what calls used beside what was asked, and suggest a request")
    usage.add_argument("name", help=_NAME)

    clean = command("clean", "delete sweeps that have ended, with their results and logs")
    clean.add_argument("names", nargs="*", metavar="name", help="by default, all that have ended")
    clean.add_argument("--older-than", type=_age, metavar="AGE", help="idle for this long: 12h, 7d")
    consent = clean.add_mutually_exclusive_group()
    consent.add_argument("-y", "--yes", action="store_true", help="delete without asking")
    consent.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")

    doctor = command("doctor", "run a tiny job, and explain this cluster's settings")
    doctor.add_argument("parameters", nargs="*", metavar="parameter=value", help="like qos=debug")
    doctor.add_argument(
        "--timeout", type=_seconds, default=120, metavar="SECONDS", help="for the job"
    )
    return parser


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _seconds(text: str) -> float:
    """A bare number counts seconds, and `10m` or `2h` say what they count."""
    try:
        return parse_minutes(text) * (1 if text.replace(".", "", 1).isdecimal() else 60)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time; write it like 90, 10m") from None


def _age(text: str) -> float:
    """In seconds. A bare number is refused, since minutes mistaken for days would cost results."""
    try:
        if text[-1:].isalpha() and (minutes := parse_minutes(text)):
            return minutes * 60
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not an age; write it like 30m, 12h or 7d")
