"""Sets of units as big integers, and their compact stored form."""

import re
from collections.abc import Iterable

Packed = bytes | list[int]
"""Bytes: an offset in four, then the bits from there. A list: the members of a sparse set."""

_ONE = re.compile("1")


def members(bits: int) -> list[int]:
    if not bits:
        return []
    low = (bits & -bits).bit_length() - 1
    return [low + one.start() for one in _ONE.finditer(bin(bits >> low)[:1:-1])]


def from_members(units: Iterable[int]) -> int:
    listed = list(units)
    if not listed:
        return 0
    low = min(listed)
    digits = bytearray(b"0") * (max(listed) - low + 1)
    for unit in listed:
        digits[unit - low] = 49
    return int(digits[::-1], 2) << low


def pack(bits: int) -> Packed:
    low = max(0, (bits & -bits).bit_length() - 1)
    size = (bits.bit_length() - low + 7) // 8
    if bits.bit_count() * 32 <= size:
        return members(bits)
    return low.to_bytes(4) + (bits >> low).to_bytes(size, "little")


def unpack(packed: Packed) -> int:
    if isinstance(packed, list):
        return sum(1 << unit for unit in packed)
    return int.from_bytes(packed[4:], "little") << int.from_bytes(packed[:4])
