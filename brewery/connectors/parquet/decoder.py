"""Makes a small file in memory of just the pages that are needed, and has Polars decode it."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from brewery.connectors.parquet.fields import Field
from brewery.connectors.parquet.footer import MAGIC, Chunk, encode_group, ending
from brewery.connectors.parquet.thrift import Struct
from brewery.lazy import pl
from brewery.piece import Part, read_as_file, size_of

Bound = tuple[int, str, int | float | bytes]
"""The place of a column, `>=` or `<=`, and a value as it is stored."""


class Pages(NamedTuple):
    """Pages of one leaf in one row group."""

    head: bytes
    """As in `Chunk`."""
    values: int
    plain_bytes: int
    parts: Sequence[int]
    """Which of the piece's parts hold them."""


Groups = Sequence[tuple[int, Sequence[Pages]]]
"""For each row group, its number of rows and the pages of each leaf."""


def decode(footer: Struct, groups: Groups, parts: Sequence[Part], rows: slice = slice(None)) -> list[pl.Series]:
    """Some rows of each column. Raises ValueError if the pages are damaged."""
    return _collected(pl.scan_parquet(_file(footer, groups, parts), parallel="none")[rows])


def decode_within(
    footer: Struct, groups: Groups, parts: Sequence[Part], fields: Sequence[Field], bounds: Sequence[Bound], rows: slice
) -> list[pl.Series]:
    """The places among `rows` of those that are within all bounds, and then those rows of each column."""
    file = _file(footer, groups, parts)
    scan = pl.scan_parquet(file, parallel="prefiltered", use_statistics=False, row_index_name="row")
    tests = [_test(fields[bound[0]], *bound) for bound in bounds]
    if rows.stop is not None:  # Polars does not filter early in a scan that is sliced.
        tests.append(pl.col("row").is_between(rows.start, rows.stop - 1))
    numbers, *columns = _collected(scan.filter(*tests))
    return [numbers - (rows.start or 0), *columns]


def _test(field: Field, place: int, sign: str, value: int | float | bytes) -> pl.Expr:
    column = pl.col(str(place))
    if isinstance(value, bytes):
        return column == value.decode(errors="replace")
    bound = pl.lit(Decimal(f"{value}e-{field.scale}"), field.type.dtype) if field.kind == "DECIMAL" else value
    return column >= bound if sign == ">=" else column <= bound


def _collected(rows: pl.LazyFrame) -> list[pl.Series]:
    try:
        return rows.collect().get_columns()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(error) from None


def _file(footer: Struct, groups: Groups, parts: Sequence[Part]) -> bytes:
    content: list[Part] = [MAGIC]
    encoded, at = [], len(MAGIC)
    for rows, leaves in groups:
        chunks = []
        for head, values, plain_bytes, indices in leaves:
            own = [parts[index] for index in indices]
            chunks.append(Chunk(head, values, plain_bytes, sum(map(size_of, own)), at))
            content += own
            at += chunks[-1].size
        encoded.append(encode_group(rows, chunks))
    content.append(ending(footer, encoded, sum(rows for rows, _ in groups)))
    return read_as_file(content).getvalue()
