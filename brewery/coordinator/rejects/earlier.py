"""Saves the records that a run takes out of the rejects file, since their source may be gone."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import closing

from brewery.connectors.files.outputs import Output
from brewery.coordinator.rejects.entries import HEADER, read_rejects
from brewery.storage.existing import Existing


def save_earlier(old: Existing, new_lines: Iterable[str], like: Collection[os.stat_result | None]) -> None:
    """Add to `NAME.earlier` the rejects of `old` that neither it nor the new lines have."""
    if not (old.file and (lines := dict.fromkeys(each.text() for each in read_rejects(old, is_strict=False)))):
        return
    for line in new_lines:
        lines.pop(line.encode(errors="backslashreplace").decode(), None)
    if not lines:
        return
    path, label = f"{old.file.path}.earlier", f"{old.label}.earlier"
    with closing(Output(path, append=True, label=label, store=old.file.store)) as output:
        for saved in read_rejects(output.existing, is_strict=False):
            lines.pop(saved.text(), None)
        for status in like:
            output.draft.restrict_to(status)
        end = output.existing.tail(1)
        output.write("".join(["\n" * (end != b"\n") if end else HEADER, *lines]).encode())
        output.commit()
