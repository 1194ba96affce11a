"""Pickles a program for other hosts. Its tables, such as a join's, are kept apart from the rest.

A brewer is first told only where a table lies in shared scratch space. If that fails, it is sent the bytes.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from brewery.errors import BreweryError
from brewery.ops.shuffle.blocks import Block, Format
from brewery.piece import Extent, Fetch, Part, read
from brewery.wire.messages import Program, TableUnseen
from brewery.wire.shared_files import Prover


class PortableProgram:
    def __init__(self, program: Program) -> None:
        pickler = _TablePickler(out := io.BytesIO())
        pickler.dump(program)
        self._pickled, self._blocks = out.getvalue(), list(pickler.blocks)
        tables = [(each.format, Prover().linked(each.parts) or _bytes_of(each)) for each in self._blocks]
        self.has_links = any(isinstance(part, Extent) for _, parts in tables for part in parts)
        self._with_links = self._dump(tables)

    def pickle(self, *, with_bytes: bool) -> bytes:
        return self._with_bytes if with_bytes and self.has_links else self._with_links

    @cached_property
    def _with_bytes(self) -> bytes:
        return self._dump([(each.format, _bytes_of(each)) for each in self._blocks])

    def _dump(self, tables: Sequence[tuple[Format, Sequence[Part]]]) -> bytes:
        return pickle.dumps(_PickledProgram(self._pickled, tables), pickle.HIGHEST_PROTOCOL)


class _TablePickler(pickle.Pickler):
    def __init__(self, out: io.BytesIO) -> None:
        super().__init__(out, pickle.HIGHEST_PROTOCOL)
        self.blocks: dict[Block, int] = {}

    def persistent_id(self, value: object) -> int | None:
        return self.blocks.setdefault(value, len(self.blocks)) if type(value) is Block else None


class _PickledProgram(NamedTuple):
    """A stand-in whose pickle loads as the program itself."""

    pickled: bytes
    tables: Sequence[tuple[Format, Sequence[Part]]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, tuple(self)


def _load(pickled: bytes, tables: Sequence[tuple[Format, Sequence[Part]]]) -> Program:
    fetches = [(format, Fetch(parts)) for format, parts in tables]
    try:
        blocks = [Block(format, fetch.parts()) for format, fetch in fetches]
    except BreweryError:
        raise TableUnseen from None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Block:
            return blocks[number]

    program: Program = Unpickler(io.BytesIO(pickled)).load()
    return program


def _bytes_of(block: Block) -> list[Part]:
    return [bytes(read(Fetch(block.parts).parts()))]
