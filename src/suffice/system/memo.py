"""One cached value in one file. A damaged file, or one for another key, is just a miss."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from suffice.system.files import write_atomic

T = TypeVar("T")


def remember(path: Path, key: str, value: object) -> None:
    with suppress(OSError, UnicodeEncodeError):
        data = msgspec.msgpack.encode(value)
        write_atomic(path, _seal(key, data) + data)


def remember_among(path: Path, value: object, most: int) -> None:
    """Under the file's name as its key, in a folder that keeps only the newest few."""
    remember(path, path.name, value)
    with suppress(OSError):  # another run may be tidying too
        for old in sorted(path.parent.glob("[!.]*"), key=lambda one: one.stat().st_mtime)[:-most]:
            old.unlink()


def recall(path: Path, key: str, kind: type[T]) -> T | None:
    with suppress(OSError, msgspec.DecodeError):
        whole = memoryview(path.read_bytes())
        if whole[:32] == _seal(key, whole[32:]):
            return msgspec.msgpack.decode(whole[32:], type=kind)
    return None


def _seal(key: str, data: bytes | memoryview) -> bytes:
    seal = hashlib.sha256(key.encode())
    seal.update(data)
    return seal.digest()
