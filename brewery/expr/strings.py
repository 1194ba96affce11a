"""The `.str` methods. In all of them a missing value reads as ''."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from functools import partial, reduce
from operator import or_

from brewery.errors import JobError, shorten
from brewery.expr.node import LIST, NULL, OPERATIONS, TRUE, Node, apply, literal, operation, spread
from brewery.expr.operands import setting, text
from brewery.lazy import pl
from brewery.schema import BOOL, INT, STR

MAX_WIDTH = 1000
_FAR = 2**31
"""Beyond the end of any cell."""
_FALSE, _SPACE = literal(False), literal(" ")


def _plain(kernel: Callable[[pl.Series], pl.Series], x: Node) -> Node:
    return apply(STR, kernel, text(x))


def _test(kernel: Callable[[pl.Series], pl.Series], x: Node) -> Node:
    return apply(BOOL, kernel, text(x))


OPERATIONS |= {
    ".str.upper()": partial(_plain, lambda s: s.str.to_uppercase()),
    ".str.lower()": partial(_plain, lambda s: s.str.to_lowercase()),
    ".str.title()": partial(_plain, lambda s: s.str.to_titlecase()),
    ".str.capitalize()": partial(
        _plain, lambda s: s.str.head(1).str.to_titlecase() + s.str.slice(1).str.to_lowercase()
    ),
    ".str.isdigit()": partial(_test, lambda s: s.str.contains(r"^\d+$")),
    ".str.isalpha()": partial(_test, lambda s: s.str.contains(r"^\pL+$")),
    ".str.isalnum()": partial(_test, lambda s: s.str.contains(r"^[\pL\pN]+$")),
}


@operation("len()", ".str.len()")
def length(x: Node) -> Node:
    return apply(INT, lambda s: s.str.len_chars().cast(pl.Int64), text(x))


def _strip(method: str, x: Node, to_strip: Node = NULL) -> Node:
    chars = setting(to_strip, STR, "what to strip", optional=True)
    return _plain(lambda s: getattr(s.str, method)(chars), x)


def _remove(method: str, x: Node, part: Node) -> Node:
    return apply(STR, lambda s, affix: getattr(s.str, method)(affix), spread(text(x)), text(part))


def _affix(method: str, x: Node, pat: Node, na: Node = NULL) -> Node:
    """Here and below, pandas' `na` is accepted and has no effect: no text is missing."""

    def kernel(values: pl.Series, *parts: pl.Series) -> pl.Series:
        found: pl.Series = reduce(or_, map(getattr(values.str, method), parts))
        return found

    parts = pat.value if pat.type == LIST and pat.value else [pat]
    return apply(BOOL, kernel, spread(text(x)), *map(text, parts))


def _pad(method: str, x: Node, width: Node, fillchar: Node = _SPACE) -> Node:
    size, char = setting(width, INT, "the width"), setting(fillchar, STR, "the fill character")
    if not 0 <= size <= MAX_WIDTH or len(char) != 1:
        raise JobError(f"padding takes a width from 0 to {MAX_WIDTH:,} and a single character")
    return _plain(lambda s: s.str.zfill(size) if method == "zfill" else getattr(s.str, method)(size, char), x)


OPERATIONS |= {
    ".str.strip()": partial(_strip, "strip_chars"),
    ".str.lstrip()": partial(_strip, "strip_chars_start"),
    ".str.rstrip()": partial(_strip, "strip_chars_end"),
    ".str.removeprefix()": partial(_remove, "strip_prefix"),
    ".str.removesuffix()": partial(_remove, "strip_suffix"),
    ".str.startswith()": partial(_affix, "starts_with"),
    ".str.endswith()": partial(_affix, "ends_with"),
    ".str.ljust()": partial(_pad, "pad_end"),
    ".str.rjust()": partial(_pad, "pad_start"),
    ".str.zfill()": lambda x, width: _pad("zfill", x, width),
}


def _position(node: Node, default: int | None = None) -> int:
    at: int | None = setting(node, INT, "a position", optional=default is not None)
    return (default or 0) if at is None else max(-_FAR, min(at, _FAR))


@operation(".str.slice()")
def slice_(x: Node, start: Node = NULL, stop: Node = NULL) -> Node:
    first, last = _position(start, 0), _position(stop, _FAR)
    if first >= 0 and last >= 0:
        return _plain(lambda s: s.str.slice(first, max(last - first, 0)), x)

    def kernel(values: pl.Series) -> pl.Series:
        size = values.str.len_chars().cast(pl.Int64)
        begin, end = ((size + at).clip(0) if at < 0 else size.clip(None, at) for at in (first, last))
        return values.str.slice(begin, (end - begin).clip(0))

    return _plain(kernel, x)


@operation(".str.get()")
def character(x: Node, i: Node) -> Node:
    at = _position(i)
    return slice_(x, literal(at), literal(at + 1 or None))


@operation(".str.split().str[]")
def field(x: Node, i: Node, pat: Node = NULL) -> Node:
    at, separator = _position(i), setting(pat, STR, "the separator", optional=True)
    if separator == "":
        raise JobError("cannot split at an empty separator", hint="For one character, write x.str[i].")

    def kernel(values: pl.Series) -> pl.Series:
        fields = values.str.split(separator) if separator else values.str.extract_all(r"\S+")
        return fields.list.get(at, null_on_oob=True)

    return _plain(kernel, x)


def _pattern(pat: Node, case: Node, regex: Node = TRUE, frame: str = "{}") -> tuple[str, int]:
    """Check a pattern, and return it in Polars' dialect with its number of groups."""
    pattern = setting(pat, STR, "the pattern")
    if not setting(regex, BOOL, "regex"):
        pattern = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", pattern)
    groups = check_pattern(pattern)
    return ("" if setting(case, BOOL, "case") else "(?i)") + frame.format(grouped(pattern)), groups


def grouped(pattern: str) -> str:
    """In verbose mode a pattern may end in a comment, which only a line break closes; elsewhere that is ignored."""
    return f"(?:{pattern}(?x)\n)"


def check_pattern(pattern: str) -> int:
    """Refuse a bad pattern, and return the number of groups of a good one.

    Python's engine screens it, so that only a suspect pattern costs the import of Polars, which has the last word.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            groups = re.compile(re.sub(r"(?<!\\)\\[pP](\{[^}]*\}|\w)", r"\\w", pattern)).groups
        suspect = bool(re.search(r"\(\?(<?[=!]|P=|[>(#])|\\[0-9ZN]|\{(?!\d{1,3}(,\d{0,3})?\})(?<![pP\\]\{)", pattern))
    except (re.error, RecursionError, OverflowError):
        groups, suspect = pattern.count("("), True
    if suspect:
        matching(pattern, lambda s: s.str.contains(pattern), pl.Series([""]))
    return groups


def matching(pattern: str, kernel: Callable[[pl.Series], pl.Series], values: pl.Series) -> pl.Series:
    """Apply a kernel that uses the pattern, which Polars may yet refuse."""
    try:
        return kernel(values)
    except pl.exceptions.ComputeError as error:
        cause = re.search(r"^error: (.*)", str(error), re.MULTILINE)
        raise JobError(
            f"bad pattern {shorten(pattern)}: {cause[1] if cause else str(error).splitlines()[0]}",
            hint="Patterns have no look-around or back-references. A backslash makes a symbol plain text.",
        ) from None


def _search(frame: str, x: Node, pat: Node, case: Node = TRUE, *, na: Node = NULL, regex: Node = TRUE) -> Node:
    pattern, _ = _pattern(pat, case, regex, frame)
    return _test(partial(matching, pattern, lambda s: s.str.contains(pattern)), x)


OPERATIONS |= {
    ".str.contains()": partial(_search, "{}"),
    ".str.match()": partial(_search, r"\A{}"),
    ".str.fullmatch()": partial(_search, r"\A{}\z"),
}


@operation(".str.extract()")
def extract(x: Node, pat: Node) -> Node:
    pattern, groups = _pattern(pat, TRUE)
    return _plain(partial(matching, pattern, lambda s: s.str.extract(pattern, min(groups, 1))), x)


@operation(".str.replace()")
def replace(x: Node, pat: Node, repl: Node, *, case: Node = TRUE, regex: Node = _FALSE) -> Node:
    pattern, groups = _pattern(pat, case, regex)
    new = setting(repl, STR, "the replacement").replace("$", "$$")

    def reference(match: re.Match[str]) -> str:
        group = match[1] or match[2]
        if group is None:
            return "\\"
        if not (int(group) <= groups if group.isdecimal() else f"<{group}>" in pattern):
            raise JobError(f"the pattern {shorten(pat.value)} has no group {group}")
        return f"${{{group}}}"

    if regex.value:
        new = re.sub(r"\\(?:(\d\d?)|g<(\w{1,99})>|\\)", reference, new)
    elif case.value:
        return _plain(lambda s: s.str.replace_all(pat.value, repl.value, literal=True), x)
    # The group also keeps Polars from taking a plain pattern, and so the replacement too, as literal.
    return _plain(partial(matching, pattern, lambda s: s.str.replace_all(pattern, new)), x)
