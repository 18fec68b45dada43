"""Exit statuses by which the supervisor, the script and the watcher understand each other."""

DONE = 0
UNSETTLED = 75  # from a supervisor: the attempt ended without a value
SETUP_FAILED = 78
DISK_FULL = 79
FOLDER_GONE = 80
FAILURE_STORED = 81  # the call failed, and the folder says why
AGAIN = 82  # from settling: run another round in this allocation

# What keeps a worker from writing to the folder can only be said by its exit status.
CANNOT_WRITE = {
    DISK_FULL: "the disk or the quota is full",
    FOLDER_GONE: "it was moved or deleted while the job ran",
}
