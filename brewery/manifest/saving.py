"""Writes a copy as the manifests of a job. Passwords become placeholders, so the folder can be shared."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from brewery.declarations.template import without_placeholders
from brewery.errors import JobError, Place
from brewery.manifest.addresses import Endpoint, with_key
from brewery.manifest.copies import Copy
from brewery.manifest.placeholders import CREDENTIAL_KEY
from brewery.manifest.project import is_job
from brewery.storage.failures import trying_to

_PLACEHOLDER = re.compile(r"\$\{(?:ENV|SECRET):[\w.-]+\}|\{\{\s*env\s*:\s*[\w.-]+\s*\}\}")
_IN_URL = re.compile(
    r"(?P<before>://[^/:@\s]*:)(?P<password>[^/\s]+)(?=@)"
    r"|(?P<start>[?&](?P<name>[\w-]*(?:password|secret|token|key|sig|signature|credential))=)(?P<value>[^&#]+)",
    re.IGNORECASE,
)


def require_vacant(folder: Path) -> None:
    if is_job(folder) or any(folder.glob("transformations.y*ml")) or (folder.exists() and not folder.is_dir()):
        raise JobError("there is a job or a file here already", Place(str(folder)), "Save to a new folder.")


def save_copy(copy: Copy, folder: Path) -> list[str]:
    """Return the names of the secrets that the saved job needs."""
    names: list[str] = []
    pipeline: dict[str, Any] = {"from": "source", "to": "destination"}
    if rejects := copy.job.rejects:
        pipeline["rejects"] = rejects.model_dump(exclude_none=True) | {"table": _seen_from(folder, rejects.table)}
    steps = [("cast", {"mapping": copy.casts})] if copy.casts else []
    manifests: dict[str, Any] = {
        f"{each.side}s": {f"{each.side}s": {each.side: _hidden(_moved(each, folder), each.side, "", names)}}
        for each in (copy.source, copy.destination)
    }
    manifests["pipeline"] = {"pipeline": pipeline}
    manifests["transformations"] = {"steps": [{op: _literal(keys)} for op, keys in (*steps, *copy.steps)]}
    with trying_to("write", str(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        for name, manifest in manifests.items():
            text = yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True, width=120)
            (folder / f"{name}.yaml").write_text(text, encoding="utf-8")
    return names


def _moved(endpoint: Endpoint, folder: Path) -> dict[str, Any]:
    """The keys, with each relative path starting from the job's folder."""
    keys, connection = endpoint.keys, endpoint.keys.get("connection", {})
    for key in connection.keys() & {"path", "base_path", "ca_file"}:
        keys = with_key(keys, f"connection.{key}", _seen_from(folder, connection[key]))
    if endpoint.table and not endpoint.is_database and "base_path" not in connection:
        keys = with_key(keys, f"{endpoint.block}.table", _seen_from(folder, endpoint.table))
    return keys


def _seen_from(folder: Path, path: str) -> str:
    if path == "-" or "://" in path or path.startswith(("/", "~", "${", "{{")):
        return path
    return os.path.join(os.path.relpath(Path.cwd(), folder.resolve()), path).removeprefix("./")


def _hidden(value: Any, side: str, key: str, names: list[str]) -> Any:
    def secret(what: str, text: str) -> str:
        if _PLACEHOLDER.fullmatch(text):
            return text
        names.append(re.sub(r"\W", "_", f"{side}_{what}".upper()))
        return f"${{SECRET:{names[-1]}}}"

    def in_url(found: re.Match[str]) -> str:
        if found["before"]:
            return found["before"] + secret("password", found["password"])
        return found["start"] + secret(found["name"], found["value"])

    if isinstance(value, Mapping):
        return {name: _hidden(item, side, name, names) for name, item in value.items()}
    if re.fullmatch(CREDENTIAL_KEY, key) and value is not None:
        return secret(key, str(value))
    return _IN_URL.sub(in_url, value) if isinstance(value, str) and "://" in value else value


def _literal(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {without_placeholders(key): _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return without_placeholders(value) if isinstance(value, str) else value
