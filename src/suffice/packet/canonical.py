"""Canonical JSON: sorted keys, no spaces, UTF-8, and one newline at the end."""

import hashlib
from typing import TypeVar

import msgspec

T = TypeVar("T")
_ENCODER = msgspec.json.Encoder(order="sorted")


class DamagedPacket(Exception):
    """Sealed data that is not what was sealed; the message names the file and the cause."""


def canonical(value: object) -> bytes:
    return _ENCODER.encode(value) + b"\n"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def decode_canonical(data: bytes, kind: type[T], name: str) -> T:
    """The value whose canonical form is exactly these bytes.

    Comparing the bytes refuses repeated and unknown keys, which two readers may read differently.
    """
    try:
        value = msgspec.json.decode(data, type=kind)
        again = canonical(value)
        same = again == data or _same_numbers(again, data)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DamagedPacket(f"{name} cannot be read: {error}") from None
    if not same:
        raise DamagedPacket(f"{name} is not in canonical form")
    return value


def _same_numbers(again: bytes, data: bytes) -> bool:
    """A whole number may stand where a float is expected, which changes its spelling alone."""
    plain = msgspec.json.decode(data)
    return canonical(plain) == data and bool(plain == msgspec.json.decode(again))
