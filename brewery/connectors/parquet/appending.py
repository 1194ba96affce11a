"""Whether new rows can join those of an old Parquet file, and how.

The old pages and schema are kept if Polars can write pages that mean the same under that schema. If the types match
but their layout does not, as with required columns, the old rows are encoded again. Any other append is refused, since
it would change a column's type.
"""

from __future__ import annotations

from typing import NamedTuple

from brewery.connectors.files.source import differences
from brewery.connectors.parquet.encoder import Compression, ParquetEncoder, Unit
from brewery.connectors.parquet.file import ParquetFile
from brewery.connectors.parquet.footer import ElementField, Physical, ThriftField, fields_of, read_footer
from brewery.connectors.parquet.logical_types import logical_type
from brewery.connectors.parquet.thrift import get
from brewery.errors import JobError, Place
from brewery.lazy import pl
from brewery.schema import Schema, Type, casts, title

_LAYOUT = (ElementField.TYPE, ElementField.REPETITION, ElementField.NAME, ElementField.CHILDREN, ElementField.SCALE)
_CONTAINERS = ("STRUCT", "LIST", "MAP")


class Append(NamedTuple):
    file: ParquetFile
    encoder: ParquetEncoder
    keeps_pages: bool


def plan_append(file: ParquetFile, schema: Schema | None, compression: Compression) -> Append:
    """Raises `JobError` if the rows do not fit the file, or if a column could not keep its type."""
    dtypes, in_seconds = dict(file.dtypes), file.leaves_in_seconds()
    olds = dict(zip(dtypes, file.fields, strict=True))
    units = {name: unit for name, old in olds.items() if (unit := _unit(old, dtypes[name], in_seconds))}
    encoder = ParquetEncoder(file.label, compression, dtypes, units)
    news = list(fields_of(read_footer(encoder.encode_frame(pl.DataFrame(schema=dtypes)))[0]))
    keeps_pages = all(map(_is_laid_out_alike, file.fields, news))
    for (name, old), new in zip(olds.items(), news, strict=True):
        if name in units and units[name].stored is not None:
            keeps_type = keeps_pages  # Only the old footer says what the plain numbers count.
        else:
            keeps_type = _types(old) == _types(new) and (name in units or in_seconds.isdisjoint(old.leaves))
        if not keeps_type:
            stored = "whole seconds" if in_seconds.intersection(old.leaves) else " and ".join(_types(old))
            message = f"cannot append: the file stores this column as {stored}, which Brewery cannot write there"
            hint = "Write the new rows to a file of their own, or set load.mode to replace."
            raise JobError(message, Place(file.label, column=name), hint)
    if schema is not None:
        _require_fit(schema, file)
    return Append(file, encoder, keeps_pages)


def _require_fit(schema: Schema, file: ParquetFile) -> None:
    """The columns may be in any order. The encoder checks each value that goes into a narrower type."""
    types = {title(name): column.type for name, column in schema.items()}
    if difference := differences(file.dtypes, types):
        hint = "Make the columns the same, or set load.mode to replace."
        raise JobError(f"cannot append: compared with the rows, the file {difference}", Place(file.label), hint)
    for name, dtype in file.dtypes.items():
        if not _fits(types[name], dtype):
            message = f"cannot append: it is {types[name]} in the rows, but {casts.type_of(dtype)} in the file"
            raise JobError(message, Place(file.label, column=name), "Add a cast, or set load.mode to replace.")


def _fits(type: Type, dtype: pl.DataType) -> bool:
    if type.kind == "datetime" and isinstance(dtype, pl.Datetime):
        return (type.offset_min is None) == (dtype.time_zone is None)
    if type.is_number and not dtype.is_decimal() and dtype.is_numeric():
        return True
    return type == casts.type_of(dtype) or (dtype == pl.Duration and isinstance(type.dtype, pl.Duration))


def _unit(field: ThriftField, dtype: pl.DataType, leaves_in_seconds: set[int]) -> Unit | None:
    """For a column whose unit is coarser than any that Polars has for its type."""
    if not field.is_flat:
        return None
    type, in_seconds = logical_type(field.elements[0]), field.leaves.start in leaves_in_seconds
    if dtype == pl.Time and type == "TIME(ms)":
        name, size = ("seconds", 10**9) if in_seconds else ("milliseconds", 10**6)
        return Unit(name, size, pl.Int32(), 10**6)
    if dtype == pl.Time and type == "TIME(us)":
        return Unit("microseconds", 1000, pl.Int64(), 1000)
    if dtype == pl.Duration("ms") and in_seconds:
        return Unit("seconds", 1000, pl.Int64(), 1000)
    return Unit("seconds", 1000) if dtype == pl.Datetime and type == "TIMESTAMP(ms)" and in_seconds else None


def _types(field: ThriftField) -> list[str]:
    return [type for type in map(logical_type, field.elements) if type not in _CONTAINERS]


def _is_laid_out_alike(old: ThriftField, new: ThriftField) -> bool:
    """Whether pages that were written for the new field can be decoded under the old one."""
    return _layout(old) == _layout(new)


def _layout(field: ThriftField) -> list[list[object]]:
    """Some writers give a length, or a count of no children, where neither applies."""
    layout = []
    for element in field.elements:
        length = get(element, ElementField.LENGTH) if get(element, ElementField.TYPE) == Physical.FIXED_BYTES else None
        layout.append([length, *(get(element, key) or None for key in _LAYOUT)])
    return layout
