"""Starts a Dask cluster on loopback, runs the orders job on it, and ends it. It is timed, so it imports little.

dask_cluster.py brewery COMMAND...        `brewery run` on Dask's workers
dask_cluster.py dataframe INPUT OUTPUT    the same job in dask.dataframe
"""

import os
import subprocess
import sys
from typing import Any


def on_dask(*command: str) -> int:
    os.environ["POLARS_MAX_THREADS"] = "1"
    with _dask_cluster() as cluster:
        return subprocess.call([*command, "--dask", cluster.scheduler_address])


def in_dataframe(source: str, output: str) -> int:
    import dask.dataframe as dd

    with _dask_cluster() as cluster, cluster.get_client():
        types = {"id": "int64", "customer_id": "int64", "country": "string", "price": "float64", "qty": "int64"}
        orders = dd.read_csv(source, dtype=types)
        orders = orders[orders.price > 0]
        orders.assign(total=orders.price * orders.qty).to_csv(output, single_file=True, index=False)
    return 0


def _dask_cluster() -> Any:
    from distributed import LocalCluster

    return LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=len(os.sched_getaffinity(0)),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


if __name__ == "__main__":
    modes: dict[str, Any] = {"brewery": on_dask, "dataframe": in_dataframe}
    sys.exit(modes[sys.argv[1]](*sys.argv[2:]))
