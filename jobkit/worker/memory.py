"""The kernel's count of out-of-memory kills, which tells one SIGKILL from another."""

import os

_COUNTERS = {"memory": "memory/{}/memory.oom_control", "": "{}/memory.events"}


def oom_kills(proc: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """Kills so far in this process's cgroup, or 0 where that cannot be read."""
    try:
        with open(proc) as file:
            groups = dict(line.rstrip("\n").split(":", 2)[1:] for line in file)
        controller = "memory" if "memory" in groups else ""
        counters = os.path.join(root, _COUNTERS[controller].format("." + groups[controller]))
        with open(counters) as file:
            return int(dict(map(str.split, file))["oom_kill"])
    except (OSError, KeyError, ValueError):
        return 0
