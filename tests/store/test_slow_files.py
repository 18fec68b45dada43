"""On a file server, operations on many jobs do not wait for one file at a time."""

import pytest

import jobkit

# It prints the most threads that were ever waiting for a file at once.
_ON_SLOW_FILES = """
    import atexit, contextlib, io, sys, threading, time
    from jobkit.ui.cli import main

    waiting, most = set(), 0

    def be_slow(event, arguments):
        global most
        if event in ("open", "os.listdir", "os.remove") and ".jobkit" in str(arguments[0]):
            waiting.add(threading.get_ident())
            most = max(most, len(waiting))
            time.sleep(0.004)
            waiting.discard(threading.get_ident())

    def run():
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(sys.argv[2:])
        print(most, output.getvalue())

    sys.addaudithook(be_slow)
    atexit.register(run) if sys.argv[1] == "at exit" else run()
"""


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["ls"], "1 COMPLETED"),
        (["clean", "--yes"], "Deleted 41 sweeps"),
        (["show", "array"], "40 COMPLETED"),
    ],
)
def test_many_files_are_awaited_together(folder, run_script, words, expected):
    executor = jobkit.DebugExecutor(folder)
    executor.map_array(abs, range(40), key="array").wait()
    for number in range(40):
        executor.submit(abs, number).wait()
    most, output = run_script(_ON_SLOW_FILES, "now", words[0], folder, *words[1:]).split(" ", 1)
    assert int(most) > 4 and expected in output


def test_slow_files_can_be_read_while_python_exits(folder, run_script):
    jobkit.DebugExecutor(folder).map_array(abs, range(40), key="array").wait()
    assert "40 COMPLETED" in run_script(_ON_SLOW_FILES, "at exit", "show", folder, "array")
