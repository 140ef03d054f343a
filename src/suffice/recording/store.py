"""Recordings on disk: one SQLite file of blobs by digest, which recordings share.

Every blob is checked against its digest as it is read, and a save is one transaction. So a
crash, a full disk or a damaged file can cost a recording, but cannot give a wrong one.
"""

import json
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any
from weakref import finalize

import msgspec
from msgspec import Struct

from suffice.recording.model import Blobs, Head, Recording, digest
from suffice.system.errors import UsageError

MAX_RECORDINGS, MAX_BYTES = 16, 256 << 20
_UNDECODED = re.compile("[\ud800-\udfff]")
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS blobs (key TEXT PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS recordings (name TEXT PRIMARY KEY, entry BLOB, digest TEXT);
"""


class Damaged(UsageError):
    """The store cannot be trusted, or cannot be written."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the stored recordings cannot be used: {cause}", "Run again to rebuild them."
        )


class Entry(Struct, frozen=True):
    environment: dict[str, str]
    snapshot: str
    commit: str | None  # HEAD when it was made
    saved: float
    tests: int
    due: float  # the share of tests that must run whatever changes; 1 more if it is incomplete
    head: str  # keys of blobs
    files: str
    blobs: str

    @property
    def name(self) -> str:
        return digest(msgspec.json.encode([self.environment, self.snapshot], order="sorted"))


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.blobs = Blobs(self._fetch)
        self._connection: sqlite3.Connection | None = None
        self._lock = RLock()

    @contextmanager
    def _open(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._connection is None:
                    options: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
                    self._connection = sqlite3.connect(self.path, timeout=30, **options)
                    finalize(self, self._connection.close)
                with self._connection as connection:  # commits, or rolls back
                    if write:
                        connection.executescript(f"{_SCHEMA} BEGIN IMMEDIATE")
                    yield connection
        except (sqlite3.Error, msgspec.DecodeError, TypeError, UnicodeError, LookupError) as error:
            if getattr(error, "sqlite_errorname", "") not in ("SQLITE_BUSY", "SQLITE_FULL"):
                self.discard()
            raise Damaged(str(error)) from error

    def _fetch(self, key: str) -> bytes:
        with self._open() as connection:
            return _blob(connection, key)

    def entries(self) -> list[Entry]:
        """The newest first."""
        if not self.path.exists():
            return []
        with self._open() as connection:
            return _entries(connection)

    def load(self, entry: Entry) -> Recording:
        try:
            head = self.blobs.get(entry.head, Head)
            head.files = self.blobs.get(entry.files, dict[str, str])
        except msgspec.DecodeError as error:
            raise Damaged(str(error)) from error
        return Recording(head, self.blobs)

    def nearest(self, entries: list[Entry], snapshot: str, files: dict[str, str]) -> Entry:
        """The recording that leaves least to do: of this very content if there is a sound one."""

        def distance(entry: Entry) -> float:
            theirs = self.blobs.get(entry.files, dict[str, str])
            return len({path for path, _ in theirs.items() ^ files.items()}) + entry.due

        exact = next((entry for entry in entries if entry.snapshot == snapshot), None)
        return exact or (entries[0] if len(entries) == 1 else min(entries, key=distance))

    def save(self, recording: Recording, environment: dict[str, str], commit: str | None) -> None:
        head, blobs = recording.head, recording.blobs
        # A name that is not UTF-8 cannot be stored, so its file is new to every plan.
        files = {path: id for path, id in head.files.items() if not _UNDECODED.search(path)}
        tests = [unit for unit in head.units if unit.kind == "test"]
        keys = [key for module in head.modules.values() for key in (module.facts, module.trace)]
        keys += [blobs.put(msgspec.structs.replace(head, files={})), blobs.put(files)]
        keys.append(blobs.put(keys))
        due = sum(unit.stale for unit in tests) / max(1, len(tests)) + (not head.complete)
        entry = Entry(environment, head.snapshot, commit, time.time(), len(tests), due, *keys[-3:])
        data = msgspec.json.encode(entry)
        with self._open(write=True) as connection:
            absent = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT key FROM blobs)"
            wanted = {key for (key,) in connection.execute(absent, [json.dumps(keys)])}
            rows = ((key, blobs.get_bytes(key)) for key in wanted)
            connection.executemany("INSERT INTO blobs VALUES (?, ?)", rows)
            row = entry.name, data, digest(data)
            connection.execute("INSERT OR REPLACE INTO recordings VALUES (?, ?, ?)", row)
            others = [other for other in _entries(connection) if other.name != entry.name]
            room = MAX_RECORDINGS if self.path.stat().st_size < MAX_BYTES else len(others) // 2 + 1
            _keep(connection, [entry, *others][:room])

    def keep(self, entries: list[Entry]) -> None:
        with self._open(write=True) as connection:
            _keep(connection, entries)

    def discard(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
        for suffix in ("", "-journal"):
            with suppress(OSError):
                Path(f"{self.path}{suffix}").unlink()


def _blob(connection: sqlite3.Connection, key: str) -> bytes:
    row = connection.execute("SELECT data FROM blobs WHERE key = ?", [key]).fetchone()
    if row is None or digest(row[0]) != key:
        raise LookupError("a part of it is missing or does not match its digest")
    return row[0]  # type: ignore[no-any-return]


def _entries(connection: sqlite3.Connection) -> list[Entry]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'recordings'").fetchone():
        return []
    rows = connection.execute("SELECT entry, digest FROM recordings ORDER BY rowid DESC").fetchall()
    if any(digest(data) != expected for data, expected in rows):
        raise LookupError("an entry does not match its digest")
    return [msgspec.json.decode(data, type=Entry) for data, _ in rows]


def _keep(connection: sqlite3.Connection, entries: list[Entry]) -> None:
    blobs = Blobs(lambda key: _blob(connection, key))
    keys = {key for entry in entries for key in (entry.blobs, *blobs.get(entry.blobs, list[str]))}
    for table, column, kept in (
        ("recordings", "name", {e.name for e in entries}),
        ("blobs", "key", keys),
    ):
        query = f"DELETE FROM {table} WHERE {column} NOT IN (SELECT value FROM json_each(?))"
        connection.execute(query, [json.dumps(list(kept))])
