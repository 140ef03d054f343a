"""Turning what the probe saw into a recording of one run, or saying why that cannot be done."""

import os
import time
from pathlib import Path

from suffice.recording.ingest import Parsed, ingest
from suffice.recording.inputs import KINDS, Inputs
from suffice.recording.model import Recording
from suffice.recording.outlines import add_outlines
from suffice.recording.parts import Parts, Session
from suffice.selection.recorded.sharing import complete
from suffice.system.git import content_id
from suffice.workflows.compare import read_facts, with_ignored
from suffice.workflows.prepare import Setting


class Void(Exception):
    """The run's record cannot be trusted."""


class Foreign(Void):
    """The run tested another checkout's source."""


def read_ahead(
    setting: Setting, known: Recording | None, parsed: dict[str, Parsed], paths: list[str]
) -> None:
    """Parse some modules while pytest runs. `known` is at the same snapshot."""
    blobs, modules = setting.store.blobs, known.head.modules if known else {}
    wanted = {path for path in paths if path in setting.snapshot.files and path not in parsed}
    for path in wanted & modules.keys():
        parsed[path] = Parsed(blobs.facts(modules[path].facts), blobs, modules[path])
    if wanted := wanted - parsed.keys():
        found = setting.cache.facts(setting.snapshot, wanted)
        parsed.update({path: Parsed(facts, blobs) for path, facts in found.items()})


def observe(
    setting: Setting, session: Session, parts: Parts, parsed: dict[str, Parsed], salt: str
) -> Recording:
    """The run's own recording."""
    if parts.failure:
        raise Void(parts.failure)
    snapshot, paths = (
        setting.snapshot,
        sorted({path for record in parts.records for path in record.files}),
    )
    edited = [path for path in paths if _was_edited(setting, path)]
    if tracked := [path for path in edited if path in snapshot.files]:
        raise Void(f"{tracked[0]} changed during the run")
    wider = with_ignored(snapshot, [path for path in paths if path not in edited])
    facts = read_facts(
        setting.cache, snapshot, wider, [path for path in paths if path not in parsed]
    )
    parsed.update({path: Parsed(each, setting.store.blobs) for path, each in facts.items()})
    known = {
        path: parsed[path] for path in paths if path in parsed and not parsed[path].facts.error
    }
    seen = ingest(session, parts.records, known, setting.store.blobs)
    _refuse_other_checkouts(setting, [key for key in seen.reads if key.startswith("module:")])
    add_outlines(seen, snapshot)
    written = {name for name, _ in seen.writes}
    recording = complete(seen, setting.store.blobs)
    head, inputs = recording.head, Inputs(snapshot.top, wider.files, salt)
    head.files, head.salt = wider.files, salt
    for key in head.reads:
        if key.startswith(KINDS):
            path = key.removeprefix("file:")
            unsure = key not in written and key.startswith("file:") and _differs(setting, path)
            head.inputs[key] = "edited" if unsure else inputs.state(key)
    return recording


def _was_edited(setting: Setting, path: str) -> bool:
    """Whether a source file was written during the run, even if only to be put back."""
    try:
        status = (setting.snapshot.top / path).stat()
    except OSError:
        return True
    is_recent = setting.started <= status.st_mtime_ns <= time.time_ns()
    return (is_recent and (os.name == "nt" or status.st_ctime_ns >= setting.started)) or _differs(
        setting, path
    )


def _differs(setting: Setting, path: str) -> bool:
    """Whether a file is no longer as the snapshot has it; an ignored one, if it may not be."""
    file, id = setting.snapshot.top / path, setting.snapshot.files.get(path)
    try:
        status = file.lstat()
    except (OSError, ValueError):
        return id is not None
    touched = max(status.st_ctime_ns, status.st_mtime_ns) >= setting.started
    return (
        touched
        and content_id(file) not in (id, None)
        and (id is not None or status.st_ctime_ns >= setting.started)
    )


def _refuse_other_checkouts(setting: Setting, keys: list[str]) -> None:
    for key in keys:
        _, name, file = key.split(":", 2)
        path = Path(file).expanduser()
        if not path.is_absolute():
            continue
        checkout = next((folder for folder in path.parents if (folder / ".git").exists()), None)
        twin = checkout and path.relative_to(checkout).as_posix()
        if twin in setting.snapshot.files and checkout != setting.snapshot.top:
            raise Foreign(
                f"the tests import `{name}` from another checkout, not from {twin} of this one; "
                "install the project from here"
            )
