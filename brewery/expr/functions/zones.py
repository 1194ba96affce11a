"""Moving times between zones, and between a zone and its wall clock."""

from __future__ import annotations

import re
from typing import Any, get_args

from brewery.errors import JobError
from brewery.expr import days
from brewery.expr.calls import call
from brewery.expr.operands import moment, widen, wrong_type
from brewery.expr.program import aligned
from brewery.expr.signatures import Setting, rule
from brewery.expr.tree import Checked, Node, literal
from brewery.lazy import pl
from brewery.schema import DATE, DATETIME, STR, Type, times
from brewery.schema.types import in_zone

_ERROR = literal("error")
_PANDAS_WORDS = {"raise": "error", "NaT": "missing"}


def wall_clock(x: Node) -> Node:
    """What the local clock showed, without an offset or a zone."""
    if not x.type.is_instant:
        return x
    return call(DATETIME._replace(unit=x.type.unit), days.wall_clock, x, options={"type": x.type})


@rule(".dt.tz_convert()")
def convert(x: Node, tz: Node) -> Node:
    if not moment(x).type.is_instant:
        raise wrong_type(x, "a time with an offset or a zone", "Say where it is first, as with .dt.tz_localize('UTC').")
    return widen(x, _zone(Setting(STR, "the zone")(tz), x.type))


@rule(".dt.tz_localize()")
def localize(x: Node, tz: Node, ambiguous: Node = _ERROR, nonexistent: Node = _ERROR) -> Node:
    if (zone := Setting(STR, "the zone", optional=True)(tz)) is None:
        return wall_clock(moment(x))
    if moment(x).type.is_instant:
        raise JobError(f"{x} already has an offset or a zone", hint="To show it in another, write .dt.tz_convert().")
    return localized(
        widen(x, DATETIME) if x.type == DATE else x,
        _zone(zone, x.type),
        ambiguous=_choice(ambiguous, "ambiguous", get_args(times.Ambiguous)),
        nonexistent=_choice(nonexistent, "nonexistent", get_args(times.Nonexistent)),
    )


def localized(clock: Node, to: Type, original: Node | None = None, **choices: str) -> Node:
    """Place wall-clock times in a zone. Where the `original` time showed the same, that is the result."""
    can_fail = bool(to.zone) and (not choices or "error" in choices.values())
    operands = [clock, original] if original else [clock]
    return call(to, _localized, *operands, options={"to": to, **choices}, can_fail=can_fail)


def _localized(clock: pl.Series, original: pl.Series | None = None, *, to: Type, **choices: Any) -> Checked:
    values = days.in_zone(clock, to) if to.zone else clock
    if values.null_count() == clock.null_count():
        return Checked(values)
    values, bad = times.localize(clock, to, **choices)
    if bad is None:
        return Checked(values)
    if original is not None:
        unmoved = (times.wall_clock(original, to) == clock).fill_null(False)
        values, bad = aligned(original, values)[0].zip_with(unmoved, values), bad & ~unmoved
    reason = f"the clocks in {to.zone} skip or repeat the time; .dt.tz_localize() takes `nonexistent` and `ambiguous`"
    return Checked(values, [(bad, reason)])


def _zone(name: str, source: Type) -> Type:
    if offset := re.fullmatch(r"([-+])([01]\d|2[0-3]):([0-5]\d)", name, re.ASCII):
        return Type("datetime", int(f"{offset[1]}1") * (60 * int(offset[2]) + int(offset[3])), unit=source.unit)
    return in_zone(name if name == "UTC" else times.require_zone(name), source.unit)


def _choice(node: Node, name: str, choices: tuple[str, ...]) -> str:
    word: str = Setting(STR, name)(node)
    if (word := _PANDAS_WORDS.get(word, word)) not in choices:
        raise JobError(f"{name} cannot be {word!r}", hint=f"Choose from: {', '.join(map(repr, choices))}.")
    return word
