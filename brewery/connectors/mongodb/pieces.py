"""How brewers turn MongoDB's documents into JSON Lines, and note the types that JSON lacks."""

from __future__ import annotations

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from math import isfinite, isnan
from typing import Any, NamedTuple

import bson
from bson import Binary, Decimal128, Int64, ObjectId, json_util

from brewery.errors import DataError, Place
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import Piece, ScanResult, pack_message
from brewery.record import keyword_record

MAX_DIGITS = 38
_AS_IN_JSON = {str, int, Int64, bool, list, type(None)}
_UUID_SUBTYPE, _UUID_BYTES = 4, 16
_DECODING: bson.CodecOptions[Any] = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)
"""Or one date outside Python's years would end a read."""
_encode = json.JSONEncoder(
    allow_nan=False, check_circular=False, default=json_util.default, ensure_ascii=False, separators=(",", ":")
).encode


class ConvertedDocuments(NamedTuple):
    lines: bytes
    classes: Mapping[str, Sequence[str]]
    """For each column, the names of its values' classes."""
    digits: Mapping[str, Sequence[int]]
    """For each column of decimals, the most digits before the point and after it."""


@keyword_record
class BsonDocuments(Piece):
    """One answer of the server. It gives no rows: its findings are `ConvertedDocuments`."""

    label: str

    def batches(self, work: Work) -> Iterator[Batch]:
        (data,) = self.parts
        assert isinstance(data, bytes)
        lines = _JsonText()
        try:
            text = "".join([lines.line(document) + "\n" for document in bson.decode_iter(data, _DECODING)])
        except bson.errors.BSONError as error:
            raise DataError(f"a document cannot be read: {error}", Place(self.label)) from None
        classes = {name: [cls.__name__ for cls in seen] for name, seen in lines.classes.items()}
        work.scan = ScanResult(findings=pack_message(ConvertedDocuments(text.encode(), classes, lines.digits)))
        return iter(())


class _JsonText:
    """A value that gets a column of its own is written plainly. One within an array or a deeper object is written
    as Extended JSON, which names its type, so that a MongoDB destination can store it as it was.
    """

    def __init__(self) -> None:
        self.classes: dict[str, set[type]] = defaultdict(set)
        self.digits: dict[str, tuple[int, int]] = {}
        """The most that a column of decimals has before the point, and after it."""

    def line(self, document: dict[str, Any]) -> str:
        self._make_plain(document, "")
        try:
            return _encode(document)
        except ValueError:  # An infinity or a NaN, deep down.
            return json_util.dumps(document, ensure_ascii=False, separators=(",", ":"))

    def _make_plain(self, document: dict[str, Any], prefix: str) -> None:
        for key, value in document.items():
            cls = type(value)
            if cls is dict:
                if not prefix:
                    self._make_plain(value, key + ".")
                    continue
            elif cls not in _AS_IN_JSON and not (cls is float and isfinite(value)):
                document[key], cls = self._plain(prefix + key, value)
            self.classes[prefix + key].add(cls)

    def _plain(self, name: str, value: Any) -> tuple[Any, type]:
        """What JSON can hold of a value, and the class that it counts as."""
        if isinstance(value, ObjectId):
            return str(value), ObjectId
        if isinstance(value, datetime):
            return value.isoformat() + "Z", datetime
        if isinstance(value, float):
            return (None, float) if isnan(value) else (repr(value), Infinity)
        if isinstance(value, Binary) and value.subtype == _UUID_SUBTYPE and len(value) == _UUID_BYTES:
            return str(value.as_uuid()), str
        if isinstance(value, bytes):
            return b64encode(value).decode(), bytes
        if isinstance(value, Decimal128):
            return self._decimal(name, value)
        return (str(value) if isinstance(value, str) else json_util.dumps(value)), str

    def _decimal(self, name: str, value: Decimal128) -> tuple[str | None, type]:
        number = value.to_decimal()
        if number.is_nan():
            return None, Decimal128
        exponent = number.as_tuple().exponent
        if not isinstance(exponent, int) or abs(exponent) > MAX_DIGITS:
            return str(number), str
        whole, scale = self.digits.get(name, (0, 0))
        self.digits[name] = max(whole, number.adjusted() + 1), max(scale, -exponent)
        return format(number, "f"), Decimal128


class Infinity:
    """The class of the floats that JSON must hold as text."""
