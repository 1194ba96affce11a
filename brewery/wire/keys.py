"""The key file that a coordinator and its brewers share. Whoever can read it can run code on those brewers."""

from __future__ import annotations

import json
import os
import stat
import struct
from typing import NamedTuple

import zmq

from brewery.errors import OutsideError, Place

_FORMAT = "brewery-key"
_VERSION = 1
_MAX_BYTES = 4096


class KeyPair(NamedTuple):
    """A CURVE key pair, in Z85."""

    public: bytes
    secret: bytes

    def __repr__(self) -> str:
        return f"KeyPair({self.public!r}, ...)"


class Keys(NamedTuple):
    coordinator: KeyPair
    brewer: KeyPair


def create_key_file(path: str | os.PathLike[str]) -> None:
    secrets = {side: zmq.curve_keypair()[1].decode() for side in Keys._fields}
    place = Place(os.fspath(path))
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps({"format": _FORMAT, "version": _VERSION, **secrets}, indent=2) + "\n")
    except FileExistsError:
        raise OutsideError("the file exists already", place, "To change the key, remove the file first.") from None
    except OSError as error:
        raise OutsideError(f"cannot write: {error.strerror}", place) from None


def read_key_file(path: str | os.PathLike[str]) -> Keys:
    place = Place(os.fspath(path))
    hint = "Make one with `brewery keygen FILE`, and copy it to every host."
    try:
        with open(path, "rb") as file:
            mode, text = os.fstat(file.fileno()).st_mode, file.read(_MAX_BYTES)
    except OSError as error:
        raise OutsideError(f"cannot read the key file: {error.strerror}", place, hint) from None
    try:
        content = json.loads(text)
        if (content["format"], content["version"]) != (_FORMAT, _VERSION):
            raise OutsideError("this key file is from another version of Brewery", place, hint)
        keys = Keys._make(_pair(content[side]) for side in Keys._fields)
    except (ValueError, LookupError, TypeError, RecursionError, struct.error, zmq.ZMQError):
        raise OutsideError("this is not a Brewery key file", place, hint) from None
    if mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise OutsideError("other users have access to the key file", place, f"Run: chmod 600 {place.file}")
    return keys


def _pair(text: str) -> KeyPair:
    secret = bytes(text, "ascii")
    return KeyPair(zmq.curve_public(secret), secret)
