"""On a file server, operations on many jobs do not wait for one file at a time."""

import pytest

import jobkit

pytestmark = pytest.mark.slow

# It prints the share of file operations that began while another was waiting.
_ON_SLOW_FILES = """
    import atexit, contextlib, io, sys, threading, time
    from jobkit.ui.cli import main

    waiting, had_company = set(), []

    def be_slow(event, arguments):
        if event in ("open", "os.listdir", "os.remove") and ".jobkit" in str(arguments[0]):
            had_company.append(bool(waiting))
            waiting.add(threading.get_ident())
            time.sleep(0.004)
            waiting.discard(threading.get_ident())

    def run():
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(sys.argv[2:])
        print(sum(had_company) / len(had_company), output.getvalue())

    sys.addaudithook(be_slow)
    atexit.register(run) if sys.argv[1] == "at exit" else run()
"""


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["ls"], "1 COMPLETED"),
        (["clean", "--yes"], "Deleted 61 sweeps"),
        (["show", "array"], "100 COMPLETED"),
    ],
)
def test_many_files_are_awaited_together(folder, run_script, words, expected):
    executor = jobkit.DebugExecutor(folder)
    executor.map_array(abs, range(100), key="array").wait()
    for number in range(60):
        executor.submit(abs, number).wait()
    share, output = run_script(_ON_SLOW_FILES, "now", words[0], folder, *words[1:]).split(" ", 1)
    assert float(share) > 0.5 and expected in output


def test_slow_files_can_be_read_while_python_exits(folder, run_script):
    jobkit.DebugExecutor(folder).map_array(abs, range(40), key="array").wait()
    assert "40 COMPLETED" in run_script(_ON_SLOW_FILES, "at exit", "show", folder, "array")


def test_a_finalizer_cannot_deadlock_the_readers(folder, run_script):
    executor = jobkit.DebugExecutor(folder)
    for number in range(60):
        executor.submit(abs, number).wait()
    script = """
        import gc, sys, threading, time, jobkit

        cycle = [jobkit.DebugExecutor("own").submit(int).cancel_at_deletion()]
        cycle.append(cycle)
        holder = [cycle]
        del cycle

        def be_slow(event, arguments):
            if event == "os.listdir" and arguments[0].endswith("/events"):
                time.sleep(0.02)
                if holder and threading.current_thread().name.startswith("jobkit-files"):
                    holder.clear()
                    gc.isenabled() and gc.collect()

        sys.addaudithook(be_slow)
        print(len(jobkit.open(sys.argv[1]).sweeps()), holder)
    """
    assert run_script(script, folder) == "60 []"
