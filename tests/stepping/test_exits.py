"""The bytecode differs with every Python version, so each shape of exit is pinned here."""

import sys

import pytest

from jobkit.worker.stepping.exits import ForStatement

SHAPES = {
    "for x in items():\n  if x: break\n done()": True,
    "for x in items():\n  if x: break\n return done": True,
    "for x in items():\n  if x: break": True,
    "for _ in 'a':\n  for x in items():\n   if x: break": True,
    "for _, x in enumerate(items()):\n  if x: break\n done()": True,
    "for x in items():\n  if x: break\n else: done()\n done()": False,
    "for x in items():\n  if x: return x\n return 0": False,
    "try:\n  for x in items(): 1 / (x - 1)\n except ZeroDivisionError: pass": False,
    "for x in zip('a', items()): pass": False,
}


@pytest.mark.parametrize(("body", "is_break"), SHAPES.items())
def test_only_a_plain_break_equals_running_out(body, is_break):
    verdicts = []

    def watched(caller):
        statement = ForStatement(caller)
        try:
            yield from range(3)
        except GeneratorExit:
            verdicts.append(statement.is_breaking())

    names = {"items": lambda: watched(sys._getframe(1).f_code), "done": lambda: None}
    exec(f"def function():\n {body}", names)
    names["function"]()
    assert verdicts == [is_break]
