"""The orders job on remote brewers that share no disk with the coordinator."""

from dataclasses import replace
from pathlib import Path

from benchmarks.case import Job, Manifests
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.interfaces import Brewery, Remote


class Blind(Remote):
    """The brewers cannot see the input, and so are sent its bytes."""

    def manifests(self, job: Job, output: Path) -> Manifests:
        link = job.folder / "input"
        link.unlink(missing_ok=True)
        link.symlink_to(job.input_folders["main"])
        # The brewers work in another folder, so for them this path leads nowhere.
        source = job.case.inputs["main"].source(Path("/proc/self/cwd/input"))
        return {**job.manifests(output), "sources": {"main": source}}


CASES = [replace(ORDERS_JOB, name="tcp-blind", contenders={"remote": Blind(), "local": Brewery()}, target=None)]
