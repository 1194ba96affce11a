"""The objects that a name or a pattern matches, by the same rules as for local files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

from brewery.errors import JobError, OutsideError, Place, suggestion
from brewery.storage.failures import IsFolder, NoMatch
from brewery.storage.local.patterns import compile_part, is_pattern
from brewery.storage.objects.bucket import Bucket, ListedObject


def matches(bucket: Bucket, pattern: str) -> list[ListedObject]:
    """Return one object or more, in order of their keys."""
    if not pattern or pattern.endswith("/"):
        raise _is_folder(bucket, pattern)
    if not is_pattern(pattern):
        if entry := bucket.find(pattern):
            return [entry]
        raise _nothing_at(bucket, pattern)
    parts = pattern.split("/")
    if parts[-1] == "**":
        parts.append("*")
    fixed = list(takewhile(lambda part: not is_pattern(part), parts))
    listed = bucket.entries("/".join(fixed), deep=len(parts) > len(fixed) + 1)
    paths = {tuple(entry.key.split("/")[len(fixed) :]): entry for entry in listed}
    found = {paths[path] for path in _walk([path for path in paths if path], parts[len(fixed) :], 0)}
    # Consoles mark a folder with an empty object `NAME/`, which obstore lists as `NAME`.
    if files := [entry for entry in sorted(found) if entry.size or bucket.find(entry.key)]:
        return files
    near = ", ".join(repr(bucket.url(entry.key)) for entry in listed[:3])
    hint = f"The first there: {near}." if near else None
    raise NoMatch("no object matches this pattern", Place(bucket.url(pattern)), hint)


def _walk(paths: Sequence[tuple[str, ...]], parts: Sequence[str], depth: int) -> Iterator[tuple[str, ...]]:
    """Yield the paths whose names from `depth` on match the parts."""
    part, rest = parts[0], parts[1:]
    if part == "**":
        yield from _walk(paths, rest, depth)
        rest = parts
    by_name = defaultdict(list)
    for path in paths:
        if (len(path) > depth + 1) == bool(rest):
            by_name[path[depth]].append(path)
    if not is_pattern(part) or (part in by_name and part != "**"):
        names = [part]
    else:
        fits = compile_part(part).match
        names = [name for name in by_name if fits(name) and (part.startswith(".") or not name.startswith("."))]
    for name in names:
        yield from _walk(by_name[name], rest, depth + 1) if rest else by_name[name]


def _nothing_at(bucket: Bucket, key: str) -> JobError:
    try:
        if bucket.has_folder(key):
            return _is_folder(bucket, key)
        neighbours = bucket.entries(key.rpartition("/")[0], deep=False)
    except OutsideError:
        neighbours = []
    hint = suggestion(key.rpartition("/")[2], (entry.key.rpartition("/")[2] for entry in neighbours[:5000]))
    return JobError("there is no such object", Place(bucket.url(key)), hint)


def _is_folder(bucket: Bucket, key: str) -> JobError:
    pattern = f"{bucket.url(key).removesuffix('/')}/*"
    return IsFolder("this is a folder", Place(bucket.url(key)), f"To read its objects, write {pattern!r}.")
