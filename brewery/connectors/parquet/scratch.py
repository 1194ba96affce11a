"""A Parquet file without a name, from which another engine takes the rows of a load."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.connectors.parquet.encoder import EncodedRows
from brewery.connectors.parquet.fields import Field
from brewery.connectors.parquet.footer import MAGIC, Chunk, encode_group, ending
from brewery.connectors.parquet.new_schema import new_footer
from brewery.storage.spool import Spool


class ScratchFile:
    def __init__(self, fields: Sequence[Field]) -> None:
        self.rows = 0
        self._footer = new_footer(fields)
        self._groups: list[bytes] = []
        self._spool = Spool()
        self._spool.add([MAGIC])

    def add(self, group: EncodedRows) -> None:
        start = self._spool.add([group.data]).start
        self._groups.append(encode_group(group.rows, [Chunk(*chunk).moved(start) for chunk in group.chunks]))
        self.rows += group.rows

    def finish(self) -> str:
        """Return a path that leads to the file until it is closed."""
        return self._spool.add([ending(self._footer, self._groups, self.rows)]).file.path

    def close(self) -> None:
        self._spool.close()
