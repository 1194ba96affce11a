import enum
from collections.abc import Sequence

import polars as pl

MAX_RECORD_BYTES: int

class Bytes:
    """Uninitialised memory with room past its end, which the kernels need. Fill it through a memoryview."""

    def __init__(self, size: int, /) -> None: ...
    def __len__(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Kind(enum.Enum):
    int = ...
    float = ...
    str = ...
    bool = ...
    date = ...
    datetime = ...
    decimal = ...

class Dialect:
    def __init__(
        self,
        width: int,
        delimiter: str,
        quote: str | None,
        escape: str | None,
        skip_spaces: bool,
        trailing_delimiter: bool,
        pad_short_rows: bool,
        null_values: Sequence[str],
        spaces_after_quotes: bool,
        comment: str,
        headers: Sequence[str],
    ) -> None: ...

class Style:
    def __init__(
        self,
        delimiter: str,
        quote: str,
        escape: str | None,
        line_end: str,
        decimal: str,
        quote_text: bool,
        mark_empty_rows: bool,
    ) -> None: ...

class Notation:
    def __init__(
        self,
        kind: Kind,
        decimal: str,
        thousands: str,
        layout: str,
        any_time: bool,
        offset_min: int | None,
        one_offset: bool,
        precision: int,
        scale: int,
        currency: str,
        nanoseconds: bool,
    ) -> None: ...

class Column:
    """Pass it to `pl.Series`, which takes it without a copy."""

    null_count: int
    def __arrow_c_array__(self, requested_schema: object | None = None) -> tuple[object, object]: ...

class Cast:
    values: Column
    bad: Column | None
    canonical: bool
    """Printing the values would give the same text."""
    values_canonical: bool
    """The same, apart from the texts that gave no value."""

class Damage(enum.Enum):
    cell_count = ...
    text_after_quote = ...
    encoding = ...
    unclosed_quote = ...
    too_long = ...

class BadRecord:
    damage: Damage
    begin: int
    end: int
    at: int
    cells: int
    line: int
    fault_line: int

class Cells:
    """The records that start from `begin` up to `stop`; see `cells.hpp`."""

    end: int
    complete: bool
    line_breaks: int
    skipped: int
    comments: int
    repeated_headers: int
    bad_records: list[BadRecord]
    def __init__(self, data: Bytes, dialect: Dialect, begin: int, stop: int, limit: int, final: bool, /) -> None: ...
    @property
    def height(self) -> int: ...
    def record(self, row: int, /) -> str: ...
    def has_byte(self, byte: str) -> bool: ...
    def longest_record(self) -> int: ...
    def first_merged_row(self) -> int | None: ...
    def rows_with_words(self, column: int, words: Sequence[str], /) -> list[int]: ...
    def records(self) -> Column: ...
    def strings(self, column: int, /) -> list[str]: ...
    def lines(self) -> Column:
        """For each row, the line breaks between `begin` and its start."""
    def read(self, column: int, rows: pl.Series | None, notation: Notation) -> Cast: ...
    def unplain(self, column: int, rows: pl.Series | None, notation: Notation, values: pl.Series) -> Column | None:
        """Flags the numbers, as `read` gave them, whose text may say more than their value; see `columns.hpp`."""
    def stacked(self, columns: list[int], rows: pl.Series | None, by_row: bool) -> Column:
        """The text of these cells, one column after another or one row after another."""

class Dictionary:
    """Distinct texts, each with an Int64 code that counts from 0 in the order of their first appearance."""

    def __init__(self) -> None: ...
    def __len__(self) -> int: ...
    def encode(self, texts: pl.Series, most: int, /) -> Column | None:
        """Add new texts, or give None if that makes more than `most`. With a `most` of 0, a new text gets null.

        It takes Int64 values in place of texts too, which `ints` gives back.
        """
    def read(self, cells: Cells, column: int, rows: pl.Series | None, most: int) -> Column | None:
        """As `encode`, for a column of cells."""
    def decode(self, codes: pl.Series, /) -> Column: ...
    def ints(self) -> Column: ...

def parse_column(texts: pl.Series, notation: Notation, /) -> Cast: ...
def parse_strings(texts: Sequence[str], notation: Notation, /) -> Cast: ...
def print_column(values: pl.Series, offset_min: int | None) -> Column: ...
def encode(
    cells: Cells | None,
    rows: pl.Series | None,
    height: int,
    columns: list[int | tuple[pl.Series, int | None]],
    style: Style,
) -> Bytes:
    """Each column is an index into `cells`, or values with their UTC offset. Every Series must be in one piece."""

def encode_records(
    cells: Cells | None,
    rows: pl.Series | None,
    height: int,
    columns: list[int | tuple[pl.Series, int | None]],
    style: Style,
) -> Column:
    """As `encode`, but a text for each record, without its line end."""

def encode_groups(
    cells: Cells | None,
    rows: pl.Series | None,
    height: int,
    columns: list[int | tuple[pl.Series, int | None]],
    style: Style,
    groups: pl.Series,
    count: int,
) -> tuple[Bytes, list[int]]:
    """As `encode`, but stably ordered by each record's UInt32 id in `groups`; and the groups' `count + 1` offsets."""

def split_levels(values: pl.Series) -> list[Column]:
    """Split Float64 values into columns that add up to them exactly, each of which sums without rounding.

    Null counts as zero. Raises ValueError for NaN, and OverflowError for a finite value of `1e300 / len` or more.
    """

def sum_groups(addends: pl.Series, groups: pl.Series, count: int, /) -> Column:
    """For each UInt32 id below `count`, the plain sum of its floats, ints or flags. Null counts as zero."""

def sum_levels(values: pl.Series, groups: pl.Series, count: int, /) -> list[Column]:
    """`sum_groups` of two levels, in one pass; or nothing if the values need `split_levels`."""

def round_sums(columns: list[pl.Series]) -> Column:
    """`math.fsum` of each row, OverflowError included, except that null counts as zero and `inf - inf` is NaN."""

def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...

MAX_JSON_DEPTH: int

class Holds(enum.IntFlag):
    """The kinds of JSON value; see `json.hpp`."""

    nothing = ...
    flag = ...
    short_int = ...
    long_int = ...
    fraction = ...
    huge_number = ...
    text = ...
    whole = ...
    empty_object = ...
    opened = ...
    array = ...

class Flaw(enum.Enum):
    syntax = ...
    cut_short = ...
    not_object = ...
    text_after = ...
    key_twice = ...
    encoding = ...
    escape = ...
    control = ...
    too_deep = ...
    too_long = ...
    no_records = ...

class BadLine:
    flaw: Flaw
    line: int
    begin: int
    end: int
    at: int

class JsonValues:
    """A column of JSON values; see `json.hpp`. Each list of ints names the rows that are at fault."""

    height: int
    @staticmethod
    def parse(texts: pl.Series, /) -> tuple[JsonValues, list[int]]: ...
    def kinds(self) -> int: ...
    def items(self) -> tuple[JsonValues, Column]: ...
    def members(self) -> tuple[list[tuple[str, JsonValues]], list[int]]: ...
    def read(self, target: Kind, kinds: int, /) -> Column: ...
    def read_text(self, kinds: int, keeps_quotes: bool, /) -> Column: ...
    def strings(self, kinds: int, /) -> list[str]: ...

class JsonLines:
    """Whole lines, each of which should hold one object."""

    line_count: int
    skipped: int
    bad_lines: list[BadLine]
    def __init__(self, data: Bytes, keeps_values: bool) -> None: ...
    @property
    def height(self) -> int: ...
    def keys(self) -> list[tuple[tuple[str, ...], int, int]]:
        """For each: its path, what it `Holds`, and the offset of the first line in which it is not null."""
    def lines(self) -> Column:
        """For each row, the line breaks before it."""
    def values(self, key: int, /) -> JsonValues:
        """Those of the key at this place in `keys`."""

class JsonDocument:
    """Turns a document into lines, a block at a time; see `json.hpp`."""

    roots: int
    fault: BadLine | None
    def __init__(self, path: str | None) -> None: ...
    def members(self) -> list[tuple[list[str], int, int]]:
        """For each: its path, what it `Holds`, and what its items hold."""
    def feed(self, text: Bytes, is_last: bool, /) -> tuple[Bytes, int]:
        """Return the lines, and how many bytes were dealt with."""
