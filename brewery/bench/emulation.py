"""Many hosts on few cores: the coordinator and each remote brewer are held to a tenth of a core.

Sixteen brewers then run side by side, slowly, and the serial part of a run shows as it would on sixteen hosts with an
ideal network and a shared disk. Only this process and its own brewers are put in control groups.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import msgpack

from brewery.coordinator.cluster.cluster import Cluster
from brewery.coordinator.cluster.pool import Pool
from brewery.errors import OutsideError
from brewery.wire.keys import create_key_file, read_key_file
from brewery.wire.tcp import Address

if TYPE_CHECKING:
    from brewery.wire.headers import ForkOrder

HOSTS_PER_CORE = 10
_PERIOD_US = 20_000
_QUOTA_US = _PERIOD_US // HOSTS_PER_CORE
_ROOT = Path("/sys/fs/cgroup")
_HINT = "It needs the right to make control groups with the `cpu` controller under this process's own, as root has."


@contextmanager
def remote_brewers(count: int) -> Iterator[Cluster]:
    """A cluster whose brewers connect over encrypted TCP, on loopback."""
    with TemporaryDirectory(prefix="brewery-bench-") as folder:
        create_key_file(Path(folder, "key"))
        keys = read_key_file(Path(folder, "key"))
    with closing(Cluster(0, listen=(Address("127.0.0.1", 0), keys))) as cluster, closing(Pool()) as pool:
        assert cluster.address
        order: ForkOrder = {"connect": cluster.address, "keys": keys, "brewers": count}
        pool.start(msgpack.packb(order))
        yield cluster


@contextmanager
def throttled(pids: list[int]) -> Iterator[None]:
    """Give each process a control group of its own. Afterwards it goes back, and the group is removed."""
    with ExitStack() as cleanup:
        try:
            home = _own_group()
            for pid in pids:
                (group := home / f"brewery-bench-{pid}").mkdir()
                cleanup.callback(_dissolve, group, home)
                if (group / "cpu.max").exists():
                    (group / "cpu.max").write_text(f"{_QUOTA_US} {_PERIOD_US}")
                else:
                    (group / "cpu.cfs_period_us").write_text(str(_PERIOD_US))
                    (group / "cpu.cfs_quota_us").write_text(str(_QUOTA_US))
                (group / "cgroup.procs").write_text(str(pid))
        except OSError as error:
            raise OutsideError(f"cannot emulate hosts here: {error.strerror}", hint=_HINT) from None
        yield


def _own_group() -> Path:
    groups = Path("/proc/self/cgroup").read_text()
    if found := re.search(r"(?m)^\d+:(?:\w+,)*cpu(?:,\w+)*:/(.*)", groups):
        return _ROOT / "cpu" / found[1]
    if (found := re.search(r"(?m)^0::/(.*)", groups)) and (_ROOT / "cgroup.controllers").exists():
        return _ROOT / found[1]
    raise OutsideError("cannot emulate hosts here: there are no control groups", hint=_HINT)


def _dissolve(group: Path, home: Path) -> None:
    """The group also has whatever its process started meanwhile."""
    while pids := (group / "cgroup.procs").read_text().split():
        for pid in pids:
            with suppress(ProcessLookupError):
                (home / "cgroup.procs").write_text(pid)
    os.rmdir(group)
