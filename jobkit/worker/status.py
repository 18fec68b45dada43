"""Exit statuses by which the supervisor, the script and the watcher understand each other."""

DONE = 0
UNSETTLED = 75  # from a supervisor: the attempt ended without a value
SETUP_FAILED = 78
DISK_FULL = 79
FAILURE_STORED = 81  # the call failed, and the folder says why
AGAIN = 82  # from settling: run another round in this allocation
