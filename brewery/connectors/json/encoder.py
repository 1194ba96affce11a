"""Encodes batches as JSON. This runs in brewers, so it must stay free of pydantic."""

from __future__ import annotations

import io
import json
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from brewery.errors import Place, UnfitValue
from brewery.lazy import pl
from brewery.ops.emit import Encoder
from brewery.record import record
from brewery.schema import Schema, casts, title

if TYPE_CHECKING:
    from brewery.ops.batch import Batch
    from brewery.storage.compression import Compressor

_MAX_KEY_BYTES = 6 << 20


def json_columns(schema: Schema) -> frozenset[str]:
    """The text columns that were read from JSON as JSON: arrays, deep objects and very long numbers."""
    return frozenset(name for name, column in schema.items() if column.is_json)


def json_lines(batch: Batch, as_json: Collection[str] = ()) -> bytes:
    """An object for each row, each ended by LF, which appears nowhere else. See `json_columns` for `as_json`."""
    return next(_json_lines_in_parts(batch, as_json, batch.height or 1))[0]


def _json_lines_in_parts(batch: Batch, as_json: Collection[str], most_rows: int) -> Iterator[tuple[bytes, int]]:
    has_json = any(name in as_json for name in batch.columns)
    columns = {title(name): _values(batch, name) for name in batch.columns}
    is_json = [name in as_json for name in batch.columns]
    frame = pl.DataFrame([values.alias(key) for key, values in columns.items()])
    for start in range(0, batch.height or 1, most_rows):
        rows, out = frame.slice(start, most_rows), io.BytesIO()
        if has_json:
            members = map(_member, columns, (values.alias("") for values in rows), is_json)
            objects = pl.DataFrame({str(place): member for place, member in enumerate(members)})
            objects = objects.select("{" + pl.concat_str(pl.all(), separator=",") + "}")
            objects.write_csv(out, include_header=False, quote_style="never")
        else:
            rows.write_ndjson(out)
        yield out.getvalue(), rows.height


@record
class JsonEncoder(Encoder):
    as_json: frozenset[str] = frozenset()
    compress: Compressor | None = None
    in_array: bool = False
    """If set, each object starts with a comma and a line break, and does not end in a line break."""

    def encode(self, batch: Batch) -> bytes:
        return self._finished(json_lines(batch, self.as_json))

    def encode_in_parts(self, batch: Batch) -> Iterator[tuple[bytes, int]]:
        """Every row repeats every key, even where its value is missing."""
        most_rows = max(_MAX_KEY_BYTES // sum(len(name) + len('"":null,') for name in batch.columns), 1)
        return ((self._finished(data), rows) for data, rows in _json_lines_in_parts(batch, self.as_json, most_rows))

    def _finished(self, data: bytes) -> bytes:
        if self.in_array:
            data = b",\n" + data[:-1].replace(b"\n", b",\n")
        return self.compress(data) if self.compress else data


def _values(batch: Batch, name: str) -> pl.Series:
    values, type = batch[name], batch.columns[name].type
    if type.kind in ("int", "str", "bool"):
        return values
    values = values.alias("")
    if type.kind == "datetime":
        values = casts.to_text(values, type).str.replace(" ", "T", literal=True)
    elif type.kind == "date" or (not type.is_basic and values.dtype == pl.Binary):
        values = casts.to_text(values, type)
    for leaf in _leaves(values):
        if leaf.dtype.is_float() and leaf.is_infinite().any():  # Polars would write null.
            raise UnfitValue("JSON has no infinity", Place(column=title(name)), "Filter such rows out, or cast to str.")
        if leaf.dtype == pl.Binary:
            raise UnfitValue("JSON has no bytes within lists or objects", Place(column=title(name)), "Cast it to str.")
    return values


def _leaves(values: pl.Series) -> Iterator[pl.Series]:
    if values.dtype == pl.Struct:
        for field in values.struct.unnest():
            yield from _leaves(field.alias(""))
    elif values.dtype in (pl.List, pl.Array):
        yield from _leaves(values.explode())
    else:
        yield values


def _member(key: str, values: pl.Series, is_json: bool) -> pl.Series:
    """The text `"key":value` for each row."""
    encoded = values.to_frame("v").to_struct().struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    if is_json:  # A step may have put other text in the column, and that stays a string.
        is_valid = values.str.json_path_match("$").is_not_null()
        if is_valid.sum() < values.count():  # Polars refuses numbers that no float holds, so shorten those.
            shortened = values.str.replace_all(r"([0-9][eE][-+]?|[0-9]{9})[0-9]+", "${1}1")
            is_valid |= shortened.str.json_path_match("$").is_not_null()
        is_valid &= ~values.str.contains(r'^\s*"|[\r\n]')
        encoded = values.zip_with(is_valid.fill_null(False), encoded)
    return json.dumps(key, ensure_ascii=False) + ":" + encoded
