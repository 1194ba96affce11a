"""Destinations in the caller's memory: a frame, and a callback."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from pydantic import Field

from brewery.connectors.base import Destination, Folders, Load, Writer
from brewery.connectors.memory.pieces import FrameEncoder, unpack, with_noted_dtypes
from brewery.errors import JobError
from brewery.lazy import pl
from brewery.schema import Schema, casts, title


class FrameDestination(Destination):
    """`deliver` gets all the rows as one frame, when the run commits."""

    type: str = "frame"
    load: Load = Field(default_factory=lambda: Load(table="a frame"))
    deliver: Callable[[Any], object]

    def open(self, schema: Schema, folders: Folders) -> Writer:
        return _FrameWriter(_empty_frame(schema), lambda frame: self.deliver(with_noted_dtypes(frame, schema)))


class CallbackDestination(Destination):
    """`callback` gets each batch as a frame, as the run goes."""

    type: str = "callback"
    load: Load = Field(default_factory=lambda: Load(table="a callback", atomic=False))
    callback: Callable[[Any], object]

    def open(self, schema: Schema, folders: Folders) -> Writer:
        _empty_frame(schema)
        return _CallbackWriter(lambda frame: self.callback(with_noted_dtypes(frame, schema)))


class _FrameWriter(Writer):
    encoder = FrameEncoder()

    def __init__(self, empty: pl.DataFrame, deliver: Callable[[pl.DataFrame], object]) -> None:
        self._frames = [empty]
        self._deliver = deliver

    def write(self, data: memoryview, rows: int) -> None:
        self._frames.append(unpack(data))

    def prepare(self) -> None:
        self._frames = [pl.concat(self._frames)]

    def commit(self) -> None:
        self._deliver(self._frames[0])

    def close(self) -> None:
        self._frames = []


class _CallbackWriter(Writer):
    encoder = FrameEncoder()

    def __init__(self, callback: Callable[[pl.DataFrame], object]) -> None:
        self._callback = callback
        self._rows = 0

    def write(self, data: memoryview, rows: int) -> None:
        self._rows += rows
        self._callback(unpack(data))

    def commit(self) -> None:
        pass

    def close(self) -> None:
        pass

    def left_behind(self) -> str | None:
        return f"The callback was given the first {self._rows:,} rows." if self._rows else None


def _empty_frame(schema: Schema) -> pl.DataFrame:
    for name, count in Counter(map(title, schema)).items():
        if count > 1:
            raise JobError(f"a frame cannot have two columns named {name!r}", hint="Give them distinct names.")
    return pl.DataFrame(schema={title(name): casts.outside_dtype(column.type) for name, column in schema.items()})
