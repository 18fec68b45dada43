"""What happens to a submission's calls, as files that are published once and never change.

part.<name>              who runs which calls
start.<call>.<attempt>   an attempt began
stop.<call>.<attempt>    it ended, and the call goes on
end.<call>               the outcome of a call that has an allocation to itself
journal.<attempt>        the outcomes of a packed worker; the one file that grows
closed.<attempt>         that worker is over, and these calls are left
abandoned                no allocation is left for the calls that had none of their own
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from typing import Any

from jobkit.store import files, ranges
from jobkit.store.frames import Body, frame, scan
from jobkit.store.records import KEPT, Cause, Part, Report, encode_json
from jobkit.store.submission import Submission

_SMALL_OUTCOME = 4096


def outcomes_frame(outcomes: Iterable[tuple[int, int, bytes]], *, observed: bool = False) -> bytes:
    """A frame of (call, cause, entry). An observed outcome is inferred, not seen by a worker."""
    calls, causes, entries = zip(*outcomes, strict=True)
    header = {"calls": calls, "causes": causes, "sizes": [len(entry) for entry in entries]}
    return frame({**header, "observed": True} if observed else header, b"".join(entries))


def note_attempt(attempts: dict[int, dict[str, str]], name: str) -> None:
    kind, _, rest = name.partition(".")
    if kind in ("start", "stop"):
        call, _, attempt = rest.partition(".")
        of_call = attempts.setdefault(int(call), {})
        if kind == "stop" or attempt not in of_call:
            of_call[attempt] = name


class Events:
    def __init__(self, submission: Submission) -> None:
        self.submission = submission

    def path(self, *words: object) -> str:
        return f"{self.submission.events}/{'.'.join(map(str, words))}"

    def part(self, name: str) -> Part | None:
        try:
            return Part(**files.read_json(self.path("part", name)))
        except FileNotFoundError:
            return None

    def claim_part(self, part: Part) -> Part:
        """File a receipt, unless another was first, and give the one that stands."""
        if part.job not in ("", self.submission.id):  # a task in a pool goes by jobkit's own id
            self._index(part.job)
        if files.claim(self.path("part", part.name), encode_json(part._asdict()).encode()):
            self.submission.ring()
            return part
        return Part(**files.once_visible(lambda: files.read_json(self.path("part", part.name))))

    def replacement_of(self, part: Part) -> Part | None:
        """The receipt that took a group's place as it fell back. If there is none, none can."""
        manifest, choice = self.submission.manifest, part.choice + 1
        if not manifest.is_group or choice == len(manifest.parameters["choices"]):
            return None
        kept = part._replace(kind=KEPT, choice=choice)
        winner = self.part(kept.name) or self.claim_part(kept)
        return None if winner.kind == KEPT else winner

    def filed_at(self, part: Part) -> float:
        return os.stat(self.path("part", part.name)).st_mtime

    def ends_heard(self) -> dict[str, float]:
        """When this host first heard that allocations with no outcome had ended, by its clock."""
        try:
            return dict(self.submission.load(f"heard.{os.uname().nodename}"))
        except OSError:
            return {}

    def note_ends_heard(self, times: dict[str, float]) -> None:
        self.submission.save(f"heard.{os.uname().nodename}", times)

    def _index(self, job: str) -> None:
        folder = os.path.join(self.submission.store, "ids")
        files.make_folder(folder)
        files.publish(os.path.join(folder, job), self.submission.id.encode())

    def start(self, call: int, report: Report) -> None:
        self._publish(self.path("start", call, report.attempt), report.entry())

    def stop(self, call: int, report: Report) -> None:
        self._publish(self.path("stop", call, report.attempt), report.entry())

    def report(self, name: str) -> Report:
        try:
            return Report.from_entry(files.read(self.path(name)))
        except (ValueError, struct.error):
            if name == "abandoned":
                return Report(Cause.LOST, message="has no outcome, and no allocation is left")
            # These are not synced, so a node's crash can empty one. That attempt left no word.
            return Report(Cause.NONE, name.split(".", 2)[2], log=("", 0, 0, 0, 0))

    def attempts(self) -> dict[int, dict[str, str]]:
        """For each call, the file to read for each of its attempts that is not its outcome."""
        attempts: dict[int, dict[str, str]] = {}
        for name in files.names(self.submission.events):
            note_attempt(attempts, name)
        return attempts

    def earlier(self, call: int, attempt: str) -> list[Report]:
        """The attempts at a call before `attempt`, in order."""
        names = self.attempts().get(call, {})
        reports = [self.report(name) for other, name in names.items() if other != attempt]
        return sorted(reports, key=lambda report: report.number)

    def has_ended(self, call: int) -> bool:
        """Whether a worker has stored the call's outcome."""
        return any("observed" not in header for header, _ in self.frames(f"end.{call}"))

    def frames(self, name: str) -> list[tuple[dict[str, Any], Body]]:
        """What can be read so far of a call's outcome."""
        try:
            return list(scan(self.path(name), keep=_SMALL_OUTCOME))
        except FileNotFoundError:
            return []

    def end(self, call: int, cause: Cause, entry: bytes) -> None:
        """Store an outcome. The first stands, except that it replaces what an observer inferred."""
        data = outcomes_frame([(call, cause, entry)])
        is_first = files.once_there_is_room(
            lambda: files.claim(self.path("end", call), data, sync=True)
        )
        if not is_first and not self.has_ended(call):
            files.publish(self.path("end", call), data, sync=True)
        self.submission.ring()

    def observe_end(self, call: int, report: Report) -> bool:
        """Keep an inferred outcome. False means that one exists, even if it cannot be seen yet."""
        data = outcomes_frame([(call, report.cause, report.entry())], observed=True)
        return files.claim(self.path("end", call), data)

    def abandon(self, report: Report) -> None:
        self._publish(self.path("abandoned"), report.entry())

    def close(self, attempt: str, left: Iterable[int]) -> None:
        self._publish(self.path("closed", attempt), encode_json(ranges.to_json(left)).encode())

    def closed(self) -> list[str]:
        names = files.names(self.submission.events)
        return [name.removeprefix("closed.") for name in names if name.startswith("closed.")]

    def left_by(self, attempt: str) -> list[int]:
        return list(ranges.from_json(files.read_json(self.path("closed", attempt))))

    def _publish(self, path: str, data: bytes) -> None:
        files.publish(path, data)
        self.submission.ring()
