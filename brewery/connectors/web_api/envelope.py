"""What an answer says beside its records: whether more follow, and how many there are in all.

APIs share no standard for that, but they do share words. A field is known by its name in lower case, without
separators, so `has_more`, `hasMore` and the header `X-Has-More` are all `hasmore`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_MORE = r"(is|has)?(more|next)(pages?|results|records|items|data)?(available)?|moreitemsincollection"
_LAST = r"done|(is)?last(page)?|endofstream"
_NEXT = r"(odata)?next(page|records|results)?(url|uri|link|href|token|cursor|offset|marker|key|id|number)?"
_MAYBE_NEXT = r"(end|page)?cursor|after|offset|marker|bookmark|scrollid|continu(e|ation)(token)?|pag(e|ination)token"
_TOTAL = r"(odata)?count|(wp)?total(count|results|records|items|entries|elements|size|rows|hits)?|numfound|nbhits"
_PAGES = r"(wp)?(total|num|nb)?pages|pagecount|lastpage"
_PAGING_PARENT = r"meta(data)?|links?|pag(e|es|ing|ination|einfo)|cursors?|info|responsemetadata"
_MAX_DEPTH = 4


class Fact(NamedTuple):
    path: str
    """As a user would write it in `cursor_field`."""
    value: Any


class Envelope:
    """`document` is the whole answer, and `records` the path of its records."""

    def __init__(self, document: Any, records: str, headers: Mapping[str, str]) -> None:
        self.document = document
        self._fields = [
            (_word(name).removeprefix("x").removeprefix("pagination"), Fact(f"the header {name}", _typed(value)))
            for name, value in headers.items()
        ]
        self._fields += _fields(document, (), records)

    def at(self, path: str) -> Any:
        """The value at a dotted path, or None. A key may itself hold dots, and a number picks an item of a list."""
        return _at(self.document, path)

    def has_more(self) -> Fact | None:
        """A flag that says that more records follow."""
        return self._flag(_MORE, True) or self._flag(_LAST, False)

    def is_last(self) -> bool:
        """Whether a flag says that no more records follow."""
        return bool(self._flag(_MORE, False)) and not self.has_more()

    def next_page(self, *, or_likely: bool) -> Fact | None:
        """A pointer to the next page. A likely one has a name, such as `cursor`, that may also stand for this page."""
        sure = (each for each in self._named(_NEXT) if each.value and each.value != -1 and each.value is not True)
        likely = (each for each in self._named(_MAYBE_NEXT) if isinstance(each.value, str) and each.value.strip("0"))
        return next(sure, None) or (next(likely, None) if or_likely else None)

    def lacks_next_page(self) -> bool:
        """Whether it has a place for that pointer, and leaves it empty."""
        return any(self._named(_NEXT)) and not self.next_page(or_likely=False)

    def total_rows(self) -> Fact | None:
        return self._greatest(_TOTAL)

    def total_pages(self) -> Fact | None:
        return self._greatest(_PAGES)

    def _named(self, pattern: str) -> Iterator[Fact]:
        return (fact for word, fact in self._fields if re.fullmatch(pattern, word))

    def _flag(self, pattern: str, value: bool) -> Fact | None:
        return next((each for each in self._named(pattern) if _typed(each.value) is value), None)

    def _greatest(self, pattern: str) -> Fact | None:
        counts = (Fact(path, number) for path, value in self._named(pattern) if type(number := _typed(value)) is int)
        return max(counts, key=lambda each: each.value, default=None)


def _fields(value: Any, path: tuple[str, ...], records: str) -> Iterator[tuple[str, Fact]]:
    """The plain values that lie beside the records, or in an object that is about paging."""
    dotted = ".".join(path)
    if len(path) > _MAX_DEPTH or dotted == records:
        return
    if isinstance(value, list):  # Such as `links: [{rel: next, href: …}]`.
        for index, item in enumerate(value):
            if isinstance(item, dict) and "next" in (item.get("rel"), item.get("relation")):
                key = "href" if "href" in item else "url"
                yield "next", Fact(f"{dotted}.{index}.{key}", item.get(key))
    elif not isinstance(value, dict):
        words = [_word(key) for key in path[-2:]]
        if words:  # `next: {href: …}` counts as `next`, and `total: {value: …}` as `total`.
            is_wrapped = words[0] in ("next", "nextpage") or words == ["total", "value"]
            yield words[0] if is_wrapped else words[-1], Fact(dotted, value)
    elif (
        not path or records.startswith(f"{dotted}.") or re.fullmatch(f"{_PAGING_PARENT}|{_NEXT}|total", _word(path[-1]))
    ):
        for key, member in value.items():
            yield from _fields(member, (*path, key), records)


def _at(value: Any, path: str) -> Any:
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if not re.fullmatch(r"-?\d+", index) or not -len(value) <= int(index) < len(value):
            return None
        return _at(value[int(index)], rest) if rest else value[int(index)]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    found = (_at(member, path[len(key) + 1 :]) for key, member in value.items() if path.startswith(f"{key}."))
    return next((each for each in found if each is not None), None)


def _word(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _typed(value: Any) -> Any:
    """Headers, and some APIs, write numbers and flags as text."""
    if not isinstance(value, str):
        return value
    return int(value) if value.isdecimal() and len(value) < 19 else {"true": True, "false": False}.get(value, value)
