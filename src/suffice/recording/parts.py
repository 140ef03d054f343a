"""What the probe leaves behind: one part for each pytest process, one journal for each child."""

import re
import shlex
from collections import Counter
from os.path import normpath
from pathlib import Path, PurePath
from typing import NamedTuple

import msgspec
from msgspec import Struct

from suffice.model.plan import function_of
from suffice.model.suite import Outcome
from suffice.packet.masking import Scrubber
from suffice.recording.model import Kind

_NAMES_IN_CODE = ("name", "fixture", "load", "script", "trait", "inspect", "library")
_SHELLS = ("sh", "bash", "dash", "zsh")
_ASKS_VERSION = (["--version"], ["-V"], ["-VV"], ["version"])


class Item(Struct, array_like=True, gc=False):
    path: str
    shape: int
    fate: str  # run, carried, static, shard, or deselected by pytest itself


class Result(Struct, array_like=True, gc=False):
    outcome: Outcome
    seconds: float
    message: str
    location: str
    retried: bool
    done: bool


class Session(Struct):
    worker: bool = False
    items: dict[str, Item] = {}
    results: dict[str, Result] = {}
    errors: list[tuple[str, str, str]] = []  # of collection: id, message, path
    files: list[str] = []
    crashes: list[str] = []
    collected: bool = False
    whole: bool = False  # no file or function was left out
    patterns: list[str] = []
    plugins: list[str] = []
    settings: list[str] = []
    roots: list[str] = []
    versions: dict[str, str] = {}
    skipped: dict[str, str] = {}  # the test functions that were not collected, and their files

    def unchosen(self) -> dict[str, list[str]]:
        """By file, the test functions of which pytest has deselected every case."""
        if all(item.fate != "deselected" for item in self.items.values()):
            return {}
        cases = {(function_of(id), item.path, item.fate) for id, item in self.items.items()}
        chosen = {function for function, _, fate in cases if fate != "deselected"}
        found: dict[str, list[str]] = {}
        for function, path, _ in sorted(case for case in cases if case[0] not in chosen):
            found.setdefault(path, []).append(function)
        return found


class FileRecord(Struct):
    """Lines, each with an index into the record's sets of units."""

    runs: list[tuple[int, int]] = []
    loads: list[tuple[int, int]] = []
    scripts: list[tuple[int, int]] = []
    arcs: list[tuple[int, int, int]] = []
    modules: list[str] = []
    parents: list[str] = []


class Left(NamedTuple):
    """Digests of what a unit left at one place in a shared object."""

    place: int
    whole: int
    plain: int  # without the attributes of objects, which fill as they are used
    step: int  # of an integer


class Record(Struct):
    units: list[tuple[Kind, str, list[int]]]  # with those that each used
    files: dict[str, FileRecord]
    reads: list[tuple[str, bool, str, int, int]]  # key, by a library, path and line, units
    writes: list[tuple[str, str, tuple[str, ...], list[Left], int]]  # path, name, attributes, units
    sets: list[list[int]]
    launches: list[tuple[int, list[str]]]
    children: dict[str, list[int]]  # a journal's name, and the units that it ran beside
    importers: dict[str, list[str]]
    broken: list[str]  # modules whose import raised
    exact: bool


class Part(Struct):
    session: Session
    failure: str
    record: Record | None = None


class Parts(Struct):
    session: Session | None  # None where pytest never reached its end
    records: list[Record]
    failure: str  # why the records are void


def read_parts(folder: Path) -> Parts:
    parts = [msgspec.json.decode(path.read_bytes(), type=Part) for path in folder.glob("*.part")]
    mains = [part.session for part in parts if not part.session.worker]
    if len(mains) != 1:
        return Parts(None, [], "pytest did not report")
    session = mains[0]
    for worker in (part.session for part in parts if part.session.worker):
        session.items = worker.items | session.items
        session.results = worker.results | session.results
        session.errors += [e for e in worker.errors if e[0] not in {x[0] for x in session.errors}]
        session.files, session.collected = worker.files, worker.collected
        session.whole, session.skipped = worker.whole, worker.skipped
        session.plugins, session.roots = worker.plugins, worker.roots
    failures = [
        part.failure or "it left no record" for part in parts if part.failure or not part.record
    ]
    failures += [f"a worker crashed: {crash}" for crash in session.crashes]
    records = [part.record for part in parts if part.record]
    for record in records:
        _add_children(record, folder)
    _hide_secrets(session, records, Scrubber(folder))
    return Parts(session, records, failures[0] if failures else "")


def _hide_secrets(session: Session, records: list[Record], scrubber: Scrubber) -> None:
    """A file's name or a parameter's id can hold a variable's value. Such a test always runs."""
    for record in records if scrubber.secrets else ():
        _hide_in_keys(record, scrubber)
    everything = "\n".join(session.items)
    if not scrubber.secrets or scrubber.hide(everything) == everything:
        return
    pieces = [secret[:12] for secret in scrubber.secrets]
    holding = (id for id in session.items if any(piece in id for piece in pieces))
    masked = {id: f"{scrubber.hide(id)}#{number}" for number, id in enumerate(holding, 1)}
    session.items = {masked.get(id, id): item for id, item in session.items.items()}
    session.results = {masked.get(id, id): result for id, result in session.results.items()}
    for record in records:
        record.units = [(kind, masked.get(id, id), used) for kind, id, used in record.units]


def _hide_in_keys(record: Record, scrubber: Scrubber) -> None:
    """A plain word may be in a path by chance, so it counts only as the path's last part."""
    forms = {form for secret in scrubber.secrets for form in (secret, normpath(secret).lstrip("/"))}

    def holds(key: str) -> bool:
        kind, _, name = key.partition(":")
        return kind not in _NAMES_IN_CODE and any(
            form in name and (not form.isalpha() or len(form) > 11 or name.split("/")[-1] == form)
            for form in forms
            if len(form) > 3
        )

    for at, (key, *_, units) in enumerate(record.reads):
        if holds(key):
            record.reads[at] = "always:it uses something named after a secret", False, "", 0, units
    record.writes = [write for write in record.writes if write[0] or not holds(write[1])]


def _add_children(record: Record, folder: Path) -> None:
    """Credit each child's journal to the units beside it, and find the launches that have none."""
    started: Counter[tuple[str, ...]] = Counter()
    launches = [([unit], argv) for unit, argv in record.launches]
    for name, units in record.children.items():
        record.sets.append(units)
        whole, rows = _journal(folder / f"{name}.child")
        cause = ""
        for kind, *fields in rows:
            if kind == "argv":
                started[tuple(fields)] += 1
            elif kind == "failed":
                cause = f" ({fields[0]})"
            elif kind == "launch":
                launches.append((units, fields))
            else:
                _add_row(record, kind, fields, len(record.sets) - 1)
        if not whole:
            _always(record, units, f"the record of a process that it started failed{cause}")
    launched = Counter(tuple(argv) for _, argv in launches)
    by_tail: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for child in started:
        by_tail.setdefault(child[-1:], []).append(child)
    for units, argv in launches:
        words = _unwrapped(argv)
        candidates = by_tail.get(tuple(words[-1:]), []) if len(words) > 1 else started
        recorded = sum(started[child] for child in candidates if _is_start_of(words, child))
        if recorded < launched[tuple(argv)] and not _is_inert(words):
            program = PurePath(words[0]).name[:40] if words else ""
            _always(record, units, f"it starts `{program}`, which cannot be recorded")


def _journal(path: Path) -> tuple[bool, list[list[str]]]:
    data = b""
    with path.open("rb") as file:
        while (chunk := file.read(1 << 16)) and not (data := data + chunk).endswith(b"\0"):
            pass
    rows = data[1:].rstrip(b"\0").decode("utf-8", "replace").split("\x1e")[:-1]
    return data[:1] == b"+", [row.split("\x1f") for row in rows]


def _add_row(record: Record, kind: str, fields: list[str], units: int) -> None:
    if kind == "read":
        record.reads.append((fields[0], False, "", 0, units))
    elif kind == "write":
        record.writes.append(("", fields[0], (), [], units))
    else:
        file = record.files.setdefault(fields[0], FileRecord())
        (file.runs if kind == "run" else file.scripts).append((int(fields[1]), units))


def _always(record: Record, units: list[int], why: str) -> None:
    record.sets.append(units)
    record.reads.append((f"always:{why}", False, "", 0, len(record.sets) - 1))


def _unwrapped(argv: list[str]) -> list[str]:
    """The one plain command that a shell is asked to run, if that is all it does."""
    is_shell = len(argv) == 3 and PurePath(argv[0]).name in _SHELLS and argv[1] == "-c"
    if not is_shell or re.search(r"[|&;<>`$*?(\n]", re.sub(r"'[^']*'|\"[^\"$`]*\"", "", argv[2])):
        return argv
    try:
        return shlex.split(
            argv[2].replace("\\", "\\\\") if "\\" in str(Path("a", "b")) else argv[2]
        )
    except ValueError:
        return argv


def _is_python(word: str) -> bool:
    return bool(re.fullmatch(r"(python|pypy)[\d.]*[tw]?(\.exe)?", PurePath(word).name.lower()))


def _is_start_of(words: list[str], child: tuple[str, ...]) -> bool:
    """Whether the launch started that Python itself, or a script of which it is the interpreter."""
    if (
        not words
        or len(child) < len(words)
        or list(child[len(child) - len(words) + 1 :]) != words[1:]
    ):
        return False
    program = child[len(child) - len(words)]
    return _is_python(words[0]) or PurePath(program).stem == PurePath(words[0]).stem


def _is_inert(words: list[str]) -> bool:
    """A version check of Python, or of a program that is neither a file of ours nor a script."""
    if words[1:] not in _ASKS_VERSION:
        return False
    import shutil

    found = shutil.which(words[0]) if PurePath(words[0]).name == words[0] else None
    if _is_python(words[0]) or not found:
        return _is_python(words[0]) or PurePath(words[0]).name == words[0]
    with open(found, "rb") as program:
        return program.read(2) != b"#!"
