"""Ports for a cluster, chosen so that any number of clusters can start at once."""

import socket
from typing import NamedTuple

# Below the ephemeral ports, so that no outgoing connection takes one while its daemon is stopped.
_CANDIDATES = range(12_000, 18_000)


class Ports(NamedTuple):
    guard: int
    controller: int
    accounting: int
    cpu1: int
    cpu2: int
    gpu1: int
    gpu2: int


def reserve_ports() -> tuple[Ports, socket.socket]:
    """A block of free ports, and the socket that keeps other clusters off it while it is open."""
    size = len(Ports._fields)
    for first in _CANDIDATES[::size]:
        ports = Ports(*range(first, first + size))
        guard = socket.socket()
        try:
            guard.bind(("127.0.0.1", ports.guard))
            for port in ports[1:]:
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            guard.close()
        else:
            return ports, guard
    raise RuntimeError(f"no {size} consecutive ports are free in {_CANDIDATES}")
