"""One Parquet input: its columns, and its row groups cut into pieces."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count, groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from brewery.connectors.parquet.decoder import Bound, Pages
from brewery.connectors.parquet.fields import Field, Physical
from brewery.connectors.parquet.file_schema import fields_of, widened
from brewery.connectors.parquet.footer import AboutField, Chunk, RowGroup, read_footer
from brewery.connectors.parquet.new_schema import decoder_footer
from brewery.connectors.parquet.pages import PageIndex
from brewery.connectors.parquet.pieces import SLICE_BYTES, ColumnGroup, ParquetRows, SkippedRows, damaged, leaf_ranges
from brewery.connectors.parquet.statistics import Range, bounds_of, range_of
from brewery.connectors.parquet.thrift import Struct, get
from brewery.errors import Place
from brewery.piece import Extent, Part, Segment, cut, packed
from brewery.schema import Type

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison

_BYTES_PER_VALUE = 6
_SELECTIVE_SHARE, _SPARED_LEAVES = 0.4, 4
"""The decoder gains from a filter only if that seems to keep less than this share, and spares this many columns."""


class _Group(NamedTuple):
    first_row: int
    rows: int
    chunks: Sequence[Chunk]
    weight: int
    """About how many bytes its values take as text, which may be far more than they take here."""
    proved: frozenset[str]
    is_skipped: bool
    bounds: tuple[Bound, ...]


class ParquetFile:
    def __init__(self, label: str, content: Extent) -> None:
        self.label = label
        with _reading(label):
            self.footer = read_footer(content)
            self.content = content._replace(size=self.footer.start)
            self.fields = fields_of(self.footer)
            leaves = leaf_ranges(self.fields)[-1].stop
            groups = [group for group in self.footer.groups if group.rows]
            if any(group.rows < 0 or len(group.found_chunks) != leaves for group in groups):
                raise ValueError("a row group does not fit the schema")
            self.weight = sum(max(group.plain_bytes, _BYTES_PER_VALUE * leaves * group.rows) for group in groups)

    def rename(self, names: Sequence[str]) -> None:
        self.fields = [field._replace(name=name) for field, name in zip(self.fields, names, strict=True)]

    def widen(self, names: Collection[str]) -> None:
        self.fields = [field.with_leaves(widened) if field.name in names else field for field in self.fields]


class ColumnScan:
    """Some columns of a file. It skips the row groups in which a comparison is never true, or all if `is_filtered`."""

    def __init__(
        self,
        file: ParquetFile,
        types: Mapping[str, Type],
        comparisons: Sequence[Comparison] = (),
        *,
        is_filtered: bool = False,
    ) -> None:
        own = {field.name: field.type for field in file.fields}
        self._file, self._is_filtered = file, is_filtered
        self._types = {name: type for name, type in types.items() if name in own}
        # Values of another kind may compare otherwise once they are converted.
        alike = {name for name, type in self._types.items() if type.kind == own[name].kind}
        comparisons = [each for each in comparisons if each.column in alike]
        used = [each for each in zip(file.fields, leaf_ranges(file.fields), strict=True) if each[0].name in types]
        used = used or [(file.fields[0], leaf_ranges(file.fields)[0])]
        self._fields = [field for field, _ in used]
        self._places = [place for _, places in used for place in places]
        self._leaves = [leaf for field in self._fields for leaf in field.leaves()]
        self._chunks_of = leaf_ranges(self._fields)
        self._footers: dict[tuple[int, ...], Struct] = {}
        self._wanted = {
            place: wanted
            for place, field in enumerate(self._fields)
            if (wanted := range_of(field, (each[1:] for each in comparisons if each.column == field.name)))
        }
        self._limits = {place: Range(*field.limits) for place, field in enumerate(self._fields) if field.limits}
        self._fallible = {
            field.name
            for field in self._fields
            if field.type != types.get(field.name) or any(each.unit or each.kind == "INT96" for each in field.leaves())
        }

    @property
    def weight(self) -> int:
        return sum(group.weight for group in self._groups)

    def pieces(self, chunk_bytes: int) -> Iterator[ParquetRows]:
        with _reading(self._file.label):
            whole = ColumnGroup(self._fields, decoder_footer(self._fields), [])
            for (are_skipped, are_huge), groups in groupby(
                self._groups, lambda group: (group.is_skipped, group.weight > SLICE_BYTES)
            ):
                if are_skipped:
                    yield SkippedRows(parts=[], rows=sum(group.rows for group in groups), column_groups=[], types={})
                elif are_huge:
                    yield from (piece for group in groups for piece in self._slices(group))
                else:
                    yield from (
                        self._whole(held, whole) for held in packed(groups, lambda each: each.weight, chunk_bytes)
                    )

    @cached_property
    def _groups(self) -> list[_Group]:
        groups, first_row = [], 0
        with _reading(self._file.label):
            for group in self._file.footer.groups:
                if group.rows:
                    groups.append(self._examine(group, first_row))
                    first_row += group.rows
        return groups

    def _examine(self, group: RowGroup, first_row: int) -> _Group:
        chunks = list(map(group.chunk, self._places))
        if not all(0 < chunk.start <= chunk.start + chunk.size <= self._file.content.size for chunk in chunks):
            raise ValueError("a column lies outside the file")
        if any(chunk.values < 0 or chunk.plain_bytes < 0 for chunk in chunks):
            raise ValueError("its metadata is damaged")
        known = {
            place: found
            for place in self._wanted | self._limits
            if (found := bounds_of(self._fields[place], chunks[self._chunks_of[place].start]))
        }
        proved = frozenset(
            self._fields[place].name
            for place, limits in self._limits.items()
            if place in known and limits.covers(known[place])
        )
        # A value that cannot be read must stop the run, just as it does if no rows are left out.
        tested = {place: each for place, each in self._wanted.items() if place in known and proved >= self._fallible}
        is_skipped = any(wanted.misses(known[place]) for place, wanted in tested.items())
        is_skipped |= self._is_filtered and proved >= self._fallible
        bounds: list[Bound] = []
        share = math.prod(wanted.share_of(known[place]) for place, wanted in tested.items())
        if share < _SELECTIVE_SHARE and len(chunks) - len(tested) >= _SPARED_LEAVES:
            bounds += [(place, ">=", low) for place, (low, _) in tested.items() if low > known[place].low]
            bounds += [(place, "<=", high) for place, (_, high) in tested.items() if high < known[place].high]
        weight = 0 if is_skipped else sum(map(_weight, chunks, self._leaves))
        return _Group(first_row, group.rows, chunks, weight, proved, is_skipped, tuple(bounds))

    def _whole(self, groups: Sequence[_Group], columns: ColumnGroup) -> ParquetRows:
        places = count()
        pages = [
            (group.rows, [Pages(chunk.head, chunk.values, chunk.plain_bytes, [next(places)]) for chunk in group.chunks])
            for group in groups
        ]
        return ParquetRows(
            parts=[self._extent(chunk) for group in groups for chunk in group.chunks],
            segments=[Segment(self._file.label, groups[0].first_row + 1, "row")],
            size_bytes=sum(group.weight for group in groups),
            rows=sum(group.rows for group in groups),
            column_groups=[columns._replace(groups=pages)],
            types=self._types,
            proved=frozenset.intersection(*(group.proved for group in groups)),
            bounds=[bound for bound in groups[0].bounds if all(bound in group.bounds for group in groups)],
        )

    def _slices(self, group: _Group) -> Iterator[ParquetRows]:
        levels = (each for field in self._fields for each in field.levels())
        indexes = [
            PageIndex(chunk, self._extent(chunk), leaf, own, group.rows)
            for chunk, leaf, own in zip(group.chunks, self._leaves, levels, strict=True)
        ]
        shares = min(-(-group.weight // SLICE_BYTES), group.rows)
        for start, stop in pairwise(group.rows * index // shares for index in range(shares + 1)):
            parts: list[Part] = []
            spans = [each.rows_around(range(start, stop)) for each in indexes]
            # With bounds, all rows of the pages are tested. So the pages must start together, and hold few other rows.
            has_own_pages = len(set(spans)) == 1 and len(spans[0]) <= 2 * (stop - start)
            column_groups = list(self._column_groups(indexes, spans, range(start, stop), parts))
            yield ParquetRows(
                parts=parts,
                segments=[Segment(self._file.label, group.first_row + start + 1, "row")],
                size_bytes=group.weight * stop // group.rows - group.weight * start // group.rows,
                rows=stop - start,
                column_groups=column_groups,
                types=self._types,
                proved=group.proved,
                bounds=group.bounds if has_own_pages else (),
            )

    def _column_groups(
        self, indexes: Sequence[PageIndex], spans: Sequence[range], rows: range, parts: list[Part]
    ) -> Iterator[ColumnGroup]:
        """Group the columns of a slice, so that few calls decode them. Their pages are added to `parts`.

        The columns of a group must start at the same row. A flat column that may have missing values is padded with
        those, which costs little. Any other joins only the neighbours whose pages start where its own do.
        """
        earliest, end = min(span.start for span in spans), max(span.stop for span in spans)

        def first_row(place: int) -> int:
            field = self._fields[place]
            is_paddable = not (field.children or field.is_required)
            return earliest if is_paddable else min(spans[leaf].start for leaf in self._chunks_of[place])

        for first, neighbours in groupby(range(len(self._fields)), first_row):
            places = tuple(neighbours)
            pages = [indexes[leaf].pages(rows, first, parts) for place in places for leaf in self._chunks_of[place]]
            fields, wanted = [self._fields[place] for place in places], slice(rows.start - first, rows.stop - first)
            if places not in self._footers:
                self._footers[places] = decoder_footer(fields)
            yield ColumnGroup(fields, self._footers[places], [(end - first, pages)], wanted)

    def _extent(self, chunk: Chunk) -> Extent:
        extent = cut(self._file.content, chunk.start, chunk.start + chunk.size)
        assert isinstance(extent, Extent)
        return extent


def _weight(chunk: Chunk, leaf: Field) -> int:
    text_bytes = get(chunk.detail(AboutField.SIZES), 1, 0) if leaf.physical == Physical.BYTES else 0
    return int(max(chunk.plain_bytes, _BYTES_PER_VALUE * chunk.values, text_bytes))


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, LookupError, AttributeError, RecursionError):  # The Thrift is valid, but is not a footer.
        raise damaged("its metadata is damaged", Place(label)) from None
    except ValueError as error:
        raise damaged(error, Place(label)) from None
