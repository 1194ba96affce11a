"""Sizes in bytes, as people write them."""

from __future__ import annotations

import re

_UNITS = ("B", "KB", "MB", "GB", "TB")


def parse_size(text: str) -> int:
    """Read `4MB`, `1.5 GiB` or a bare number of bytes. Units are powers of 1024."""
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([KMGT])i?)?B?\s*", text, re.IGNORECASE | re.ASCII)
    size = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper())) if match else 0
    if size < 1:
        raise ValueError(f"{text!r} is not a size; write one such as 512KB, 4MB or 2GB")
    return size


def show_size(size: float) -> str:
    power = min(max(int(size), 1).bit_length() - 1, 49) // 10
    return f"{size / 1024**power:.{min(power, 1)}f} {_UNITS[power]}"
