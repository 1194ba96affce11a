"""How the columns of a source's files become one set: all must be the same, unless `extract.union_columns` is true."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from brewery.errors import DataError, Place, shorten
from brewery.schema import MAX_COLUMNS, find_column, title

UNION_HINT = "To read them together, set `extract.union_columns` to true."
_NO_HEADER_HINT = (
    "If one file has no header, give it one, or read it as another source with `connection.header` set to false. "
    "If both have one, set `connection.header` and `extract.union_columns` to true."
)


class SourceColumns:
    """The source's columns, in the order in which its files first have them."""

    def __init__(self, *, unites: bool, guesses_headers: bool = False) -> None:
        self.names: dict[str, None] = {}
        self._unites = unites
        self._guesses_headers = guesses_headers
        self._widths: set[int] = set()
        self._first_label: str | None = None

    def add(self, names: Collection[str], place: Place) -> list[str]:
        """Take the columns of the next file, and return the source's name for each."""
        matched = matching(names, self.names)
        if self._first_label and self._guesses_headers and self.names.keys().isdisjoint(matched):
            self._refuse_strange_names(matched, place)
        if self._first_label and not self._unites and (difference := differences(matched, self.names)):
            message = f"the columns differ from those of {self._first_label}: this file {difference}"
            raise DataError(message, place, UNION_HINT)
        self._first_label = self._first_label or place.file
        self.names.update(dict.fromkeys(matched))
        self._widths.add(len(matched))
        if self._unites and len(self.names) > MAX_COLUMNS:
            raise DataError(f"the files have more than {MAX_COLUMNS:,} different columns, which is the limit", place)
        return matched

    def _refuse_strange_names(self, names: Sequence[str], place: Place) -> None:
        """If all cells are text, a first row of data is taken for a header. It then shares no name with the others."""
        if not self._unites or len(names) in self._widths:
            message = (
                f"the columns differ from those of {self._first_label} in every name, "
                f"so one file may have no header: this one starts with {shorten(title(names[0]))}"
            )
            raise DataError(message, place, _NO_HEADER_HINT)


def matching(names: Collection[str], known: Iterable[str]) -> list[str]:
    """Each name, or else the known one that differs from it only in letter case."""
    own, others = set(names), dict.fromkeys(known)
    free = [name for name in others if name not in own]
    matched = []
    for name in names:
        found = None if name in others else find_column(title(name), free)
        matched.append(name if found is None else free.pop(free.index(found)))
    return matched


def differences(names: Collection[str], others: Collection[str]) -> str:
    """What `names` also has and lacks, in words; nothing if they are the same but for their order."""
    own, other = set(names), set(others)
    extra, lacking = [name for name in names if name not in other], [name for name in others if name not in own]
    return " and ".join(
        f"{verb} {', '.join(repr(title(name)) for name in found[:10])}"
        for verb, found in (("also has", extra), ("lacks", lacking))
        if found
    )
