"""Gzip and Zstandard, chosen by a file's name. Brewers import this module, so it must stay free of pydantic."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

Compressor = Callable[["ReadableBuffer"], bytes]


class Codec(NamedTuple):
    name: str
    compress: Compressor
    """Gives one self-contained member or frame, with no timestamp. Any run of these is a valid file."""
    open: Callable[[io.RawIOBase], tuple[io.BufferedIOBase, tuple[type[Exception], ...]]]
    """Gives the content of stored bytes, and the exceptions by which reading it reports damage."""


def _compress_gzip(data: ReadableBuffer) -> bytes:
    from isal import isal_zlib

    return isal_zlib.compress(data, wbits=16 + isal_zlib.MAX_WBITS)


def _open_gzip(stored: io.RawIOBase) -> tuple[io.BufferedIOBase, tuple[type[Exception], ...]]:
    from isal import igzip, isal_zlib

    damage: tuple[Any, ...] = EOFError, igzip.BadGzipFile, isal_zlib.error
    return igzip.open(stored), damage  # type: ignore[no-untyped-call]


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _compress_zstd(data: ReadableBuffer) -> bytes:
    zstd = _zstd()
    frame: bytes = zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})
    return frame


def _open_zstd(stored: io.RawIOBase) -> tuple[io.BufferedIOBase, tuple[type[Exception], ...]]:
    zstd = _zstd()
    return zstd.open(stored), (EOFError, zstd.ZstdError)


GZIP = Codec("gzip", _compress_gzip, _open_gzip)
ZSTD = Codec("Zstandard", _compress_zstd, _open_zstd)
_BY_SUFFIX = {".gz": GZIP, ".zst": ZSTD}
_BY_MAGIC = {b"\x1f\x8b\x08": GZIP, b"\x28\xb5\x2f\xfd": ZSTD}
MAGIC_BYTES = 4


def codec_for(name: str) -> Codec | None:
    suffix = name[name.rfind(".") :].lower()  # Far cheaper than `splitext`, which only has to confirm it.
    return _BY_SUFFIX[suffix] if suffix in _BY_SUFFIX and os.path.splitext(name)[1] else None


def codec_of(head: bytes) -> Codec | None:
    return next((codec for magic, codec in _BY_MAGIC.items() if head.startswith(magic)), None)


def content_suffix(name: str) -> str:
    """The suffix that tells the format: `.csv` for `Orders.CSV.gz`."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in _BY_SUFFIX else suffix
