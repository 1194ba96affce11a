"""MongoDB's documents as JSON Lines, with a record of the types that JSON lacks."""

from __future__ import annotations

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from math import isfinite, isnan
from typing import Any

from bson import Binary, Decimal128, Int64, ObjectId, json_util

from brewery.connectors.documents.reader import UTC_DATETIME
from brewery.lazy import pl
from brewery.schema import FLOAT, Type

_AS_IN_JSON = {str, int, Int64, bool, list, type(None)}
_MAX_DIGITS = 38
_UUID_SUBTYPE = 4


class Lines:
    """A value that gets a column of its own is written plainly. One within an array or a deeper object is written
    as Extended JSON, which names its type, so that a MongoDB destination can store it as it was.
    """

    def __init__(self) -> None:
        self._classes: dict[str, set[type]] = defaultdict(set)
        self._digits: dict[str, tuple[int, int]] = {}
        """The most that a column of decimals has before the point, and after it."""
        self._encode: Callable[[Any], str] = json.JSONEncoder(
            allow_nan=False, check_circular=False, default=json_util.default, ensure_ascii=False, separators=(",", ":")
        ).encode

    def line(self, document: dict[str, Any]) -> str:
        self._make_plain(document, "")
        try:
            return self._encode(document)
        except ValueError:  # An infinity or a NaN, deep down.
            return json_util.dumps(document, ensure_ascii=False, separators=(",", ":"))

    def type_of(self, name: str, found: Type) -> Type:
        classes = self._classes[name] - {type(None)}
        if classes == {datetime}:
            return UTC_DATETIME
        if classes == {bytes}:
            return Type("other", foreign=pl.Binary())
        if classes == {float} or (_Infinity in classes and classes <= {_Infinity, float, int, Int64}):
            return FLOAT
        if Decimal128 in classes and classes <= {Decimal128, int, Int64}:
            whole, scale = self._digits.get(name, (0, 0))
            if max(whole, 19 if len(classes) > 1 else 0) + scale <= _MAX_DIGITS:
                return Type("other", foreign=pl.Decimal(_MAX_DIGITS, scale))
        return found

    def names_with_object_ids(self) -> list[str]:
        return [name for name, classes in self._classes.items() if ObjectId in classes]

    def _make_plain(self, document: dict[str, Any], prefix: str) -> None:
        for key, value in document.items():
            cls = type(value)
            if cls is dict:
                if not prefix:
                    self._make_plain(value, key + ".")
                    continue
            elif cls not in _AS_IN_JSON and not (cls is float and isfinite(value)):
                document[key], cls = self._plain(prefix + key, value)
            self._classes[prefix + key].add(cls)

    def _plain(self, name: str, value: Any) -> tuple[Any, type]:
        """What JSON can hold of a value, and the class that it counts as."""
        if isinstance(value, ObjectId):
            return str(value), ObjectId
        if isinstance(value, datetime):
            return value.isoformat() + "Z", datetime
        if isinstance(value, float):
            return (None, float) if isnan(value) else (repr(value), _Infinity)
        if isinstance(value, Binary) and value.subtype == _UUID_SUBTYPE:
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
        if not isinstance(exponent, int) or abs(exponent) > _MAX_DIGITS:
            return str(number), str
        whole, scale = self._digits.get(name, (0, 0))
        self._digits[name] = max(whole, number.adjusted() + 1), max(scale, -exponent)
        return format(number, "f"), Decimal128


class _Infinity:
    """The class of the floats that JSON must hold as text."""
