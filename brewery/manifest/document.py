"""YAML as a tree of nodes that remember their place and their spelling.

YAML 1.1 reads `no`, `007` and `1.10` as false, 7 and 1.1, though each may be a column's name. So a key is always
text, and a scalar keeps its text beside its value until `validation` knows which of the two is wanted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from brewery.declarations.template import Template
from brewery.errors import JobError, Place, shorten
from brewery.manifest.problems import Problems

MAX_FILE_BYTES = 1024 * 1024
MAX_DEPTH = 50
MAX_VALUES = 100_000
MAX_CHARACTERS = 10_000_000
"""Depth, values and characters are counted with aliases expanded."""

_WORDS = {
    spelling: value
    for words, value in (("true yes on", True), ("false no off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
# Octal, hexadecimal, base 60 and dates stay text: `010` is never 8, nor `12:30` 750.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?")
_NO_BREAK = "[\xa0\u2007\u202f]"
_PASTED_SPACE = rf"""(?m)(?:^|(?<=[ :,\[{{])|^ *-){_NO_BREAK}|{_NO_BREAK}(?=[ :,\]}}#\r]|$)"""
"""At either end of a key or a value. Between two words, it may well be part of a column's name."""
_CUT_DECIMAL = r"(?i)decimal *\( *\d+,\d+ *\)"
"""Within braces, YAML cuts `decimal(18,2)` at its comma, into a value and a key."""
_STANDARD_TAG = "tag:yaml.org,2002:"


class YamlNode(NamedTuple):
    value: Any
    """A `dict[str, YamlNode]`, a `list[YamlNode]` or a scalar."""
    place: Place
    """For a mapping's value, the line of its key."""
    text: str | None = None
    """How a scalar was spelled."""
    template: Template | None = None
    """Set if the value, or a part of its text, came from a placeholder."""
    secret: bool = False

    def get(self, key: str) -> YamlNode | None:
        return self.value.get(key) if isinstance(self.value, dict) else None

    def with_entry(self, key: str, child: YamlNode) -> YamlNode:
        return self._replace(value=self.value | {key: child})

    def plain(self) -> Any:
        """The value as ordinary dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        return [child.plain() for child in self.value] if isinstance(self.value, list) else self.value

    def as_text(self) -> str:
        """The value as it reads inside a longer string."""
        if self.value is None:
            return ""
        return json.dumps(self.plain(), ensure_ascii=False, default=str) if self.text is None else self.text

    def entries(self) -> Iterator[tuple[str, YamlNode]]:
        """Every key and its value, at any depth."""
        if isinstance(self.value, dict):
            for key, child in self.value.items():
                yield key, child
                yield from child.entries()
        elif isinstance(self.value, list):
            for child in self.value:
                yield from child.entries()


def node_of(value: Any, place: Place, depth: int = 0) -> YamlNode:
    """Wrap a Python value."""
    if depth > MAX_DEPTH:
        raise JobError(f"values are nested more than {MAX_DEPTH} deep", place)
    if isinstance(value, dict):
        return YamlNode({str(key): node_of(item, place, depth + 1) for key, item in value.items()}, place)
    if isinstance(value, list | tuple):
        return YamlNode([node_of(item, place, depth + 1) for item in value], place)
    return YamlNode(value, place, "" if value is None else str(value), value if isinstance(value, Template) else None)


def bare_value(text: str) -> Any:
    """What a scalar without quotes stands for."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        return float(text)
    return _WORDS.get(text, text) if text else None


def read_bytes(path: Path, name: str) -> bytes:
    """Read a file of settings, which messages call `name`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise JobError(f"cannot read the file: {error.strerror}", Place(name)) from None
    if len(data) > MAX_FILE_BYTES:
        raise JobError(f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB", Place(name))
    return data


def read_text(path: Path, name: str) -> str:
    try:
        return read_bytes(path, name).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise JobError("not readable as text", Place(name), "Save the file as UTF-8.") from None


def read_documents(path: Path, name: str, problems: Problems) -> list[YamlNode] | None:
    """Return the documents of a file that are not empty, or None if it cannot be read at all."""
    with problems.caught():
        data = read_bytes(path, name)
        _refuse_no_break_spaces(data, name)
        try:
            return _Composer(data, name, problems).documents()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            start = error.context_mark and f" ({error.context} that starts on line {error.context_mark.line + 1})"
            hint = "Indent with spaces, and quote a value that holds `: ` or starts with a symbol."
            raise JobError(f"not valid YAML: {error.problem}{start or ''}", Place(name, line), hint) from None
        except yaml.reader.ReaderError as error:
            place = Place(name, data.count(b"\n", 0, error.position) + 1)
            raise JobError(f"not readable as text: {error.reason}", place, "Save the file as UTF-8.") from None
    return None


def _refuse_no_break_spaces(data: bytes, name: str) -> None:
    """YAML takes one for a letter. Outside quotes and blocks of text, it was most likely pasted in place of a space."""
    if data.isascii() or not re.search(_NO_BREAK, text := data.decode("utf-8-sig", "replace")):
        return
    literal: list[range] = []
    with suppress(yaml.YAMLError):
        for token in yaml.scan(text, Loader=yaml.SafeLoader):
            if isinstance(token, yaml.ScalarToken) and not token.plain and token.start_mark and token.end_mark:
                literal.append(range(token.start_mark.index, token.end_mark.index))
    for match in re.finditer(_PASTED_SPACE, text):
        start = text.rfind("\n", 0, match.end() - 1) + 1
        is_comment = re.search(r"(^|[ \t])#", text[start : match.end()])
        if not is_comment and not any(match.end() - 1 in each for each in literal):
            message = f"a no-break space (U+{ord(match[0][-1]):04X}) stands where YAML needs a plain one"
            hint = "Type the space again. If a value really holds it, put the value in quotes."
            raise JobError(message, Place(name, text.count("\n", 0, start) + 1), hint)


def read_document(path: Path, name: str, problems: Problems) -> YamlNode | None:
    """Return the only document of a file, or None if it is empty or cannot be read."""
    documents = read_documents(path, name, problems) or []
    for other in documents[1:]:
        problems.add("a second document starts here", other.place, "Remove the `---` line above it.")
    return documents[0] if documents else None


class _Anchor(NamedTuple):
    node: YamlNode
    values: int
    characters: int
    height: int


class _Composer:
    """Builds nodes from libyaml's events. PyYAML's own composer has no limits, and deep nesting crashes it."""

    def __init__(self, data: bytes, name: str, problems: Problems) -> None:
        self._events: Iterator[Any] = yaml.parse(data, Loader=yaml.CSafeLoader)
        self._name = name
        self._problems = problems
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._characters = self._deepest = 0

    def documents(self) -> list[YamlNode]:
        roots = (self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent))
        return [root for root in roots if root.value is not None]

    def _node(self, event: Any, depth: int) -> YamlNode:
        place = Place(self._name, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if (anchor := self._anchors.get(event.anchor or "")) is None:
                # The message leaves the alias out, since it may be a password that starts with a star.
                raise JobError("this alias has no anchor before it", place, "Quote a value that starts with `*`.")
            self._count(anchor.values, anchor.characters, depth + anchor.height, place)
            return anchor.node

        if event.tag and event.tag.removeprefix(_STANDARD_TAG) not in ("str", "int", "float", "bool", "map", "seq"):
            self._problems.add("YAML tags are not supported", place, "Quote a value that starts with `!`.")
        values, characters, deepest, self._deepest = self._values, self._characters, self._deepest, depth
        self._count(1, len(getattr(event, "value", "")), depth, place)
        if isinstance(event, yaml.ScalarEvent):
            is_bare = event.tag != _STANDARD_TAG + "str" if event.tag else not event.style
            node = YamlNode(bare_value(event.value) if is_bare else event.value, place, event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = YamlNode(list(self._children(depth)), place)
        else:
            node = YamlNode(self._mapping(self._children(depth)), place)
        if event.anchor:
            size = self._values - values, self._characters - characters, self._deepest - depth
            self._anchors[event.anchor] = _Anchor(node, *size)
        self._deepest = max(self._deepest, deepest)
        return node

    def _children(self, depth: int) -> Iterator[YamlNode]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, children: Iterator[YamlNode]) -> dict[str, YamlNode]:
        entries: dict[str, YamlNode] = {}
        own_lines: dict[str, int | None] = {}
        last = ""
        for key in children:
            value = next(children)
            if key.text is None:
                raise JobError("a key must be a name", key.place, 'Quote a placeholder: "{{ param:NAME }}".')
            if value.text == "" and last and re.fullmatch(_CUT_DECIMAL, text := f"{entries[last].text},{key.text}"):
                entries[last] = entries[last]._replace(value=text, text=text)
                continue
            if key.text in own_lines:
                hint = f"It is also on line {own_lines[key.text]}. Keep one."
                self._problems.add(f"duplicate key {shorten(key.text)}", key.place, hint)
            elif key.text == "<<" and value.text is None:
                for merged in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(merged.value, dict):
                        raise JobError("`<<` merges only mappings", key.place)
                    for name, child in merged.value.items():
                        entries.setdefault(name, child)
            else:
                entries[key.text] = value._replace(place=key.place)
                last = key.text
            own_lines.setdefault(key.text, key.place.line)
        return entries

    def _count(self, values: int, characters: int, depth: int, place: Place) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise JobError(f"values are nested more than {MAX_DEPTH} deep", place)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise JobError(f"with aliases expanded, the file is past the limit of {limit}", place)
