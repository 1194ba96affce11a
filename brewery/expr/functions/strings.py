"""The `.str` methods. In all of them a missing value reads as ''."""

from __future__ import annotations

import dataclasses
import re
from functools import reduce
from operator import or_

from brewery.errors import JobError, shorten
from brewery.expr.calls import call
from brewery.expr.operands import text
from brewery.expr.patterns import check_pattern, grouped, matching
from brewery.expr.program import aligned, costly
from brewery.expr.signatures import Setting, function, rule
from brewery.expr.tree import FALSE, LIST, NULL, TRUE, Node, literal, value_of
from brewery.lazy import pl
from brewery.schema import BOOL, INT, STR, Sample, mix, own_text

MAX_WIDTH = 1000
_FAR = 2**31
"""A position beyond the end of any cell."""
_SPACE = literal(" ")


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


@function("len()", ".str.len()", takes=[text], gives=INT)
def length(x: pl.Series) -> pl.Series:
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


def _position(node: Node, default: int | None = None) -> int:
    at: int | None = Setting(INT, "a position", optional=default is not None)(node)
    return (default or 0) if at is None else max(-_FAR, min(at, _FAR))


@rule(".str.slice()")
def slice_(x: Node, start: Node = NULL, stop: Node = NULL) -> Node:
    return call(STR, _sliced, text(x), options={"first": _position(start, 0), "last": _position(stop, _FAR)})


@costly
def _sliced(x: pl.Series, first: int, last: int) -> pl.Series:
    if first >= 0 and last >= 0:
        return x.str.slice(first, max(last - first, 0))
    size = x.str.len_chars().cast(pl.Int64)
    begin, end = ((size + at).clip(0) if at < 0 else size.clip(None, at) for at in (first, last))
    return x.str.slice(begin, (end - begin).clip(0))


@rule(".str.get()")
def character(x: Node, i: Node) -> Node:
    at = _position(i)
    return slice_(x, literal(at), literal(at + 1 or None))


@rule(".str.split().str[]")
def field(x: Node, i: Node, pat: Node = NULL) -> Node:
    at, separator = _position(i), Setting(STR, "the separator", optional=True)(pat)
    if separator == "":
        raise JobError("cannot split at an empty separator", hint="For one character, write x.str[i].")
    return call(STR, _field, text(x), options={"at": at, "separator": separator})


@costly
def _field(x: pl.Series, at: int, separator: str | None) -> pl.Series:
    fields = x.str.split(separator) if separator else x.str.extract_all(r"\S+")
    return fields.list.get(at, null_on_oob=True)


# Patterns.


def _pattern(pat: Node, case: Node, regex: Node = TRUE, frame: str = "{}") -> tuple[str, int]:
    """Check a pattern, and return it in Polars' dialect with its number of groups."""
    pattern = Setting(STR, "the pattern")(pat)
    if not Setting(BOOL, "regex")(regex):
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", pattern)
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
