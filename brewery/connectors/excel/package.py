"""The parts of a workbook's archive, and how they refer to each other."""

from __future__ import annotations

import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

MAIN_NS = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_STRICT_NS = b"http://purl.oclc.org/ooxml/spreadsheetml/main"
_ROOT_TAG_BYTES = 4096


class Relationship(NamedTuple):
    id: str
    kind: str
    """Such as `worksheet` or `styles`."""
    part: str


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_normal(member.filename): member for member in archive.infolist()}

    def open(self, part: str) -> IO[bytes]:
        if part not in self._members:
            raise ValueError(f"it lacks the part {part}")
        return self._archive.open(self._members[part])

    def read(self, part: str) -> bytes:
        with self.open(part) as file:
            return in_main_namespace(file.read())

    def tree(self, part: str) -> Element:
        return fromstring(self.read(part))

    def links(self, part: str) -> Iterator[Relationship]:
        """The parts that this one refers to. The package itself is the part with no name."""
        folder, name = posixpath.split(part)
        if (index := posixpath.join(folder, "_rels", f"{name}.rels")) in self._members:
            for link in self.tree(index):
                target = posixpath.join(folder, unquote(link.get("Target", "")).replace("\\", "/"))
                yield Relationship(link.get("Id", ""), link.get("Type", "").rpartition("/")[2], _normal(target))

    def linked(self, part: str, kind: str) -> list[str]:
        return [link.part for link in self.links(part) if link.kind == kind and link.part in self._members]


def in_main_namespace(xml: bytes) -> bytes:
    """The strict format differs from the usual one, for cells, only in its namespace."""
    return xml.replace(_STRICT_NS, MAIN_NS.encode(), 1) if _STRICT_NS in xml[:_ROOT_TAG_BYTES] else xml


def _normal(name: str) -> str:
    """Part names ignore letter case, and some exporters write them with backslashes."""
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/").lower()
