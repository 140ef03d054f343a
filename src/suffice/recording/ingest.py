"""From the probe's lines and local numbers to a recording of just this run."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from os.path import isabs

from msgspec import Struct
from msgspec.structs import replace

from suffice.recording.bits import from_members, members, pack
from suffice.recording.inputs import READ_BY_THE_INTERPRETER
from suffice.recording.model import (
    LOADS,
    RUNS,
    SCRIPTS,
    Blobs,
    Head,
    Layout,
    Module,
    OpenTrace,
    Unit,
)
from suffice.recording.parts import FileRecord, Left, Record, Session
from suffice.source.facts import IN_FUNCTION, Facts

LOOKUP = "<lookup>"  # among a module's words, where it computes a name
_WORD = re.compile(r"\w+|\*")


class Observed(Struct):
    """A run's recording before its traits and its shared state have been worked out."""

    head: Head
    reads: dict[str, int]
    cached: dict[str, int]  # the reads that a library made, and so may have kept for others
    sites: dict[str, dict[int, dict[str, int]]]  # path, statement: who read each key there
    writes: dict[tuple[str, tuple[str, ...]], int]  # name and changed attributes: units
    values: dict[int, dict[str, list[Left]]]  # by unit and name
    processes: int = 1  # of pytest


def words_of(facts: Facts) -> str:
    texts = chain.from_iterable(
        (*s.binds, *s.calls, *s.values, *s.reads, *s.hinted, *s.stores, s.imported)
        for s in facts.statements
    )
    words = set(_WORD.findall(" ".join(set(texts))))
    words.update([LOOKUP] if any(s.lookups for s in facts.statements) else [])
    return f" {' '.join(sorted(words))} "


class Parsed:
    """A file's facts, with all that can be made of them before the run has ended."""

    def __init__(self, facts: Facts, blobs: Blobs, known: Module | None = None) -> None:
        self.facts, self.key = facts, known.facts if known else blobs.put(facts)
        self.words = known.words if known else words_of(facts)
        blobs.known_facts[self.key] = facts
        self._statements = facts.statements
        self._at: dict[int, list[int]] = defaultdict(list)
        for index, statement in enumerate(facts.statements):
            for line in range(statement.first, statement.last + 1):
                self._at[line].append(index)

    def at(self, line: int, at_import: bool) -> list[int]:
        """The statements whose header takes in the line."""
        found = self._at.get(line, [])
        return (
            [i for i in found if not self._statements[i].flags & IN_FUNCTION]
            if at_import
            else found
        )


class _Ingest:
    def __init__(self, session: Session, files: Mapping[str, Parsed], blobs: Blobs) -> None:
        self.files, self.blobs = files, blobs
        self.units = [Unit("session"), Unit("collect")]
        running = (item.path for item in session.items.values() if item.fate != "deselected")
        ranks = (
            {path: rank for rank, path in enumerate(dict.fromkeys(running))}
            if session.whole
            else {}
        )
        self.units += [Unit("collect", path, path, ranks.get(path, -1)) for path in session.files]
        places: dict[str, int] = defaultdict(int)
        partly = set(session.skipped.values())
        for id, item in session.items.items():
            places[item.path] = -1 if item.path in partly else places[item.path] + 1
            if (result := session.results.get(id)) and result.done:
                place, seconds = places[item.path], round(result.seconds, 4)
                self.units.append(
                    Unit("test", id, item.path, place, result.outcome, seconds, item.shape)
                )
        self.index = {unit.key: number for number, unit in enumerate(self.units)}
        self.reads: dict[str, int] = defaultdict(int)
        self.users: dict[int, list[int]] = defaultdict(list)

    def number(self, unit: Unit) -> int:
        if unit.key not in self.index:
            self.index[unit.key] = len(self.units)
            self.units.append(unit)
        return self.index[unit.key]

    def numbers(self, record: Record) -> list[list[int]]:
        """For each of a process's units, ours. A test that never finished has none."""
        found = []
        for kind, id, _ in record.units:
            path, _, line = id.rpartition(":")
            if kind == "import" and path in self.files:
                places = self.files[path].at(int(line), True) or [-1]
                found.append([self.number(Unit("import", "", path, place)) for place in places])
            elif kind == "import":
                found.append([0])
            elif kind == "test":
                found.append([self.index[key]] if (key := ("test", id, 0)) in self.index else [])
            else:
                found.append([self.number(Unit(kind, id, id if kind == "collect" else ""))])
        for (_, _, used), ours in zip(record.units, found, strict=True):
            for other in chain.from_iterable(map(found.__getitem__, used)):
                self.users[other] += ours
        return [*found, [1]]  # -1 stands for whoever imports

    def module(self, path: str, seen: list[tuple[FileRecord, "_Sets"]]) -> Module:
        parsed = self.files[path]
        trace = OpenTrace.empty(len(parsed.facts.statements))
        for file, sets in seen:
            for table, hits in ((RUNS, file.runs), (LOADS, file.loads), (SCRIPTS, file.scripts)):
                row = trace.tables[table]
                for line, units in hits:
                    bits = sets[units]
                    for index in parsed.at(line, table != RUNS):
                        row[index] = row[index] | bits if row[index] else bits
            for start, end, units in file.arcs:
                trace.arcs[start, end] = trace.arcs.get((start, end), 0) | sets[units]
            for units in {units for _, units in file.scripts}:
                self.reads[f"script:{path}"] |= sets[units]
        names = tuple(sorted({name for file, _ in seen for name in file.modules}))
        parents = tuple(sorted({name for file, _ in seen for name in file.parents}))
        return Module(parsed.key, self.blobs.put(trace.close()), parsed.words, names, parents)


class _Sets:
    """A process's sets of units in our numbers. Few are kept, as each is as long as the suite."""

    def __init__(self, sets: list[list[int]], numbers: list[list[int]]) -> None:
        self._sets, self._numbers, self._known = sets, numbers, dict[int, int]()

    def __getitem__(self, index: int) -> int:
        if index not in self._known:
            if len(self._known) > 5000:
                self._known.clear()
            ours = map(self._numbers.__getitem__, self._sets[index])
            self._known[index] = from_members(chain.from_iterable(ours))
        return self._known[index]


def ingest(
    session: Session, records: list[Record], files: Mapping[str, Parsed], blobs: Blobs
) -> Observed:
    """`files` has each executed file that is known and parses; any other cannot be followed."""
    work = _Ingest(session, files, blobs)
    inside = [path for path in session.plugins if path in files]
    roots = {
        "" if root == "." else f"{root}/" for root in session.roots if not root.startswith("..")
    }
    layout = Layout(tuple(session.patterns), tuple(inside), tuple(sorted(roots)), session.versions)
    head = Head(units=work.units, layout=layout, exact=all(record.exact for record in records))
    seen = Observed(head, work.reads, defaultdict(int), {}, defaultdict(int), {})
    seen.processes = len(records)
    executed: dict[str, list[tuple[FileRecord, _Sets]]] = defaultdict(list)
    for record in records:
        sets = _Sets(record.sets, work.numbers(record))
        for path, file in record.files.items():
            executed[path].append((file, sets))
        _add_reads(work, seen, record, sets)
        for path, word, labels, value, units in record.writes:
            seen.writes[name := f"{path}:{word}" if path else word, labels] |= sets[units]
            for index in members(sets[units]):
                seen.values.setdefault(index, {}).setdefault(name, []).extend(value)
        for package, who in record.importers.items():
            head.importers[package] = tuple(sorted({*who, *head.importers.get(package, ())}))
    for path, parts in executed.items():
        if path in files:
            fails = any(path in record.broken for record in records)
            head.modules[path] = replace(work.module(path, parts), fails=fails)
        else:
            for file, sets in parts:
                for _, units in (*file.runs, *file.scripts, *file.loads):
                    work.reads[f"always:it runs {path}, whose source cannot be followed"] |= sets[
                        units
                    ]
    for key in (*(f"env:{name}" for name in READ_BY_THE_INTERPRETER), *_custom_settings(session)):
        work.reads[key] |= 1
    for path in session.files:
        if not path.endswith(".py"):
            work.reads[f"file:{path}"] |= 1 << work.index["collect", path, 0]
    head.users = {unit: pack(from_members(users)) for unit, users in work.users.items() if users}
    return seen


def _add_reads(work: _Ingest, seen: Observed, record: Record, sets: _Sets) -> None:
    loaded = {name for file in record.files.values() for name in file.modules}
    for key, by_library, path, line, units in record.reads:
        kind, _, name = key.partition(":")
        if kind == "tried":
            for absent in () if name in loaded else _places_for(name, seen.head.layout.roots):
                work.reads[f"exists:{absent}"] |= sets[units]
            continue
        work.reads[key] |= 1 if kind == "taken" else sets[units]  # the library keeps it
        if by_library:
            seen.cached[key] |= sets[units]
        for index in work.files[path].at(line, False) if path in work.files else ():
            site = seen.sites.setdefault(path, {}).setdefault(index, {})
            site[key] = site.get(key, 0) | sets[units]


def _places_for(module: str, roots: Iterable[str]) -> list[str]:
    """Where a file could appear, ignored by git perhaps, and answer an import."""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return []
    return [
        f"{root}{module.replace('.', '/')}{end}"
        for root in roots
        for end in (".py", "/__init__.py")
    ]


def _custom_settings(session: Session) -> list[str]:
    from suffice.source.settings import RUNNER_FILES

    paths = [path for path in session.settings if not isabs(path)]
    return [f"file:{path}" for path in paths if path.rpartition("/")[2] not in RUNNER_FILES]
