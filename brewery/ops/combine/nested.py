"""Ops that take lists, structs and JSON apart.

What JSON holds shows only in the data. So `SurveyJson` first reports the kinds of value at each path in every row, the
plan chooses columns and types from that, and a second pass reads them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from brewery.expr.functions.nested import KEY_TWICE, NOT_JSON, OBJECTS
from brewery.lazy import pl
from brewery.native._codec import Holds
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.repeats import repeat_rows
from brewery.ops.rows.evaluate import show_values
from brewery.ops.series import pick
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import JSON, STR, Type, nested
from brewery.schema.json_values import Json

Path = tuple[str, ...]
"""A column's name, and then a key for each level."""

SAMPLED_VALUES = 1000
_SAMPLED_CHARACTERS = 100
_MAX_CELLS = 2 << 20
_NOT_OBJECTS = 0xFFFF & ~int(OBJECTS | Holds.nothing)
_TEXTS = Holds.text | Holds.huge_number


class JsonShape(NamedTuple):
    """What a batch holds. A path comes after its parent, and siblings are in the order of their first appearance."""

    found: Sequence[tuple[Path, int, Sequence[str]]]
    """Each path, the kinds of value that its column would have, and its first texts."""


@record
class SurveyJson(Op):
    """Report on the items of arrays, or else on the members of objects at any depth. No rows flow on."""

    needs_all_rows = True
    names: Sequence[str]
    of_items: bool

    @property
    def reads(self) -> Collection[str]:
        return self.names

    def apply(self, batch: Batch, work: Work) -> None:
        found = []
        for name in self.names:
            texts = batch[name]
            values = Json(texts)
            for path, each in [((name,), _items(values, texts)[0])] if self.of_items else _walk((name,), values):
                kinds = each.kinds() & (~0 if self.of_items else _NOT_OBJECTS)
                first = each.read(STR, _TEXTS).drop_nulls().head(SAMPLED_VALUES) if kinds & _TEXTS else None
                found.append((path, kinds, [] if first is None else first.str.head(_SAMPLED_CHARACTERS).to_list()))
        work.emit(pack_message(JsonShape(found)), 0)


@record
class Unnest(Op):
    """A row for each item of a list or of a JSON array. A row without items stays, with a missing value."""

    replays = True
    name: str
    item: Type
    is_json: bool

    @property
    def reads(self) -> Collection[str]:
        return [self.name]

    @property
    def can_fail(self) -> bool:
        return self.is_json

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        if self.is_json:
            values = Json(batch[self.name])
            if values.bad is not None:
                batch = _rejected(batch, values.bad, self.name, NOT_JSON, work)
                values = Json(batch[self.name])
            found, counts = _items(values, batch[self.name])
            items = found.read(self.item)
        else:
            lists = batch[self.name].alias("")
            items, counts = lists.explode(empty_as_null=False, keep_nulls=False), lists.list.len().cast(pl.Int64)
        counts = counts.fill_null(0)
        starts = (counts.cum_sum() - counts).set(counts == 0, None)
        for rows, places in repeat_rows(batch.with_missing(self.name, STR), starts, counts.clip(1), lambda: 0):
            yield rows.with_values(self.name, partial(pick, items, places), self.item)


@record
class SplitStruct(Op):
    """Add a column for each field of a struct."""

    can_fail = False
    keeps_rows = True
    replays = True
    name: str
    fields: Mapping[str, tuple[str, Type]]
    """The field and the type of each new column."""

    @property
    def reads(self) -> Collection[str]:
        return [self.name]

    def apply(self, batch: Batch, work: Work) -> Batch:
        values = nested.fields_of(batch[self.name])
        added = {name: LazyColumn(type, values[field]) for name, (field, type) in self.fields.items()}
        return batch.with_columns({**batch.columns, **added})


@record
class SplitJson(Op):
    """Add a column for each path within a column of JSON. An object's own path holds only what is not an object."""

    keeps_rows = True
    replays = True
    name: str
    paths: Mapping[str, tuple[Path, Type]]

    @property
    def reads(self) -> Collection[str]:
        return [self.name]

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        step = max(_MAX_CELLS // len(self.paths), 1)  # Rows that each have a few of many keys grow by far.
        for start in range(0, max(batch.height, 1), step):
            yield self._split(batch.slice(start, start + step), work)

    def _split(self, batch: Batch, work: Work) -> Batch:
        found = dict(_walk((self.name,), Json(batch[self.name])))
        flaws = [(found[self.name,].bad, NOT_JSON), *((each.with_key_twice(), KEY_TWICE) for each in found.values())]
        for bad, reason in flaws:
            if bad is not None and (rest := _rejected(batch, bad, self.name, reason, work)).height < batch.height:
                return self._split(rest, work)
        missing = cache(lambda type: LazyColumn(type, lambda: pl.Series(dtype=type.dtype).clear(batch.height)))
        added = {
            name: LazyColumn(type, partial(found[path].read, type, _NOT_OBJECTS)) if path in found else missing(type)
            for name, (path, type) in self.paths.items()
        }
        return batch.with_columns({**batch.columns, **added})


def _walk(path: Path, values: Json) -> Iterator[tuple[Path, Json]]:
    pending = [(path, values)]
    while pending:
        path, values = pending.pop()
        yield path, values
        if values.kinds() & OBJECTS:
            pending += reversed([((*path, key), member) for key, member in values.members().items()])


def _items(values: Json, texts: pl.Series) -> tuple[Json, pl.Series]:
    """A value that is no array is its own one item."""
    if values.kinds() & (others := 0xFFFF & ~int(Holds.array | Holds.nothing)):
        values = Json(("[" + values.read(JSON, others) + "]").fill_null(texts))
    return values.items()


def _rejected(batch: Batch, bad: pl.Series, name: str, reason: str, work: Work) -> Batch:
    hint = "To split plain text, use `text_to_rows`." if reason == NOT_JSON else None
    bad = (bad & (batch[name] != "")).fill_null(False)
    return work.reject(batch, bad, name, lambda rows: [(reason + shown, hint) for shown in show_values(rows, [name])])
