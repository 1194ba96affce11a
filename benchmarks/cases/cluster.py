"""The orders job on clusters other than that of `--via remote`. Dask's times include starting its workers."""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.case import Job, Manifests
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.interfaces import Brewery, Remote

LAUNCHER = [sys.executable, "-P", str(Path(__file__).parents[1] / "dask_cluster.py")]


class Blind(Remote):
    """The brewers cannot see the input, and so are sent its bytes."""

    def manifests(self, job: Job, output: Path) -> Manifests:
        link = job.folder / "input"
        link.unlink(missing_ok=True)
        link.symlink_to(job.input_folders["main"])
        # The brewers work in another folder, so for them this path leads nowhere.
        source = job.case.inputs["main"].source(Path("/proc/self/cwd/input"))
        return {**job.manifests(output), "sources": {"main": source}}


class OnDask:
    def command(self, job: Job, output: Path) -> list[str]:
        return [*LAUNCHER, "brewery", *Brewery().command(job, output)]


class DaskDataFrame:
    def command(self, job: Job, output: Path) -> list[str]:
        return [*LAUNCHER, "dataframe", job.table("main"), str(output)]


CASES = [
    replace(ORDERS_JOB, name="tcp-blind", contenders={"remote": Blind(), "local": Brewery()}, target=None),
    replace(ORDERS_JOB, name="dask", contenders={"brewery": OnDask(), "dataframe": DaskDataFrame()}, target=None),
]
