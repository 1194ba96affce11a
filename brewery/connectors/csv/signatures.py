"""Recognises files that are not CSV text by how they start, so that none passes as a table of one column."""

from __future__ import annotations

import re

from brewery.errors import DataError, Place

_OTHER_FORMATS = {
    b"\x1f\x8b": ("compressed with gzip", "Give it a name that ends in .gz."),
    b"\x28\xb5\x2f\xfd": ("compressed with Zstandard", "Give it a name that ends in .zst."),
    b"\xfd7zXZ\x00": ("compressed with xz", "Unpack it first."),
    b"PK\x03\x04": ("a zip archive or an Excel workbook (xlsx)", "End its name in .zip, or set `type` to excel."),
    b"\xd0\xcf\x11\xe0": ("an Excel workbook (xls)", "Save the sheet as CSV."),
    b"PAR1\x15": ("a Parquet file", "Set the source's `type` to parquet."),
    b"SQLite format 3\x00": ("an SQLite database", None),
    b"%PDF-": ("a PDF document", None),
}
_WIDE_BOMS = {b"\xff\xfe\0\0": "utf-32", b"\0\0\xfe\xff": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
_SIGNATURES = (*_OTHER_FORMATS, *_WIDE_BOMS)
_JSON = rb'(?:\[\s*)?(?:\{\s*\}[\s,]*)*\{\s*"(?:[^"\\\r\n]|\\.)*"\s*:'
_HTML = rb"(?is)(?:<[!?].*?>\s*)*?<(?:!doctype\s+html|(?:html|head|body|meta|script|style|table|div)[\s>](?![,;|]))"
_XML = rb"(?s)<\?xml\s|<!--|<([\w:.-]+)(?:\s[^<>]*)?>\s*<.*(?:</[\w:.-]+|/)>"
_MARKUP_BYTES = 4096


def require_text(head: bytes, label: str) -> None:
    if not head.startswith(_SIGNATURES):
        return
    signature = next(filter(head.startswith, _SIGNATURES))
    if encoding := _WIDE_BOMS.get(signature):
        message = f"the file's encoding is {encoding.upper()}, not UTF-8"
        raise DataError(message, Place(label, 1), f"Set `connection.encoding` to {encoding}.")
    what, hint = _OTHER_FORMATS[signature]
    raise DataError(f"this is not CSV text: it is {what}", Place(label), hint)


def markup_of(text: bytes) -> tuple[str, str] | None:
    """If the text starts as a page or a document does, return which it is, and a hint."""
    text = text.lstrip()
    if text.startswith((b"{", b"[")) and re.match(_JSON, text):
        return "JSON", "Set the source's `type` to json, or `connection.skip_rows` if this line is not the header."
    if text.startswith(b"<") and re.match(_HTML, text[:_MARKUP_BYTES]):
        return "an HTML page", "It may be a sign-in or error page that was saved in place of the export."
    if text.startswith(b"<") and re.match(_XML, text[:_MARKUP_BYTES]):
        return "XML", "Export the data as CSV, JSON or a workbook."
    return None
