"""One submission's folder: what the client wrote before any scheduler heard of it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterable
from typing import Any

from jobkit.store import bell, calls, files, logs, ranges
from jobkit.store.records import (
    FORMAT,
    OWN,
    Manifest,
    NewerFormatError,
    Part,
    encode_json,
)

STORE = ".jobkit"
Address = tuple[str, int]  # a submission's id, and a call's index in it


class Submission:
    def __init__(self, root: str, submission_id: str) -> None:
        self.root = root
        self.id = submission_id
        self.store = os.path.join(root, STORE)
        self.path = f"{self.store}/{files.SUBMISSIONS}/{submission_id}"
        self.events = f"{self.path}/events"
        self.bell = f"{self.store}/bell"
        self._manifest: Manifest | None = None

    @classmethod
    def at(cls, path: str) -> Submission:
        return cls(os.path.normpath(os.path.join(path, "..", "..", "..")), os.path.basename(path))

    @classmethod
    def new(cls, root: str) -> Submission:
        """A submission with an id of its own, and nothing on disk yet."""
        return cls(root, "k" + files.token())

    def create(self) -> None:
        os.makedirs(self.path, 0o700)
        os.mkdir(self.events)

    def sibling(self, submission_id: str) -> Submission:
        return Submission(self.root, submission_id)

    def file(self, *names: str) -> str:
        return "/".join((self.path, *names))

    @property
    def blobs(self) -> str:
        # One for each user: nobody runs a pickle that someone else could have put there.
        return os.path.join(self.store, f"blobs.{os.getuid()}")

    @property
    def stamp(self) -> str:
        """A file that was last written at the submission."""
        return self.file("manifest.json")

    @property  # not `cached_property`, which before Python 3.12 lets one thread read at a time
    def manifest(self) -> Manifest:
        self._manifest = self._manifest or self._read_manifest()
        return self._manifest

    @manifest.setter
    def manifest(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def _read_manifest(self) -> Manifest:
        fields = self.load("manifest")
        if fields["format"] > FORMAT:
            raise NewerFormatError(
                f"{self.root} holds jobs in format {fields['format']}, and this jobkit reads up "
                f"to format {FORMAT}. Upgrade jobkit to open it."
            )
        return Manifest(**fields)

    def commit(self, manifest: Manifest) -> None:
        """Write the manifest, last of all: without one, the folder is not a submission."""
        self.save("manifest", manifest._asdict())
        self.manifest = manifest

    def save(self, name: str, value: Any) -> None:
        files.publish(self.file(f"{name}.json"), encode_json(value).encode())

    def load(self, name: str) -> Any:
        return files.read_json(self.file(f"{name}.json"))

    def script(self, part: Part) -> str:
        return self.file(f"job.{part.name}.sh")

    def save_script(self, part: Part, text: str) -> str:
        files.publish(self.script(part), os.fsencode(text))
        return self.script(part)

    def intended_part(self, start: int) -> Part | None:
        """The part that a client was about to submit, from the script that it had written."""
        try:
            script = files.read(self.script(Part(OWN, start, start)))
        except FileNotFoundError:
            return None
        ticket = re.search(rb"^jobkit_part=(\S+)$", script, re.MULTILINE)
        return Part.from_ticket(ticket[1].decode()) if ticket else None

    def previews(self, indices: range) -> list[tuple[str, dict[str, Any]]]:
        """Each call's function name, and its arguments by name."""
        if not self.manifest.has_origins:
            return calls.read_previews(self.path, indices)
        return [
            preview
            for name, start, stop in ranges.address_runs(self.origins[indices.start : indices.stop])
            for preview in self.sibling(name).previews(range(start, stop))
        ]

    @functools.cached_property
    def origins(self) -> list[Address]:
        """For a submission that runs stored calls again: where each of them is stored."""
        return [(name, call) for name, call in self.load("origins")]

    def upstream(self) -> list[tuple[str, str, int]]:
        """The root and address of every call whose result these calls take as an argument."""
        if not self.manifest.has_upstream:
            return []
        stored, root_of = self.load("upstream"), functools.cache(self.root_of)
        return [(root_of(root, name), name, call) for root, name, call in stored]

    def root_of(self, recorded: str, submission_id: str) -> str:
        """Where another submission is now. It may have been moved or copied along with this one."""
        is_here = recorded == self.root or os.path.isdir(self.sibling(submission_id).path)
        return self.root if is_here else recorded

    def save_upstream(self, addresses: list[tuple[str, str, int]]) -> None:
        """Also tell those in other folders, where `clean` could not otherwise know of this one."""
        self.save("upstream", addresses)
        for root, name in {(root, name) for root, name, _ in addresses if root != self.root}:
            folder = Submission(root, name).file("dependents")
            with contextlib.suppress(OSError):  # results in a read-only folder can still be used
                files.make_folder(folder)
                files.publish(os.path.join(folder, self.id), os.fsencode(self.root))

    def dependent_roots(self) -> set[str]:
        """The other folders in which calls have taken these calls' results as arguments."""
        names = files.names(self.file("dependents"))
        return {os.fsdecode(files.read(self.file("dependents", name))) for name in names}

    def stored_inputs(self) -> dict[str, int | None]:
        """The large arguments and the other jobs' results that the calls read, with known sizes."""
        blobs = set(calls.blob_names(self.path)) - {self.manifest.sources}
        results = dict.fromkeys(f"{name}_{call}" for _, name, call in self.upstream())
        return results | {name: os.stat(self.file(name)).st_size for name in blobs}

    def checkpoints(self, call: int, bundle: int | None = None) -> str:
        folder = f"{self.path}/checkpoints/{call}"
        return folder if bundle is None else f"{folder}/bundle.{bundle}"

    def calls_with_checkpoints(self) -> list[int]:
        return [int(name) for name in files.names(self.file("checkpoints"))]

    def discard_checkpoints(self, call: int) -> None:
        if os.path.isdir(self.checkpoints(call)):
            import shutil

            shutil.rmtree(self.checkpoints(call), ignore_errors=True)

    def saved_call(self, call: int, bundle: int | None = None) -> str:
        """Where the `checkpoint` protocol keeps the call to run next."""
        return f"{self.checkpoints(call, bundle)}/call"

    def log_folder(self, job_id: str, rank: int) -> str:
        return logs.log_folder(self.root, self.manifest.logs, job_id, rank)

    def log(self, job_id: str, rank: int, stream: str) -> str:
        name = logs.log_name(job_id, rank, self.stream(stream))
        return os.path.join(self.log_folder(job_id, rank), name)

    def shared_log(self, name: str, stream: str) -> str:
        """The log of one runner of a packed sweep. Each call's report gives its range."""
        return self.file(f"log.{name}.{self.stream(stream)}")

    def stream(self, stream: str) -> str:
        return "out" if self.manifest.parameters.get("stderr_to_stdout") else stream

    def ring(self) -> None:
        bell.ring(self.bell, self.id)

    def cancel(self, indices: Iterable[int]) -> None:
        """Mark calls as cancelled, so that no requeue can revive them."""
        files.make_folder(self.file("cancels"))
        marker = encode_json(ranges.to_json(indices)).encode()
        files.publish(self.file("cancels", files.token()), marker)
        self.ring()

    def cancellations(self, seen: set[str]) -> list[range]:
        """The calls in markers that are not in `seen`, which is brought up to date."""
        runs = []
        for name in files.names(self.file("cancels")):
            if name not in seen:
                runs += [range(*run) for run in files.read_json(self.file("cancels", name))]
                seen.add(name)
        return runs
