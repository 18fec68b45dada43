"""Waiting for the address that another bundle publishes."""

from __future__ import annotations

import math
import time

from jobkit.pacing import look_interval
from jobkit.store import addresses, files
from jobkit.store.ranks import RankReports
from jobkit.store.submission import Submission
from jobkit.worker.lease import Lease

_SHORTEST_PAUSE_S = 0.02


def publish(lease: Lease, port: int, name: str, host: str | None) -> None:
    _check(lease, lease.bundle, name)
    if type(port) is not int or not 0 < port < 65536:
        raise ValueError(
            f"expected a port that is bound, as in sock.getsockname()[1], not {port!r}"
        )
    assert lease.bundle is not None
    if lease.addresses:  # under `debug`, nobody listens
        address = (host or lease.hosts[lease.bundle], port)
        addresses.publish(lease.addresses, lease.bundle, name, address)


def wait_for(lease: Lease, bundle: int, name: str, timeout: float | None) -> tuple[str, int]:
    _check(lease, bundle, name)
    if not lease.addresses:
        raise RuntimeError(f"bundle {bundle} has no address, because debug() runs one bundle alone")
    wanted = f"the address {name!r}" if name else "an address"
    reports = RankReports(Submission.at(lease.submission), 0, lease.attempt)
    # Another host's address may show later than its end does.
    lag_s = 0 if lease.hosts[bundle] == lease.hosts[lease.bundle or 0] else files.VISIBILITY_S
    began, hopeless_at = time.monotonic(), math.inf
    while not (address := addresses.look_up(lease.addresses, bundle, name)):
        now = time.monotonic()
        if now > hopeless_at:
            raise RuntimeError(f"bundle {bundle} has ended without publishing {wanted}")
        if timeout is not None and now - began > timeout:
            raise TimeoutError(f"bundle {bundle} has not published {wanted} after {timeout} s")
        if reports.has(str(bundle)):
            hopeless_at = min(hopeless_at, now + lag_s)
        time.sleep(max(_SHORTEST_PAUSE_S, look_interval(now - began)))
    return address


def _check(lease: Lease, bundle: int | None, name: str) -> None:
    if lease.bundle is None:
        raise RuntimeError("addresses are for the bundles of a group, and this job has none")
    if type(bundle) is not int or not 0 <= bundle < len(lease.hosts):
        raise ValueError(f"bundle must be from 0 to {len(lease.hosts) - 1}, not {bundle!r}")
    if name and not name.replace("-", "_").isidentifier():
        raise ValueError(f"an address's name is one word, such as 'metrics', not {name!r}")
