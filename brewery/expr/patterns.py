"""Regular expressions, in the dialect of Polars."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable

from brewery.errors import JobError, shorten
from brewery.lazy import pl


def grouped(pattern: str) -> str:
    """Wrap a pattern in a group. The line break ends any comment of a verbose pattern, and matches nothing."""
    return f"(?:{pattern}(?x)\n)"


def check_pattern(pattern: str) -> int:
    """Refuse a bad pattern, and return the number of groups of a good one.

    Python's engine checks it first. Only a suspect pattern is tried in Polars, which is slow to import.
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
