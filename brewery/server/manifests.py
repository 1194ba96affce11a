"""What the files of a workflow or a job say, found without loading them, so that it is known even if they are broken.

Placeholders are found in the text. Keys are found in the parsed YAML, or in the text if that does not parse.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from glob import escape, glob
from pathlib import Path

from brewery.errors import NOWHERE, BreweryError
from brewery.manifest.document import YamlNode, read_documents, read_text
from brewery.manifest.options import LoadOptions
from brewery.manifest.parameter_names import names_read
from brewery.manifest.problems import Problems
from brewery.manifest.project import environment_names, find_project, settings_folders
from brewery.manifest.scope import Scope, credentials_in
from brewery.manifest.sections import KEYS
from brewery.manifest.validation import REPORTED
from brewery.workflow.actions import SETTERS
from brewery.workflow.history.recorder import secret_params

Stamp = tuple[tuple[int, int] | None, ...]

_CONNECTOR_KEYS = ("sources", "destinations", "right", "to")
_ENTRY = re.compile(r"""(?m)([\w-]+)["']?:[ \t]+(?:"([^"\n]*)|'([^'\n]*)|((?:\$\{[^}\n]*\}|[^\s,{}\[\]])+))""")
_ANY_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\$\{.*?\}")
_SECRET = re.compile(r"\$\{SECRET:([\w.-]+)")
_PASTED_PARAMETER = re.compile(r"\{\{\s*param\s*:\s*([\w.-]+)")


class Manifests:
    """A workflow's file, or the files of a job's folder, as they are now."""

    def __init__(self, path: Path) -> None:
        self.is_workflow = not os.path.isdir(path)
        self.folder = path.parent if self.is_workflow else path
        self.settings = settings_folders(self.folder, find_project(self.folder))
        """The folders that its parameters and environments come from."""
        self._files = [path] if self.is_workflow else [file for stem in KEYS for file in _either(path, stem)]

    @cached_property
    def jobs(self) -> list[Manifests]:
        """The jobs that a workflow's steps name. A placeholder in a job's path stands for any name."""
        paths = [os.path.expanduser(text) for text in self.values_of("job") if self.is_workflow and "\0" not in text]
        patterns = {"*".join(map(escape, _ANY_PLACEHOLDER.split(path))) for path in paths}
        found = {(self.folder / match).resolve() for each in patterns for match in glob(each, root_dir=self.folder)}
        return [Manifests(folder) for folder in sorted(found) if os.path.isdir(folder)]

    @cached_property
    def environments(self) -> list[str]:
        return sorted(environment_names(self.settings))

    def may_have(self, key: str) -> bool:
        """Whether this key occurs anywhere, or a file is too broken to tell."""
        is_broken = any(self._documents[file] is None for file in self._texts)
        return is_broken or any(name == key for root in self._roots() for name, _ in root.entries())

    def values_of(self, key: str) -> list[str]:
        """The text of this key, wherever it occurs."""
        return [node.text for root in self._roots() for name, node in root.entries() if name == key and node.text]

    def pasted_parameters(self) -> list[str]:
        return list(dict.fromkeys(_PASTED_PARAMETER.findall(self._text)))

    def set_parameters(self) -> set[str]:
        """The names that a workflow's steps set. One that has no `name` among its `params` sets its own."""
        lists = (node.value for root in self._roots() for key, node in root.entries() if key == "steps")
        steps = (step for each in lists if isinstance(each, list) for step in each)
        setters = (step for step in steps if (action := step.get("action")) and action.text in SETTERS)
        names = ((step.get("params") or step).get("name") or step.get("name") for step in setters)
        return {name.as_text() for name in names if name}

    def mentioned_parameters(self) -> set[str]:
        """The names in placeholders, and those that scripts read, such as `$day` or `params["day"]`."""
        return {*self.pasted_parameters(), *names_read(self._text)}

    def scope(self, options: LoadOptions) -> Scope:
        in_workflow = options.in_workflow or self.is_workflow
        return Scope(self.folder, replace(options, in_workflow=in_workflow, provisional=True), Problems())

    def webhook_secrets(self, scope: Scope) -> set[str]:
        filled = (scope.substitute(_text_node(text), Problems()) for text in self.values_of("secret"))
        return {node.text for node in filled if node.text}

    def secrets(self, options: LoadOptions) -> set[str]:
        """Every secret and password that it could use, in any environment, alone or in a workflow."""
        found: set[str] = set()
        for env in {options.env, *self.environments}:
            for in_workflow in {True, self.is_workflow}:
                scope = self.scope(replace(options, env=env, in_workflow=in_workflow))
                for name in _SECRET.findall(self._text):
                    with suppress(BreweryError):
                        scope.look_up("SECRET", name)
                for node in self._with_credentials():
                    found.update(credentials_in(scope.substitute(node, Problems())))
                given = {name: value for name, value in scope.params.items() if value is not REPORTED}
                found.update(scope.secrets, scope.all_stored_secrets(), secret_params(given))
                found.update(self.webhook_secrets(scope) if self.is_workflow else ())
        return found

    def stamp(self) -> Stamp:
        """A value that changes when any file that it is loaded from does, those of its jobs included."""
        settings = [
            file
            for folder in self.settings
            for file in (*_either(folder, "parameters"), folder / ".env", *folder.glob("environments/*"))
        ]
        own = map(_stamp, [*self._files, *settings, self.settings[-1] / ".hydra" / "secrets"])
        return (*own, *(part for job in self.jobs for part in job.stamp()))

    @cached_property
    def _texts(self) -> dict[Path, str]:
        texts = {}
        for file in self._files:
            with suppress(BreweryError):
                texts[file] = read_text(file, file.name)
        return texts

    @property
    def _text(self) -> str:
        return "\n".join(self._texts.values())

    @cached_property
    def _documents(self) -> dict[Path, list[YamlNode] | None]:
        return {file: read_documents(file, file.name, Problems()) for file in self._files}

    def _roots(self) -> Iterator[YamlNode]:
        for file, documents in self._documents.items():
            yield from self._loose_entries(file) if documents is None else documents

    def _with_credentials(self) -> Iterator[YamlNode]:
        """The parts that may hold a login. In a job's steps, a key such as `password` is the name of a column."""
        if self.is_workflow:
            yield from self._roots()
            return
        for file, documents in self._documents.items():
            if documents is None and file.stem != "transformations":
                yield from self._loose_entries(file)
            yield from (node for root in documents or () for key, node in root.entries() if key in _CONNECTOR_KEYS)

    def _loose_entries(self, file: Path) -> Iterator[YamlNode]:
        for entry in _ENTRY.finditer(self._texts.get(file, "")):
            yield YamlNode({entry[1]: _text_node(entry[2] or entry[3] or entry[4] or "")}, NOWHERE)


def _text_node(text: str) -> YamlNode:
    return YamlNode(text, NOWHERE, text)


def _either(folder: Path, stem: str) -> list[Path]:
    return [folder / f"{stem}.yaml", folder / f"{stem}.yml"]


def _stamp(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = file.stat()
        return status.st_ctime_ns, status.st_size
    return None
