"""How SQL spells bytes, intervals and arrays. Brewers use this."""

from __future__ import annotations

import json
from typing import Any

from brewery.lazy import pl
from brewery.schema import BYTES, Type, casts
from brewery.schema.times import PER_SECOND


def texts(values: pl.Series, type: Type) -> pl.Series:
    """Values as PostgreSQL reads them."""
    return "\\x" + values.bin.encode("hex") if type == BYTES else casts.to_text(values, type)


def intervals(durations: pl.Series, type: Type, with_days: bool) -> pl.Series:
    """Write durations like `-1 days -12:00:00.000000`, or without days like `-36:00:00.000000`."""
    count, per_second = pl.lit(durations.to_physical()), PER_SECOND[type.unit]
    sign, seconds = pl.when(count < 0).then(pl.lit("-")).otherwise(pl.lit("+")), count.abs() // per_second
    parts = (seconds // 60 % 60, 2), (seconds % 60, 2), (count.abs() % per_second, len(str(per_second)) - 1)
    rest = pl.format("{}:{}.{}", *(part.cast(pl.String).str.zfill(width) for part, width in parts))
    if with_days:
        whole = pl.format("{}{} days {}{}:{}", sign, seconds // 86_400, sign, seconds // 3600 % 24, rest)
    else:
        whole = pl.format("{}{}:{}", sign.str.strip_prefix("+"), seconds // 3600, rest)
    return pl.select(whole).to_series()


def arrays(lists: pl.Series) -> pl.Series:
    """Lists of texts, as in `{"a",NULL}`."""
    quoted = '"' + pl.element().str.replace_many(["\\", '"'], ["\\\\", '\\"']) + '"'
    return "{" + lists.list.eval(quoted.fill_null("NULL")).list.join(",") + "}"


def items_of_json(arrays: pl.Series, as_json: bool) -> pl.Series:
    """The items of JSON arrays, as plain text or each as JSON. An array that cannot be split so is missing."""
    item_at = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode

    def items(array: str | None) -> list[Any] | None:
        try:
            count, rest, found = len(json.loads(array or "")), (array or "").lstrip(), []
        except (ValueError, RecursionError):
            return None
        for _ in range(count):
            value, end = item_at(rest := rest[1:].lstrip())
            if isinstance(value, list | dict) and not as_json:
                return None
            found.append(value if value is None or (isinstance(value, str) and not as_json) else rest[:end])
            rest = rest[end:].lstrip()
        return found

    return pl.Series(list(map(items, arrays)), dtype=pl.List(pl.String))
