"""Whether a row holds names or values, judged by its contrast with the rows below it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import filterfalse, pairwise

from brewery.connectors.margins.rows import CellKind, TextRow, Unclear, column_kinds, is_value, kind_of, shape_of

_UNIT = r"[(\[].*[)\]]|%|°.?|[kmµ]?(?:g|Hz|Pa|Wh?)|[kcmµn]m|ms|sec|ppm|EUR|USD|GBP|\w+/[hs]"
_FRACTION = r"-?(?:0[.,]\d+|\d+[.,](?:\d\d?|\d{4,}))"
"""Not `1.250`, which may be a whole number."""
_YEARS = range(1800, 2101)
_USUAL_NAMES = (
    r"(?i)(?:\w+[ _])?(?:id|name|surname|e-?mail|phone|address|city|town|country|state|region|code|type|status|role"
    r"|department|category|description|title|label|field|column|key|value)"
)


def fits(one: TextRow, other: TextRow) -> bool:
    """Whether two rows have as many cells, but for a trailing separator."""
    shorter, longer = sorted((one.cells, other.cells), key=len)
    return len(shorter) == len(longer) or (len(shorter) + 1 == len(longer) and not longer[-1])


def has_only_names(row: TextRow) -> bool:
    return not any(is_value(kind_of(cell)) for cell in row.cells) or _is_series(row, [])


def is_above_values(row: TextRow, below: Sequence[TextRow], kinds: Sequence[CellKind]) -> bool:
    """Whether the row has a name above each column of values, and there is such a column."""
    own = [kind_of(cell) for cell, kind in zip(row.cells, kinds, strict=True) if is_value(kind) and cell]
    values = [cell for cell in row.cells if is_value(kind_of(cell))]
    if any(0 < sum(map(_are_same_word, row.cells, each.cells)) < row.filled for each in below):
        return False  # A word that comes again in its column is a value, unless the whole header does.
    if not values:
        return "text" in own
    are_periods = all(_is_year(value) or kind_of(value) == "date" for value in values)
    is_among_years = any(_is_year(cell) for each in below for cell in each.cells[1:])
    return are_periods and ("text" in own or (len(own) > 1 and not is_among_years)) and _is_series(row, below)


def _are_same_word(one: str, other: str) -> bool:
    return one == other and kind_of(one) == "text"


def _is_series(row: TextRow, below: Sequence[TextRow]) -> bool:
    """Whether the values in a row label its columns: years, dates above other values, or the steps of a scale."""
    columns = [column for column, cell in enumerate(row.cells) if is_value(kind_of(cell))]
    values = [row.cells[column] for column in columns]
    under = [cell for each in below for column in columns if kind_of(cell := each.cell(column)) != "missing"]
    if all(map(_is_year, values)):
        in_order = len(values) > 1 and list(map(int, values)) == [*range(int(values[0]), int(values[-1]) + 1)]
        return in_order or _has_even_steps(values) or not (under and all(map(_is_year, under)))
    if all(kind_of(value) == "date" for value in values):
        alike = under if any(map(_is_clock, values)) else filterfalse(_is_clock, under)
        return not any(kind_of(cell) == "date" for cell in alike) if under else len(values) > 1
    return _has_even_steps(values) or _is_scale(values, under)


def _is_scale(values: Sequence[str], under: Sequence[str]) -> bool:
    """Whether whole numbers rise above readings that all have a fraction, as doses or minutes do in a lab's table."""
    if len(values) < 3 or not all(value.isdecimal() and len(value) < 19 for value in values):
        return False
    rises = all(before < after for before, after in pairwise(map(int, values)))
    return rises and len(under) > len(values) and all(re.fullmatch(_FRACTION, each) for each in under)


def _is_clock(cell: str) -> bool:
    return ":" in cell[:3]


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and int(cell) in _YEARS


def _has_even_steps(cells: Sequence[str]) -> bool:
    try:
        numbers = [float(cell.replace(",", ".").removesuffix("%")) for cell in cells]
    except ValueError:
        return False
    steps = {round(after - before, 6) for before, after in pairwise(numbers)}
    return len(steps) == 1 and 0 not in steps and (len(numbers) > 2 or list(cells) == ["0", "1"])


def is_data(row: TextRow, below: Sequence[TextRow]) -> bool:
    """Whether a table's first row is data."""
    own = list(map(kind_of, row.cells))
    kinds = column_kinds(below, len(own)) if below else own
    is_named = any(kind == "text" and is_value(theirs) for kind, theirs in zip(own, kinds, strict=True))
    if not any(is_value(kind) and not cell.isalpha() for cell, kind in zip(row.cells, own, strict=True)):
        if not is_named and _has_text_like(row, below):
            raise _may_be_data(row, "its text is like that below it")
        return False
    if _is_series(row, below):
        if not is_named and _has_numbers_like(row, below):
            raise _may_be_data(row, "its numbers are like those below it")
        return False
    pairs = list(zip(row.cells, own, kinds, strict=True))
    alike = [(cell, kind) for cell, kind, theirs in pairs if is_value(kind) and kind == theirs]
    named = sum(kind == "text" and is_value(theirs) for _, kind, theirs in pairs)
    if not alike or (named and (named >= len(alike) or all(_is_year(cell) for cell, _ in alike))):
        return False
    numbers = [cell for cell, kind in alike if kind == "number"]
    may_be_scale = own[0] == "missing" or (len(numbers) > 2 and numbers == sorted(numbers))
    has_amount = not may_be_scale and any(re.search(r"^-\d|[.,]\d\d?$", cell) for cell in numbers)
    if not named and (has_amount or any(kind != "number" for _, kind in alike)):
        return True
    raise _may_be_data(row, "it holds values")


def _may_be_data(row: TextRow, cause: str) -> Unclear:
    hint = "Set `connection.header` to false if it is data, or to true if it names the columns."
    return Unclear(f"this {{unit}} may be data and not a header, since {cause}", row.line, hint)


def _has_text_like(row: TextRow, below: Sequence[TextRow]) -> bool:
    """Whether a word comes again in its column, or a code has the form of all those below, as `SKU-001` may.

    A word in lower case must come twice more, since names are so often written that way.
    """
    below = [each for each in below if list(each.cells) != list(row.cells)]
    if not below or _count_usual_names(row):
        return False
    for column, cell in enumerate(row.cells):
        under = [each.cell(column) for each in below]
        is_word = cell.replace(" ", "").isalpha() and (len(cell) > 2 or cell.isupper())
        if row.filled > 1 and is_word and kind_of(cell) == "text" and under.count(cell) > cell.islower():
            return True
        if len(under) > 1 and {each.lower() for each in (cell, *under)} <= {"true", "false"}:
            return True
        digits = sum(map(str.isdecimal, cell))
        # Many digits are a time or an id, and a number before words is a measure or an address. Their letters may vary.
        is_loose = digits > 5 or (len(under) > 1 and bool(re.match(r"\d{1,3}(?:[.,]\d+)? [^\W\d]", cell)))
        form = shape_of if is_loose else _form
        if (digits > 2 or is_loose) and {form(cell)} == set(map(form, under)):
            return True
    return False


def _form(code: str) -> str:
    return re.sub("[A-Z]", "A", re.sub(r"\d", "9", code))


def _has_numbers_like(row: TextRow, below: Sequence[TextRow]) -> bool:
    """Whether what seems a series of labels may as well be the first of several rows of whole numbers."""
    columns = [column for column, cell in enumerate(row.cells) if is_value(kind_of(cell))]
    table = [[each.cell(column) for column in columns] for each in (row, *below)]
    if not below or not all(cell.isdecimal() and len(cell) < 19 for cells in table for cell in cells):
        return False
    own, *others = table
    if not all(map(_is_year, own)):
        return len(columns) == len(row.cells) or all(map(_has_even_steps, others))
    is_near = all(int(own[0]) < 3 * int(cells[0]) < 9 * int(own[0]) for cells in others)
    return len(own) == 1 and is_near and all(row.cells) and not _count_usual_names(row)


def outdoes_as_header(row: TextRow, first: TextRow) -> bool:
    """Where all is text, the one sign of a header is that it has words such as `name`, and the row above has none."""
    return fits(first, row) and _count_usual_names(row) > (not row.after_gap) and not _count_usual_names(first)


def has_usual_names(row: TextRow) -> bool:
    return _count_usual_names(row) > 0


def _count_usual_names(row: TextRow) -> int:
    return len({cell.lower() for cell in row.cells if re.fullmatch(_USUAL_NAMES, cell)})


def is_rule(row: TextRow) -> bool:
    return not "".join(row.cells).strip("-=_+:|─ ")


def underlines(row: TextRow, header: TextRow) -> bool:
    if row.after_gap or not is_rule(row):
        return False
    lengths = [len(cell) for cell in row.cells if cell]
    is_long = max(lengths) > 2 or (max(lengths) > 1 and lengths == [len(name) for name in header.cells if name])
    return is_long and (row.filled >= header.filled or len(row.cells) == 1)


def carries_on_header(first: TextRow, second: TextRow, below: Sequence[TextRow]) -> bool:
    """Whether the second row has names or units where all later rows have values."""
    if not below or not fits(first, second) or list(first.cells) == list(second.cells):
        return False
    kinds = column_kinds(below, len(second.cells))
    lacks_key = not second.cells[0] and len(below) > 1 and all(row.cells[0] for row in below)
    if not is_above_values(second, below, kinds):
        # A survey's second row lists the choices of each question, whose name spans them.
        is_spanned = any(cell and not name for name, cell in zip(first.cells, second.cells, strict=False))
        return lacks_key and is_value(kinds[0]) and is_spanned and has_only_names(second)
    if first.filled < second.filled:
        return True
    names = [cell for cell, kind in zip(second.cells, kinds, strict=True) if is_value(kind) and kind_of(cell) == "text"]
    if any(is_value(kind_of(cell)) for cell in second.cells):
        # Years can be a row of data too, unless the names above them repeat.
        return len(set(first.cells)) < len(first.cells) and all(map(_is_year, second.cells[1:]))
    are_tags = second.filled > 1 and all(cell.startswith("#") for cell in second.cells if cell)
    is_unit = lacks_key or are_tags or any(re.fullmatch(_UNIT, name) for name in names)
    above_codes = any(
        kind == "text" == kind_of(cell) and not re.search(r"\d", cell) and _are_long_codes(below, column)
        for column, (cell, kind) in enumerate(zip(second.cells, kinds, strict=True))
    )
    is_first_odd = len(set(first.cells)) < len(first.cells) or any(
        re.search(r":$|\b\d{4}", cell) for cell in first.cells
    )
    return is_unit or (len(names) > 1 or above_codes) + (len(below) > 1) + is_first_odd > 1


def _are_long_codes(rows: Sequence[TextRow], column: int) -> bool:
    forms = {_form(row.cell(column)) for row in rows}
    return len(forms) == 1 and forms.pop().count("9") > 2
