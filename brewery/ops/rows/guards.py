"""Guards against ordering or adding text that holds numbers or dates: `10` would come before `9`, and 2 + 3 be 23.

A column is judged by all the values that reach the step, so that neither the sample nor the cut of the input decides.
Brewers count the values of each form, and the coordinator judges the totals at the end of the stage.

| Values | Verdict |
|---|---|
| `9`, `10`, `N/A`; or `900`, `1.5K` | Numbers, which text would misorder |
| `1999`, `2031`; or `30 days`, `60 days`; or `2031-01-02`, `2031-11-30` | Of one form, which text orders rightly |
| `31/01/2020`, `15/06/2024`; `Jan 2024`; `5-Mar`; or `9:30`, `10:15` | Dates or times, which text would misorder |
| `10`, `9`, `ale`, `pils`; or `1010`, `10115`, `SW1A 1AA` | Text, since too many are words or codes |
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from brewery.errors import shorten
from brewery.expr import Expression
from brewery.native import Notation
from brewery.ops.base import Objection, Op
from brewery.ops.batch import Batch
from brewery.ops.work import Tally, Work
from brewery.record import record
from brewery.schema import cast_hint, conversion
from brewery.schema.money import CURRENCY, DEBIT_OR_CREDIT, MINUS_SIGNS, NO_CENTS
from brewery.schema.notations import MISSING_WORDS

_WORDS_PER_CODE = 20
"""As evidence that a column is text, a code such as `SW1A 1AA` counts as this many words such as `pending`."""

_DAY, _YEAR = "(?:0?[1-9]|[12][0-9]|3[01])", "(?:[12][0-9])?[0-9]{2}"
_MONTH = r"(?i:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-zA-Z]{0,6}\.?"
_NTH_DAY = f"{_DAY}(?:st|nd|rd|th)?"
_DATES = [
    *(f"{_DAY}{mark}{_DAY}{mark}{_YEAR}|[12][0-9]{{3}}{mark}{_DAY}{mark}{_DAY}" for mark in ("/", "-", r"\. ?")),
    rf"(?:[A-Za-z]{{3,9}},? )?(?:{_NTH_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?|{_MONTH}[- ]{_NTH_DAY},?[- ]){_YEAR}",
    f"[12][0-9]{{3}}(?:[- ]{_MONTH}[- ]{_DAY}|[年년] ?{_DAY}[月월] ?{_DAY}[日일])",
    f"[A-Za-z]{{3}} {_MONTH} +{_DAY} [0-9:]{{8}} (?:[-+A-Z0-9]+ )?{_YEAR}",
]
_FULL_YEAR, _MONTH_NUMBER = "(?:19|20)[0-9]{2}", "(?:0?[1-9]|1[0-2])"
_MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
"""Beside a year alone, the name must be exact, or `Market 2024` would be a month."""
_MONTHS = [
    f"(?:{_MONTH_NAME}[.,]?[-/ ]?|{_MONTH_NUMBER}[-/]|Q[1-4][-/ ]){_FULL_YEAR}|{_MONTH_NAME}-[0-9]{{2}}",
    f"{_FULL_YEAR}(?:[-/ ]{_MONTH_NAME}|[-/][1-9])",
]
_NUMBERED_MONTHS = [
    f"{number:02}[-. ]+{name}[a-z]*"
    for number, name in enumerate(
        ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"), 1
    )
]
"""Labels such as `03 March` are made to be sorted as text."""
_ISO_MONTH = _FULL_YEAR + "{}(?:0[1-9]|1[0-2])"
_PADDED_TIME = "[T ][0-9]{2}[0-9:.]*(?: ?[-+][0-9:]+| ?Z| UTC)?"
_MINUTES = r":[0-5][0-9](?::[0-5][0-9])?(?:\.[0-9]+)?"
_DIGITS = (
    r"[0-9][0-9,'’]*(?:\.[0-9,'’]*){0,2}|[.,][0-9]+|[0-9]{1,3}(?:\.[0-9]{3})+(?:,[0-9]+)?"
    "|[0-9]{1,3}(?:(?:[ \xa0\u202f][0-9]{3})+[.,][0-9]+|(?:[\xa0\u202f][0-9]{3})+)"
)
"""Three points stand only between thousands, since `10.0.0.9` is an address."""
_SIGNS = rf"[{MINUS_SIGNS}+(\s]*"
_AMOUNT = f"(?:{_DIGITS}|[0-9]{{1,3}}(?: [0-9]{{3}})+)"
_MAGNITUDE = "[kKMB]|bn"
_UNIT = (
    f" ?(?:[%+]|{_MAGNITUDE}|[km]g|[kcm]m|m[lL]|[kKMGT]i?B|ms|oz|ft|pcs|°[CF]?|kWh?|[mµn]?(?:g|mol)/[dm]?[lL]"
    "|(?:lb|mile|sec|min|hr|yr|[Ss]econd|[Mm]inute|[Hh]our|[Dd]ay|[Ww]eek|[Mm]onth|[Yy]ear)s?)| [gmlsh]"
)
"""Any other word after a number may be a label that the number ranks, as in `1 Low`."""
_BOUND = "[<>≤≥~]=? ?|(?i:about|over|under|less than|more than) "
_NUMBERS_IN_DRESS = [
    rf"(?:{_BOUND})?(?:{_DIGITS})(?:[eE][-+]?[0-9]+)?\+?\s?(?:\*+|{_UNIT}|{DEBIT_OR_CREDIT}|or more|or less)?",
    rf"{CURRENCY}{_SIGNS}{_AMOUNT}(?:{NO_CENTS}|\s?(?:{_MAGNITUDE}|m|{DEBIT_OR_CREDIT}))?",
    rf"{_AMOUNT}(?:{NO_CENTS}|(?:{NO_CENTS}|[-)])?\s?{CURRENCY})",
]
_FORMS = {
    "missing": rf"\s*(?i:{'|'.join(map(re.escape, sorted(MISSING_WORDS)))})?\s*",
    "word": "[^0-9]*",
    "digits": "[0-9]+",
    "measure": f"[0-9]+(?:{_UNIT})",
    "spaced": "[0-9]{1,3}(?: [0-9]{3})+",
    "year first": rf"[0-9]{{4}}(?:-[0-9]{{2}}-|/[0-9]{{2}}/|\.[0-9]{{2}}\.)[0-9]{{2}}(?:{_PADDED_TIME})?"
    + f"|{_ISO_MONTH.replace('{}', '[-/]')}",
    "date": rf"\s*(?:{'|'.join(_DATES)})\.?(?:(?:[T :]|, )[0-9]{{1,2}}:.*)?\s*",
    "month": rf"\s*(?:{'|'.join(_MONTHS)})\s*",
    "numbered month": f"(?i:{'|'.join(_NUMBERED_MONTHS)})",
    "day": rf"\s*(?:{_NTH_DAY}\.?[-/ ]{_MONTH_NAME}|{_MONTH_NAME}\.?[- ]{_NTH_DAY})\s*",
    "clock": f"[0-9]+{_MINUTES}",
    "time": rf"\s*(?:-?[0-9]+{_MINUTES}|{_MONTH_NUMBER}(?:{_MINUTES}\s?|\s)(?i:[ap]\.?m\.?)|{_MONTH_NUMBER}[ap]m)\s*",
    "span": "-?P(?:[0-9]+D|(?:[0-9]+D)?T(?:[0-9.]+[HMS])+)",
    "number": rf"{_SIGNS}(?:{'|'.join(_NUMBERS_IN_DRESS)})[-)]?\s*",
    "code": "(?s:.*)",
}
"""The first pattern that matches the whole of a value names its form. They mean the same to Python and to Polars."""
_QUARTERS = "Put the year first, as with a calculate of x.str[-4:] + x.str[:2]. If it really is text, cast it to str."
_DAYS = "Add the year with a calculate, and cast that with a `format`. If it really is text, cast it to str."
_TIME_MARKS = re.compile(r"([T ])[0-9:.]+(.*)")
_FAMILIES = _NUMBERS, _DATED, _TIMES = (
    ("digits", "measure", "spaced", "number"),
    ("year first", "date", "month", "numbered month", "day"),
    ("clock", "time", "span"),
)
_MISORDERED = ("number", "date", "month", "day", "time", "span")


class Form(NamedTuple):
    name: str
    detail: str = ""
    """What values must share for text to order them: their width, a unit, or a date's marks and offset."""

    @classmethod
    def of(cls, value: str) -> Form:
        name = next(name for name in _FORMS if _compiled(name).fullmatch(value))
        if name == "year first":
            time = _TIME_MARKS.match(value, 10)
            return cls(name, value[4] + "".join(time.groups() if time else ()))
        if name == "measure":
            return cls(name, re.sub("[0-9]", "9", value))
        return cls(name, str(len(value.partition(":")[0])) if name in ("digits", "spaced", "clock") else "")

    @property
    def patterns(self) -> tuple[str, str | None]:
        """What all values of the form match, and what none of them does."""
        if self.name in ("digits", "clock"):
            return rf"\A[0-9]{{{self.detail}}}{_MINUTES if self.name == 'clock' else ''}\z", None
        if self.name == "measure":
            return rf"\A{self.detail.replace('+', '[+]').replace('9', '[0-9]')}\z", None
        if self.name == "spaced":
            groups, first = divmod(int(self.detail), 4)
            return rf"\A[0-9]{{{first}}}(?: [0-9]{{3}}){{{groups}}}\z", None
        if self.name == "year first":
            mark, time, offset = (
                re.sub("[.+]", r"[\g<0>]", part) for part in (*self.detail[:2].ljust(2), self.detail[2:])
            )
            time = f"{time}[0-9]{{2}}[0-9:.]*{offset}" if self.detail[1:] else ""
            month = f"|{_ISO_MONTH.replace('{}', mark)}" if self.detail in ("-", "/") else ""
            return rf"\A(?:[0-9]{{4}}{mark}[0-9]{{2}}{mark}[0-9]{{2}}{time}{month})\z", None
        earlier = list(_FORMS.values())[: list(_FORMS).index(self.name)]
        unless = rf"\A(?:{'|'.join(earlier)})\z" if earlier else None
        return "[0-9]" if self.name == "code" else rf"\A(?:{_FORMS[self.name]})\z", unless


@cache
def _compiled(form: str) -> re.Pattern[str]:
    return re.compile(_FORMS[form])


class Operand(NamedTuple):
    name: str
    """The column that messages name."""
    expression: Expression | None = None
    """None if the operand is just that column."""
    within: Literal["step", "expression", "json"] = "step"
    """Where the text is used, which decides the hint. No cast of a column helps a part of its JSON."""


@record
class GuardText(Op):
    """Leaves the rows as they are. The operands of `order` are compared with each other and with `literals`."""

    keeps_rows = True
    replays = True
    use: Literal["order", "add"]
    operands: Sequence[Operand]
    literals: Sequence[str] = ()

    @property
    def reads(self) -> Collection[str]:
        return [
            name for each in self.operands for name in (each.expression.columns if each.expression else [each.name])
        ]

    def apply(self, batch: Batch, work: Work) -> Batch:
        for side, (name, expression, _) in enumerate(self.operands):
            rows = batch
            if expression:
                values, _ = expression.evaluate({each: batch[each] for each in expression.columns}, batch.height)
                rows = batch.with_values(name, values, expression.type)
            if rows.height:
                _count_forms(rows, name, side, work)
        return batch

    def conclude(self, tallies: Mapping[str, Tally]) -> Objection | None:
        sides: list[dict[Form, Tally]] = [{} for _ in self.operands]
        for kind, tally in tallies.items():
            side, name, detail = kind.split("\t")
            sides[int(side)][Form(name, detail)] = tally
        return self._judge(sides)

    def judge_samples(self, samples: Sequence[Iterable[str]]) -> Objection | None:
        """Judge the samples, to refuse a job early. If they hold a word or a code, only the run can decide."""
        sides: list[dict[Form, Tally]] = []
        for values in samples:
            sides.append({})
            for value in dict.fromkeys(values):
                if (form := Form.of(value)).name in ("word", "code"):
                    return None
                sides[-1].setdefault(form, Tally(0, "", 1, None, value, False))
        return self._judge(sides)

    def _judge(self, sides: Sequence[Mapping[Form, Tally]]) -> Objection | None:
        """Each finding is a side, a form and its tally. Without origins, those that came first stay first."""
        found = [(side, form, tally) for side, forms in enumerate(sides) for form, tally in forms.items()]
        typed = [each for each in found if each[1].name in _mostly(sides[each[0]])]
        typed.sort(key=lambda each: each[2].origin or 0)
        if self.use == "add" and any(form.name not in _TIMES for _, form, _ in typed):
            typed = [each for each in typed if each[1].name not in _TIMES]  # A date and a time are joined as text.
        seen: list[Form] = [form for form in map(Form.of, self.literals) if form.name in _NUMBERS + _DATED + _TIMES]
        seen_sides = set()
        for side, form, tally in typed:
            seen_sides.add(side)
            is_misordered = form.name in _MISORDERED or not all(_order_alike(form, each) for each in seen)
            if len(seen_sides) == len(sides) if self.use == "add" else is_misordered:
                return self._objection(self.operands[side], tally, {form: own for at, form, own in typed if at == side})
            seen.append(form)
        return None

    def _objection(self, operand: Operand, tally: Tally, forms: Mapping[Form, Tally]) -> Objection:
        name, first = operand.name, next(iter(forms))
        what, kind = "number", "int" if all(form.name != "number" for form in forms) else "float"
        if first.name in _DATED:
            what, kind = "date", "datetime" if ":" in tally.example else "date"
            if month := next((form for form in forms if form.name == "month"), None):
                kind = f"{{type: date, format: '{_month_layout(forms[month].example)}'}}"
        elif first.name in _TIMES:
            what, kind = "time", "duration" if re.match(r"\s*(?:[-P]|2[4-9]|[3-9]\d|\d{3})", tally.example) else "time"
        reason = f"column {name!r} is text, but is used as a {what}, as with {shorten(tally.example)}"
        hint = cast_hint(name, kind, or_text=True, in_expression=operand.within == "expression")
        if operand.within == "json":
            reason, hint = f"a part of {reason}", "Put the part in a column with `calculate`, and cast that."
            if kind.isalpha():
                hint = f"Write {conversion('...', kind)} for each part, or str(...) if it really is text."
        if Form("day") in forms:
            hint = _DAYS
        elif tally.example.lstrip().startswith("Q"):
            hint = _QUARTERS
        return Objection(reason, hint, None, tally.origin)


def _month_layout(example: str) -> str:
    if re.search(_MONTH_NAME, example):
        layout = re.sub("[A-Za-z]+", "%b", example.strip())
        return re.sub("[0-9]{2}", "%y", re.sub("[0-9]{4}", "%Y", layout))
    return re.sub("[0-9]+", "%m", re.sub("[0-9]{4}", "%Y", example.strip()))


def _count_forms(batch: Batch, name: str, side: int, work: Work) -> None:
    """Tally the values of each form, in one pass for each form. Most batches have only one."""
    texts = batch[name]
    left = texts.is_not_null()
    while left.any():
        form = Form.of(texts[left.arg_max() or 0])
        rows = left
        if not (form == Form("year first", "-") and _are_iso_dates(batch, name)):
            pattern, unless = form.patterns
            rows = rows & texts.str.contains(pattern)
            rows = rows & ~texts.str.contains(unless) if unless else rows
            rows = rows.scatter(left.arg_max() or 0, True)  # Python and Polars differ on what is white space.
        work.tally(f"{side}\t{form.name}\t{form.detail}", batch, texts, rows)
        left = left & ~rows


def _are_iso_dates(batch: Batch, name: str) -> bool:
    """The codec tells this several times as fast as a pattern does."""
    cast = batch.parse_text(name, Notation("date"))
    return cast.canonical and cast.bad is None


def _mostly(forms: Mapping[Form, Tally]) -> tuple[str, ...]:
    """The forms of numbers, of dates or of times, if a column holds these and little else."""
    for family in _FAMILIES:
        weight = 0
        for (name, _), tally in forms.items():
            if name in family:
                weight += tally.rows
            elif name == "word":
                weight -= tally.rows * tally.varies  # A single word is a marker for values that are not known.
            elif name != "missing":
                weight -= tally.rows * _WORDS_PER_CODE
        if weight > 0:
            return family
    return ()


def _order_alike(form: Form, other: Form) -> bool:
    if form.name == other.name == "year first":
        return form.detail.startswith(other.detail) or other.detail.startswith(form.detail)
    if {form, other} == {Form("digits", "6"), Form("spaced", "7")}:
        return True  # Postcodes are written both as `110001` and as `110 001`.
    return form == other or (form.name == "year first" and other == Form("digits", "4"))
