"""Reading the files that users write, with limits and errors that name the file."""

import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from suffice.system.errors import UsageError

MAX_SETTINGS = 2**20


def read_limited(path: Path, limit: int = MAX_SETTINGS) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UsageError(f"{path} cannot be read: {cause}", "Check the path.") from None
    if len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit:,} bytes", "Check the path.")
    return data


class Sources(Struct):
    """Reads files, and keeps what each held, to tell later whether a result still stands."""

    seen: dict[bytes, bytes | None] = {}

    def read(self, path: Path, limit: int = MAX_SETTINGS) -> bytes | None:
        """None where there is no such file."""
        data = read_limited(path, limit) if os.path.isfile(path) else None
        return self.seen.setdefault(os.fsencode(path), data)

    def are_unchanged(self) -> bool:
        return all(
            Sources().read(Path(os.fsdecode(path)), 2**24) == data
            for path, data in self.seen.items()
        )


def to_text(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}, line {line}: not UTF-8", "Save the file as UTF-8.") from None


def parse_toml(data: bytes, name: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(to_text(data, name))
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise UsageError(f"{name} is not valid TOML: {cause}", "Correct the file.") from None
