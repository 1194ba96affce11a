"""What `workflows/thread.yaml` declares: the stages in which a project's workflows run, their fallbacks, and loops."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field

from brewery.declarations.model import Model, SomeNames
from brewery.errors import JobError, Place, did_you_mean
from brewery.manifest.document import YamlNode, read_document
from brewery.manifest.problems import Problems
from brewery.manifest.project import find_yaml, shown_name
from brewery.manifest.validation import validate
from brewery.workflow.model import Name, Seconds
from brewery.workflow.project import workflow_files


class Fallback(Model):
    use: SomeNames = Field(description="Workflows outside the thread, tried in turn.")
    when: str | None = Field(None, description="If this holds before the workflow starts, it is replaced.")
    on_failure: bool = Field(False, description="Also replace it if it fails without having loaded anything.")
    on_probe_error: Literal["keep", "replace"] = "keep"


class ThreadEntry(Model):
    name: Name
    active: bool = True
    delay_before: Seconds = 0
    timeout: Annotated[Seconds, Field(gt=0)] | None = None
    fallback: Fallback | None = None

    @property
    def replacements(self) -> list[str]:
        return list(dict.fromkeys(self.fallback.use)) if self.fallback else []


def _as_entry(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class ProjectStage(Model):
    mode: Literal["sequential", "parallel"] = "sequential"
    delay_after: Seconds = 0
    workflows: list[Annotated[ThreadEntry, BeforeValidator(_as_entry, json_schema_input_type=ThreadEntry | str)]]


class Loop(Model):
    last: Name = Field(alias="from", description="The workflow after which the thread goes back.")
    first: Name = Field(alias="to", description="The workflow that it goes back to.")
    times: int = Field(ge=1, le=1000, description="All passes, the first included.")
    delay: Seconds = Field(0, description="The wait before each pass but the first.")


class _ThreadFile(Model):
    version: str | None = None
    thread: Annotated[list[ProjectStage], Field(min_length=1)]
    loops: list[Loop] | None = None


class Wave(NamedTuple):
    """Entries that start together: a parallel stage, or one entry of a sequential stage."""

    entries: Sequence[ThreadEntry]
    pass_number: int = 1
    delay_before: float = 0
    delay_after: float = 0


class Thread(NamedTuple):
    waves: Sequence[Wave]
    """In the order in which they run. A loop's waves are listed once for each pass."""
    conditions: dict[str, YamlNode]
    """The `when` of each fallback, by the name of its entry."""

    @classmethod
    def of(cls, names: Collection[str]) -> Self:
        return cls([Wave([ThreadEntry(name=name)]) for name in dict.fromkeys(names)], {})

    @property
    def active(self) -> dict[str, ThreadEntry]:
        return {entry.name: entry for wave in self.waves for entry in wave.entries if entry.active}


def read_thread(project: Path) -> Thread:
    """Without `thread.yaml`, every workflow runs, in name order."""
    files = workflow_files(project)
    if (file := find_yaml(project / "workflows", "thread")) is None:
        if not files:
            raise JobError("the project has no workflow", Place(shown_name(project / "workflows")), "Add one there.")
        return Thread.of(files)

    problems = Problems()
    root = read_document(file, shown_name(file), problems) or YamlNode({}, Place(shown_name(file)))
    problems.raise_any()
    declared = validate(_ThreadFile, root, "the file", problems)
    problems.raise_any()
    assert declared
    entries = [entry for stage in declared.thread for entry in stage.workflows]
    nodes = [node for stage in root.value["thread"].value for node in stage.value["workflows"].value]
    _check_names(list(zip(entries, nodes, strict=True)), files, problems)

    waves = [wave for stage in declared.thread for wave in _waves_of(stage)]
    loops: dict[range, Loop] = {}
    for position, loop in enumerate(declared.loops or ()):
        with problems.caught(root.value["loops"].value[position].place):
            loops[_span_of(loop, waves, loops)] = loop
    problems.raise_any()
    conditions = {
        entry.name: node.value["fallback"].value["when"]
        for entry, node in zip(entries, nodes, strict=True)
        if entry.active and entry.fallback and entry.fallback.when
    }
    return Thread(_unrolled(waves, loops), conditions)


def _check_names(entries: Sequence[tuple[ThreadEntry, YamlNode]], files: Collection[str], problems: Problems) -> None:
    names = [entry.name for entry, _ in entries]
    for position, (entry, node) in enumerate(entries):
        if entry.name in names[:position]:
            problems.add(f"the workflow {entry.name!r} is in the thread twice", node.place)
        for name in (entry.name, *entry.replacements) if entry.active else ():
            if name not in files:
                problems.add(f"there is no workflow {name!r}", node.place, did_you_mean(name, files))
        for name in entry.replacements:
            if name in names:
                problems.add(f"the workflow {name!r} is in the thread, so it cannot be a fallback", node.place)


def _waves_of(stage: ProjectStage) -> Iterator[Wave]:
    is_split = stage.mode == "sequential" and stage.workflows
    *earlier, last = [[entry] for entry in stage.workflows] if is_split else [stage.workflows]
    yield from map(Wave, earlier)
    yield Wave(last, delay_after=stage.delay_after)


def _span_of(loop: Loop, waves: Sequence[Wave], others: Collection[range]) -> range:
    positions = {entry.name: position for position, wave in enumerate(waves) for entry in wave.entries}
    for name in (loop.first, loop.last):
        if name not in positions:
            raise JobError(f"the loop names {name!r}, which is not in the thread", hint=did_you_mean(name, positions))
    span = range(positions[loop.first], positions[loop.last] + 1)
    if not span:
        hint = "`from` is the last workflow to repeat, and `to` the first."
        raise JobError(f"a loop goes back, but {loop.first!r} comes after {loop.last!r}", hint=hint)
    if any(position in other for other in others for position in span):
        raise JobError("this loop overlaps another")
    return span


def _unrolled(waves: Sequence[Wave], loops: dict[range, Loop]) -> list[Wave]:
    unrolled = list(waves)
    for span in sorted(loops, key=lambda span: span.start, reverse=True):  # Inserting then moves no other span.
        unrolled[span.stop : span.stop] = [
            waves[position]._replace(pass_number=number, delay_before=loops[span].delay * (position == span.start))
            for number in range(2, loops[span].times + 1)
            for position in span
        ]
    return unrolled
