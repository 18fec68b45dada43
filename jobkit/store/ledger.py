"""Everything that a submission's folder says so far, read a little at a time."""

from __future__ import annotations

import array
import itertools
import os
from collections.abc import Iterator
from typing import Any

from jobkit.store import files
from jobkit.store.events import Events, note_attempt
from jobkit.store.frames import Body, scan
from jobkit.store.overlap import overlapped
from jobkit.store.records import LATER, OWN, REFUSED, REST, WORKERS, Cause, Part, Report, split
from jobkit.store.submission import Submission

_CANCELLED = Report(Cause.CANCELLED, message="was cancelled")


class JournalView:
    """How far a packed worker's journal has been read."""

    def __init__(self) -> None:
        self.offset = 0
        self.log_offset = 0  # of the allocation's log, when the worker began
        self.has_progress = False
        self.running: dict[int, Report] = {}
        self.last: dict[str, Any] | None = None  # what the worker left, once it is over


class Ledger:
    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.events = Events(submission)
        count = submission.manifest.calls
        self.causes = bytearray(count)  # a Cause for each call; NONE while it has no outcome
        self.ended = array.array("I")  # calls in the order in which their outcomes were seen
        self.parts: dict[str, Part] = {}
        self.journals: dict[str, JournalView] = {}
        self.closed: set[str] = set()
        self.stirred: list[int] = []  # calls that have started or stopped, for a reader to empty
        self._later: dict[int, Part] = {}
        self._from_start: list[Part] = []
        self._attempts: dict[int, dict[str, str]] = {}
        self._seen: set[str] = set()
        self._markers: set[str] = set()
        # A million outcomes cost nine bytes each here. Their details stay on disk.
        self._frames: list[tuple[Body, array.array[int]] | Report] = []
        self._frame_of = array.array("I", bytes(4 * count))
        self._place_of = array.array("I", bytes(4 * count))
        self._last_read: tuple[Body | None, bytes] = (None, b"")

    @property
    def is_complete(self) -> bool:
        return len(self.ended) == len(self.causes)

    def refresh(self) -> Ledger:
        """Nothing counts as read until it is taken in, since an interrupt may come anywhere."""
        names = set(os.listdir(self.submission.events)) - self._seen
        ends = sorted(name for name in names if name.startswith("end."))
        for name in sorted(names.difference(ends)):
            if self._take_in(name):
                self._seen.add(name)
        for name, frames in zip(ends, overlapped(self.events.frames, ends), strict=True):
            for header, body in frames:
                self._add_outcomes(header, body)
                self._seen.add(name)
        for attempt, view in self.journals.items():
            if view.last is None:
                self._read_journal(attempt, view)
        if not self.is_complete:
            self._read_endings()
        return self

    def _read_endings(self) -> None:
        """What ends calls that have no stored outcome. Those are read first, because they win."""
        markers = set(self._markers)
        for calls in self.submission.cancellations(markers):
            self.conclude(calls, _CANCELLED)
        self._markers = markers
        for part in self._from_start:
            if part.kind == REFUSED:
                refusal = Report(Cause.NEVER_SUBMITTED, message=part.problem)
                self.conclude(range(part.start, part.stop), refusal)
        if "abandoned" in self._seen:
            self.conclude(self.without_allocation(), self.events.report("abandoned"))

    def _take_in(self, name: str) -> bool:
        """Note a new file. False means that it is listed, but cannot be read yet."""
        kind, _, rest = name.partition(".")
        if kind == "part":
            part = self.events.part(rest)
            if part is None:
                return False
            self.add_part(part)
        elif kind == "journal":
            self.journals[rest] = JournalView()
        elif kind == "closed":
            self.closed.add(rest)
        if kind in ("start", "stop"):
            note_attempt(self._attempts, name)
            self.stirred.append(int(rest.partition(".")[0]))
        return not name.startswith(files.TEMPORARY_PREFIX)

    def _read_journal(self, attempt: str, view: JournalView) -> None:
        for header, body in scan(self.events.path("journal", attempt), view.offset):
            view.has_progress = "first" not in header
            if "first" in header:
                view.log_offset = header["first"]
            elif "calls" in header:
                self._add_outcomes(header, body)
            elif "running" in header:
                view.running = {
                    call: Report.from_fields(fields) for call, fields in header["running"]
                }
            else:
                view.last = header["last"]
            view.offset = body.end

    def _add_outcomes(self, header: dict[str, Any], body: Body) -> None:
        number = len(self._frames)
        if "observed" in header:
            # A worker may yet replace this file, and what was reported must not change.
            self._frames.append(Report.from_entry(body.read()))
        else:
            offsets = array.array("I", itertools.accumulate(header["sizes"], initial=0))
            self._frames.append((body, offsets))
        for place, (call, cause) in enumerate(zip(header["calls"], header["causes"], strict=True)):
            if not self.causes[call]:
                self._frame_of[call], self._place_of[call] = number, place
                self.causes[call] = cause
                self.ended.append(call)

    def add_part(self, part: Part) -> None:
        if part.name in self.parts:
            return
        self.parts[part.name] = part
        if part.kind != LATER:
            self._from_start.append(part)
        else:
            known = self._later.get(part.start, part)
            self._later[part.start] = max(part, known, key=lambda one: (one.level, one.choice))

    def conclude(self, calls: range | list[int], report: Report) -> None:
        """Give one outcome, in memory only, to those of `calls` that have none."""
        calls = [call for call in calls if not self.causes[call]]
        if calls:
            self._frames.append(report)
        for call in calls:
            self._frame_of[call] = len(self._frames) - 1
            self.causes[call] = report.cause
            self.ended.append(call)

    def live(self) -> list[int]:
        return [] if self.is_complete else [i for i, cause in enumerate(self.causes) if not cause]

    def without_allocation(self) -> list[int]:
        return [call for call in self.live() if not self.allocation(call)]

    @property
    def accounted_for(self) -> int:
        """How many calls, from the first on, some receipt covers."""
        return max((part.stop for part in self._from_start), default=0)

    def own_part(self, call: int) -> Part | None:
        for part in self._from_start:
            if part.kind == OWN and part.start <= call < part.stop:
                return part
        return None

    def part_of(self, call: int) -> Part | None:
        """The receipt for the allocation that a call now has to itself."""
        return self._later.get(call) or self.own_part(call)

    def allocation(self, call: int) -> str | None:
        part = self.part_of(call)
        return part.allocation(call - part.start) if part else None

    def drawers(self) -> list[str]:
        """The allocations that draw the calls which have none of their own."""
        kind = OWN if REST in self.parts else WORKERS
        return [
            name for p in list(self.parts.values()) if p.kind == kind for name in p.allocations()
        ]

    def live_with_allocation(self) -> Iterator[tuple[int, str]]:
        for part in list(self.parts.values()):
            for call in range(part.start, part.stop) if part.kind in (OWN, LATER) else ():
                if not self.causes[call] and self.part_of(call) is part:
                    yield call, part.allocation(call - part.start)

    def job_id(self, call: int) -> str:
        part = self.own_part(call)
        return part.allocation(call - part.start) if part else f"{self.submission.id}_{call}"

    def call_named(self, job_id: str) -> int | None:
        job, _, element = job_id.partition("_")
        starts = {part.job: part.start for part in self.parts.values() if part.kind != WORKERS}
        start = 0 if job == self.submission.id else starts.get(job)
        if start is None or not (element.isdecimal() if element else True):
            return None
        call = start + int(element or 0)
        names = (self.job_id(call), self.allocation(call), f"{self.submission.id}_{call}")
        is_named = job_id in names or (not element and len(self.causes) == 1)
        return call if is_named and call < len(self.causes) else None

    def outcome(self, call: int) -> Report:
        stored = self._frames[self._frame_of[call]]
        return stored if isinstance(stored, Report) else Report.from_entry(self._entry(call))

    def payload(self, call: int) -> bytes:
        """The stored value or exception, if there is one."""
        stored = self._frames[self._frame_of[call]]
        return b"" if isinstance(stored, Report) else split(self._entry(call))[1]

    def _entry(self, call: int) -> bytes:
        stored = self._frames[self._frame_of[call]]
        assert not isinstance(stored, Report)
        body, offsets = stored
        cached, data = self._last_read
        if cached is not body:
            data = body.read()
            self._last_read = (body, data)
        place = self._place_of[call]
        return data[offsets[place] : offsets[place + 1]]

    def has_started(self, call: int) -> bool:
        return call in self._attempts

    def is_running(self, call: int) -> bool:
        """Whether the folder shows an attempt that has begun and not ended."""
        names = self._attempts.get(call, {}).values()
        return any(name.startswith("start") for name in names) or bool(self._in_journal(call))

    def _in_journal(self, call: int) -> list[Report]:
        return [
            view.running[call]
            for attempt, view in list(self.journals.items())
            if call in view.running and attempt not in self.closed
        ]

    def attempts(self, call: int) -> list[Report]:
        """Every attempt in order. One with no cause is running, or was killed without a word."""
        last = self.outcome(call) if self.causes[call] else Report(Cause.NONE)
        names = [n for a, n in list(self._attempts.get(call, {}).items()) if a != last.attempt]
        reports = [*map(self.events.report, names), *self._in_journal(call)]
        if last.attempt:
            reports.append(last)
        latest = {report.attempt: report for report in reports}
        return sorted(latest.values(), key=lambda report: (report.number, report.attempt))
