"""The local queue: one process for each user, started on demand and gone soon after its jobs.

It answers one JSON request for each connection to a socket in a private folder.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import sys
import time
from typing import Any

from jobkit.backend import GONE, Answer, Standing
from jobkit.local.admission import Admission, Allocation
from jobkit.local.shell import Shell
from jobkit.processes import is_alive
from jobkit.store import files
from jobkit.store.records import Cause
from jobkit.store.submission import Submission

_LINGER_S = 5.0
_STATES = {Cause.CANCELLED: "CANCELLED", Cause.TIMEOUT: "TIMEOUT"}


class Queue:
    def __init__(self, folder: str, cpus: int) -> None:
        self._folder = folder
        self._admission = Admission(cpus)
        self._shells: dict[str, Shell] = {}
        self._dropped: set[str] = set()  # cancelled while waiting; the client's marker comes later

    @property
    def is_idle(self) -> bool:
        return self._admission.is_empty

    @property
    def next_alarm(self) -> float:
        alarms = [shell.next_alarm for shell in self._shells.values()]
        return min([*alarms, time.monotonic() + _LINGER_S])

    def start(self, allocations: list[str], request: dict[str, Any]) -> None:
        for name in allocations:
            self._admission.add(Allocation(name, request))

    def find(self, script: str) -> str | None:
        live = self._admission.live()
        return next((one.job for one in live if one.request["script"] == script), None)

    def poll(self, allocations: list[str]) -> dict[str, Answer]:
        return {name: self._answer(name) for name in allocations}

    def cancel(self, allocations: list[str]) -> None:
        for name in allocations:
            for allocation in self._admission.live(name):
                if allocation.name in self._shells:
                    self._shells[allocation.name].stop(Cause.CANCELLED)
                else:
                    self._admission.remove(allocation)
                    self._dropped.add(allocation.name)

    def preempt(self, allocation: str) -> None:
        if allocation in self._shells:
            self._shells[allocation].stop(Cause.PREEMPTED)

    def standing(self, allocation: str) -> Standing:
        shell = self._shells[allocation]
        seconds_left = shell.deadline - time.monotonic()
        return Standing(shell.cause, bool(shell.cause), shell.restarts_afterwards, seconds_left)

    def requeue(self, allocation: str, after: list[str]) -> None:
        shell = self._shells[allocation]
        shell.restarts_afterwards = shell.cause != Cause.CANCELLED
        shell.allocation.awaited = after

    def advance(self) -> None:
        for shell in list(self._shells.values()):
            if (code := shell.exit_code()) is not None:
                self._finish(shell, code)
            elif shell.next_alarm <= time.monotonic():
                shell.on_alarm()
        while allocation := self._admission.admit():
            try:
                shell = Shell(allocation, Submission.at(allocation.request["submission"]))
            except OSError as error:
                self._admission.remove(allocation)
                self._remember(allocation.name, Answer("FAILED", 1, reason=str(error)))
            else:
                self._shells[allocation.name] = shell
                self._remember(allocation.name, Answer("RUNNING", reason=str(shell.pid)))

    def _finish(self, shell: Shell, code: int) -> None:
        allocation = self._shells.pop(shell.allocation.name).allocation
        if shell.restarts_afterwards:
            self._admission.requeue(allocation)
        else:
            self._admission.remove(allocation)
        if (code or shell.cause) and not shell.restarts_afterwards:
            state = _STATES.get(shell.cause or Cause.NONE, "FAILED")
            self._remember(allocation.name, Answer(state, max(code, 0), max(-code, 0)))
            return
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self._folder, allocation.name))

    def _remember(self, name: str, answer: Answer) -> None:
        """For a later queue: how an allocation failed, or which process it is if this one dies."""
        with contextlib.suppress(OSError):
            files.publish(os.path.join(self._folder, name), json.dumps(answer).encode())

    def _answer(self, name: str) -> Answer:
        if name in self._shells:
            return Answer("RUNNING", nodes=os.uname().nodename)
        if name in self._dropped:
            return Answer("CANCELLED")
        if waiting := self._admission.live(name):
            return Answer("PENDING", reason="Dependency" if waiting[0].after else "Resources")
        try:
            answer = Answer(*json.loads(files.read(os.path.join(self._folder, name))))
        except FileNotFoundError:
            return Answer(GONE)
        if answer.has_ended:
            return answer
        return Answer("RUNNING" if is_alive(int(answer.reason)) else GONE)


def serve(folder: str, cpus: int, listener: socket.socket) -> None:
    queue = Queue(folder, cpus)
    exits, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        ready = select.select(
            [listener, exits], [], [], max(0, queue.next_alarm - time.monotonic())
        )[0]
        if exits in ready:
            exits.recv(4096)
        if listener in ready:
            _answer_request(queue, listener.accept()[0])
        queue.advance()
        if not ready and queue.is_idle:
            return  # a client that connects just now is cut off, and starts another queue


def _answer_request(queue: Queue, connection: socket.socket) -> None:
    connection.settimeout(10)
    with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rwb") as stream:
        method, *arguments = json.loads(stream.readline())
        try:
            reply = {"value": getattr(queue, method)(*arguments)}
        except KeyError as error:
            reply = {"error": f"the local queue is not running {error}"}
        stream.write(json.dumps(reply).encode() + b"\n")


def main() -> None:
    folder, cpus, listener, lock = sys.argv[1:]
    if os.fork():
        os._exit(0)  # so that the client has no child to wait for
    # The lock is held until this process ends, and tells clients that a queue exists.
    fcntl.fcntl(int(lock), fcntl.F_SETFD, fcntl.FD_CLOEXEC)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)  # bash cannot trap what it inherits as ignored
    serve(folder, int(cpus), socket.socket(fileno=int(listener)))
