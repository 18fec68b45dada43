"""The files of a job that users may want to name."""

from pathlib import Path

from jobkit.store.ledger import Ledger
from jobkit.store.records import OWN, Part
from jobkit.store.submission import Submission


class JobPaths:
    def __init__(self, submission: Submission, call: int, job_id: str, rank: int) -> None:
        self._submission = submission
        self._call = call
        self.job_id = job_id
        self.task_id = rank

    def __repr__(self) -> str:
        return f"<JobPaths of {self.job_id} in {self.folder}>"

    @property
    def folder(self) -> Path:
        return Path(self._submission.log_folder(self.job_id, self.task_id))

    @property
    def stdout(self) -> Path:
        return Path(self._submission.log(self.job_id, self.task_id, "out"))

    @property
    def stderr(self) -> Path:
        return Path(self._submission.log(self.job_id, self.task_id, "err"))

    @property
    def submission_file(self) -> Path:
        """The script that the scheduler was given."""
        part = Ledger(self._submission).refresh().own_part(self._call)
        return Path(self._submission.script(part or Part(OWN, 0, 0)))
