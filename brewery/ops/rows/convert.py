"""Ops that give a column another type, or its text another notation."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from brewery.errors import shorten
from brewery.lazy import pl
from brewery.native import Dictionary, Notation
from brewery.ops.base import ColumnOp, Objection
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.lookups import derived
from brewery.ops.series import repeated
from brewery.ops.work import Tally, Work
from brewery.record import record
from brewery.schema import FLOAT, HIDDEN_MARK, INT, JSON, STR, Type, casts, decimal, times
from brewery.schema.layouts import UNCLEAR_YEARS, unclear_century
from brewery.schema.money import MINUS_SIGNS, NO_CENTS
from brewery.schema.notations import DECLARE_MARKS, Reading, possible_notations
from brewery.schema.overlay import updated
from brewery.schema.refusals import SPELLINGS, refusal
from brewery.schema.types import MAX_DIGITS

_MIXED_HINT = "The column mixes text of different origins. Cast each before they meet, or write them alike."
_NONEXISTENT_HINT = "Set the cast's `nonexistent` to shift_forward, shift_backward or missing."
_AMBIGUOUS_HINT = "Set the cast's `ambiguous` to earliest, latest or missing."


class KeepAsText(ColumnOp):
    """A cast of text to `str` changes no value, but only what the plan knows of the column."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch


@record
class MakeMissing(ColumnOp):
    """Take some texts for missing values."""

    texts: Sequence[str]

    def apply(self, batch: Batch, work: Work) -> Batch:
        if not self.texts:
            return batch
        dictionary = Dictionary()
        dictionary.encode(pl.Series(self.texts, dtype=pl.String), len(self.texts))
        codes = batch.codes(self.name, dictionary, 0)
        if codes is None or codes.null_count() == len(codes):
            return batch
        texts = batch[self.name]
        return batch.with_values(self.name, texts.zip_with(codes.is_null(), texts.clear(1)), STR)


@record
class MakeNumbersMissing(ColumnOp):
    """Take some numbers for missing values. One that the column's type cannot hold is in no row."""

    numbers: Sequence[str]

    def apply(self, batch: Batch, work: Work) -> Batch:
        values, type = batch[self.name], batch.columns[self.name].type
        markers, _ = casts.convert(pl.Series(self.numbers, dtype=pl.String), STR, type)
        is_kept = ~values.is_in(markers.drop_nulls().implode())
        return batch.with_values(self.name, values.zip_with(is_kept, values.clear(1)), type)


@record
class Convert(ColumnOp):
    """Convert values, or text that is in Brewery's own notation."""

    target: Type
    exact: bool = False
    """The user did not ask for floats, so an integer that a float would round is a bad row."""

    @property
    def can_fail(self) -> bool:
        return self.target != STR

    @cached_property
    def _parse(self) -> Parse:
        return Parse(self.name, {None: [Reading(self.target, casts.notation_of(self.target))]}, self.exact)

    def apply(self, batch: Batch, work: Work) -> Batch:
        source = batch.columns[self.name].type
        if source == self.target:
            return batch
        if source == STR and casts.is_native(self.target) and not self.target.is_string:
            return self._parse.apply(batch, work)
        values, bad = casts.convert(batch[self.name], source, self.target, exact=self.exact)
        if bad is not None:

            def explain(rows: Batch) -> list[tuple[str, str | None]]:
                texts = casts.to_text(rows[self.name], source)
                if source in (STR, JSON):
                    return [
                        (f"cannot cast {shorten(text)} to {self.target}", SPELLINGS.get(self.target.kind))
                        for text in texts
                    ]
                return [_lossy(text, self.target) for text in texts]

            batch, values = work.reject(batch, bad, _shown(self.name), explain), values.filter(~bad)
        return batch.with_values(self.name, values, self.target)


@record
class Localize(ColumnOp):
    """Say in which zone a column's wall-clock times are."""

    can_fail = True
    target: Type
    nonexistent: times.Nonexistent
    ambiguous: times.Ambiguous

    def apply(self, batch: Batch, work: Work) -> Batch:
        values, bad = times.localize(batch[self.name], self.target, self.nonexistent, self.ambiguous)
        if bad is not None:
            batch, values = work.reject(batch, bad, _shown(self.name), self._explain), values.filter(~bad)
        return batch.with_values(self.name, values, self.target)

    def _explain(self, rows: Batch) -> list[tuple[str, str | None]]:
        clock, zone = rows[self.name], self.target.zone
        are_skipped = times.localize(clock, self.target, "missing", "earliest")[0].is_null()
        return [
            (f"{text!r} does not exist in {zone}, since the clocks skip it", _NONEXISTENT_HINT)
            if is_skipped
            else (f"{text!r} is ambiguous in {zone}, since the clocks repeat it", _AMBIGUOUS_HINT)
            for text, is_skipped in zip(casts.to_text(clock, rows.columns[self.name].type), are_skipped, strict=True)
        ]


@record
class NotePlaces(ColumnOp):
    """Replace floats by the least scale of a decimal that holds all those of their batch."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        floats = batch[self.name].alias("")
        floats, places = floats.filter(floats.is_finite() & (floats.abs() < 1e15)).unique(), 0
        while places < MAX_DIGITS and (bad := casts.convert(floats, FLOAT, decimal(MAX_DIGITS, places))[1]) is not None:
            floats, places = floats.filter(bad), places + 1
        return batch.with_values(self.name, repeated(places, batch.height, pl.Int64), INT)


@record
class Parse(ColumnOp):
    """Read text as the sample of its origin suggests, and reject the rows that do not fit that reading.

    If the text has several origins, a row takes the value on which all the notations that can read it agree.
    """

    can_fail = True
    by_origin: Mapping[object, Sequence[Reading]]
    exact: bool = False
    """As for `Convert`."""
    source: int | None = None
    """The number of the source whose pieces the rows come straight from, if any."""

    @cached_property
    def readings(self) -> list[Reading]:
        return [reading for readings in self.by_origin.values() for reading in readings]

    @cached_property
    def notations(self) -> list[Notation]:
        return possible_notations(self.readings)

    def without_origins(self, others: Collection[object]) -> Parse:
        """The op for rows whose text is known to have none of these origins."""
        left = {origin: readings for origin, readings in self.by_origin.items() if origin not in others}
        return replace(self, by_origin=left) if 0 < len(left) < len(self.by_origin) else self

    def _for(self, work: Work) -> Parse:
        """The op for one piece, whose text is not that of the other files of its source."""
        if work.source_part is None:
            return self
        of_source = {each for each in self.by_origin if isinstance(each, tuple) and each[:-1] == (self.source,)}
        return self.without_origins(of_source - {(self.source, work.source_part)})

    def apply(self, batch: Batch, work: Work) -> Batch:
        column = derived(batch, [self.name], self.read_all, keeps_missing=True)
        if column and not self.tallies(work.keeps_rejects):
            return batch.with_columns(updated(batch.columns, {self.name: column}))
        values, bad, cell = self._read(batch, work)
        if bad is not None:
            batch, values = work.reject(batch, bad, _shown(self.name), self._for(work)._explain), values.filter(~bad)
        return batch.with_values(self.name, values, self.readings[0].type, cell)

    def read_all(self, rows: Batch) -> LazyColumn | None:
        """Convert all these rows, or return None if any is bad."""
        values, bad, _ = self._read(rows, None)
        return LazyColumn(self.readings[0].type, values) if bad is None or not bad.any() else None

    def tallies(self, keeps_rejects: bool) -> bool:
        """Whether it counts the rows that fit a rival notation. Without rejects, the first of them stops the run."""
        return keeps_rejects and bool(self._rivals)

    def conclude(self, tallies: Mapping[str, Tally]) -> Objection | None:
        """Stop the run if one row fits only a rival notation, and other rows would change value in that notation."""
        for number, rival in enumerate(self._rivals):
            if (only := tallies.get(f"only {number}")) and (either := tallies.get(f"either {number}")):
                what, hint = "its number marks", DECLARE_MARKS
                if rival.kind in ("date", "datetime"):
                    what, hint = "the order of its date", "Give the cast a `format`, such as '%d/%m/%Y' or '%m/%d/%Y'."
                example, unclear = shorten(only.example), shorten(either.example)
                reason = f"{example} differs from the first rows in {what}, so {unclear} can be read in two ways"
                return Objection(reason, hint, _shown(self.name), only.origin)
        return None

    @property
    def _rivals(self) -> list[Notation]:
        return list(dict.fromkeys(rival for reading in self.readings for rival in reading.rivals))

    def _read(self, batch: Batch, work: Work | None) -> tuple[pl.Series, pl.Series | None, int | None]:
        """Return the values, which rows are bad, and the column of cells if that already prints those values."""
        first, *others = (self._for(work) if work else self).notations
        cast = batch.parse_text(self.name, first)
        values, bad = casts.unpack(cast)
        cell = batch.columns[self.name].cell if cast.canonical and not others else None
        flaws = []
        for notation in others:
            other = pl.Series(batch.parse_text(self.name, notation).values)
            flaws.append(values != other)
            values = values.zip_with(values.is_not_null(), other)
        if bad is not None and others:
            bad &= values.is_null()
        if work and self.tallies(work.keeps_rejects):
            self._tally_rivals(batch, values, work)
        if any(reading.guesses_century for reading in self.readings):
            is_short = ~batch[self.name].str.contains(r"20[4-6]\d")
            flaws.append(values.dt.year().is_between(UNCLEAR_YEARS[0], UNCLEAR_YEARS[-1]) & is_short)
        if self.exact and self.readings[0].type == FLOAT and casts.may_be_rounded(values):
            flaws.append(casts.rounded(pl.Series(batch.parse_text(self.name, first._replace(kind="int")).values)))
        for flaw in flaws:
            if flaw.any():
                bad = flaw.fill_null(False) if bad is None else bad | flaw.fill_null(False)
        return values, bad, cell

    def _tally_rivals(self, batch: Batch, values: pl.Series, work: Work) -> None:
        own = self._for(work)._rivals
        for number, rival in enumerate(self._rivals):
            if rival not in own:
                continue
            other = pl.Series(batch.parse_text(self.name, rival).values)
            for kind, rows in (("only", values.is_null() & other.is_not_null()), ("either", values != other)):
                if rows.any():
                    work.tally(f"{kind} {number}", batch, batch[self.name], rows.fill_null(False))

    def _explain(self, rows: Batch) -> list[tuple[str, str | None]]:
        texts, target = rows[self.name].to_list(), self.readings[0].type
        parsed = [pl.Series(rows.parse_text(self.name, notation).values).to_list() for notation in self.notations]
        reasons: dict[str, tuple[str, str | None]] = {}
        for text, *values in zip(texts, *parsed, strict=True):
            if text in reasons:
                continue
            found = sorted({value for value in values if value is not None})
            if not found:
                reasons[text] = refusal(text, self.notations[0], is_blind=self.readings[0].is_blind)
            elif len(found) > 1:
                reasons[text] = f"{shorten(text)} could be {found[0]} or {found[1]}", _MIXED_HINT
            elif target.is_time:
                layout = next(reading.notation.layout for reading in self.readings if reading.guesses_century)
                reasons[text] = unclear_century(text, layout)
            else:
                reasons[text] = _lossy(text, target)
        return [reasons[text] for text in texts]


class TryParse(Parse):
    """Parse, but make an unreadable value missing. The expression that uses it decides whether that is an error."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        values, bad, _ = self._read(batch, work)
        return batch.with_values(self.name, values if bad is None else values.set(bad, None), self.readings[0].type)


class Respell(Parse):
    """Rewrite numbers or times in Brewery's own notation, keeping every digit.

    Text without number marks, such as `NaN` or `true`, is left for the destination to judge.
    """

    def apply(self, batch: Batch, work: Work) -> Batch:
        values, bad, _ = self._read(batch, work)
        texts, type = batch[self.name], self.readings[0].type
        if type.is_time:
            respelled = casts.to_text(values, type).str.strip_suffix(" 00:00:00")
        else:
            respelled = texts
            for notation in self._for(work).notations:
                fits = pl.Series(batch.parse_text(self.name, notation).values).is_not_null()
                respelled = _plain_numbers(texts, notation).zip_with(fits, respelled)
            bad = None if bad is None else bad & texts.str.contains("[.,]")
        if bad is not None:
            batch, respelled = work.reject(batch, bad, self.name, self._for(work)._explain), respelled.filter(~bad)
        return batch.with_values(respelled_name(self.name), respelled, STR)


def _plain_numbers(texts: pl.Series, notation: Notation) -> pl.Series:
    texts = texts.str.replace(notation.currency, "", literal=True) if notation.currency else texts
    mark = notation.decimal if notation.decimal in ".," else ""
    texts = texts.str.replace(f"([0-9]){NO_CENTS}", "${1}").str.replace_all(f"[^{MINUS_SIGNS}0-9A-Za-z{mark}(+]", "")
    texts = texts.replace("-", "0").str.replace(f"^[{MINUS_SIGNS}(](.*)|^(.*)-$", "-${1}${2}")
    return texts.str.replace(",", ".", literal=True)


def respelled_name(name: str) -> str:
    return f"{HIDDEN_MARK}respelled {name}"


def _shown(name: str) -> str | None:
    return None if name.startswith(HIDDEN_MARK) else name


def _lossy(text: str, target: Type) -> tuple[str, str | None]:
    hints = {
        "float": "Cast the column to float first to allow rounding, or to str to keep every digit.",
        "datetime": "If it has nanoseconds, cast to {type: datetime, unit: ns}.",
        "decimal": "A cast never rounds. Round first, or cast to a decimal with more digits.",
    }
    return f"{shorten(text)} cannot be cast to {target} without loss", hints.get(target.kind)
