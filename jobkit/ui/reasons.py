"""Why an allocation is pending, in plain words."""

import re

# The first pattern that matches the start of the scheduler's reason gives the words.
_MEANINGS = {
    "Resources": "waiting for CPUs, memory or GPUs to come free",
    "Priority": "behind jobs of higher priority",
    "DependencyNeverSatisfied": "can never start, because a job that it depends on failed",
    "Dependency": "waiting for a job that it depends on",
    "JobArrayTaskLimit": "waiting its turn under array_parallelism",
    "BeginTime": "waiting for its start time, as after a requeue",
    "JobHeldUser": "held until you run scontrol release",
    "JobHeldAdmin": "held by an administrator",
    "launch.failed": "held after a node failed to start it; scontrol release tries again",
    "ReqNodeNotAvail|Nodes.required": "the nodes that it needs are down, drained or reserved",
    "Reservation": "waiting for its reservation",
    "Licenses": "waiting for a licence",
    "BadConstraints": "can never start, because no node meets its constraints",
    "Partition(Down|Inactive)": "its partition is closed for now",
    "PartitionTimeLimit": "asks for more time than its partition allows; lower timeout_min",
    "Partition(NodeLimit|Config)": "asks for more than its partition allows",
    "Invalid(Account|QOS)|(Account|QOS)NotAllowed": "its account or QOS is not allowed here",
    r"(QOS|Assoc)Max\w*Per(Job|Node)": "asks for more than one job may have; ask for less",
    r"(QOS|Assoc)Grp\w*(Minutes|Wall)": "your group has used up its budget of time",
    "(QOS|Assoc)Grp": "your group is using all that it may at once",
    r"(QOS|Assoc)Max|Max\w*PerAccount": "you are using all that you may at once",
    "NotAskedFor": "runs in this process when its result is asked for",
}


def in_plain_words(reason: str) -> str:
    """The scheduler's own word stays, since that is what a site's manual and staff know."""
    meaning = next((words for start, words in _MEANINGS.items() if re.match(start, reason)), None)
    return f"{meaning} ({reason})" if meaning else reason
