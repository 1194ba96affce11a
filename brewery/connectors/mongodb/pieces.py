"""How brewers turn MongoDB's documents into JSON Lines, and note the types that JSON lacks."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from math import isfinite, isnan
from operator import attrgetter
from typing import Any, NamedTuple

import bson
from bson import Binary, Code, Decimal128, Int64, ObjectId, json_util

from brewery.connectors.mongodb.bson_types import INT32, match_shape, path_within
from brewery.errors import DataError, Place
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import Piece, ScanResult, pack_message
from brewery.record import keyword_record

MAX_DIGITS = 38
_AS_IN_JSON = {str: "string", int: "int", Int64: "long", bool: "bool", type(None): "null", float: "double"}
_FIXED_SHAPES = {"int": "integer", "bool": "bool", "objectId": "hex", "uuid": "uuid", "date": "date", "json": "json"}
_TYPE_MARK = re.compile(r"\$(oid|date|number\w+|binary|uuid|code|reg\w+|timestamp|m..Key|undefined|symbol|dbPointer)")
_UUID_SUBTYPE, _UUID_BYTES = 4, 16
_DECODING: bson.CodecOptions[Any] = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)
"""Without this, one date outside Python's years would end a read."""
_encode = json.JSONEncoder(check_circular=False, ensure_ascii=False, separators=(",", ":")).encode


class DecodedDocuments(NamedTuple):
    lines: bytes
    counts: Mapping[str, int]
    """How many documents have each column."""
    stored_types: Sequence[Sequence[str]]
    """Each is a column's name, followed by the fields of a `StoredType`."""
    digits: Mapping[str, Sequence[int]]
    """The most digits that a column's decimals and longs have before the point, and after it."""


@keyword_record
class BsonDocuments(Piece):
    """One answer of the server. It gives no rows, and its findings are `DecodedDocuments`."""

    label: str

    def batches(self, work: Work) -> Iterator[Batch]:
        (data,) = self.parts
        assert isinstance(data, bytes)
        try:
            work.scan = ScanResult(findings=pack_message(_BsonDecoder().decode(data)))
        except bson.errors.BSONError as error:
            raise DataError(f"a document cannot be read: {error}", Place(self.label)) from None
        return iter(())


class _BsonDecoder:
    """A value that gets a column of its own is written plainly. One within an array or a deeper object is written
    as Extended JSON, which names its type, so that a MongoDB destination can store it as it was.
    """

    def __init__(self) -> None:
        self._values: dict[tuple[str, str, str], list[Any]] = defaultdict(list)
        """The plain values of each parent, key and BSON type."""
        self._stored: set[tuple[str, str, str, str]] = set()
        self._digits: dict[str, tuple[int, int]] = {}

    def decode(self, data: bytes) -> DecodedDocuments:
        text = "".join([_encode(self._flat(each, "")) + "\n" for each in bson.decode_iter(data, _DECODING)])
        counts: Counter[str] = Counter()
        for (prefix, key, type), values in self._values.items():
            name = prefix + key
            counts[name] += len(values)
            self._stored.update((name, "", *found) for found in self._shapes(name, type, values))
            if "." in key or "." in prefix[:-1]:
                self._stored.update((name, ".", "name", each) for each in ("dotted-name", "nested"))
        return DecodedDocuments(text.encode(), dict(counts), sorted(self._stored), self._digits)

    def _shapes(self, name: str, type: str, values: list[Any]) -> Iterator[tuple[str, str]]:
        """Each shape that the values have, with their BSON type."""
        if type in _FIXED_SHAPES:
            yield _FIXED_SHAPES[type], type
        elif type == "long":
            self._note_digits(name, len(str(max(map(abs, values)))), 0)
            yield from (("integer", type if fits else "wide") for fits in {int(v) in INT32 for v in values})
        elif type == "double":  # Infinities are text by now, and NaN is missing.
            kinds = {value.is_integer() if isinstance(value, float) else value for value in values}
            yield from (
                ({True: "whole", False: "fraction", None: "missing"}.get(kind, "infinite"), type) for kind in kinds
            )
        else:
            texts = [value for value in values if value is not None]
            yield from [("missing", type)] * (len(texts) < len(values))
            yield from ((shape, type) for shape in set(map(attrgetter("lastgroup"), map(match_shape, texts))))

    def _flat(self, document: dict[str, Any], prefix: str) -> dict[str, Any]:
        """Make plain the values that get columns: those of the document, and of the objects directly within it."""
        for key, value in document.items():
            type = _AS_IN_JSON.get(value.__class__)
            if not type or (type == "double" and not isfinite(value)):
                if value.__class__ is dict and value and not prefix:
                    self._flat(value, key + ".")
                    continue
                value, type = self._plain(prefix + key, value)
                document[key] = value
            self._values[prefix, key, type].append(value)
        return document

    def _plain(self, name: str, value: Any) -> tuple[Any, str]:
        """What JSON can hold of a value, and its BSON type."""
        if isinstance(value, ObjectId):
            return str(value), "objectId"
        if isinstance(value, datetime):
            return value.isoformat() + "Z", "date"
        if isinstance(value, dict | list):
            return self._extended(name, "[]", value), "json"
        if isinstance(value, float):
            return None if isnan(value) else repr(value), "double"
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
