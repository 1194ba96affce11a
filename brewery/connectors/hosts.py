"""Tells which servers need no encryption by default."""

from __future__ import annotations

import ipaddress


def is_local(host: str) -> bool:
    """Whether this is the name of this machine's loopback, or the path of a socket."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.startswith("/")
