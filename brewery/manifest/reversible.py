"""Refuses the jobs that a rollback could not undo.

It reads declarations before they are validated, since a workflow is checked before its placeholders all have values.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from brewery.connectors import BACKUPS
from brewery.connectors.files.paths import bucket_url, is_standard_output, is_url
from brewery.errors import JobError
from brewery.manifest.document import YamlNode

_HINT = "Run this job in a workflow without `rollback`."


def irreversible_parts(
    pipeline: YamlNode, source: YamlNode, destination: YamlNode, steps: Sequence[YamlNode]
) -> Iterator[JobError]:
    load = destination.get("load") or destination
    parts = {
        "`rejects`": pipeline.get("rejects"),
        "an incremental load": (source.get("extract") or source).get("incremental"),
        "a load with `partition_by`": load.get("partition_by"),
        "a load with `evolve`": load.get("evolve"),
        "a `pour` step": next(filter(None, (step.get("pour") for step in steps)), None),
    }
    for what, node in parts.items():
        if node and node.value:
            yield _refusal(what, node)
    if (kind := destination.get("type")) and kind.text and kind.text.lower() not in BACKUPS:
        yield _refusal(f"a load into a destination of type {kind.text!r}", kind)
    elif kind and kind.text:
        is_file = BACKUPS[kind.text.lower()] is BACKUPS["csv"]
        yield from _of_file(load, destination.get("connection")) if is_file else _of_table(load)


def _of_file(load: YamlNode, connection: YamlNode | None) -> Iterator[JobError]:
    base_path = connection and connection.get("base_path")
    if (table := load.get("table")) and table.text:
        if bucket_url(table.text, base_path.text if base_path else None) or is_url(table.text):
            yield _refusal("a load into a bucket or a URL", table)
        elif is_standard_output(table.text):
            yield _refusal("a load into standard output", table)


def _of_table(load: YamlNode) -> Iterator[JobError]:
    mode, key = load.get("mode"), load.get("key")
    if mode and mode.text == "scd2":
        yield _refusal("a load in mode scd2", mode)
    elif isinstance(load.value, dict) and (not mode or mode.text == "append") and not (key and key.value):
        yield _refusal("an append to a table without `load.key`", load, "Name the columns that identify a row.")


def _refusal(what: str, node: YamlNode, hint: str = _HINT) -> JobError:
    return JobError(f"rollback cannot undo {what}", node.place, hint)
