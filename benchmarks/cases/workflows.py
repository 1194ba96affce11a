"""What workflows and the history add to a job. The peer is Brewery itself, without them."""

from dataclasses import replace
from pathlib import Path

from benchmarks.case import Job, Manifests
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.data import ORDERS_40M
from benchmarks.interfaces import Brewery, Workflow


class ForEachFile(Workflow):
    def manifests(self, job: Job, output: Path) -> Manifests:
        manifests = super().manifests(job, output)
        manifests["workflow"]["steps"][0]["for_each"] = {"glob": job.table("main")}
        manifests["sources"]["main"]["extract"]["table"] = "{{ param:item }}"
        manifests["destinations"]["result"]["load"]["mode"] = "append"
        return manifests


def _history(setting: str) -> Brewery:
    return Brewery(environment={"BREWERY_HISTORY": setting})


CASES = [
    # The targets are differences of the medians, not ratios. This one is at most 10 ms.
    replace(
        ORDERS_JOB,
        name="history",
        inputs={"main": replace(ORDERS_40M, rows=100_000)},
        contenders={"brewery": _history("on"), "unrecorded": _history("off")},
        target=None,
    ),
    # Under 20 ms for each file, so under 20 s in all.
    replace(
        ORDERS_JOB,
        name="for-each",
        inputs={"main": replace(ORDERS_40M, rows=100_000, files=1000)},
        contenders={"workflow": ForEachFile(), "one-job": Brewery()},
        target=None,
    ),
]
