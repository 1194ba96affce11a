"""How brewers turn MongoDB's documents into JSON Lines, and note the types that JSON lacks."""

from __future__ import annotations

import io
import json
import re
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from math import isfinite, isnan
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import bson
from bson import Binary, Code, Decimal128, Int64, ObjectId, json_util

from brewery.connectors.mongodb.bson_types import INT32, match_shape, path_within
from brewery.connectors.mongodb.layout import DocumentLayout
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import Piece, ScanResult, pack_message
from brewery.record import keyword_record
from brewery.schema.types import MAX_DIGITS

K = TypeVar("K", bound=Hashable)

_AS_IN_JSON = {str: "string", int: "int", Int64: "long", bool: "bool", type(None): "null", float: "double"}
_FIXED_SHAPES = {"int": "integer", "bool": "bool", "objectId": "hex", "uuid": "uuid", "date": "date", "json": "json"}
_TYPE_MARK = re.compile(r"\$(oid|date|number\w+|binary|uuid|code|reg\w+|timestamp|m..Key|undefined|symbol|dbPointer)")
_UUID_SUBTYPE, _UUID_BYTES = 4, 16
_DECODING: bson.CodecOptions[Any] = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)
"""Without this, one date outside Python's years would end a read."""
_encode = json.JSONEncoder(check_circular=False, ensure_ascii=False, separators=(",", ":")).encode
_encode_lines = json.JSONEncoder(check_circular=False, ensure_ascii=False, separators=("\n", ":")).encode


class DecodedDocuments(NamedTuple):
    lines: bytes
    counts: Mapping[str, int]
    """How many documents have each column."""
    stored_types: Sequence[Sequence[str]]
    """Each is a column's name, followed by the path, shape and type of a `StoredType`."""
    digits: Mapping[str, Sequence[int]]
    """The most digits that a column's decimals and longs have before the point, and after it."""
    left_out: Sequence[str] = ()
    """The fields that lie outside the declared schema."""


@keyword_record
class BsonDocuments(Piece):
    """One answer of the server. It gives no rows, and its findings are `DecodedDocuments`."""

    label: str
    layout: DocumentLayout | None = None

    def batches(self, work: Work) -> Iterator[Batch]:
        (data,) = self.parts
        assert isinstance(data, bytes)
        try:
            work.scan = ScanResult(findings=pack_message(self._decode(data)))
        except bson.errors.BSONError as error:
            raise DataError(f"a document cannot be read: {error}", Place(self.label)) from None
        return iter(())

    def _decode(self, data: bytes) -> DecodedDocuments:
        if not self.layout:
            return _BsonDecoder().decode(data)
        left_out: set[str] = set()
        rows = list(self.layout.rows(documents_in(data), left_out, self.label))
        return _BsonDecoder().decode_documents(rows)._replace(left_out=sorted(left_out))


def documents_in(data: bytes) -> list[dict[str, Any]]:
    return bson.decode_all(data, _DECODING)


class _BsonDecoder:
    """A value that gets a column of its own is written plainly. One within an array or a deeper object is written
    as Extended JSON, which names its type, so that a MongoDB destination can store it as it was.

    Documents that have the same keys are written together, a column at a time, which keeps the loops out of Python.
    """

    def __init__(self) -> None:
        self._values: dict[tuple[str, str, str], list[Any]] = defaultdict(list)
        """The plain values of each parent, key and BSON type."""
        self._stored: set[tuple[str, str, str, str]] = set()
        self._digits: dict[str, tuple[int, int]] = {}

    def decode(self, data: bytes) -> DecodedDocuments:
        from brewery.connectors.mongodb.flat import read_flat

        if fields := read_flat(data):
            for key, field in fields.items():
                self._values.update({("", key, type): values for type, values in field.examples.items()})
            lines = io.BytesIO()
            pl.DataFrame({key: field.values for key, field in fields.items()}).write_ndjson(lines)
            return self._finish(lines.getvalue(), {key: field.documents for key, field in fields.items()})
        return self.decode_documents(documents_in(data))

    def decode_documents(self, documents: Sequence[dict[str, Any]]) -> DecodedDocuments:
        text = "\n".join([*self._objects("", documents), ""])
        counts: Counter[str] = Counter()
        for (prefix, key, _), values in self._values.items():
            counts[prefix + key] += len(values)
        return self._finish(text.encode(), dict(counts))

    def _finish(self, lines: bytes, counts: Mapping[str, int]) -> DecodedDocuments:
        for (prefix, key, type), values in self._values.items():
            name = prefix + key
            self._stored.update((name, "", *found) for found in self._shapes(name, type, values))
            if "." in key or "." in prefix[:-1]:
                self._stored.update((name, ".", "name", each) for each in ("dotted-name", "nested"))
        return DecodedDocuments(lines, counts, sorted(self._stored), self._digits)

    def _shapes(self, name: str, type: str, values: list[Any]) -> Iterator[tuple[str, str]]:
        """Each shape that the values have, with their BSON type."""
        if type in _FIXED_SHAPES:
            yield _FIXED_SHAPES[type], type
        elif type == "long":
            self._note_digits(name, len(str(max(map(abs, values)))), 0)
            yield from (
                ("integer", type if fits else "wide") for fits in set(map(INT32.__contains__, map(int, values)))
            )
        elif type == "double":  # Infinities are text by now, and NaN is missing.
            kinds = {value.is_integer() if isinstance(value, float) else value for value in values}
            yield from (
                ({True: "whole", False: "fraction", None: "missing"}.get(kind, "infinite"), type) for kind in kinds
            )
        else:
            texts = set(values)
            yield from [("missing", type)] * (None in texts)
            texts.discard(None)
            yield from ((shape, type) for shape in set(map(attrgetter("lastgroup"), map(match_shape, texts))))

    def _objects(self, prefix: str, documents: Sequence[dict[str, Any]]) -> Iterable[str]:
        """The JSON of objects whose values get columns: the documents, and the objects directly within them."""

        def write(keys: tuple[str, ...], alike: Sequence[dict[str, Any]]) -> Iterable[str]:
            if not keys:
                return self._each(prefix[:-1], alike) if prefix else ["{}"] * len(alike)
            layout = "{" + ",".join(_encode(key).replace("%", "%%") + ":%s" for key in keys) + "}"
            columns = (list(map(itemgetter(key), alike)) for key in keys)
            texts = [
                _in_groups(values, list(map(type, values)), partial(self._texts, prefix, key))
                for key, values in zip(keys, columns, strict=True)
            ]
            return map(layout.__mod__, zip(*texts, strict=True))

        return _in_groups(documents, list(map(tuple, documents)), write)

    def _texts(self, prefix: str, key: str, cls: type, values: Sequence[Any]) -> Iterable[str]:
        """The JSON of a column's values of one class."""
        if cls is dict and not prefix:
            return self._objects(key + ".", values)
        if cls is ObjectId:
            type, values = "objectId", list(map(str, values))
        elif cls is datetime:
            type, values = "date", [value.isoformat() + "Z" for value in values]
        elif cls in _AS_IN_JSON and (cls is not float or all(map(isfinite, values))):
            type = _AS_IN_JSON[cls]
        else:
            return self._each(key, values, prefix)
        self._values[prefix, key, type] += values
        return _encode_lines(values)[1:-1].split("\n")

    def _each(self, key: str, values: Sequence[Any], prefix: str = "") -> list[str]:
        texts = []
        for value in values:
            plain, type = self._plain(prefix + key, value)
            self._values[prefix, key, type].append(plain)
            texts.append(_encode(plain))
        return texts

    def _plain(self, name: str, value: Any) -> tuple[Any, str]:
        """What JSON can hold of a value, and its BSON type."""
        if isinstance(value, dict | list):
            return self._extended(name, "[]", value), "json"
        if isinstance(value, float):
            return value if isfinite(value) else None if isnan(value) else repr(value), "double"
        if isinstance(value, Binary) and value.subtype == _UUID_SUBTYPE and len(value) == _UUID_BYTES:
            return str(value.as_uuid()), "uuid"
        if isinstance(value, bytes):
            return b64encode(value).decode(), f"binary {getattr(value, 'subtype', 0)}"
        if isinstance(value, Decimal128):
            return self._decimal(name, value), "decimal"
        if isinstance(value, Code) and value.scope is None:
            return str(value), "javascript"
        return json_util.dumps(value, json_options=json_util.CANONICAL_JSON_OPTIONS), "json"

    def _extended(self, name: str, path: str, value: Any) -> Any:
        """Integers stay plain numbers, which other destinations expect, so their width is noted instead."""
        cls = value.__class__
        if cls is list:
            return [self._extended(name, path, child) for child in value]
        if cls is dict:
            if any(map(_TYPE_MARK.fullmatch, value)):
                self._stored.update((name, path, "json", each) for each in ("$-named", "Extended JSON"))
            return {key: self._extended(name, path_within(path, key), child) for key, child in value.items()}
        if cls is int or (cls is Int64 and int(value) in INT32):
            self._stored.add((name, path, "integer", _AS_IN_JSON[cls]))
        elif cls not in _AS_IN_JSON or (cls is float and not isfinite(value)):
            options = json_util.RELAXED_JSON_OPTIONS if cls is datetime else json_util.CANONICAL_JSON_OPTIONS
            return json_util.default(value, options)
        return value

    def _decimal(self, name: str, value: Decimal128) -> str | None:
        number = value.to_decimal()
        if number.is_nan():
            return None
        exponent = number.as_tuple().exponent
        if not isinstance(exponent, int) or abs(exponent) > MAX_DIGITS:
            self._note_digits(name, MAX_DIGITS + 1, 0)
            return str(number)
        self._note_digits(name, number.adjusted() + 1, -exponent)
        return format(number, "f")

    def _note_digits(self, name: str, whole: int, scale: int) -> None:
        most = self._digits.get(name, (0, 0))
        self._digits[name] = max(most[0], whole), max(most[1], scale)


def _in_groups(
    items: Sequence[Any], keys: list[K], write: Callable[[K, Sequence[Any]], Iterable[str]]
) -> Iterable[str]:
    """Write the items that share a key together, and give the texts in the order of the items."""
    if keys and keys.count(keys[0]) == len(keys):
        return write(keys[0], items)
    groups = defaultdict(list)
    for key, item in zip(keys, items, strict=True):
        groups[key].append(item)
    texts = {key: iter(write(key, group)) for key, group in groups.items()}
    return map(next, map(texts.__getitem__, keys))
