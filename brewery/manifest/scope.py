"""The parameters, variables and secrets that placeholders name, and the pasting of their values."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from brewery.declarations.template import Pasted, Template
from brewery.errors import BreweryError, JobError, Place, did_you_mean
from brewery.manifest.document import YamlNode, node_of, read_text
from brewery.manifest.options import LoadOptions, RunStamp, Visibility
from brewery.manifest.parameters import read_parameters, untyped
from brewery.manifest.placeholders import CREDENTIAL_KEY, Placeholder, map_strings, split
from brewery.manifest.problems import Problems
from brewery.manifest.project import find_project, known_environments, personal_folder, settings_folders, shown_name
from brewery.manifest.secret_settings import read_secret_settings
from brewery.manifest.validation import REPORTED

_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")

LookUp = Callable[[str, str], YamlNode]


class Scope:
    """What placeholders can see from one folder. Errors in the files that it reads go to `problems`."""

    def __init__(self, folder: Path, options: LoadOptions, problems: Problems) -> None:
        folder = folder.resolve()
        self.project = find_project(folder)
        self.secrets: set[str] = set()
        """The secrets that have been pasted so far."""
        self.asked_params: set[str] = set()
        self.asked_of_run: set[str] = set()
        self.run: RunStamp | None = options.run or RunStamp(datetime.now(UTC))
        self.unset: set[str] = set()
        """The variables and secrets that were allowed to lack a value."""
        self._is_provisional, self._may_lack_variables = options.provisional, options.may_lack_variables
        self._settings = (self.project or folder) / ".hydra"

        above = self.project if options.in_workflow and self.project else folder.parent
        env_file = _named_file(options.env_file or os.environ.get("HYDRA_ENV_FILE"), "file of variables", problems)
        local = _read_variables(filter(None, [above / ".env", folder / ".env", env_file]), problems)
        local |= options.variables
        personal = personal_folder() / "env"
        self.variables = {**os.environ, **_read_variables([personal], problems), **local}
        self.env = options.env or self.variables.get("HYDRA_ENV") or None
        folders = settings_folders(folder, self.project)
        if self.env:
            self.variables |= _read_variables([Path(f"{personal}.{self.env}")], problems) | local
            self._check_env(self.env, folders, problems)

        named = options.secrets_file or self.variables.get("HYDRA_SECRETS_FILE")
        self._secrets_file = _named_file(named, "secrets file", problems)
        self._secret_settings = read_secret_settings(self._settings / "secrets.yaml", problems)
        self.secrets_visibility = options.secrets_visibility or self._visibility(problems)
        self._params = read_parameters(folders, self.env, options.params, problems, required=not options.provisional)

    @property
    def params(self) -> dict[str, Any]:
        return {name: node.plain() for name, node in self._params.items()}

    def during(self, run: RunStamp | None) -> Scope:
        """The same scope in another run, or with None before any run."""
        scope = copy(self)
        scope.run = run
        return scope

    def substitute(self, node: YamlNode, problems: Problems, *, provisional: bool = False) -> YamlNode:
        """If `provisional`, a placeholder may lack a value, but a mistaken one is still a problem."""
        is_lenient = provisional or self._is_provisional
        return substitute(node, self._look_up_leniently if is_lenient else self.look_up, problems)

    def look_up(self, kind: str, name: str) -> YamlNode:
        """The value of one placeholder. `kind` is the word before its colon."""
        if kind == "param":
            self.asked_params.add(name)
            return self.param(name, {})
        if kind == "step":
            hint = "In the workflow, keep the result with set_param; then use {{ param:NAME }} here."
            raise JobError("only a workflow's steps can use the results of steps", hint=hint)
        if kind == "run":
            return self._of_run(name)
        if kind == "SECRET":
            return self._secret(name)
        if name in self.variables:
            return untyped(self.variables[name])
        if kind == "ENV":
            return self._lacking("variable", name, "Set it in the shell, or in the job's .env file.")
        return node_of(None, Place())

    def param(self, name: str, overrides: Mapping[str, YamlNode]) -> YamlNode:
        """The value of a parameter. `name` may be a path into a mapping or a list, such as `row.city`."""
        params = {**self._params, **overrides}
        first, *path = name.split(".")
        if found := params.get(name) or (first in params and part_of(params[first], path)):
            return found
        hint = f"Pass -P {name}=VALUE, or give it a default in parameters.yaml."
        nearest = f"{did_you_mean(name, params)} " if params else ""
        raise JobError(f"parameter {name!r} has no value", hint=nearest + hint)

    def all_stored_secrets(self) -> set[str]:
        """The values in the secrets files of every environment, whether or not a placeholder names them."""
        files = {*self._settings.glob("secrets*"), self._secrets_file} - {self._settings / "secrets.yaml"}
        return {value for file in files if file for value in _read_variables([file], Problems()).values()}

    def _look_up_leniently(self, kind: str, name: str) -> YamlNode:
        with Problems().caught():
            return self.look_up(kind, name)
        return YamlNode(REPORTED, Place())

    def _of_run(self, name: str) -> YamlNode:
        self.asked_of_run.add(name)
        if self.run is None:
            hint = "Use it in a step's `params`, `job`, `when` or `for_each`, or in a job."
            raise JobError("this key is read before there is a run", hint=hint)
        if name in (values := self.run.placeholders()):
            return node_of(values[name], Place())
        if name in RunStamp._fields:
            raise JobError(f"only a workflow's `on_failure` steps have a run's {name!r}")
        raise JobError(f"a run has no {name!r}", hint=did_you_mean(name, values))

    def _secret(self, name: str) -> YamlNode:
        variable = re.sub(r"[.-]", "_", name.upper())
        value = self.variables.get(variable, self.variables.get(name))
        if value is None:
            value = self._stored_secrets.get(name, self._stored_secrets.get(variable))
        if value is None:
            value = self._encrypted_secrets.get(name, self._encrypted_secrets.get(variable))
        if value is None:
            file = shown_name(self._secrets_file or self._settings / "secrets")
            return self._lacking("secret", name, f"Set the variable {variable}, or add it to {file}.")
        self.secrets.add(value)
        return YamlNode(value, Place(), value, secret=True)

    def _lacking(self, kind: str, name: str, hint: str) -> YamlNode:
        if not self._may_lack_variables:
            raise JobError(f"{kind} {name!r} is not set", hint=hint)
        self.unset.add(name)
        return YamlNode(REPORTED, Place())

    @cached_property
    def _stored_secrets(self) -> dict[str, str]:
        problems = Problems()
        files = [self._settings / "secrets", *([self._settings / f"secrets.{self.env}"] if self.env else [])]
        secrets = _read_variables([self._secrets_file] if self._secrets_file else files, problems)
        problems.raise_any()
        return secrets

    @cached_property
    def _encrypted_secrets(self) -> dict[str, str]:
        try:
            return self._secret_settings.decrypted(self._settings.parent, self.env, self.variables)
        except BreweryError:
            if self._may_lack_variables:
                return {}
            raise

    def _visibility(self, problems: Problems) -> Visibility:
        given = self.variables.get("HYDRA_SECRETS_VISIBILITY") or self._secret_settings.visibility
        choices: tuple[Visibility, ...] = get_args(Visibility)
        if given not in choices:
            problems.add(f"HYDRA_SECRETS_VISIBILITY cannot be {given!r}", hint=did_you_mean(given, choices))
        return next((choice for choice in choices if choice == given), "masked")

    def _check_env(self, env: str, folders: list[Path], problems: Problems) -> None:
        """A misspelled environment would otherwise run the job with its defaults."""
        known = known_environments(folders, self._settings.parent)
        if env not in known:
            hint = did_you_mean(env, sorted(known)) if known else None
            problems.add(f"unknown environment {env!r}: there is no environments/{env}.yaml", hint=hint)


def substitute(node: YamlNode, look_up: LookUp, problems: Problems) -> YamlNode:
    """Fill in the placeholders of every string value, in one pass, so that pasted text is never scanned."""
    return map_strings(node, lambda text, key: _filled(text, split(text.value, key), look_up, problems), problems, "")


def _filled(node: YamlNode, parts: list[str | Placeholder], look_up: LookUp, problems: Problems) -> YamlNode:
    found = {part: YamlNode(REPORTED, node.place) for part in parts if isinstance(part, Placeholder)}
    for placeholder in found:
        with problems.caught(node.place):
            found[placeholder] = look_up(*placeholder)
    if any(value.value is REPORTED for value in found.values()):
        return YamlNode(REPORTED, node.place)
    if len(parts) == 1:
        (part,) = parts
        return node._replace(value=part, text=part) if isinstance(part, str) else _pasted_whole(found[part], node.place)
    pasted = {placeholder: Pasted(value.plain(), value.as_text()) for placeholder, value in found.items()}
    text = Template(part if isinstance(part, str) else pasted[part] for part in parts)
    return YamlNode(str(text), node.place, str(text), text, secret=any(value.secret for value in found.values()))


def credentials_in(node: YamlNode) -> Iterator[str]:
    """Find the passwords in a node, so that they are masked even if they did not come from a secret."""
    for key, child in node.entries():
        if child.text and child.value is not None:
            yield from [child.text] if re.fullmatch(CREDENTIAL_KEY, key) else _URL_PASSWORD.findall(child.text)


def part_of(node: YamlNode, path: Iterable[str]) -> YamlNode | None:
    """Follow keys and indexes into a value."""
    for key in path:
        if isinstance(node.value, list) and key.isdecimal() and int(key[:18]) < len(node.value):
            node = node.value[int(key)]
        elif node.value is not REPORTED:
            if (child := node.get(key)) is None:
                return None
            node = child
    return node


def _pasted_whole(node: YamlNode, place: Place) -> YamlNode:
    """Mark a value, and all within it, as pasted."""
    value = node.value
    if isinstance(value, dict):
        value = {key: _pasted_whole(child, place) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_pasted_whole(child, place) for child in value]
    return node._replace(value=value, place=place, template=Template([Pasted(node.plain(), node.as_text())]))


def _named_file(name: Path | str | None, kind: str, problems: Problems) -> Path | None:
    """Report a file that the user named but that does not exist. Only the default files are optional."""
    path = Path(os.path.expanduser(name)) if name else None
    if path and not os.path.exists(path):
        problems.add(f"no such {kind}", Place(str(path)))
    return path


def _read_variables(paths: Iterable[Path], problems: Problems) -> dict[str, str]:
    """Read those files of `KEY=value` lines that exist. Later files win."""
    variables = {}
    for path in paths:
        if not os.path.exists(path) or os.path.isdir(path):  # `.env` is also a usual name for a virtualenv.
            continue
        from dotenv.parser import parse_stream

        name = shown_name(path)
        with problems.caught():
            text = read_text(path, name)
            for key, value, original, is_wrong in parse_stream(io.StringIO(text, newline=None)):
                if is_wrong:
                    blank_lines = original.string.removesuffix(original.string.lstrip()).count("\n")
                    problems.add("expected KEY=value", Place(name, original.line + blank_lines), "Check its quotes.")
                elif key is not None and value is not None:
                    variables[key] = value
    return variables
