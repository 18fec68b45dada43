"""How the ranks of one attempt reach a decision, with nothing but a folder between them.

<topic>.<rank>       a rank's ballot, as JSON
standing.<rank>      the ballot of a rank that has returned, for every topic that it missed
<topic>.decision     made by an exclusive claim, so that stale views cannot split the ranks
"""

import contextlib
import json
import os
from collections.abc import Callable
from typing import Any

from jobkit.store import files
from jobkit.store.records import encode_json

STANDING = "standing"
_DECISION = "decision"


class BallotBox:
    def __init__(self, folder: str, rank: int, ranks: int) -> None:
        self._folder = folder
        self._rank = rank
        self._ranks = ranks
        os.makedirs(folder, exist_ok=True)

    def cast(self, topic: str, ballot: Any) -> None:
        files.publish(f"{self._folder}/{topic}.{self._rank}", encode_json(ballot).encode())

    def propose(self, topic: str, decision: Any) -> Any:
        """The first proposal that any rank made. It waits for no one."""
        files.claim(f"{self._folder}/{topic}.{_DECISION}", encode_json(decision).encode())
        return self._read(f"{topic}.{_DECISION}")

    def count(self, topic: str, decide: Callable[[list[Any]], Any]) -> Any:
        """The decision, or None while a ballot is missing."""
        # A listing, because a host remembers for a minute that a name it asked for was absent.
        present = set(files.names(self._folder))
        if f"{topic}.{_DECISION}" in present:
            return self._read(f"{topic}.{_DECISION}")
        ballots = [
            f"{topic}.{rank}" if f"{topic}.{rank}" in present else f"{STANDING}.{rank}"
            for rank in range(self._ranks)
        ]
        if not present.issuperset(ballots):
            return None
        return self.propose(topic, decide([self._read(name) for name in ballots]))

    def discard(self, topic: str) -> None:
        """Only for a topic that every rank is known to be done with."""
        for suffix in (self._rank, _DECISION):
            with contextlib.suppress(OSError):
                os.unlink(f"{self._folder}/{topic}.{suffix}")

    def _read(self, name: str) -> Any:
        return json.loads(files.once_visible(lambda: files.read(f"{self._folder}/{name}")))
