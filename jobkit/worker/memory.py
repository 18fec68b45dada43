"""The kernel's count of out-of-memory kills, which tells one SIGKILL from another."""

import os
import re

_COUNTERS = {"memory": "memory/{}/memory.oom_control", "": "{}/memory.events"}


def oom_kills(proc: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """Kills so far in this process's cgroup, or 0 where that cannot be read."""
    try:
        with open(proc) as file:
            groups = dict(line.rstrip("\n").split(":", 2)[1:] for line in file)
        controller = "memory" if "memory" in groups else ""
        with open(
            os.path.join(root, _COUNTERS[controller].format("." + groups[controller]))
        ) as file:
            count = re.search(r"^oom_kill (\d+)", file.read(), re.MULTILINE)
    except (OSError, KeyError):
        return 0
    return int(count[1]) if count else 0
