"""A real Slurm cluster on loopback, kept wholly in one folder. It needs root.

Nodes       cpu1 and cpu2 (8 CPUs, 16 GB); gpu1 and gpu2 (8 CPUs, 32 GB, 2 placeholder GPUs).
            The sizes are declared, not real. Each node has its own host name.
Partitions  main (the default), gpu, and three on the cpu nodes for preemption: urgent preempts
            scavenge (no grace time) and graceful (20 s of grace).
"""

from tests.cluster.cluster import Cluster
from tests.cluster.config import NODES

__all__ = ["NODES", "Cluster"]
