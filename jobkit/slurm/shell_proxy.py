"""Slurm's commands for a Python that lives in a container: the batch shell runs them for it.

A request is one marked line on stdout. The answer on stdin is the output, then the exit status,
each ended by a NUL.
"""

import os
import sys
from collections.abc import Sequence

from jobkit.script import quote
from jobkit.slurm.commands import Output

_MARK = "jobkit-asks: "

SERVE = f"""\
  coproc jobkit_pipe {{ {{command}}; }}
  local pid=$! line from to
  exec {{from}}<&"${{jobkit_pipe[0]}}" {{to}}>&"${{jobkit_pipe[1]}}"
  while IFS= read -r line <&"$from"; do
    [[ $line != '{_MARK}'* ]] ||
      {{ eval "${{line#'{_MARK}'}}" 2>&1; printf '\\0%s\\0' $?; }} >&"$to"
  done
  exec {{from}}<&- {{to}}>&-
  wait $pid"""


def execute(words: Sequence[str], variables: dict[str, str]) -> Output:
    # Only Slurm's variables are corrected. The rest, such as PATH, are the host's own.
    unset = [f"--unset={name}" for name in os.environ if name not in variables]
    added = [f"{name}={value}" for name, value in variables.items() if name not in os.environ]
    print(_MARK + " ".join(map(quote, ["env", *unset, *added, *words])), flush=True)
    answer = bytearray()
    while answer.count(0) < 2:
        data = os.read(sys.stdin.fileno(), 1 << 16)
        if not data:
            return Output(127, "", "the container does not pass its standard input on")
        answer += data
    text, status, _ = os.fsdecode(bytes(answer)).split("\0")
    return Output(int(status), text, text)
