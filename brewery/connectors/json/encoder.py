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
from brewery.schema import JSON, Schema, Type, casts, nested, title
from brewery.schema.json_values import Json
from brewery.schema.types import UNSIGNED

if TYPE_CHECKING:
    from brewery.ops.batch import Batch
    from brewery.storage.compression import Compressor

_MAX_KEY_BYTES = 6 << 20
_NOT_FINITE = r'^(?:[^"]|"(?:[^"\\]|\\.)*")*(?:NaN|Infinity)'
"""Finds, outside strings, the numbers that Python and Brewery read but JSON lacks."""


def json_columns(schema: Schema) -> frozenset[str]:
    """The columns of JSON texts. Some are text that was read from JSON: arrays, deep objects and very long numbers."""
    return frozenset(name for name, column in schema.items() if column.is_json)


def json_lines(batch: Batch, as_json: Collection[str] = ()) -> bytes:
    """An object for each row, each ended by LF, which appears nowhere else. See `json_columns` for `as_json`."""
    return next(_json_lines_in_parts(batch, as_json, batch.height or 1))[0]


def _json_lines_in_parts(batch: Batch, as_json: Collection[str], most_rows: int) -> Iterator[tuple[bytes, int]]:
    is_json = [name in as_json or _is_spelled_as_json(column.type) for name, column in batch.columns.items()]
    columns = {
        title(name): (_json_texts if own else _values)(batch[name].alias(""), column.type, title(name))
        for (name, column), own in zip(batch.columns.items(), is_json, strict=True)
    }
    frame = pl.DataFrame([values.alias(key) for key, values in columns.items()])
    for start in range(0, batch.height or 1, most_rows):
        rows, out = frame.slice(start, most_rows), io.BytesIO()
        if any(is_json):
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


def _is_spelled_as_json(type: Type) -> bool:
    return type in (JSON, UNSIGNED) or (type.is_nested and not _is_plain(type))


def _is_plain(type: Type) -> bool:
    """Whether Polars itself writes such values as they should be."""
    inner = [type.item] if type.item else [field for _, field in type.fields]
    return type.kind in ("int", "float", "str", "bool") or (
        bool(inner) and not type.is_map and all(map(_is_plain, inner))
    )


def _values(values: pl.Series, type: Type, name: str) -> pl.Series:
    if not _is_plain(type):
        texts = casts.to_text(values, type)
        return texts.str.replace(" ", "T", literal=True) if type.kind == "datetime" else texts
    if _has_infinity(values):  # Polars would write null.
        raise _infinity(name)
    return values


def _has_infinity(values: pl.Series) -> bool:
    if values.dtype == pl.Struct:
        return any(map(_has_infinity, nested.fields_of(values).values()))
    if values.dtype == pl.List:
        return _has_infinity(nested.items_of(values))
    return values.dtype == pl.Float64 and values.is_infinite().any()


def _json_texts(values: pl.Series, type: Type, name: str) -> pl.Series:
    """Compact JSON. A step may have put other text among a source's JSON, and that becomes a string."""
    texts = values if type.is_string else casts.to_json(values, type)
    parsed = Json(texts)
    is_other = texts.str.contains("NaN|Infinity")
    is_other = texts.str.contains(_NOT_FINITE) if is_other.any() else is_other
    if type.is_nested and is_other.any():
        raise _infinity(name)
    if parsed.bad is not None:
        is_other |= parsed.bad
    if type.kind == "str":
        is_other |= texts.str.contains(r'^\s*"')
    compact = parsed.read(JSON)
    return _encoded(texts).zip_with(is_other, compact) if is_other.any() else compact


def _infinity(name: str) -> UnfitValue:
    return UnfitValue("JSON has no infinity", Place(column=name), "Filter such rows out, or cast to str.")


def _encoded(values: pl.Series) -> pl.Series:
    return values.to_frame("v").to_struct().struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")


def _member(key: str, values: pl.Series, is_json: bool) -> pl.Series:
    """The text `"key":value` for each row."""
    return json.dumps(key, ensure_ascii=False) + ":" + (values.fill_null("null") if is_json else _encoded(values))
