"""Ops that hold the type inferred for a text column against every row; `schema.evidence` has the rules.

The codec and a pattern clear nearly all cells at once. Only the distinct texts that they leave in doubt go to Python.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from brewery import native
from brewery.errors import DataError, Place, shorten
from brewery.lazy import pl
from brewery.ops.base import ColumnOp, Op
from brewery.ops.batch import Batch
from brewery.ops.keys import entries
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import FLOAT, casts, title
from brewery.schema.evidence import FLOAT_DIGITS, MISSING_MARKERS, Candidate, Evidence, is_blank

_FEW_TEXTS = 2048
_CODE = r"\A\s*[0+][0-9]+\s*\z"
_MANY_DIGITS = f"[1-9](?:[^0-9eE]?[0-9]){{{FLOAT_DIGITS}}}"


class Trial(NamedTuple):
    """A column as one candidate reads it."""

    values: pl.Series
    is_canonical: bool
    """The cells already print the values."""
    markers: Mapping[str, int]
    """How often each missing marker occurs."""
    misfits: Iterator[str]
    """The distinct texts that the candidate does not read. They are sought only as they are asked for."""


def try_candidate(batch: Batch, name: str, candidate: Candidate) -> Trial:
    cast = batch.parse_text(name, candidate.notation)
    values, bad = casts.unpack(cast)
    if cast.canonical and candidate.reads_printed:
        return Trial(values, True, {}, iter(()))
    column = batch.select([name])
    markers: dict[str, int] = {}
    refused: Iterator[str] = iter(())
    if bad is not None:
        texts = column.filter(bad)[name]
        is_uniform = (texts == texts[0]).all()
        counts = {each: int((texts == each).sum()) for each in MISSING_MARKERS if not is_uniform or each == texts[0]}
        markers = {marker: count for marker, count in counts.items() if count}
        refused = _distinct(texts) if sum(markers.values()) < len(texts) else refused
    is_clear = cast.values_canonical and candidate.reads_printed
    doubted = refused if is_clear else chain(refused, _doubted(column, name, candidate, values, bad))
    found = (text for text in doubted if not (text in MISSING_MARKERS or candidate.fits(text) or is_blank(text)))
    return Trial(values, False, markers, found)


def _doubted(column: Batch, name: str, candidate: Candidate, values: pl.Series, bad: pl.Series | None) -> Iterator[str]:
    """The texts that the codec has read, but perhaps not without loss."""
    if not candidate.pattern:
        return
    is_narrow = candidate.doubt or candidate.endings  # It refuses some numbers that are plainly written.
    if candidate.type.is_number and not is_narrow and column.cells and (cell := column.columns[name].cell) is not None:
        if (unplain := column.cells.unplain(cell, column.rows, candidate.notation.native(), values)) is None:
            return
        column = column.filter(pl.Series(unplain))
    elif bad is not None:
        column = column.filter(~bad)
    dictionary = native.Dictionary()
    has_few = column.codes(name, dictionary, _FEW_TEXTS) is not None
    texts = entries(dictionary) if has_few else column[name]
    yield from _distinct(texts.filter(~texts.str.contains(rf"\A(?:{candidate.pattern})\z")))
    for ending in candidate.endings:
        yield from _distinct(texts.filter(texts.str.ends_with(ending)))
    if candidate.type == FLOAT and len(texts := texts.filter(texts.str.len_bytes() > FLOAT_DIGITS)):
        floats = pl.Series(native.parse_column(texts.rechunk(), candidate.notation.native()).values)
        printed = casts.to_text(floats, FLOAT)
        if candidate.notation.decimal != ".":
            printed = printed.str.replace(".", candidate.notation.decimal, literal=True)
        texts = texts.filter(printed != texts)
        yield from _distinct(texts.filter(texts.str.contains(_MANY_DIGITS)))


def _distinct(texts: pl.Series) -> Iterator[str]:
    if len(texts):
        yield from texts.unique(maintain_order=True)


def weigh(batch: Batch, name: str, evidence: Evidence) -> tuple[Evidence, dict[Candidate, pl.Series]]:
    """Add a column to the evidence. Also return its values as each candidate that is left reads them."""
    if evidence.standing is None:
        texts = batch[name].drop_nulls()
        for text in chain(texts.head(1), _distinct(texts)):
            if (evidence := evidence.with_value(text)).standing is not None:
                break
    passed: dict[Candidate, pl.Series] = {}
    tried: list[tuple[Candidate, bool]] = []
    for candidate in evidence.standing or ():
        if candidate not in (evidence.standing or ()):
            continue
        if cover := next((each for each, are_short in tried if each.covers(candidate, are_short=are_short)), None):
            passed[candidate] = passed[cover]
            continue
        trial = try_candidate(batch, name, candidate)
        if (misfit := next(trial.misfits, None)) is None:
            passed[candidate] = trial.values
            tried.append((candidate, candidate.type.is_number and _are_short(trial.values)))
        for text in trial.markers if misfit is None else [misfit]:
            evidence = evidence.with_value(text)
    return evidence, passed


def _are_short(numbers: pl.Series) -> bool:
    digits = numbers.to_physical()
    return all(abs(bound) < 10**FLOAT_DIGITS for bound in (digits.min(), digits.max()) if isinstance(bound, int))


@record
class Prove(ColumnOp):
    """Read a column as it was guessed, and stop the run at the first row that shows the guess to be wrong."""

    can_fail = True
    needs_all_rows = True
    candidate: Candidate | None
    """None while the column is text only for lack of evidence."""
    evidence: Evidence

    def apply(self, batch: Batch, work: Work) -> Batch:
        if not self.candidate:
            evidence, _ = weigh(batch, self.name, self.evidence)
            if evidence.standing and evidence.standing != self.evidence.standing:
                raise self._refuted(evidence.witnesses[-1])
            return batch
        trial = try_candidate(batch, self.name, self.candidate)
        if (misfit := next(trial.misfits, None)) is not None:
            raise self._refuted(misfit)
        column = batch.columns[self.name]
        counts = {repr(marker): count for marker, count in trial.markers.items()}
        if column.cell is None and trial.values.has_nulls():
            counts["blank text"] = trial.values.null_count() - batch[self.name].null_count() - sum(counts.values())
        for what, count in counts.items():
            work.counts[f"note: column {title(self.name)!r}, {what} read as missing"] += count
        return batch.with_values(
            self.name, trial.values, self.candidate.type, column.cell if trial.is_canonical else None
        )

    def _refuted(self, text: str) -> DataError:
        """The run answers this with a survey. Only if that misses the value does the user see it."""
        message = f"{shorten(text)} does not fit the type that was inferred"
        return DataError(message, Place(column=title(self.name)), "The source may have changed. Run the job again.")


@record
class KeepCodes(ColumnOp):
    """Reject text such as `01067` or `+4420`, which the destination's column of numbers would change."""

    can_fail = True
    needs_all_rows = True

    def apply(self, batch: Batch, work: Work) -> Batch:
        is_code = batch[self.name].str.contains(_CODE).fill_null(False)
        return work.reject(batch, is_code, title(self.name), self._explain) if is_code.any() else batch

    def _explain(self, rows: Batch) -> list[tuple[str, str | None]]:
        hint = "Change that column to text. If these are numbers, add --text, and each is read for its column."
        reason = "would lose its leading zero or sign, since the destination's column holds numbers"
        return [(f"{shorten(text)} {reason}", hint) for text in rows[self.name]]


class Witnesses(NamedTuple):
    name: str
    texts: tuple[str, ...]


@record
class Survey(Op):
    """Gather the evidence on some columns. It emits `Witnesses` for what is new, and passes no rows on."""

    known: Mapping[str, Evidence]

    @property
    def reads(self) -> Collection[str]:
        return self.known

    def apply(self, batch: Batch, work: Work) -> None:
        known = work.state(lambda: dict(self.known))
        for name, before in known.items():
            known[name], _ = weigh(batch, name, before)
            if known[name] != before:
                work.emit(pack_message(Witnesses(name, news(before, known[name]))), 0)


def news(before: Evidence, after: Evidence) -> tuple[str, ...]:
    """The values that turn the one evidence into the other."""
    return *after.witnesses[len(before.witnesses) :], *after.markers
