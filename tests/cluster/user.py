"""Running jobkit as a user who is not root."""

import importlib.util
import pwd
import shutil
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

ACCOUNT = pwd.getpwnam("nobody")

# jobkit and all that it imports. They are pure Python, so a copy runs on another interpreter.
_MODULES = [
    "jobkit",
    "cloudpickle",
    "markdown_it",
    "mdurl",
    "pygments",
    "rich",
    "typing_extensions",
]


def make_public_python(folder: Path) -> Path:
    """The system's Python with a copy of jobkit: the tests' own may be in root's private home."""
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", folder], check=True)
    (site_packages,) = folder.glob("lib/python*/site-packages")
    for name in _MODULES:
        source = Path(importlib.util.find_spec(name).origin)
        if source.name == "__init__.py":
            shutil.copytree(source.parent, site_packages / name)
        else:
            shutil.copy(source, site_packages)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder / "bin" / "python"


@dataclass(frozen=True)
class User:
    python: Path
    home: Path
    environment: dict[str, str]
    name: str = ACCOUNT.pw_name
    uid: int = ACCOUNT.pw_uid

    def run_python(self, source: str, *arguments: str | Path) -> str:
        """The stripped output of a script that must succeed. It is saved and run in `home`."""
        script = self.home / "script.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [self.python, script, *arguments],
            user=self.uid,
            group=ACCOUNT.pw_gid,
            extra_groups=[],
            cwd=self.home,
            env={"HOME": str(self.home), "USER": self.name, **self.environment},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{script} exited with {done.returncode}:\n{done.stderr}")
        return done.stdout.strip()
