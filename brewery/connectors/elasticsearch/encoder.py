"""Batches to the body of a bulk request. This runs in brewers, so it must stay free of pydantic."""

from __future__ import annotations

import json
import secrets
from base64 import urlsafe_b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from brewery.connectors.documents.columns import ID, FieldPath, map_leaves, nested, require_values
from brewery.connectors.elasticsearch.fitting import changed_by, reads_iso
from brewery.connectors.elasticsearch.mapping import PLAIN_TYPES, Json
from brewery.connectors.json.encoder import json_lines
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.emit import Encoder
from brewery.record import keyword_record
from brewery.schema import BYTES, FLOAT, INT, JSON, STR, Type, casts

if TYPE_CHECKING:
    from brewery.ops.batch import Batch

ROW_END = b"\0"
"""Separates rows, which have two lines each. JSON never holds this byte."""
_CREATE = b'{"create":{"_id":%b}}\n%b\n'
_UPDATE = b'{"update":{"_id":%b,"retry_on_conflict":3}}\n{"doc":%b,"doc_as_upsert":true}\n'
_MAX_ID_BYTES = 512
_FLOAT_DIGITS = 15
_encode = json.JSONEncoder(ensure_ascii=False).encode


@keyword_record
class BulkEncoder(Encoder):
    """Every row gets an id here, so that sending it twice cannot store it twice."""

    label: str
    key: tuple[str, ...]
    fields: Mapping[str, Json]
    """The definitions of the fields that the index maps."""
    as_json: frozenset[str]
    paths: frozenset[str]
    """The columns whose dots lead into objects."""

    def encode(self, batch: Batch) -> bytes:
        require_values(batch, self.key, self.label)
        for name in batch.columns:
            batch = self._fitted(batch, name)
        form = _UPDATE if self.key else _CREATE
        return ROW_END.join(map(form.__mod__, zip(self._ids(batch), self._documents(batch), strict=True)))

    def _unquoted(self, batch: Batch) -> set[str]:
        """The text columns that are sent as JSON. Text in a field of floats is sent as a number, with every digit."""
        texts = (name for name, column in batch.columns.items() if column.type == STR)
        return {
            *self.as_json,
            *(name for name in texts if PLAIN_TYPES.get(self.fields.get(name, {}).get("type", "")) == FLOAT),
        }

    def _documents(self, batch: Batch) -> list[bytes]:
        names = [name for name in batch.columns if name != ID]
        if not self.paths:
            return (
                json_lines(batch.select(names), self._unquoted(batch)).splitlines() if names else [b"{}"] * batch.height
            )
        shape: dict[str, Any] = {name: name for name in names if name not in self.paths}
        return self._json(batch, shape | nested({name: name for name in names if name in self.paths}))

    def _json(self, batch: Batch, shape: dict[str, Any] | str) -> list[bytes]:
        """Each row's value of a column, or of an object whose members are shapes in turn."""
        if isinstance(shape, str):
            start = len(b"{%b:" % _quoted(shape))
            return [line[start:-1] for line in json_lines(batch.select([shape]), self._unquoted(batch)).splitlines()]
        form = b"{%b}" % b",".join(_quoted(key).replace(b"%", b"%%") + b":%b" for key in shape)
        return list(map(form.__mod__, zip(*(self._json(batch, member) for member in shape.values()), strict=True)))

    def _ids(self, batch: Batch) -> Iterable[bytes]:
        """Each row's document id, as a JSON string."""
        if ID in batch.columns:
            texts = casts.to_text(batch[ID], batch.columns[ID].type)
            if len(unfit := texts.filter(~texts.str.len_bytes().is_between(1, _MAX_ID_BYTES))):
                message = f"an id must have 1 to {_MAX_ID_BYTES} bytes, unlike {shorten(unfit[0])}"
                raise UnfitValue(message, Place(self.label, column=ID))
            return map(_quoted, texts.to_list())
        if self.key:
            keys = json_lines(batch.select(sorted(self.key)), self._unquoted(batch) - self.as_json).splitlines()
            return (b'"%b"' % urlsafe_b64encode(blake2b(key, digest_size=18).digest()) for key in keys)
        # Rising ids with a common start are the cheapest for the server to look up.
        form = b'"%b%%06x"' % secrets.token_urlsafe(12).encode()
        return map(form.__mod__, range(batch.height))

    def _fitted(self, batch: Batch, name: str) -> Batch:
        type = batch.columns[name].type
        if name in self.as_json:
            if type.is_map:
                batch = batch.with_values(name, casts.to_json(batch[name], type), JSON)
            self._check_json(name, batch[name])
            return batch
        if not (name in self.fields or type.is_nested or type == BYTES):
            return batch
        return batch.with_values(name, *map_leaves(batch[name], type, self._fitted_leaves, (name,)))

    def _fitted_leaves(self, path: FieldPath, values: pl.Series, type: Type) -> tuple[pl.Series, Type]:
        fitted = self.fit(path, values)
        return (
            (fitted, type) if fitted.dtype == type.dtype else (casts.from_polars(fitted), casts.type_of(fitted.dtype))
        )

    def _check_json(self, name: str, texts: pl.Series) -> None:
        """The values within arrays and objects are sent as they are written, so they are only checked."""
        if not any(f"{path}.".startswith(f"{name}.") for path in self.fields):
            return
        found: dict[str, list[str]] = defaultdict(list)
        for text in texts.drop_nulls().unique(maintain_order=True):
            try:
                value = json.loads(text, parse_int=str, parse_float=str)
            except ValueError:  # A step put other text here, which is sent as a string.
                value = text
            for path, leaf in leaves_of(name, value):
                if isinstance(leaf, str):
                    found[path].append(leaf)
        for path, leaves in found.items():
            self.fit((path,), pl.Series(leaves))

    def fit(self, path: FieldPath, values: pl.Series) -> pl.Series:
        """Convert values for their field, and check them against its multi-fields and `copy_to` targets."""
        name = ".".join(path)
        field = self.fields.get(name, {})
        fitted = self._fit(name, field, values)
        targets = field.get("copy_to", ())  # A template may name one target without a list.
        copies = {
            target: self.fields.get(target, {}) for target in ([targets] if isinstance(targets, str) else targets)
        }
        for other, each in ({f"{name}.{sub}": each for sub, each in field.get("fields", {}).items()} | copies).items():
            self._fit(other, each, fitted)
        return fitted

    def _fit(self, name: str, field: Json, values: pl.Series) -> pl.Series:
        """Convert values, and refuse any that the field would change: an integer field silently indexes 1.9 as 1."""
        if values.dtype == pl.Binary:
            return values.bin.encode("base64")
        source = casts.type_of(values.dtype)
        target = PLAIN_TYPES.get(field.get("type", ""))
        if source == STR and reads_iso(field) and name not in self.as_json:  # A cast takes a space for the T.
            values = values.cast(pl.String).str.replace(r"^(\d{4}-\d\d-\d\d) (\d)", "${1}T${2}")
        if not values.dtype.is_nested() and not (source == FLOAT and target == INT):
            self._refuse_any(name, field.get("type"), changed_by(field, values))
        if field.get("type") == "unsigned_long" and source == STR:  # Half of its range lies beyond an int.
            wide = values.cast(pl.UInt64, strict=False)
            small = self._converted(name, field, values.set(wide.is_not_null(), None), source, INT)
            return wide.fill_null(small.cast(pl.UInt64))
        # The stored document keeps all the digits of a decimal.
        is_exact_number = source.kind == "decimal" and (target == FLOAT or field.get("type") == "unsigned_long")
        if not target or is_exact_number or not casts.can_convert(source, target):
            return values
        converted = self._converted(name, field, values, source, target)
        if (source, target) != (STR, FLOAT):
            return converted
        texts = values.cast(pl.String)
        whole = texts.cast(pl.Int64, strict=False)
        self._refuse_any(name, field["type"], changed_by(field, whole))
        self._refuse_any(name, field["type"], texts.filter(converted.is_infinite()))
        return texts.zip_with((texts.str.len_bytes() > _FLOAT_DIGITS).fill_null(False), converted.cast(pl.String))

    def _converted(self, name: str, field: Json, values: pl.Series, source: Type, target: Type) -> pl.Series:
        converted, bad = casts.convert(casts.from_polars(values), source, target)
        if bad is not None:
            self._refuse_any(name, target, values.filter(bad))
        self._refuse_any(name, field["type"], changed_by(field, converted))
        return converted

    def _refuse_any(self, name: str, target: object, values: pl.Series) -> None:
        if len(values):
            message = f"the index maps this field as {target}, which cannot hold {shorten(str(values[0]))}"
            raise UnfitValue(message, Place(self.label, column=name), "Change the value in a step, or the mapping.")


def leaves_of(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from leaves_of(f"{path}.{key}", child)
    elif isinstance(value, list):
        for child in value:
            yield from leaves_of(path, child)
    elif value is not None:
        yield path, value


def _quoted(text: str) -> bytes:
    return _encode(text).encode()
