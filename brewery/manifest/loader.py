"""Builds a `Job` from the sections of its manifests, and goes on after each error to find the next."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.base import Destination, Folders, Source
from brewery.declarations.model import Model
from brewery.errors import JobError, JobErrors, Place, did_you_mean, shorten
from brewery.manifest.document import YamlNode
from brewery.manifest.options import LoadOptions
from brewery.manifest.parameter_names import names_declared, names_read, refuse_unknown
from brewery.manifest.problems import Problems
from brewery.manifest.scope import Scope, credentials_in
from brewery.manifest.sections import read_sections
from brewery.manifest.validation import REPORTED, describe, validate
from brewery.plan.job import Job, PlacedStep, Rejects
from brewery.plan.outputs import shared_targets
from brewery.steps import STEPS

C = TypeVar("C", Source, Destination)

_HYDRA_CONNECTORS = ("sqlserver", "mssql", "snowflake", "postgresql_cdc")
"""Hydra's connector types that Brewery does not support."""


class PipelineSection(Model):
    """Which source flows into which destination."""

    source: str = Field(alias="from", description="The id of the main source.")
    to: str = Field(description="The id of the destination.")
    name: str | None = Field(None, description="The job's name; by default, that of its folder.")
    transformations: Any = Field(None, description="Accepted; has no effect. Steps go in transformations.yaml.")
    rejects: Rejects | None = None


class Transformations(Model):
    steps: list[Any] | None = None
    engine: Literal["auto", "pandas", "duckdb"] = Field("auto", description="Accepted; has no effect.")


class JobLoader:
    def __init__(self, folder: Path, options: LoadOptions) -> None:
        if not os.path.isdir(folder):
            hint = "Give the folder that holds pipeline.yaml."
            reason = "not a folder" if os.path.exists(folder) else "no such folder"
            raise JobErrors([JobError(reason, Place(str(folder)), hint)])
        self._folder = folder.resolve()
        self._options = options
        self._problems = Problems()
        self._scope = Scope(self._folder, options, self._problems)
        self._folders = Folders(self._folder, self._scope.project)
        self._sections = read_sections(self._folder, options, self._problems)
        self._declared = {section: self._entries(section) for section in ("sources", "destinations")}
        self._used: dict[tuple[str, str], Any] = {}
        self.job: Job | None = None
        """After `check`: the job, if all its values are known."""
        self.operations: list[str] = []
        self._steps_are_known = True

    @property
    def uses_run_id(self) -> bool:
        """Whether what has been read so far holds `{{ run:id }}`."""
        return "id" in self._scope.asked_of_run

    def load(self) -> Job:
        job = self._read()
        assert job
        return job

    def check(self) -> Scope:
        """Check the job as `load` does, allowing for values that are not known yet. Return the scope that it used."""
        self.job = self._read()
        return self._scope

    def ids(self, section: str) -> list[str]:
        """The ids declared under `sources` or `destinations`."""
        return list(self._declared[section])

    def connector(self, section: str, name: str) -> Source | Destination:
        """Load only one of those."""
        registry: Mapping[str, Any] = SOURCES if section == "sources" else DESTINATIONS
        self._problems.errors.clear()  # The job's other files do not matter here.
        found: Source | Destination | None = self._named(section, registry, YamlNode(name, Place(), name))
        self._problems.raise_any(self._scope.secrets)
        assert found
        return found

    def _read(self) -> Job | None:
        step_nodes = self._step_nodes()
        steps = [self._step(node) for node in step_nodes]
        self.operations = [op for node in step_nodes if isinstance(node.value, dict) for op in node.value]
        pipeline = source = destination = None
        if node := self._sections.get("pipeline"):
            node = self._scope.substitute(node, self._problems)
            pipeline = validate(PipelineSection, node, "pipeline", self._problems)
            source = self._named("sources", SOURCES, node.get("from"))
            destination = self._named("destinations", DESTINATIONS, node.get("to"))
            self._check_unread_steps(node.get("transformations"), step_nodes)
            if self._options.reversible:
                self._check_reversible(node, step_nodes)
            if pipeline and destination:
                self._check_targets(pipeline, (destination, node.place), filter(None, steps))
        self._check_unused("sources", SOURCES)
        self._check_unused("destinations", DESTINATIONS)

        self._problems.raise_any(self._scope.secrets)
        if self._options.params and not (self._options.in_workflow or self._options.provisional):
            self._check_params()
        if not (pipeline and source and destination and all(steps) and self._steps_are_known):
            return None
        return Job(
            name=pipeline.name or self._folder.name,
            source=source,
            steps=tuple(filter(None, steps)),
            destination=destination,
            folders=self._folders,
            rejects=pipeline.rejects,
            params=self._scope.params,
            secrets=frozenset(self._scope.secrets),
            run_time=self._options.run.time if self._options.run else None,
        )

    def _check_params(self) -> None:
        """A workflow gives all its parameters to each job, so only a job that runs alone can tell a misspelt one."""
        declared = set(names_declared(self._folder, self._scope))
        texts = (node.text or "" for _, node in YamlNode(self._sections, Place()).entries())
        read = {name for text in texts for name in names_read(text)}
        with self._problems.caught():
            refuse_unknown(self._options.params, self._scope.asked_params | (read & declared), declared | read)
        self._problems.raise_any(self._scope.secrets)

    # Sources and destinations.

    def _entries(self, section: str) -> dict[str, YamlNode]:
        node = self._sections.get(section)
        if node and isinstance(node.value, dict) and node.value:
            return node.value
        if node:
            self._problems.add(f"{section} must map at least one id to its declaration", node.place)
        return {}

    def _named(self, section: str, registry: Mapping[str, type[C]], reference: YamlNode | None) -> C | None:
        """The source or destination whose id a node holds."""
        declared = self._declared[section]
        if not declared or reference is None or reference.text is None:
            return None  # Already reported.
        name = reference.text
        if name not in declared:
            message = f"no {section.removesuffix('s')} has the id {describe(reference)}"
            self._problems.add(message, reference.place, did_you_mean(name, declared))
            return None
        if (section, name) not in self._used:
            node = self._scope.substitute(declared[name], self._problems)
            self._used[section, name] = self._connector(registry, node, f"{section}.{name}")
        connector: C | None = self._used[section, name]
        return connector

    def _check_unused(self, section: str, registry: Mapping[str, type[C]]) -> None:
        for name, node in self._declared[section].items():
            if (section, name) not in self._used:
                unresolved = self._problems if self._options.strict else Problems()
                self._connector(registry, self._scope.substitute(node, unresolved), f"{section}.{name}")

    def _check_reversible(self, pipeline: YamlNode, steps: list[YamlNode]) -> None:
        from brewery.manifest.reversible import irreversible_parts

        def end(section: str, key: str) -> YamlNode:
            reference = pipeline.get(key) or pipeline
            node = self._declared[section].get(reference.text or "", YamlNode(None, reference.place))
            return self._scope.substitute(node, Problems())

        self._problems.extend(irreversible_parts(pipeline, end("sources", "from"), end("destinations", "to"), steps))

    def _check_targets(
        self, pipeline: PipelineSection, main: tuple[Destination, Place], steps: Iterable[PlacedStep]
    ) -> None:
        outputs = [main, *((each, place) for step, place in steps for each in step.destinations())]
        with self._problems.caught():
            self._problems.extend(shared_targets(outputs, pipeline.rejects, self._folders))

    def _connector(self, registry: Mapping[str, type[C]], node: YamlNode, label: str) -> C | None:
        self._scope.secrets.update(credentials_in(node))
        kind = node.get("type")
        if node.value is REPORTED or (kind and kind.value is REPORTED):
            return None
        if kind is None or not kind.text:
            self._problems.add(f"{label} needs the key 'type'", node.place, did_you_mean("", registry))
            return None
        name = kind.text.lower()
        if name in registry:
            lowered = node.with_entry("type", YamlNode(name, kind.place, name))
            return validate(registry[name], lowered, label, self._problems)
        role = "source" if registry is SOURCES else "destination"
        if name in _HYDRA_CONNECTORS:
            message = f"Brewery does not support Hydra's {role} type {name!r}"
            self._problems.add(message, kind.place, did_you_mean("", registry))
        else:
            self._problems.add(f"unknown {role} type {describe(kind)}", kind.place, did_you_mean(name, registry))
        return None

    # Steps.

    def _step_nodes(self) -> list[YamlNode]:
        top = {key: self._sections[key] for key in ("steps", "engine") if key in self._sections}
        blocks = {"file": YamlNode(top, Place())} if top else {}
        if nested := self._sections.get("transformations"):
            blocks["transformations"] = nested
        found: list[YamlNode] = []
        for label, block in blocks.items():
            block = self._scope.substitute(block, self._problems)
            if isinstance(block.value, list):
                self._problems.add("the list of steps must be under the key `steps`", block.place)
                continue
            self._steps_are_known &= validate(Transformations, block, label, self._problems) is not None
            if (steps := block.get("steps")) and isinstance(steps.value, list):
                if found and steps.value:
                    self._problems.add("steps are listed both here and at the top", steps.place, "Keep one list.")
                found += steps.value
        return found

    def _step(self, node: YamlNode) -> PlacedStep | None:
        if node.value is REPORTED:
            return None
        if not isinstance(node.value, dict) or len(node.value) != 1:
            found = ", ".join(map(shorten, node.value)) if isinstance(node.value, dict) else describe(node)
            hint = "Start each step with `- operation:`, and indent its parameters further than the operation."
            self._problems.add(f"a step must have one key, its operation; found {found or 'none'}", node.place, hint)
            return None
        ((op, body),) = node.value.items()
        if op not in STEPS:
            self._problems.add(f"unknown step {shorten(op)}", body.place, did_you_mean(op, STEPS))
            return None
        model = STEPS[op]
        for key, field in model.model_fields.items():
            if (key == "right" or field.annotation is Destination) and (given := body.get(key)):
                body = body.with_entry(key, YamlNode(self._referred(given, op, key) or REPORTED, given.place))
        step = validate(model, body, op, self._problems)
        if step is None:
            return None
        if self._options.strict:
            from brewery.expr import check_syntax

            for text in step.expressions().values():
                with self._problems.caught((body.get("expr") or body.get("where") or body).place):
                    check_syntax(text)
        return PlacedStep(step, body.place)

    def _referred(self, node: YamlNode, op: str, key: str) -> Source | Destination | None:
        """The second source or the destination of a step, by its id or its declaration."""
        section = "sources" if key == "right" else "destinations"
        registry: Mapping[str, Any] = SOURCES if key == "right" else DESTINATIONS
        if node.text is None:
            return self._connector(registry, node, f"{op}.{key}")
        return self._named(section, registry, node)

    def _check_unread_steps(self, node: YamlNode | None, steps: list[YamlNode]) -> None:
        """`pipeline.transformations` has no effect, which is harmless only while it agrees with what runs."""
        if node is None or not node.value or node.value is REPORTED or self._options.transformations:
            return
        items = node.value if isinstance(node.value, list) else [node]
        read = {Path(step.place.file or "").resolve() for step in steps}
        named = [self._folder / item.text for item in items if item.text]
        holds_steps = any(item.text is None for item in items) and any(
            key == "steps" or key in STEPS for key, _ in node.entries()
        )
        names_other_file = any(os.path.isfile(path) and path.resolve() not in read for path in named)
        # Naming the usual file is harmless even if that file lists no steps.
        names_usual_file = len(named) == 1 and named[0].stem == "transformations" and named[0].parent == self._folder
        if names_usual_file and any(self._folder.glob("transformations.y*ml")):
            return
        if holds_steps or names_other_file or not steps:
            hint = "Put them in transformations.yaml or pass their file with -t; or remove this key."
            self._problems.add("the steps in pipeline.transformations would not run", node.place, hint)
