"""The `.str` methods. In all of them a missing value reads as ''."""

from __future__ import annotations

import dataclasses
import re
from functools import cache, partial, reduce
from operator import or_
from typing import Any

from brewery.errors import JobError, shorten
from brewery.expr.calls import call
from brewery.expr.operands import blank_as_null, text
from brewery.expr.patterns import check_pattern, grouped, matching
from brewery.expr.program import aligned, costly
from brewery.expr.signatures import Setting, function, rule
from brewery.expr.tree import FALSE, LIST, NULL, TRUE, KernelCall, Node, Value, literal, value_of
from brewery.lazy import pl
from brewery.schema import BOOL, INT, STR, Column, Sample, list_of, mix, own_text

MAX_WIDTH = 1000
FAR = 2**31
"""A position beyond the end of any cell."""
_MARK = "\0"
_FEW_PIECES = 4
_SYMBOLS = r"[\\.+*?()|\[\]{}^$]"
_SPACE, _NFC = literal(" "), literal("NFC")


@function(".str.upper()", takes=[text], gives=STR, method="to_uppercase")
@function(".str.lower()", takes=[text], gives=STR, method="to_lowercase")
@function(".str.title()", takes=[text], gives=STR, method="to_titlecase")
@costly
def _change_case(x: pl.Series, *, method: str) -> pl.Series:
    changed: pl.Series = getattr(x.str, method)()
    return changed


@function(".str.capitalize()", takes=[text], gives=STR)
@costly
def capitalize(x: pl.Series) -> pl.Series:
    return x.str.head(1).str.to_titlecase() + x.str.slice(1).str.to_lowercase()


@rule(".str.normalize()")
def normalize(x: Node, form: Node = _NFC) -> Node:
    if (name := Setting(STR, "the form")(form)) not in ("NFC", "NFD", "NFKC", "NFKD"):
        raise JobError(f"there is no form {name!r}", hint="Choose from: 'NFC', 'NFD', 'NFKC', 'NFKD'.")
    return call(STR, _normalized, text(x), options={"form": name})


@costly
def _normalized(x: pl.Series, form: Any) -> pl.Series:
    return x.str.normalize(form)


def length(x: Node) -> Node:
    return call(INT, _length, text(x))


def _length(x: pl.Series) -> pl.Series:
    return x.str.len_chars().cast(pl.Int64)


@rule(".str.strip()", method="strip_chars")
@rule(".str.lstrip()", method="strip_chars_start")
@rule(".str.rstrip()", method="strip_chars_end")
def _strip(x: Node, to_strip: Node = NULL, *, method: str) -> Node:
    characters = Setting(STR, "what to strip", optional=True)(to_strip)
    return call(STR, _stripped, text(x), options={"method": method, "to_strip": characters}, keeps_text=not characters)


def _stripped(x: pl.Series, method: str, to_strip: str | None) -> pl.Series:
    stripped: pl.Series = getattr(x.str, method)(to_strip)
    return stripped


@function(".str.removeprefix()", takes=[text, text], gives=STR, method="strip_prefix")
@function(".str.removesuffix()", takes=[text, text], gives=STR, method="strip_suffix")
def _remove(x: pl.Series, part: pl.Series, *, method: str) -> pl.Series:
    rest: pl.Series = getattr(aligned(x, part)[0].str, method)(part)
    return rest


@rule(".str.startswith()", method="starts_with")
@rule(".str.endswith()", method="ends_with")
def _affix(x: Node, pat: Node, na: Node = NULL, *, method: str) -> Node:
    """Here and below, pandas' `na` is accepted and has no effect: no text is missing."""
    parts = value_of(pat) if pat.type == LIST and value_of(pat) else [pat]
    return call(BOOL, _has_affix, text(x), *map(text, parts), options={"method": method})


def _has_affix(x: pl.Series, *parts: pl.Series, method: str) -> pl.Series:
    found: pl.Series = reduce(or_, map(getattr(aligned(x, parts[0])[0].str, method), parts))
    return found


@rule(".str.ljust()", method="pad_end")
@rule(".str.rjust()", method="pad_start")
@rule(".str.zfill()", method="zfill", fillchar=_SPACE)
def _pad(x: Node, width: Node, fillchar: Node = _SPACE, *, method: str) -> Node:
    size, char = Setting(INT, "the width")(width), Setting(STR, "the fill character")(fillchar)
    if not 0 <= size <= MAX_WIDTH or len(char) != 1:
        raise JobError(f"padding takes a width from 0 to {MAX_WIDTH:,} and a single character")
    return call(STR, _padded, text(x), options={"method": method, "size": size, "char": char})


@costly
def _padded(x: pl.Series, method: str, size: int, char: str) -> pl.Series:
    return x.str.zfill(size) if method == "zfill" else getattr(x.str, method)(size, char)


# Parts.


def position(node: Node, default: int | None = None) -> int:
    at: int | None = Setting(INT, "a position", optional=default is not None)(node)
    return (default or 0) if at is None else max(-FAR, min(at, FAR))


def slice_(x: Node, start: Node = NULL, stop: Node = NULL) -> Node:
    return call(STR, _sliced, text(x), options={"first": position(start, 0), "last": position(stop, FAR)})


@costly
def _sliced(x: pl.Series, first: int, last: int) -> pl.Series:
    if first >= 0 and last >= 0:
        return x.str.slice(first, max(last - first, 0))
    return x.str.slice(*span(_length(x), first, last))


def span(sizes: pl.Series, first: int, last: int) -> tuple[pl.Series, pl.Series]:
    """Where Python's slice `[first:last]` starts in sequences of these sizes, and how long it is."""
    begin, end = ((sizes + at).clip(0) if at < 0 else sizes.clip(None, at) for at in (first, last))
    return begin, (end - begin).clip(0)


def character(x: Node, i: Node) -> Node:
    at = position(i)
    return slice_(x, literal(at), literal(at + 1 or None))


@rule(".str.split()")
def split(x: Node, pat: Node = NULL, n: Node = NULL) -> Node:
    """`n` is the most splits to make. The list keeps the sample of its items, for a cast after `explode`."""
    separator, most = Setting(STR, "the separator", optional=True)(pat), position(n, -1)
    if separator == "":
        raise JobError("cannot split at an empty separator", hint="For one character, write x.str[i].")
    if most > MAX_WIDTH or (most >= 0 and separator is None):
        raise JobError(f"`n` needs a separator, and can be {MAX_WIDTH:,} at most")
    options = {"separator": separator, "most": most}
    node = call(list_of(STR), _split, text(x), options=options)
    if not x.column.sample:
        return node

    def pieces(part: Sample) -> list[str]:
        return [piece for value in part.values() for piece in value.split(separator, most) if piece]

    sample = x.column.sample.changed(lambda part: part.as_text(cache(partial(pieces, part))))
    return dataclasses.replace(node, column=Column(node.type, sample, declared=True))


def _split(x: pl.Series, separator: str | None, most: int) -> pl.Series:
    x = blank_as_null(x).alias("")
    if separator is None:
        return x.str.extract_all(r"\S+")
    if most < 0:
        return x.str.split(separator)
    if most and not x.str.contains(_MARK, literal=True).any():  # Several times as fast as making lists of a struct.
        return x.str.replace(separator, _MARK, literal=True, n=most).str.split(_MARK)
    fields = x.str.splitn(separator, most + 1).struct.unnest()
    return fields.select(pl.when(pl.first().is_not_null()).then(pl.concat_list(pl.all()).list.drop_nulls())).to_series()


def piece(pieces: Node, i: Node) -> Node | None:
    """`x.str.split(sep)[i]` as one kernel, through which the origin of the text can be followed."""
    if not (isinstance(pieces, KernelCall) and pieces.kernel is _split and isinstance(i, Value)):
        return None
    return call(STR, _field, *pieces.args, options={"at": position(i), **pieces.options})


@costly
def _field(x: pl.Series, at: int, separator: str | None, most: int) -> pl.Series:
    if separator is not None and 0 <= at < _FEW_PIECES and not 0 <= most < at:  # The rest need not be split.
        return x.alias("").str.splitn(separator, at + 1 if at == most else at + 2).struct[at]
    return _split(x, separator, most).list.get(at, null_on_oob=True)


@function(".str.find()", takes=[text, text], gives=INT)
def find(x: pl.Series, sub: pl.Series) -> pl.Series:
    return (
        aligned(x, sub)[0].str.find(sub[0] if len(sub) == 1 else pl.lit(sub), literal=True).cast(pl.Int64).fill_null(-1)
    )


# Patterns.


def _pattern(pat: Node, case: Node, regex: Node = TRUE, frame: str = "{}") -> tuple[str, int]:
    """Check a pattern, and return it in Polars' dialect with its number of groups."""
    pattern = Setting(STR, "the pattern")(pat)
    if not Setting(BOOL, "regex")(regex):
        pattern = re.sub(_SYMBOLS, r"\\\g<0>", pattern)
    groups = check_pattern(pattern)
    return ("" if Setting(BOOL, "case")(case) else "(?i)") + frame.format(grouped(pattern)), groups


@rule(".str.contains()", frame="{}")
@rule(".str.match()", frame=r"\A{}")
@rule(".str.fullmatch()", frame=r"\A{}\z")
def _search(x: Node, pat: Node, case: Node = TRUE, *, na: Node = NULL, regex: Node = TRUE, frame: str) -> Node:
    return call(BOOL, _contains, text(x), options={"pattern": _pattern(pat, case, regex, frame)[0]})


@function(".str.isdigit()", takes=[text], gives=BOOL, pattern=r"^\d+$")
@function(".str.isalpha()", takes=[text], gives=BOOL, pattern=r"^\pL+$")
@function(".str.isalnum()", takes=[text], gives=BOOL, pattern=r"^[\pL\pN]+$")
@costly
def _contains(x: pl.Series, *, pattern: str) -> pl.Series:
    return matching(pattern, lambda texts: texts.str.contains(pattern), x)


@rule(".str.count()")
def count(x: Node, pat: Node, case: Node = TRUE, *, regex: Node = TRUE) -> Node:
    pattern, plain = _pattern(pat, case, regex)[0], value_of(pat)
    is_literal = bool(plain and value_of(case) and not (value_of(regex) and re.search(_SYMBOLS, plain)))
    return call(INT, _counted, text(x), options={"pattern": plain if is_literal else pattern, "is_literal": is_literal})


@costly
def _counted(x: pl.Series, pattern: str, is_literal: bool) -> pl.Series:
    return matching(pattern, lambda texts: texts.str.count_matches(pattern, literal=is_literal), x).cast(pl.Int64)


@rule(".str.extract()")
def extract(x: Node, pat: Node) -> Node:
    pattern, groups = _pattern(pat, TRUE)
    return call(STR, _extracted, text(x), options={"pattern": pattern, "group": min(groups, 1)})


@costly
def _extracted(x: pl.Series, pattern: str, group: int) -> pl.Series:
    return matching(pattern, lambda texts: texts.str.extract(pattern, group), x)


@rule(".str.replace()")
def replace(x: Node, pat: Node, repl: Node, *, case: Node = TRUE, regex: Node = FALSE) -> Node:
    pattern, groups = _pattern(pat, case, regex)
    old, new = value_of(pat), Setting(STR, "the replacement")(repl)

    def reference(match: re.Match[str]) -> str:
        group = match[1] or match[2]
        if group is None:
            return "\\"
        if not (int(group) <= groups if group.isdecimal() else f"<{group}>" in pattern):
            raise JobError(f"the pattern {shorten(old)} has no group {group}")
        return f"${{{group}}}"

    # The pattern's group also keeps Polars from taking a plain pattern, and so the replacement too, as literal.
    options = {"old": pattern, "new": new.replace("$", "$$"), "is_literal": False}
    if value_of(regex):
        options["new"] = re.sub(r"\\(?:(\d\d?)|g<(\w{1,99})>|\\)", reference, options["new"])
    elif value_of(case):
        options = {"old": old, "new": new, "is_literal": True}
    node = call(STR, _replaced, text(x), options=options)
    if node.column.sample and ("." in new or "," in new):
        sample = node.column.sample.changed(lambda part: _with_new_mark(part, old, new))
        node = dataclasses.replace(node, column=node.column._replace(sample=sample))
    return node


@costly
def _replaced(x: pl.Series, old: str, new: str, is_literal: bool) -> pl.Series:
    return matching(old, lambda texts: texts.str.replace_all(old, new, literal=is_literal), x)


def _with_new_mark(sample: Sample, old: str, new: str) -> Sample:
    """What is known of the numbers in a text, once the job has written a point or a comma into it."""
    if {old, new} == {".", ","} and sample.decimal in (old, None) and sample.thousands != old:
        return sample._replace(decimal=new, thousands=None if sample.thousands == new else sample.thousands)
    return mix([sample, own_text()])
