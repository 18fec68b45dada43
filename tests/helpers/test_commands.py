import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import pytest

from jobkit.errors import FailedJobError
from jobkit.helpers.commands import CommandFunction, run_cmd
from tests.waiting import wait_until


def test_arguments_are_appended_as_words():
    words = CommandFunction(["printf", "%s|"])(1, "a $b", learning_rate=0.1)
    assert words == "1|a $b|--learning_rate=0.1|"


def test_a_string_is_refused_with_the_fix():
    with pytest.raises(TypeError, match=r"\['ls', '-l'\]"):
        CommandFunction("ls -l")


def test_folder_and_environment_survive_pickling(tmp_path, monkeypatch):
    monkeypatch.setenv("B", "inherited")
    function = CommandFunction(["/bin/sh", "-c", "echo $PWD $A $B"], cwd=tmp_path, env={"A": "1"})
    assert pickle.loads(pickle.dumps(function))() == f"{tmp_path} 1"


def test_a_quiet_command_shows_only_its_stderr(capsys):
    assert CommandFunction(["sh", "-c", "echo out; echo err >&2"], verbose=False)() == "out"
    assert tuple(capsys.readouterr()) == ("", "err\n")


def test_an_unfinished_line_shows_while_the_command_runs(tmp_path):
    script = "printf %d%% 50; until [ -e go ]; do sleep 0.01; done"
    with redirect_stdout(io.StringIO()) as shown, ThreadPoolExecutor() as pool:
        output = pool.submit(CommandFunction(["sh", "-c", script], cwd=tmp_path))
        try:
            wait_until(lambda: shown.getvalue().endswith("50%"))
        finally:
            (tmp_path / "go").touch()
    assert output.result() == "50%"


def test_much_output_on_both_streams_arrives_whole(capsys):
    code = "import sys; sys.stderr.write('e' * 10**6); sys.stdout.write('€' * 10**6)"
    assert run_cmd([sys.executable, "-Xutf8", "-c", code]) == "€" * 10**6
    assert tuple(capsys.readouterr()) == ("€" * 10**6, "e" * 10**6)


def test_bytes_that_are_not_text_are_replaced():
    assert run_cmd(["printf", r"a\377b"]) == "a\N{REPLACEMENT CHARACTER}b"


def test_output_is_returned_even_if_it_cannot_be_shown():
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")):
        assert run_cmd(["echo", "€"]) == "€"


def test_a_failure_gives_the_status_and_the_tail_of_stderr():
    with pytest.raises(FailedJobError, match=r"(?s)status 3.*\n99999$") as failure:
        CommandFunction(["sh", "-c", "seq 99999 >&2; exit 3"])()
    assert len(str(failure.value)) < 5000
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)


def test_a_failure_is_also_the_error_that_subprocess_raises():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_cmd("echo so far; exit 3", shell=True)
    assert (failure.value.returncode, failure.value.output) == (3, "so far\n")


def test_run_cmd_takes_the_options_of_subprocess():
    assert run_cmd("cat >&2", shell=True, input=b"in", stderr=subprocess.STDOUT) == "in"
    with pytest.raises(subprocess.TimeoutExpired):
        run_cmd(["sleep", "99"], timeout=0.05)
