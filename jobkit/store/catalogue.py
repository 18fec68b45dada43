"""Everything that a job folder holds, found with one read for each submission."""

from __future__ import annotations

import os
import re
import warnings
from functools import cached_property

from jobkit.store import files
from jobkit.store.overlap import overlapped
from jobkit.store.records import DamagedRecordError, DamageWarning
from jobkit.store.submission import STORE, Submission
from jobkit.store.sweeps import Generation, History, first_generation, is_keyed

_OWN_NAME = re.compile(r"[k.][0-9a-f]{12}")


class Catalogue:
    """What this user may not read is left out."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.submissions: dict[str, Submission] = {}
        self.unfinished: list[str] = []  # the paths of those half written, or half deleted
        folder = os.path.join(root, STORE, files.SUBMISSIONS)
        names = os.listdir(folder) if os.path.isdir(folder) else []
        overlapped(self._add, list(filter(_OWN_NAME.fullmatch, names)))

    def _add(self, name: str) -> None:
        submission = Submission(self.root, name)
        try:
            if not name.startswith(files.TEMPORARY_PREFIX) and submission.manifest:
                self.submissions[name] = submission
                return
        except (PermissionError, NotADirectoryError):
            return
        except DamagedRecordError as error:  # one must not hide all the others
            warnings.warn(f"{error}, so its jobs are left out", DamageWarning, 1)
            return
        except FileNotFoundError:
            pass
        self.unfinished.append(submission.path)

    @cached_property
    def histories(self) -> dict[str, list[Generation]]:
        """The generations of each sweep, by the name of its history."""
        found = {
            name: [first_generation(submission)]
            for name, submission in self.submissions.items()
            if submission.manifest.sweep == name
        }
        written = files.names(os.path.join(self.root, STORE, "sweeps"))
        names = [name for name in written if is_keyed(name) or name in found]
        found |= zip(names, overlapped(self._generations, names), strict=True)
        return {name: generations for name, generations in found.items() if generations}

    def whole_sweeps(self) -> dict[str, Generation]:
        """The last generation of each sweep whose submissions are all there."""
        whole = {}
        for name, (*_, latest) in self.histories.items():
            ids = {run[0] for run in latest.runs}
            for unlisted in ids.difference(self.submissions):  # it may be newer than the listing
                self._add(unlisted)
            if ids <= self.submissions.keys():
                whole[name] = latest
            else:
                problem = f"sweep {latest.key or name} has lost some files, so it is left out"
                warnings.warn(problem, DamageWarning, 1)
        return whole

    def _generations(self, name: str) -> list[Generation]:
        try:
            return History(self.root, name).read()
        except PermissionError:
            return []
        except DamagedRecordError as error:
            warnings.warn(f"{error}, so its sweep is left out", DamageWarning, 1)
            return []
