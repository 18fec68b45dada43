"""Functions whose output and outcomes are worth looking at."""

import sys

from tests.work import await_file

HOSTILE = "\x1b]0;title\x07\x1b[31m[bold]<script>alert(1)</script>[/nope]\x9b\u202e\rgone"


def invert(x):
    print(f"inverting {x}")
    return 1 / x


def echo(value):
    print(value)
    return value


def chat(go_on):
    print("first", flush=True)
    sys.stdout.buffer.write("é".encode()[:1])
    sys.stdout.flush()
    await_file(go_on)
    sys.stdout.buffer.write("é".encode()[1:])
    print("second", flush=True)
    print("a warning", file=sys.stderr)


def needs(path):
    return path.read_text()
