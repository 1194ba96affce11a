"""The files that a pattern matches.

The `glob` module will not do: it passes over folders that it cannot read and goes round loops of links, so rows
would be lost or repeated without a word.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence

from brewery.errors import JobError, Place
from brewery.storage.failures import IsFolder, NoMatch
from brewery.storage.local.journal import JOURNAL_SUFFIX, STAGING_SUFFIX
from brewery.storage.store import Location


def is_pattern(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def parts_of(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def matches(folder: str, pattern: str) -> list[str]:
    """Paths of files, in order. A name that exists as written is no pattern, and wildcards skip hidden names."""
    parts = parts_of(pattern)
    if parts[-1:] == ["**"]:
        parts.append("*")
    return sorted(set(_walk(folder, parts, loosely=False))) if parts else []


def nothing_at(location: Location) -> JobError:
    """Explain why a name or a pattern matches no file."""
    _, folder, pattern, label_of = location
    place = Place(label_of(location.path))
    if os.path.isdir(location.path):
        return IsFolder("this is a folder", place, f"To read its files, write {os.path.join(pattern, '*')!r}.")
    if pattern.endswith("/**") and os.path.isdir(folder_path := location.path.removesuffix("/**")):
        return JobError("this folder has no files", Place(label_of(folder_path)))
    near = ", ".join(repr(label_of(miss)) for miss in _near_misses(folder, pattern))
    kind, message = (
        (NoMatch, "no file matches this pattern") if is_pattern(pattern) else (JobError, "there is no such file")
    )
    return kind(message, place, f"Nearest: {near}." if near else f"Looked for {os.path.normpath(location.path)}.")


def _near_misses(folder: str, pattern: str) -> list[str]:
    """A few files that the user may have meant by a name or pattern that matches none."""
    import difflib

    parts = parts_of(pattern) or ["*"]
    try:
        found = set(_walk(folder, parts, loosely=True)) or set(_walk(folder, [*parts[:-1], "*"], loosely=True))
    except OSError:
        return []
    wanted = difflib.SequenceMatcher(b=parts[-1].lower())

    def distance(path: str) -> tuple[float, str]:
        wanted.set_seq1(os.path.basename(path).lower())
        return -wanted.ratio(), path

    return sorted(sorted(found)[:5000], key=distance)[:3]


def _walk(folder: str, parts: Sequence[str], *, loosely: bool) -> Iterator[str]:
    part, rest = parts[0], parts[1:]
    if part == "**":
        found = list(_tree(folder))
    elif os.path.lexists(literal := os.path.join(folder, part)):
        found = [literal] if os.path.isdir(literal) == bool(rest) else []
    elif loosely or is_pattern(part):
        fits = compile_part(part, loosely=loosely).match
        found = [
            entry.path
            for entry in _entries(folder, hidden=part.startswith("."))
            if fits(entry.name) and entry.is_dir() == bool(rest)
        ]
    else:
        found = []
    yield from (each for path in found for each in _walk(path, rest, loosely=loosely)) if rest else found


def compile_part(part: str, *, loosely: bool = False) -> re.Pattern[str]:
    """An extension matches in any letter case, so that `*.csv` does not leave out the rows of `MAY.CSV`."""
    extension = re.search(r"(\.[A-Za-z0-9]+)*$", part)
    assert extension
    any_case = "".join(f"[{mark.lower()}{mark.upper()}]" for mark in extension[0])
    return re.compile(fnmatch.translate(part[: extension.start()] + any_case), re.IGNORECASE if loosely else 0)


def _tree(top: str) -> Iterator[str]:
    """A folder and all below it, each once. Links are followed last, so that a folder goes by its own name."""
    seen: set[tuple[int, int]] = set()
    folders, links = [top], list[str]()
    while folders or links:
        folder = (folders or links).pop()
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) not in seen:
            seen.add((status.st_dev, status.st_ino))
            yield folder
            for entry in sorted(_entries(folder, hidden=False), key=lambda entry: entry.name, reverse=True):
                if entry.is_dir():
                    (links if entry.is_symlink() else folders).append(entry.path)


def _entries(folder: str, *, hidden: bool) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [
                entry
                for entry in entries
                if not entry.name.startswith(".")
                or (hidden and not entry.name.endswith((STAGING_SUFFIX, JOURNAL_SUFFIX)))
            ]
    except (FileNotFoundError, NotADirectoryError):
        return []
