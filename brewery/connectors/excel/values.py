"""What a cell can hold, and the one type that suits a column of them.

Cells are held in a table, in the sheet's order. Each has a `row` and a `column`, which count from 1, a `kind`, and
either a `number` or its value as `text`. One that `null_values` has made missing has only its place.
"""

from __future__ import annotations

from functools import cache

from brewery.lazy import pl
from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, STR, Type, casts

_NOUNS = {
    "str": "text",
    "bool": "booleans",
    # A long is too large for a float, and a huge for an int too.
    **dict.fromkeys(("int", "long", "huge", "float"), "numbers"),
    **dict.fromkeys(("date", "datetime"), "dates"),
    "time": "times",
    "duration": "durations",
}
BAD_KINDS = ("error", "uncalculated")
KINDS = (*_NOUNS, *BAD_KINDS)
_TYPES = (
    ({"bool"}, BOOL),
    ({"int", "long"}, INT),
    ({"int", "float"}, FLOAT),
    ({"date"}, DATE),
    ({"date", "datetime"}, DATETIME),
)


def settle_type(kinds: set[str]) -> tuple[Type, str | None]:
    """The type that changes none of the values. If only text can hold them all, a description of them too."""
    kinds = kinds & _NOUNS.keys()
    found = next((found for held, found in _TYPES if kinds and kinds <= held), STR)
    nouns = sorted({_NOUNS[kind] for kind in kinds})
    if found == STR and nouns == ["numbers"]:
        return STR, "numbers that neither int nor float holds exactly"
    return found, " and ".join(nouns) if len(nouns) > 1 else None


def converted(cells: pl.DataFrame, target: Type, decimal: str = ".") -> pl.Series:
    """Numbers that become text are written with this decimal mark."""
    numbers, texts = cells["number"], cells["text"]
    if target.is_number:
        numbers = numbers.set(numbers == 0, 0)  # A cell may hold -0.
        return numbers.cast(target.dtype).zip_with(numbers.is_not_null(), texts.cast(target.dtype))
    if target != STR:
        return casts.convert(texts, STR, target)[0]
    places = numbers.is_not_null().arg_true()
    printed = [
        str(int(each)) if each.is_integer() else str(each).replace(".", decimal) for each in numbers.drop_nulls()
    ]
    return texts.clone().scatter(places, printed) if printed else texts


def explain(kind: str, text: str, row: int, column: int) -> tuple[str, str]:
    """Why a cell of a bad kind has no value to give, and a hint."""
    if kind == "error":
        hint = f"To read it as missing, add {text!r} to `connection.null_values`."
        return f"cell {letters(column)}{row} holds the error {text}", hint
    hint = "Open the workbook in a spreadsheet program, recalculate it, and save it."
    return f"the formula in cell {letters(column)}{row} was never calculated", hint


def letters(column: int) -> str:
    before, last = divmod(column - 1, 26)
    return (letters(before) if before else "") + chr(ord("A") + last)


@cache
def column_number(name: str) -> int:
    if not (name.isascii() and name.isalpha() and len(name) <= 3):
        raise ValueError(f"{name!r} is not the name of a column")
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(name.upper())))
