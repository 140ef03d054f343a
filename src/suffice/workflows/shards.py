"""A shard's recording as one file, and the joining of several."""

from pathlib import Path

import msgspec
from msgspec import Struct

from suffice.model.suite import Executed
from suffice.recording.advance import absorb, invalidate
from suffice.recording.bits import from_members
from suffice.recording.executed import RecordedLines
from suffice.recording.model import Blobs, Head, Recording
from suffice.system.errors import UsageError
from suffice.system.files import write_atomic
from suffice.system.git import find_commit
from suffice.system.project import Project
from suffice.workflows.compare import open_store


class _Part(Struct):
    environment: dict[str, str]
    head: Head
    blobs: list[bytes]
    ran: list[str]
    suite: list[str] | None  # every test of the suite, where this shard could tell


def write_part(
    path: Path,
    recording: Recording,
    environment: dict[str, str],
    ran: list[str],
    suite: list[str] | None,
) -> None:
    keys = {
        key for module in recording.head.modules.values() for key in (module.facts, module.trace)
    }
    blobs = [recording.blobs.get_bytes(key) for key in sorted(keys)]
    write_atomic(
        path, msgspec.msgpack.encode(_Part(environment, recording.head, blobs, ran, suite))
    )


def join_shards(project: Project, paths: list[Path]) -> Executed | None:
    """Join the parts into the project's recording. Each test comes from the shard that ran it."""
    store = open_store(project)
    try:
        parts = [msgspec.msgpack.decode(path.read_bytes(), type=_Part) for path in paths]
    except msgspec.DecodeError as error:
        raise UsageError(f"a shard's recording cannot be read: {error}") from None
    if not parts or any(
        p.environment != parts[0].environment or p.head.snapshot != parts[0].head.snapshot
        for p in parts
    ):
        return None
    joined = _opened(parts[0], store.blobs)
    for part in parts[1:]:
        other, ran = _opened(part, store.blobs), set(part.ran)
        idle = from_members(
            i for i, unit in enumerate(other.units) if unit.kind == "test" and unit.id not in ran
        )
        if other.head.salt != joined.head.salt:
            other.head.inputs = {
                k: "other" if k.startswith("env:") and s not in ("set", "unset") else s
                for k, s in other.head.inputs.items()
            } | joined.head.inputs
        joined = absorb(joined, invalidate(other, idle, {}))
        joined.head.files = joined.head.files | other.head.files
        joined.head.ignored = tuple(sorted({*joined.head.ignored, *other.head.ignored}))
    suites = [part.suite for part in parts]
    joined.head.complete = all(
        s is not None and all(("test", id, 0) in joined.index for id in s) for s in suites
    )
    store.save(joined, parts[0].environment, find_commit(project.top, "HEAD"))
    return RecordedLines(joined) if joined.head.exact else None


def _opened(part: _Part, blobs: Blobs) -> Recording:
    for data in part.blobs:
        blobs.put_bytes(data)
    return Recording(part.head, blobs)
