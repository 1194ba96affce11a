"""A state that lies in a hidden file beside its output: `.out.csv.brewery-state` for `out.csv`.

On a disk, runs take turns. A bucket has no locks, so there the state is replaced only if it is still as this run
found it.
"""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from typing import Any

from brewery.connectors.files.outputs import Output
from brewery.connectors.incremental import Feeds, StateStore
from brewery.storage.existing import Existing
from brewery.storage.local.turns import turn_at
from brewery.storage.store import Store


class HiddenFileState(StateStore):
    def __init__(self, store: Store, target: str, label: str) -> None:
        self._store, self._target, self.label = store, target, label
        folder, name = os.path.split(target)
        self._path = os.path.join(folder, f".{name}.brewery-state")
        self._label = f"the state of {label}"
        self._cleanup = ExitStack()

    def take_turn(self) -> None:
        if not self._store.remote:
            self._cleanup.enter_context(turn_at(self._target, self.label))

    def close(self) -> None:
        self._cleanup.close()

    def _get(self) -> dict[str, Any]:
        self._own = Existing(self._store, self._path, append=False, label=self._label)
        if not self._own.version:
            return {"feeds": {}}
        with self._own.open() as content:
            return self._decode(content.read())

    def _put(self, feeds: Feeds, like: os.stat_result | None, **more: Any) -> None:
        """The state may hold keys of rows, so it is no easier to read than the output."""
        with closing(Output(self._path, append=False, label=self._label, store=self._store)) as output:
            if output.existing.version != self._own.version:
                raise self._overtaken()
            output.existing.is_extended = True
            output.draft.restrict_to(like)
            output.write(self._encode(feeds, **more).encode())
            output.commit()
        self._own.refresh()
