"""Canonical JSON: sorted keys, no spaces, UTF-8, and one newline at the end."""

import hashlib
import re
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
    check_numbers(data, name)
    try:
        value = msgspec.json.decode(data, type=kind)
        again = canonical(value)
        same = again == data or _same_numbers(again, data)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DamagedPacket(f"{name} cannot be read: {error}") from None
    if not same:
        raise DamagedPacket(f"{name} is not in canonical form")
    return value


def check_numbers(data: bytes, name: str) -> None:
    """No count or duration of ours reaches 10**16, so sums and shares of them cannot overflow."""
    huge = rb"[:,[]-?(?:\d{17}|[\d.]{1,30}e\+?\d)"
    if re.search(huge, data) and re.search(huge, re.sub(rb'"(?:[^"\\]++|\\.)*+"?', b"", data)):
        raise DamagedPacket(f"{name} holds a number that is out of range")


def _same_numbers(again: bytes, data: bytes) -> bool:
    """A whole number may stand where a float is expected, which changes its spelling alone."""
    plain = msgspec.json.decode(data)
    return canonical(plain) == data and bool(plain == msgspec.json.decode(again))
