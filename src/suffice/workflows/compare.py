"""Finding the recording that fits, and all that differs from it."""

import copy
from pathlib import Path
from typing import NamedTuple

from suffice.recording.advance import Edit
from suffice.recording.arguments import Arguments
from suffice.recording.environment import Python
from suffice.recording.inputs import Inputs
from suffice.recording.model import Package, Recording, digest
from suffice.recording.outlines import read_outline
from suffice.recording.store import Damaged, Store
from suffice.selection.recorded.changes import Changes
from suffice.source.cache import Cache, code_version
from suffice.source.diff import diff
from suffice.source.facts import Facts
from suffice.source.settings import RUNNER_FILES, runner_settings
from suffice.system.git import Snapshot, content_id
from suffice.system.project import Project

_RECORDING_CODE = ("source", "recording", "selection/recorded", "../suffice_probe")
_DIFFERENCES = {
    "format": "another version of Suffice",
    "python": "another interpreter ({})",
    "platform": "another platform ({})",
    "arguments": "other pytest arguments",
    "path": "another PYTHONPATH or editable install",
    "branches": "another setting of `branch`",
}


class Found(NamedTuple):
    recording: Recording | None
    why_not: str = ""


def open_store(project: Project) -> Store:
    return Store(project.state() / "recordings.sqlite")


def environment_of(
    project: Project, python: Python, arguments: Arguments, branches: bool
) -> dict[str, str]:
    """What must be equal for a recording to be used. Arguments may hold secrets, so a digest."""
    check, folders = (
        project.config.pytest,
        [Path(project.root, entry).resolve() for entry in python.path],
    )
    ours = [f.relative_to(project.top).as_posix() for f in folders if f.is_relative_to(project.top)]
    return {
        "format": code_version(*_RECORDING_CODE),
        "python": python.version,
        "platform": python.platform,
        "arguments": digest(ascii([check.command, check.args, arguments.rest]).encode()),
        "path": " ".join(dict.fromkeys(path for path in ours if "site-packages" not in path)),
        "branches": "on" if branches else "off",
    }


def find_recording(store: Store, environment: dict[str, str], snapshot: Snapshot) -> Found:
    try:
        entries = store.entries()
        if fitting := [entry for entry in entries if entry.environment == environment]:
            return Found(store.load(store.nearest(fitting, snapshot.id, snapshot.files)))
    except Damaged as error:
        return Found(None, f"{error}; they are rebuilt")
    if not entries:
        return Found(None, "there is no recording yet")
    theirs = max(
        (entry.environment for entry in entries), key=lambda e: len(e.items() & environment.items())
    )
    differing = [
        text.format(theirs.get(key))
        for key, text in _DIFFERENCES.items()
        if theirs.get(key) != environment[key]
    ]
    return Found(None, f"the nearest recording was made with {' and '.join(differing)}")


def with_ignored(snapshot: Snapshot, paths: list[str] | tuple[str, ...]) -> Snapshot:
    """The snapshot, and those modules that are on disk but not in git."""
    wider = copy.copy(snapshot)
    found = {
        path: id
        for path in paths
        if path not in snapshot.files and (id := content_id(snapshot.top / path))
    }
    wider.files = snapshot.files | found if found else snapshot.files
    return wider


def read_facts(
    cache: Cache, snapshot: Snapshot, wider: Snapshot, paths: list[str]
) -> dict[str, Facts]:
    """A file that git ignores may hold secrets, so neither it nor its strings are kept."""
    facts = cache.facts(snapshot, [path for path in paths if path in snapshot.files])
    for path in paths:
        if path in wider.files and path not in snapshot.files:
            from suffice.source.extract import extract, without_strings

            facts[path] = without_strings(extract((snapshot.top / path).read_bytes()))
    return facts


def settings_of(snapshot: Snapshot, paths: list[str]) -> dict[str, str]:
    wanted = [
        path for path in paths if path.rpartition("/")[2] in RUNNER_FILES and path in snapshot.files
    ]
    found = {
        path: runner_settings(path.rpartition("/")[2], data)
        for path, data in snapshot.read(wanted).items()
    }
    return {path: settings for path, settings in found.items() if settings}


def find_changes(
    recording: Recording, snapshot: Snapshot, cache: Cache, packages: dict[str, Package]
) -> Changes:
    head, wider = recording.head, with_ignored(snapshot, recording.head.ignored)
    paths = sorted({path for path, _ in head.files.items() ^ wider.files.items()})
    conftests = [p for p in paths if p.rpartition("/")[2] == "conftest.py" and p not in head.files]
    facts = read_facts(cache, snapshot, wider, [p for p in paths if p in head.modules] + conftests)
    edits = {}
    for path in filter(head.modules.__contains__, paths):
        old, new = recording.facts(path), facts.get(path, Facts())
        edits[path] = Edit(old, new, diff(old, new))
    inputs, settings = Inputs(snapshot.top, wider.files, head.salt), settings_of(snapshot, paths)
    return Changes(
        wider.files,
        paths,
        edits,
        {path: facts[path] for path in conftests},
        [key for key, state in head.inputs.items() if inputs.differs(key, state)],
        [
            p
            for p in paths
            if settings.get(p) != head.settings.get(p) and _is_above_tests(recording, p)
        ],
        packages,
        {
            path: read_outline(snapshot, path, head.outlines[path].binary)
            for path in paths
            if path in head.outlines
        },
    )


def _is_above_tests(recording: Recording, path: str) -> bool:
    folder = path.removesuffix(path.rpartition("/")[2])
    return any(file.startswith(folder) for file in recording.test_files) or not folder
