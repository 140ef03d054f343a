"""Values derived from one file's bytes, kept by content id and computed on every core."""

import json
import os
import sqlite3
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from suffice.source.facts import Facts
from suffice.source.newer import parse_with
from suffice.system.git import Snapshot

T = TypeVar("T")
MAX_ROWS = 200_000
_WORTH_A_POOL = 1_500_000  # bytes of source
_PACKAGE = Path(__file__).parents[1]


@cache
def code_version(*folders: str) -> str:
    """A digest of those of our packages, so that what other code computed is never reused."""
    files = sorted(file for folder in folders for file in (_PACKAGE / folder).rglob("*.py"))
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"


def _encoded(compute: Callable[[bytes], Any], data: bytes) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(compute(data)), 1)


def _compute_all(compute: Callable[[bytes], Any], sources: list[bytes]) -> list[bytes]:
    if sum(map(len, sources)) < _WORTH_A_POOL or (os.cpu_count() or 1) < 2:
        return [_encoded(compute, data) for data in sources]
    from concurrent.futures import ProcessPoolExecutor
    from gc import disable

    with ProcessPoolExecutor(initializer=disable) as pool:
        return list(pool.map(_encoded, [compute] * len(sources), sources, chunksize=8))


class Cache:
    """A cache that is damaged, locked or on a full disk only costs time."""

    def __init__(self, folder: Path, python: tuple[str, ...] = ()) -> None:
        self._path, self._python = folder / "cache.sqlite", python

    def values(
        self, kind: type[T], compute: Callable[[bytes], T], snapshot: Snapshot, paths: Iterable[str]
    ) -> dict[str, T]:
        """`compute` of each file; the project's interpreter parses those that give an `error`."""
        name = f"{compute.__name__} {code_version('source')} {sys.version_info[1]}"
        encoded = self._encoded(name, compute, snapshot, paths)
        values = {path: decode(data, kind) for path, data in encoded.items()}
        failed = [path for path, value in values.items() if getattr(value, "error", None)]
        if failed and (python := self._python) and python != (sys.executable,):
            encoded = self._encoded(f"{name} {python!a}", compute, snapshot, failed, python)
            values.update((path, decode(data, kind)) for path, data in encoded.items())
        return values

    def facts(self, snapshot: Snapshot, paths: Iterable[str]) -> dict[str, Facts]:
        return self.values(Facts, _extract, snapshot, paths)

    def _encoded(
        self,
        name: str,
        compute: Callable[[bytes], Any],
        snapshot: Snapshot,
        paths: Iterable[str],
        parser: tuple[str, ...] = (),
    ) -> dict[str, bytes]:
        keys = {path: f"{name} {snapshot.files[path]}" for path in paths}
        found = self._load(set(keys.values()))
        if missing := {key: path for path, key in keys.items() if key not in found}.values():
            sources = snapshot.read(missing)
            given = {path: sources.get(path, b"") for path in missing}
            given = parse_with(parser, given) if parser else given
            fresh = _compute_all(compute, list(given.values()))
            found.update(zip(map(keys.__getitem__, given), fresh, strict=True))
            # A file that was edited since the snapshot was taken must not be kept under its id.
            self._save({keys[p]: found[keys[p]] for p in given if snapshot.vouches(p, sources)})
        return {path: found[key] for path, key in keys.items() if key in found}

    def _connect(self) -> "closing[sqlite3.Connection]":
        connection = sqlite3.connect(self._path, timeout=2)
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE IF NOT EXISTS cache (key TEXT UNIQUE, value, crc)")
        return closing(connection)

    def _load(self, keys: set[str]) -> dict[str, bytes]:
        query = "SELECT key, value, crc FROM cache WHERE key IN (SELECT value FROM json_each(?))"
        try:
            with self._connect() as connection:
                rows = connection.execute(query, [json.dumps(list(keys))]).fetchall()
            return {key: value for key, value, crc in rows if _checksum(key, value) == crc}
        except sqlite3.OperationalError:
            return {}
        except (sqlite3.DatabaseError, TypeError):
            self._path.unlink(missing_ok=True)
            return {}

    def _save(self, values: Mapping[str, bytes]) -> None:
        rows = [(key, value, _checksum(key, value)) for key, value in values.items()]
        with suppress(sqlite3.Error), self._connect() as connection, connection:
            connection.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", rows)
            oldest = "DELETE FROM cache WHERE rowid <= (SELECT max(rowid) FROM cache) - ?"
            connection.execute(oldest, [MAX_ROWS])


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))


def _extract(source: bytes) -> Facts:
    from suffice.source.extract import extract  # a plan with no new content never needs `ast`

    return extract(source)


def decode(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zlib.decompress(data), type=kind)
