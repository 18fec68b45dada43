"""The files that describe a cluster."""

import os
import socket
import stat
from collections.abc import Sequence
from pathlib import Path

from tests.cluster.ports import Ports

NODES = ("cpu1", "cpu2", "gpu1", "gpu2")

# cred_expire sets how long a requeued job must wait, and 5 s is the least that Slurm accepts.
# Job ids differ between clusters, because torch's ports follow from them and are the machine's.
# No plugin uses cgroups, which belong to the machine.
_SLURM = """\
ClusterName=lab
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports.controller}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
FirstJobId={ports.controller}1
SlurmUser=root
AuthInfo=socket={folder}/run/munge.sock,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/run/slurmctld.pid
SlurmdPidFile={folder}/run/%n.pid
SlurmctldLogFile={folder}/log/slurmctld.log
SlurmdLogFile={folder}/log/%n.log
SlurmdParameters=config_overrides
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
KillWait=10
GresTypes=gpu
NodeName=DEFAULT CPUs=8 RealMemory=16000 Features=rack1
NodeName=cpu1 NodeAddr=127.0.0.1 Port={ports.cpu1}
NodeName=cpu2 NodeAddr=127.0.0.1 Port={ports.cpu2}
NodeName=DEFAULT RealMemory=32000 Features=rack2,a100 Gres=gpu:a100:2
NodeName=gpu1 NodeAddr=127.0.0.1 Port={ports.gpu1}
NodeName=gpu2 NodeAddr=127.0.0.1 Port={ports.gpu2}
PartitionName=main Nodes=ALL Default=YES PriorityTier=2 PreemptMode=OFF
PartitionName=gpu Nodes=gpu[1-2] PriorityTier=2 PreemptMode=OFF
PartitionName=urgent Nodes=cpu[1-2] PriorityTier=3 PreemptMode=OFF
PartitionName=scavenge Nodes=cpu[1-2] PriorityTier=1
PartitionName=graceful Nodes=cpu[1-2] PriorityTier=1 GraceTime=20
"""

_ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={ports.accounting}
AccountingStoragePass={folder}/run/munge.sock
"""

_SLURMDBD = """\
AuthInfo=socket={folder}/run/munge.sock
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={ports.accounting}
CommunicationParameters=NoInAddrAny
SlurmUser=root
PidFile={folder}/run/slurmdbd.pid
LogFile={folder}/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
"""

_GRES = "NodeName=gpu[1-2] Name=gpu Type=a100 File={folder}/dev/gpu[0-1]\n"


def write_config(folder: Path, ports: Ports, conf_lines: Sequence[str], accounting: bool) -> None:
    def fill(template: str) -> str:
        return template.format(folder=folder, ports=ports, host=socket.gethostname().split(".")[0])

    for name in ("dev", "log", "node-local", "run", "spool", "state"):
        (folder / name).mkdir()
    slurm = fill(_SLURM + _ACCOUNTING if accounting else _SLURM)
    (folder / "slurm.conf").write_text(_with_lines(slurm, conf_lines))
    (folder / "slurmdbd.conf").write_text(fill(_SLURMDBD))
    (folder / "slurmdbd.conf").chmod(0o600)
    (folder / "gres.conf").write_text(fill(_GRES))
    # slurmd loads a cgroup plugin regardless, and the one for v2 would insist on systemd.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    node_addresses = "".join(f"127.0.0.1 {node}\n" for node in NODES)
    (folder / "hosts").write_text(node_addresses + Path("/etc/hosts").read_text())
    for gpu in ("gpu0", "gpu1"):
        os.mknod(folder / "dev" / gpu, stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)


def _with_lines(conf: str, lines: Sequence[str]) -> str:
    """Replaces the settings that `lines` repeat: every command would warn about a duplicate."""
    replaced = {line.partition("=")[0] for line in lines} - {"NodeName", "PartitionName"}
    kept = [line for line in conf.splitlines() if line.partition("=")[0] not in replaced]
    return "\n".join([*kept, *lines, ""])
