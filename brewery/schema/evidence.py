"""Which type a text column can take without loss, judged from its values.

The first value proposes every `Candidate` that reads it, narrowest first, and each later value strikes out those that
do not read it too. What is left standing therefore depends on the set of values alone, and not on their order. The few
values that struck one out are kept as witnesses: adding the witnesses of two parts gives the evidence of the whole.

| Values so far | Left standing | Verdict |
|---|---|---|
| `NA`, `12` | int, float | int, and `NA` is missing |
| … and `1.50` | float | float |
| … and `007` | nothing | text |
| `01/02/2031` | day first, month first | text, since it reads two ways |
| … and `13/02/2031` | day first | date |
| `1.9`, `1.10` | versions, float | text, since a float would make 1.1 of a version |
| … and `1.50` | float | float |
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from brewery import native
from brewery.errors import shorten
from brewery.native import Notation
from brewery.schema import BOOL, DATE, FLOAT, INT, STR, Sample, Type, decimal, layouts, money
from brewery.schema.notations import in_marks_of
from brewery.schema.types import MAX_DIGITS

MISSING_MARKERS = ("NA", "N/A", "NULL", "\\N", "-", "n/a", "#N/A", "null")
"""These stand for a missing value, but only in a column whose other values have a type."""
KINDS = ("bool", "int", "decimal", "float", "date", "datetime")
FLOAT_DIGITS = 15
"""A number with no more digits than this always comes back from a float unchanged."""

_MARKS = ((".", ""), (",", ""), (".", ","), (",", "."))
_PRECISIONS = (18, MAX_DIGITS)
_YEAR = re.compile("[0-9]{4}")
_NUMERIC = re.compile(r"[-+]?[0-9][0-9.,]*")
_SHORT_YEAR = r"[0-3]?[0-9]([-/.])(?:[0-3]?[0-9]|[A-Z][a-z]{2})\1[0-9]{2}"
_AMOUNT = r"[0-9]+(?:[.,][0-9]+)*"
_VERSION = r"-?(?:0|[1-9][0-9]{0,14})|(?:[1-9]?[0-9]|(?:19|20)[0-9]{2})[.][12]?[0-9]"
_TENS, _ONES = (".10", ".20"), tuple(f".{digit}" for digit in range(1, 10))
"""Versions count on from the second of these endings to the first. No program writes numbers with both."""
_SPACED = r"[0-9]{1,3}(?:[ '’\xa0\u202f][0-9]{3})+[.,][0-9]+"


class Candidate(NamedTuple):
    """One way to read a column. The codec takes more than is safe to infer, such as `007`, so a pattern narrows it."""

    type: Type
    notation: Notation
    pattern: str = ""
    """It means the same to Python and to Polars."""
    endings: tuple[str, ...] = ()
    """No text that it reads ends with one of these."""
    doubt: Literal["", "versions", "lists"] = ""
    """Such a candidate is never chosen. While it stands, the numbers may as well be these."""

    def fits(self, text: str) -> bool:
        if (self.pattern and not re.fullmatch(self.pattern, text)) or text.endswith(self.endings):
            return False
        if not layouts.count_fitting([text], self.notation):
            return False
        if self.type != FLOAT or len(text) <= FLOAT_DIGITS:
            return True
        from decimal import Decimal

        return Decimal(plain := self.plain(text)) == Decimal(repr(float(plain)))

    def plain(self, number: str) -> str:
        """A number as Python spells it."""
        return number.replace(self.notation.thousands, "").replace(self.notation.decimal, ".")

    def covers(self, wider: Candidate, *, are_short: bool) -> bool:
        """Whether texts that fit it must fit a later candidate too. Short numbers have few enough digits for floats."""
        own, other = self.notation, wider.notation
        if wider.doubt:
            return self.is_plain_int and (are_short or wider.doubt == "lists")
        if not self.type.is_number:
            return own.layout == other.layout
        has_same_marks = own.decimal == other.decimal and own.thousands in ("", other.thousands)
        return are_short and other.kind in (own.kind, "float") and (has_same_marks or self.is_plain_int)

    @property
    def reads_printed(self) -> bool:
        """Whether every value of its type fits, when it is written as Brewery prints it."""
        return not self.doubt and self.endings != _ONES

    @property
    def is_plain_int(self) -> bool:
        return self.type == INT and not self.notation.thousands

    @property
    def reading(self) -> str:
        """Candidates that share this give a text the same value."""
        return self.notation.decimal if self.type.is_number else self.notation.layout


class Evidence(NamedTuple):
    thousands: str | None = None
    """The mark that the source has declared, if any."""
    kinds: Collection[str] = KINDS
    """The types that the text may be taken for."""
    standing: tuple[Candidate, ...] | None = None
    """None until there has been a value."""
    witnesses: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    """Those of `MISSING_MARKERS` that have been seen."""

    @property
    def is_text(self) -> bool:
        """Whether no further value can change the verdict."""
        return self.standing == ()

    def with_value(self, text: str) -> Evidence:
        if text in MISSING_MARKERS:
            return self._replace(markers=tuple(sorted({*self.markers, text})))
        if self.is_text or is_blank(text):
            return self
        standing = tuple(
            each for each in self.standing or self.proposed_by(text) if each.type.kind in self.kinds and each.fits(text)
        )
        return (
            self if standing == self.standing else self._replace(standing=standing, witnesses=(*self.witnesses, text))
        )

    def with_values(self, values: Iterable[str]) -> Evidence:
        evidence, texts = self, dict.fromkeys(values)
        for text in texts:
            if evidence.standing is not None:
                break
            evidence = evidence.with_value(text)
        for marker in filter(texts.__contains__, MISSING_MARKERS):
            del texts[marker]
            evidence = evidence.with_value(marker)
        are_short = max(map(len, texts), default=0) <= FLOAT_DIGITS
        passed: list[Candidate] = []
        for candidate in evidence.standing or ():
            if candidate in (evidence.standing or ()) and not any(
                each.covers(candidate, are_short=are_short) for each in passed
            ):
                if (misfit := next(misfits(candidate, texts), None)) is None:
                    passed.append(candidate)
                else:
                    evidence = evidence.with_value(misfit)
        return evidence

    def proposed_by(self, text: str) -> Iterator[Candidate]:
        """At least the candidates that read this text, narrowest first."""
        yield Candidate(BOOL, Notation("bool"), "[Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]")
        declared = [(mark, self.thousands) for mark in ".," if self.thousands and mark != self.thousands]
        for mark, thousands in declared or _MARKS:
            numbers = _numbers(mark, thousands, min(len(text.partition(mark)[2]), MAX_DIGITS + 1))
            yield from (each for each in numbers if not (declared and each.doubt))
        if _YEAR.search(text):
            yield from _times(text)

    def verdict(self, name: str, sample: Sample) -> Verdict:
        """Choose among the candidates that are left. The sample tells how the source writes numbers."""
        if not self.standing:
            witness = self.witnesses[-1] if self.witnesses else ""
            advice = _advice(witness) if "int" in self.kinds else ""
            is_notable = advice or len(self.witnesses) > 1 or (_NUMERIC.fullmatch(witness) and "int" in self.kinds)
            note = f"column {name!r} stays text because of {shorten(witness)}{advice}"
            return Verdict(None, note if is_notable else None)
        best = next(each for each in self.standing if not each.doubt)
        if best.type.is_number and not best.is_plain_int:
            return self._number_verdict(name, sample, self.standing)
        layout = best.notation.layout
        if any(each.reading != layout and each.reading in layouts.rivals_of(layout) for each in self.standing):
            return self._unclear(name, "the order of day and month")
        found = [] if layout == layouts.ISO else [f"as {layout}"]
        found += ["in UTC, since its offsets differ"] if _has_any_offset(best) else []
        return Verdict(best, f"column {name!r} read {' '.join(found)}" if found else None)

    def _number_verdict(self, name: str, sample: Sample, standing: tuple[Candidate, ...]) -> Verdict:
        doubts, standing = [each for each in standing if each.doubt], tuple(each for each in standing if not each.doubt)
        best, usual = standing[0], _usual_mark(sample)
        if any(each.reading != best.reading for each in standing):
            mark = in_marks_of(sample, ".")
            best = next(each for each in standing if each.reading == mark) if mark else best
            if not mark or (best.notation.thousands and not self.thousands):
                return self._unclear(name, "the meaning of the mark")
        elif usual not in (None, best.reading) and best.type.kind != "decimal":  # `1,2` may well be a list.
            return self._unclear(name, "the meaning of the mark")
        if best.notation.scale in (0, 3) and any(_may_differ(part, best.reading) for part in sample.parts):
            return self._unclear(name, "the meaning of the mark")
        if own := [each for each in doubts if each.notation == best.notation]:
            if not own[0].endings:
                return Verdict(None, f"column {name!r} stays text, since it may hold {own[0].doubt}")
            best = best._replace(endings=own[0].endings)
        found = ["decimal commas"] if best.reading == "," != sample.decimal and best.type != INT else []
        if best.notation.thousands and not self.thousands:
            found.append(f"{best.notation.thousands!r} between thousands")
        return Verdict(best, f"column {name!r} read with {' and '.join(found)}" if found else None)

    def _unclear(self, name: str, what: str) -> Verdict:
        witness = next(text for text in (*reversed(self.witnesses), "") if not text.lstrip("-").isdecimal())
        return Verdict(None, f"column {name!r} stays text, since {what} is unclear in {shorten(witness)}")


class Verdict(NamedTuple):
    candidate: Candidate | None
    """None if the column stays text."""
    note: str | None

    @property
    def type(self) -> Type:
        return self.candidate.type if self.candidate else STR


def kinds_for(name: str) -> Collection[str]:
    """In a column that is named as versions or codes are, a float would make one value of `1.4` and `1.40`."""
    is_code = re.fullmatch(r"(?i)(?:.*[ _.-])?(?:version|code)|section|chapter|clause", name)
    return [kind for kind in KINDS if kind != "float"] if is_code else KINDS


def cast_target(candidate: Candidate, evidence: Evidence, sample: Sample) -> str | dict[str, Any]:
    """What a `cast` step must say to read the column in this way, whatever its first rows show."""
    type, notation = candidate.type, candidate.notation
    keys: dict[str, Any] = {}
    if type.is_number and not candidate.is_plain_int and notation.decimal != _usual_mark(sample):
        keys["decimal"] = notation.decimal
    if notation.thousands and not evidence.thousands:
        keys["thousands"] = notation.thousands
    if notation.layout != layouts.ISO:
        keys["format"] = notation.layout
    if _has_any_offset(candidate):
        keys["utc"] = True
    if evidence.markers:
        keys["null_values"] = list(evidence.markers)
    name = str(type) if type.kind == "decimal" else type.kind
    return {"type": name, **keys} if keys else name


def misfits(candidate: Candidate, texts: Collection[str]) -> Iterator[str]:
    """Those of the texts that a candidate does not read, other than missing ones."""
    cast = native.parse_strings(list(texts), candidate.notation.native())
    if (cast.canonical and candidate.reads_printed) or (cast.bad is None and not candidate.pattern):
        return
    matches = re.compile(candidate.pattern).fullmatch
    for text in texts:
        if cast.bad is None and len(text) <= FLOAT_DIGITS and matches(text) and not text.endswith(candidate.endings):
            continue
        if not (text in MISSING_MARKERS or candidate.fits(text) or is_blank(text)):
            yield text


def is_blank(text: str) -> bool:
    cast = native.parse_strings([text], Notation("int").native())
    return cast.bad is None and cast.values.null_count > 0


def _advice(text: str) -> str:
    """How to read a value that is too unusual to be inferred."""
    text = text.strip()
    if re.fullmatch(_SHORT_YEAR, text):
        return "; if it is a date, cast it with a `format`, since its year is short"
    bare = money.bare_number(text)
    is_signed = bare != text.removeprefix("-") and (not bare.isdecimal() or text.endswith(":-"))
    is_amount = re.fullmatch(_SPACED, bare) or (re.fullmatch(_AMOUNT, bare) and (is_signed or money.currency_of(text)))
    return "; if it is an amount, cast it to `decimal`" if is_amount else ""


def _usual_mark(sample: Sample) -> str | None:
    return sample.decimal or ("." if sample.neighbours else None)


def _may_differ(part: Sample, mark: str) -> bool:
    """Whether one of several origins may have another mark. One file's `1,5` cannot settle another's `1.250`."""
    values = [value for value in part.values() if not (part.is_own and value.lstrip("-").isdecimal())]
    return bool(values) and in_marks_of(part, ".") != mark


def _has_any_offset(candidate: Candidate) -> bool:
    return candidate.type.is_instant and not candidate.notation.one_offset


@cache
def _numbers(mark: str, thousands: str, scale: int) -> list[Candidate]:
    notation = Notation("int", mark, thousands)
    grouped = rf"|[1-9][0-9]{{0,2}}(?:\U{ord(thousands):08x}[0-9]{{3}})+" if thousands else ""
    whole = f"(?:0|[1-9][0-9]*{grouped})"
    fraction = f"{whole}?[{mark}][0-9]+"
    # Digits past 64 bits are an id, and so is `2310009E13`.
    scientific = f"(?:{fraction}|[1-9])[eE][-+]?[0-9]+|{whole}[eE][-+][0-9]+"
    any_float = f"-?(?:0|[1-9][0-9]{{0,17}}{grouped}|{fraction}|{scientific}|inf)"
    decimals = [
        Candidate(
            decimal(precision, scale),
            notation._replace(kind="decimal", precision=precision, scale=scale),
            f"-?{whole}?[{mark}][0-9]{{{scale}}}",
        )
        for precision in _PRECISIONS
        if 2 <= scale <= precision
    ]
    floats = Candidate(FLOAT, notation._replace(kind="float"), any_float)
    doubts = []
    if thousands:  # Among many amounts, some have a shorter first group, or a group that starts with a zero.
        lists = f"-?(?:0|[1-9][0-9]*)|[1-9][0-9]{{2}}(?:[{thousands}][1-9][0-9]{{2}})+"
        doubts = [Candidate(INT, notation, lists, doubt="lists")]
    elif mark == ".":
        doubts = [
            floats._replace(pattern=_VERSION, endings=endings, doubt="versions") for endings in (_TENS, _ONES, ())
        ]
    return [Candidate(INT, notation, f"-?{whole}"), *decimals, *doubts, floats]


def _times(text: str) -> Iterator[Candidate]:
    for layout in layouts.CLEAR_LAYOUTS:
        naive = layouts.moment(layout)
        if layouts.count_fitting([text], naive):
            if naive.any_time:
                yield Candidate(DATE, naive._replace(kind="date", any_time=False))
            yield Candidate(Type("datetime"), naive)
        elif layouts.count_fitting([text], utc := layouts.moment(layout, 0)):
            for offset_min in layouts.find_offsets([layouts.plain_spaces(text)], layout) or ():
                yield Candidate(Type("datetime", offset_min), utc._replace(offset_min=offset_min, one_offset=True))
            yield Candidate(Type("datetime", 0), utc)
