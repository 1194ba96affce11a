"""Finds a job's four manifests, and sorts their top-level keys into sections.

A section usually has a file to itself, but any of the files may hold any section, with or without `---` between.
"""

from __future__ import annotations

import os
from pathlib import Path

from brewery.errors import Place, did_you_mean, shorten
from brewery.manifest.document import YamlNode, read_documents
from brewery.manifest.options import LoadOptions
from brewery.manifest.problems import Problems
from brewery.manifest.project import find_yaml, shown_name

KEYS = {
    "sources": ("sources",),
    "destinations": ("destinations",),
    "pipeline": ("pipeline",),
    "transformations": ("steps", "transformations", "engine"),
}
"""The top-level keys that belong to each manifest."""

_MANIFEST_OF = {key: manifest for manifest, keys in KEYS.items() for key in keys}
_NEAR_MISSES = {
    stem + suffix
    for stem in ("transformations", "transformation", "transforms", "transform", "steps")
    for suffix in (".yaml", ".yml", ".yaml.txt")
}


def read_sections(folder: Path, options: LoadOptions, problems: Problems) -> dict[str, YamlNode]:
    """Return each top-level key of the job's manifests with its value."""
    sections: dict[str, YamlNode] = {}
    paths: dict[str, Path | None] = {}
    with_errors = set()
    for manifest in KEYS:
        errors_before = len(problems.errors)
        with problems.caught():
            swapped = getattr(options, manifest)
            paths[manifest] = path = folder / swapped if swapped else find_yaml(folder, manifest)
            for document in (path and read_documents(path, shown_name(path), problems)) or []:
                _add_sections(document, manifest, sections, options, problems)
        if len(problems.errors) > errors_before:
            with_errors.add(manifest)

    for manifest in ("sources", "destinations", "pipeline"):
        if manifest not in sections and manifest not in with_errors:
            if path := paths[manifest]:
                problems.add(f"the key {manifest!r} is missing", Place(shown_name(path)))
            else:
                hint = "A job folder holds sources.yaml, destinations.yaml and pipeline.yaml."
                problems.add("no such file", Place(shown_name(folder / f"{manifest}.yaml")), hint)
    if not (
        paths.get("transformations") or "transformations" in with_errors or sections.keys() & KEYS["transformations"]
    ):
        _check_misnamed_steps(folder, problems)
    return sections


def _add_sections(
    document: YamlNode, manifest: str, sections: dict[str, YamlNode], options: LoadOptions, problems: Problems
) -> None:
    if not isinstance(document.value, dict):
        problems.add(f"the file must start with a key, such as `{KEYS[manifest][0]}:`", document.place)
        return
    for key, node in document.value.items():
        owner = _MANIFEST_OF.get(key)
        if owner is None:
            if key == "rejects":
                problems.add("unknown key 'rejects'", node.place, "It belongs under `pipeline`.")
            elif key != "version":
                problems.add(f"unknown key {shorten(key)}", node.place, did_you_mean(key, ["version", *KEYS[manifest]]))
        elif owner == manifest or not getattr(options, owner):  # A file named by a flag overrides the others.
            first = sections.setdefault(key, node)
            if first.plain() != node.plain():
                problems.add(f"{key!r} is declared twice", node.place, f"It is also in {first.place}. Keep one.")


def _check_misnamed_steps(folder: Path, problems: Problems) -> None:
    """Steps are optional, so a slip in their file's name would turn the job into a plain copy."""
    for name in next(os.walk(folder), ("", [], []))[2]:
        if name.lower() in _NEAR_MISSES:
            hint = "Rename it to transformations.yaml, or pass it with -t."
            problems.add("the steps in this file would not run", Place(shown_name(folder / name)), hint)
