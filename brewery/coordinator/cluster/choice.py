"""Chooses the executor that the command line's flags, or a `Brewery`'s arguments, ask for."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from brewery.errors import JobError, OutsideError

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.coordinator.cluster.pool import Pool


def open_executor(
    workers: int | None = None,
    *,
    listen: str | None = None,
    key_file: str | PathLike[str] | None = None,
    dask: str | None = None,
    pool: Pool | None = None,
) -> Executor:
    """`pool` is a fork server that was started early. The caller must close the executor.

    Raises `JobError` for arguments that do not go together.
    """
    if dask is not None:
        if workers is not None or listen is not None or key_file is not None:
            raise JobError("--dask uses Dask's own workers, so it cannot go with --workers, --listen or --key-file")
        if pool:
            pool.close()
        return _on_dask(dask)

    from brewery.coordinator.cluster.cluster import Cluster

    if workers is not None and workers < 0:
        raise JobError("--workers cannot be negative")
    if listen is None:
        if key_file is not None or workers == 0:
            flag = "--workers 0" if workers == 0 else "--key-file"
            raise JobError(f"{flag} is for brewers on other hosts, so it needs --listen")
        return Cluster(workers, pool)
    if key_file is None:
        raise JobError("--listen needs --key-file", hint="Make one with `brewery keygen FILE`.")

    from brewery.wire.keys import read_key_file
    from brewery.wire.tcp import Address

    return Cluster(workers, pool, listen=(Address.parse(listen), read_key_file(key_file)))


def _on_dask(address: str) -> Executor:
    if not address.strip():  # Dask would start a cluster of its own.
        raise JobError("--dask needs the address of a scheduler, such as tcp://HOST:8786")
    try:
        from brewery.coordinator.cluster.on_dask import DaskExecutor
    except ImportError as error:
        raise OutsideError(f"--dask needs Dask: {error}", hint="Run: pip install 'brewery-etl[dask]'") from None
    return DaskExecutor(address)
