"""A benchmark case, and the job folder that it becomes. Knows nothing of timing or of any one contender."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import yaml

from benchmarks.formats import Input, Output, Types

Step = Mapping[str, Mapping[str, Any]]
Manifests = dict[str, Any]  # By the name of the file, which is also its one key.


class Contender(Protocol):
    def command(self, job: "Job", output: Path) -> list[str]:
        """Write any script that is needed, and return the command to time. It runs in the job folder."""


@dataclass(frozen=True)
class Cannot:
    """Stands in for a peer that cannot do a job."""

    reason: str


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Mapping[str, Input]  # By source id. The pipeline starts from the first.
    steps: Sequence[Step]
    contenders: Mapping[str, Contender | Cannot]  # Brewery first, and then its peers.
    target: float | None  # The least ratio of the fastest peer's time to Brewery's.
    output: Output = field(default_factory=Output)
    max_rejects: str | None = None  # The share of bad rows that may be set aside.
    modules: Mapping[str, str] = field(default_factory=dict)  # Python source to put beside the job, by module name.
    float_sums: Sequence[str] = ()  # Columns whose last digits depend, in the peers, on the order of additions.
    on_disk: bool = False  # Runs on a disk, where every contender syncs its output.
    schema: Types = field(default_factory=dict)  # The types of input columns that no step has to cast.
    ordered_by: Sequence[str] | None = None  # If given, rows that tie in these columns may come in any order.

    @property
    def main(self) -> str:
        return next(iter(self.inputs))

    @property
    def types(self) -> Types:
        """The schema that the peers get: the case's own, and what the steps cast."""
        casts = (step["cast"]["mapping"] for step in self.steps if "cast" in step)
        return {name: kind for types in (self.schema, *casts) for name, kind in types.items()}


@dataclass(frozen=True)
class Job:
    """A case laid out in a folder that `brewery run` accepts."""

    case: Case
    folder: Path
    input_folders: Mapping[str, Path]
    rows: int  # In the main input.

    @classmethod
    def create(cls, case: Case, root: Path, scale: float) -> "Job":
        folders = {name: source.generate(root, scale) for name, source in case.inputs.items()}
        job = cls(case, root / "jobs" / case.name, folders, case.inputs[case.main].row_count(scale))
        job.clear()
        job.write(job.manifests(job.output("brewery")), job.output("brewery"))
        return job

    def manifests(self, output: Path) -> Manifests:
        case = self.case
        rejects = {"rejects": {"table": f"{output}-rejects.csv", "max": case.max_rejects}} if case.max_rejects else {}
        return {
            "sources": {name: source.source(self.input_folders[name]) for name, source in case.inputs.items()},
            "transformations": {"steps": list(case.steps)},
            "destinations": {"result": case.output.destination(output)},
            "pipeline": {"from": case.main, "to": "result", **rejects},
        }

    def write(self, manifests: Manifests, output: Path) -> Path:
        """Return the folder that holds them: the job's own for `brewery`, and one inside it for any other contender."""
        folder = self.folder if output == self.output("brewery") else self.folder / contender_of(output)
        folder.mkdir(exist_ok=True)
        for name, content in manifests.items():
            text = yaml.safe_dump({name: content}, sort_keys=False, allow_unicode=True)
            (folder / f"{name}.yaml").write_text(text, encoding="utf-8")
        for name, code in self.case.modules.items():
            (folder / f"{name}.py").write_text(code, encoding="utf-8")
        return folder

    def table(self, source: str) -> str:
        return self.case.inputs[source].table(self.input_folders[source])

    def output(self, contender: str) -> Path:
        return self.folder / "out" / f"{contender}{self.case.output.suffix}"

    def clear(self) -> None:
        """Delete every output, and whatever else the contenders wrote beside them."""
        for contender in self.case.contenders:
            self.case.output.clear(self.output(contender))
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        (self.folder / "out").mkdir(parents=True)


def contender_of(output: Path) -> str:
    return output.name.partition(".")[0]
