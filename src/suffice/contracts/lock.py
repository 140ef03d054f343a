"""A lock: a contract, its cases and the model's identity under one digest."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec

from suffice.contracts.contract import Contract, Kind, check_contract, parse_contract
from suffice.packet import canonical, digest
from suffice.packet.folder import MAX_FILE
from suffice.system.config import Table
from suffice.system.errors import UsageError
from suffice.system.inputs import read_limited, to_text

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
"""What decoding JSON raises."""
_ENCODER = msgspec.json.Encoder(order="sorted")


class InvalidEvidence(Exception):
    """Evidence that is incomplete, or is not what was locked: the verdict ERROR."""


class Identity(Table, frozen=True):
    kind: Kind
    model: str
    revision: str = ""
    sha256: str = ""  # of the model's own files, where no revision stands for them


class Lock(Table, frozen=True):
    format: Literal["suffice-lock-1"]
    contract: Contract
    identity: Identity
    cases: str  # these three: the SHA-256 of the rows, as a packet holds them
    calibration: str | None
    answers: str | None  # None where they are still to be collected

    @property
    def digest(self) -> str:
        return digest(canonical(self))


class LockFile(Table, frozen=True):
    digest: str
    lock: Lock


def encode_lock(lock: Lock) -> bytes:
    return canonical(LockFile(lock.digest, lock))


def parse_lock(data: bytes, name: str) -> Lock:
    try:
        found = msgspec.json.decode(to_text(data, name), type=LockFile)
    except UNREADABLE as error:
        raise UsageError(
            f"{name} is not a lock that this release reads: {error}",
            "Name a contract in TOML, or a lock from `suffice contract lock`.",
        ) from None
    if found.lock.digest != found.digest:
        raise InvalidEvidence(f"{name} was changed after it was locked")
    check_contract(found.lock.contract, name)
    return found.lock


def read_contract_or_lock(path: Path) -> tuple[Contract, Lock | None]:
    data = read_limited(path, 2**22)
    if not to_text(data, str(path)).lstrip().startswith("{"):
        return parse_contract(data, str(path)), None
    lock = parse_lock(data, str(path))
    return lock.contract, lock


def encode_rows(rows: Iterable[object]) -> Iterator[bytes]:
    """Canonical JSON Lines, in chunks, so that no second copy of a large file is held."""
    rest = iter(rows)
    while batch := list(islice(rest, 1000)):
        yield _ENCODER.encode_lines(batch)


def digest_rows(rows: Iterable[object]) -> str:
    sha, size = hashlib.sha256(), 0
    for chunk in encode_rows(rows):
        sha.update(chunk)
        if (size := size + len(chunk)) > MAX_FILE:
            raise UsageError(f"the rows take over {MAX_FILE:,} bytes", "Verify a sample of them.")
    return sha.hexdigest()
