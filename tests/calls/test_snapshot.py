import shutil
import time

import pytest

FREEZE = """
from jobkit.calls.sources import freeze
with open("../snapshot", "wb") as file:
    file.write(freeze())
"""
INSTALL = """
from jobkit.worker import sources
sources.install("../snapshot")
"""
INSTALL_STAMPED = """
import os
from jobkit.worker import sources
sources.install("../snapshot", [os.getcwd()], "../snapshot")
"""
NAMES = "import os; print(*sorted(os.path.relpath(p) for p in sources.texts if os.getcwd() in p))"


@pytest.mark.parametrize("module", ["single", "pkg.inner.leaf", "space.part", "pkg.space.part"])
@pytest.mark.parametrize("later", ["edited", "deleted"])
def test_jobs_import_what_was_frozen(project, module, later):
    project.write("pkg/__init__.py", "")
    project.write("pkg/inner/__init__.py", "")
    path = project.write(module.replace(".", "/") + ".py", "VALUE = 'old'")
    project.run(FREEZE)
    if later == "edited":
        path.write_text("VALUE = 'new'")
        project.run(f"import {module}")  # leaves a .pyc of the new text
    else:
        shutil.rmtree(project.root)
        project.root.mkdir()
    assert (
        project.run(INSTALL, f"import {module} as m; print(m.VALUE, m.__file__)") == f"old {path}"
    )


def test_the_disk_wins_over_an_earlier_import(project):
    project.write("lib.py", "VALUE = 1")
    project.run("import lib", FREEZE, "open('lib.py', 'w').write('VALUE = 2')", FREEZE)
    assert project.run(INSTALL, "import lib; print(lib.VALUE)") == "2"


@pytest.mark.slow
def test_remembered_files_and_folders_are_read_again_when_they_change(project):
    project.write("lib.py", "VALUE = 1")
    time.sleep(2.1)
    edit = "open('lib.py', 'w').write('VALUE = 2'); open('new.py', 'w').close()"
    project.run(FREEZE, edit, FREEZE)
    project.write("lib.py", "VALUE = 3")
    assert project.run(INSTALL, "import lib; print(lib.VALUE)", NAMES) == "2\nlib.py new.py"


def test_data_files_and_extensions_resolve_as_before(project):
    extension = pytest.importorskip("_csv")
    if not hasattr(extension, "__file__"):
        pytest.skip("this Python has its extensions built in")
    project.write("pkg/__init__.py", "")
    project.write("pkg/data.txt", "hello")
    project.write("pkg/_csv.py", "raise ImportError('the compiled one comes first')")
    shutil.copy(extension.__file__, project.root / "pkg")
    project.run(FREEZE)
    use = """
        import importlib.resources, pkgutil, pkg._csv
        print(importlib.resources.files("pkg").joinpath("data.txt").read_text())
        print(pkgutil.get_data("pkg", "data.txt"))
        print([module.name for module in pkgutil.iter_modules(pkg.__path__)])
    """
    assert project.run(INSTALL, use) == "hello\nb'hello'\n['_csv']"


def test_tracebacks_and_inspect_show_frozen_lines(project):
    project.write("lib.py", "def fail():\n    raise KeyError('frozen' + ' line')\n")
    project.run(FREEZE)
    project.write("lib.py", "# edited\n# edited\n")
    use = """
        import inspect, lib, traceback
        print(inspect.getsource(lib.fail))
        try:
            lib.fail()
        except KeyError:
            print(traceback.format_exc())
    """
    assert project.run(INSTALL, use).count("'frozen' + ' line'") == 2


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_get_frozen_code(project, method):
    project.write("lib.py", "def value():\n    import lazy\n    return lazy.VALUE")
    project.write("lazy.py", "VALUE = 'old'")
    project.run(FREEZE)
    project.write("lazy.py", "VALUE = 'newer'")
    use = f"""
        import lib, multiprocessing
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.apply(lib.value))
    """
    assert project.run(INSTALL, use) == "old"


def test_a_matching_pyc_spares_compiling(project):
    project.write("lib.py", "VALUE = 1")
    project.run(FREEZE)
    use = """
        import sys
        sys.dont_write_bytecode = False
        sys.addaudithook(lambda e, a: e == "compile" and "lib.py" in str(a[1]) and print(e))
        import lib
    """
    assert [project.run(INSTALL, use) for _ in range(2)] == ["compile", ""]


def test_equal_sources_give_equal_bytes(project):
    for name in ("a.py", "b.py", "pkg/__init__.py", "pkg/c.py"):
        project.write(name, "X = 1")
    snapshot = project.root.parent / "snapshot"
    project.run(FREEZE, PYTHONHASHSEED="1")
    first = snapshot.read_bytes()
    project.write("a.py", "X = 1")
    project.run("import pkg.c, b", FREEZE, PYTHONHASHSEED="2")
    assert snapshot.read_bytes() == first


def test_only_the_users_sources_are_frozen(project):
    project.write("mine.py", "")
    project.write("env/pyvenv.cfg", "")
    project.write("env/lib/tool.py", "")
    project.write("far/a/b/c/d.py", "")
    project.write("vendored/__init__.py", "")
    project.write("vendored-1.dist-info/RECORD", "vendored/__init__.py,,\n")
    project.write("pkg/__init__.py", "")
    (project.root / "pkg/loop").symlink_to(project.root / "pkg")
    project.run("import vendored, pytest", FREEZE)
    assert project.run(INSTALL, NAMES) == "mine.py pkg/__init__.py"
    foreign = "print([p for p in sources.texts if 'site-packages' in p or p == sources.__file__])"
    assert project.run(INSTALL, foreign) == "[]"


def test_nothing_to_freeze(project):
    code = """
        import os, sys
        from jobkit.calls.sources import freeze, user_path
        sys.path[:] = ["", *(entry for entry in sys.path if entry and entry not in user_path())]
        print(freeze(), user_path() == [os.getcwd()])
    """
    assert project.run(code) == "b'' True"


def test_an_editable_install_that_is_not_on_the_path(project):
    source = project.write("../elsewhere/tool/__init__.py", "VALUE = 'old'")
    finder = f"""
        MAPPING = {{"tool": {str(source.parent)!r}}}
        class Finder:
            find_spec = staticmethod(lambda *_: None)
    """
    project.write("__editable___tool_finder.py", finder)
    project.run("import sys, __editable___tool_finder as m; sys.meta_path += [m.Finder]", FREEZE)
    source.write_text("VALUE = 'newer'")
    assert project.run(INSTALL, "import tool; print(tool.VALUE)") == "old"


def test_a_job_that_submits_passes_its_own_code_on(project):
    project.write("lib.py", "VALUE = 1")
    project.run(FREEZE)
    project.write("lib.py", "VALUE = 22")
    project.run(INSTALL, FREEZE)
    assert project.run(INSTALL, "import lib; print(lib.VALUE)") == "1"


def test_size_limit(project):
    project.write("huge.py", "#" * 33 * 1024**2)
    with pytest.raises(AssertionError, match=r"ValueError.*huge.py \(33.0 MB\).*snapshot=False"):
        project.run(FREEZE)


def test_installing_imports_nothing_heavy(project):
    project.write("lib.py", "")
    project.run(FREEZE)
    heavy = "{'typing', 'dataclasses', 'pathlib', 'zipfile', 'multiprocessing', 're'}"
    before = "import sys, jobkit; before = set(sys.modules)"
    assert project.run(before, INSTALL, f"print({heavy} & set(sys.modules) - before)") == "set()"


def test_a_project_that_is_also_an_environment_is_frozen(project):
    project.write("pyvenv.cfg", "")
    project.write("mine.py", "")
    project.run(FREEZE)
    assert project.run(INSTALL, NAMES) == "mine.py"


@pytest.mark.slow
def test_a_warm_runner_drops_an_edited_module_that_was_beyond_the_search(project):
    project.write("a/b/c/d/deep.py", "VALUE = 1")
    project.write("near.py", "from a.b.c.d.deep import VALUE")
    code = """
        import jobkit, pathlib
        with jobkit.LocalExecutor("logs").reserve(jobkit.PlacementGroup([{"CPU": 1}])) as pool:
            for _ in range(2):
                print(pool.submit(lambda: __import__("near").VALUE).result())
                pathlib.Path("a/b/c/d/deep.py").write_text("VALUE = 22")
    """
    assert project.run(code) == "1\n22"


def test_a_job_may_download_modules_into_a_new_folder(project):
    project.write("lib.py", "")
    project.run(FREEZE)
    project.write("hub/repository/net.py", "VALUE = 1")
    assert project.run(INSTALL_STAMPED, "from hub.repository import net; print(net.VALUE)") == "1"


@pytest.mark.parametrize("module", ["kernel", "generated.kernel", "a.b.c.d.kernel"])
@pytest.mark.parametrize("ending", ["", ".new"])
def test_a_job_imports_the_module_that_it_writes(project, module, ending):
    path = str(project.write(module.replace(".", "/") + ".py", "VALUE = 'earlier'"))
    project.run(FREEZE)
    use = f"""
        import os
        with open({path + ending!r}, "w") as file:
            file.write("VALUE = 'mine'")
        {f"os.replace({path + ending!r}, {path!r})" if ending else ""}
        print(__import__({module!r}, fromlist="VALUE").VALUE)
    """
    assert project.run(INSTALL_STAMPED, use) == "mine"


@pytest.mark.parametrize("module", ["kernel", "a.b.c.d.kernel"])
def test_a_job_imports_what_its_other_rank_or_attempt_wrote(project, module):
    path = project.write(module.replace(".", "/") + ".py", "VALUE = 'earlier'")
    project.run(FREEZE)
    project.run(INSTALL_STAMPED, f"open({str(path)!r}, 'w').write('VALUE = 1')")
    assert project.run(INSTALL_STAMPED, f"import {module} as m; print(m.VALUE)") == "1"


COMMANDS = [
    "os.system(COMMAND)",
    "subprocess.run(COMMAND, shell=True)",
    "os.popen(COMMAND).close()",
    "asyncio.run(in_asyncio())",
]
RUNNING = """
import asyncio, os, subprocess
async def in_asyncio():
    await (await asyncio.create_subprocess_shell(COMMAND)).wait()
"""


@pytest.mark.parametrize("run", COMMANDS)
def test_a_module_that_a_command_rewrote_is_not_imported_as_frozen(project, run):
    project.write("kernel.py", "VALUE = 1")
    project.run(FREEZE)
    command = "COMMAND = 'echo VALUE = 2 > kernel.py'"
    with pytest.raises(AssertionError, match=r"kernel.py changed while.*snapshot=False"):
        project.run(INSTALL_STAMPED, RUNNING, command, run, "import kernel")
    with pytest.raises(AssertionError, match="changed while"):  # another rank, or attempt
        project.run(INSTALL_STAMPED, "import kernel")
    other_call = project.run(INSTALL_STAMPED, "import kernel; print(kernel.VALUE)", JOBKIT_CALL="1")
    assert other_call == "1"


def test_a_rewrite_is_noticed_though_the_note_of_its_command_is_written_late(project):
    project.write("kernel.py", "VALUE = 1")
    project.run(FREEZE)
    use = """
        import time
        def read_clock_and_stall(clock=time.monotonic):
            now = clock()
            time.sleep(0.2 if "2" in open("kernel.py").read() else 0)
            return now
        time.monotonic = read_clock_and_stall
        os.system("echo VALUE = 2 > kernel.py")
        import kernel
    """
    with pytest.raises(AssertionError, match="changed while"):
        project.run(INSTALL_STAMPED, use)


def test_a_job_refuses_a_module_that_its_command_rewrote(executor, run_script, tmp_path):
    (tmp_path / "kernel.py").write_text("VALUE = 1")
    script = """
        import subprocess, sys, jobkit
        def generate(value):
            subprocess.run(f"echo VALUE = {value} > kernel.py", shell=True, check=True)
            import kernel
            return kernel.VALUE
        executor = jobkit.AutoExecutor("logs", cluster=sys.argv[1])
        print(executor.submit(generate, 2).exception())
        print(executor.options(snapshot=False).submit(generate, 33).result())
    """
    refusal, _, unfrozen = run_script(script, executor.cluster).rpartition("\n")
    assert f"{tmp_path}/kernel.py changed while this job ran a command" in refusal
    assert "snapshot=False" in refusal and unfrozen == "33"


def test_commands_do_not_thaw_an_edit_or_an_equal_module(project):
    project.write("edited.py", "VALUE = 1")
    project.write("equal.py", "VALUE = 2\n")
    project.write("beside.py", "VALUE = 3")
    project.run(FREEZE)
    project.write("edited.py", "VALUE = 0")
    use = """
        import pickle, subprocess
        script = "read go; echo > beside.py; echo; cat"
        server = subprocess.Popen(script, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        pickle.loads(pickle.dumps(os.system))("echo VALUE = 2 > equal.py")
        import edited, equal
        time.sleep(0.05)  # more than a tick of the clock that stamps files
        os.write(server.stdin.fileno(), b"\\n")
        server.stdout.readline()
        import beside
        print(edited.VALUE, equal.VALUE, beside.VALUE)
    """
    assert project.run(INSTALL_STAMPED, "import time; time.sleep(0.05)", use) == "1 2 3"


def test_a_job_imports_the_module_that_it_writes_through_a_link(project):
    project.write("kernel.py", "VALUE = 1")
    project.run(FREEZE)
    (project.root.parent / "link").symlink_to(project.root)
    use = "open('../link/kernel.py', 'w').write('VALUE = 2'); import kernel; print(kernel.VALUE)"
    assert project.run(INSTALL_STAMPED, use) == "2"
