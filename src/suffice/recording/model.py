"""A recording: what each unit executed and read, for one snapshot in one environment.

Units are numbered, and every statement or input has the set of units that touched it. A unit
that runs again gets a new number and its old one goes out of `alive`, so a run rewrites only the
modules that it executed.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from hashlib import blake2b
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from suffice.model.suite import Outcome
from suffice.recording.bits import Packed, from_members, pack, unpack
from suffice.source.cache import decode
from suffice.source.facts import Facts

T = TypeVar("T")
Kind = Literal["test", "fixture", "teardown", "import", "collect", "session", "store", "gone"]
RUNS, LOADS, SCRIPTS = range(3)
"""Who executed a statement: in a function; while importing; as a script or in a child process."""
PROCESS = "process:"  # the state of libraries, which every test can read


class Unit(Struct, array_like=True, omit_defaults=True, gc=False):
    kind: Kind
    id: str = ""  # a node id, a fixture's name and scope, a file, or a name of shared state
    path: str = ""
    # An import unit's statement; a test's place in its file; a file's in the run; and for a store,
    # 0 if it is filled at import.
    place: int = -1
    outcome: Outcome = "unknown"
    seconds: float = 0.0
    shape: int = 0  # a digest of a test's fixtures and marks
    stale: bool = False  # something that it depends on has changed since it ran
    writes: tuple[str, ...] = ()  # `path:name`, `fixture:ID`, `file:PATH` or `env:NAME`
    left: tuple[tuple[str, int, int], ...] = ()  # by a test: a name, digests of a place and a value

    @property
    def key(self) -> tuple[str, str, int]:
        return (
            (self.kind, self.path, self.place) if self.kind == "import" else (self.kind, self.id, 0)
        )


class Trace(Struct, array_like=True, gc=False):
    """For each of RUNS, LOADS and SCRIPTS, each statement's index into `sets`."""

    sets: list[Packed]
    tables: list[list[int]]
    arcs: list[tuple[int, int, int]]  # from a line, to a line, and an index into `sets`

    def units(self, table: int, statement: int) -> int:
        index = self.tables[table][statement]
        return unpack(self.sets[index]) if index else 0

    def expand(self) -> "OpenTrace":
        sets = [unpack(packed) for packed in self.sets]
        tables = [[sets[index] for index in table] for table in self.tables]
        return OpenTrace(tables, {(start, end): sets[index] for start, end, index in self.arcs})


class OpenTrace(Struct):
    """A trace while it is being changed."""

    tables: list[list[int]]
    arcs: dict[tuple[int, int], int]

    @classmethod
    def empty(cls, statements: int) -> "OpenTrace":
        return cls([[0] * statements for _ in (RUNS, LOADS, SCRIPTS)], {})

    def close(self, change: Callable[[int], int] = int) -> Trace:
        numbers, known = {0: 0}, {0: 0}

        def number(bits: int) -> int:
            if bits not in known:
                known[bits] = numbers.setdefault(change(bits), len(numbers))
            return known[bits]

        tables = [[number(bits) if bits else 0 for bits in table] for table in self.tables]
        arcs = [(*arc, index) for arc, bits in self.arcs.items() if (index := number(bits))]
        return Trace([pack(bits) for bits in numbers], tables, arcs)


class Module(Struct, array_like=True, gc=False):
    facts: str  # keys of blobs
    trace: str
    words: str  # every name in its facts, between spaces: enough to know which modules to open
    names: tuple[str, ...] = ()  # by which it was imported
    parents: tuple[str, ...] = ()  # the modules, or kinds of unit, that first imported it
    loud: bool = False  # importing it changes something outside it
    fails: bool = False  # importing it raises


class Package(Struct, array_like=True, frozen=True):
    name: str
    version: str
    stamp: str  # cheap to take, and equal while the installation is untouched
    content: str
    modules: tuple[str, ...]
    requires: tuple[str, ...]
    plugin: bool  # pytest loads it


class Part(Struct, array_like=True, frozen=True):
    """Of a Cython source. A `silent` function may run without an event."""

    kind: str  # function, silent, constant, variable or other
    name: str
    shape: str  # all but a function's body or a binding's value
    body: str
    words: frozenset[str]
    stores: frozenset[str] = frozenset()  # the attributes and globals that it may change
    lines: tuple[int, int] = (0, 0)


class Outline(Struct, array_like=True, frozen=True):
    source: str  # a content id
    binary: str  # a path
    built: str  # the binary's content id, unless it may be from other source
    parts: tuple[Part, ...]


class Layout(Struct):
    """What pytest told of the suite's surroundings."""

    patterns: tuple[str, ...] = ()  # names of files that could hold tests
    plugins: tuple[str, ...] = ()  # conftests, and the project's own plugins
    roots: tuple[str, ...] = ()  # folders of the repository on `sys.path`
    versions: dict[str, str] = {}


class Head(Struct):
    """All of a recording but its modules' facts and traces."""

    snapshot: str = ""
    files: dict[str, str] = {}  # of the snapshot, and of the modules that git has `ignored`
    ignored: tuple[str, ...] = ()
    units: list[Unit] = []
    users: dict[int, Packed] = {}  # of a fixture, or of a unit whose files they read
    reads: dict[str, Packed] = {}  # by key: an input, or a trait of what the units executed
    inputs: dict[str, str] = {}  # by key: what the input was
    tallies: tuple[str, ...] = ()  # names of state that is only ever added to
    salt: str = ""
    modules: dict[str, Module] = {}
    outlines: dict[str, Outline] = {}  # of Cython sources, by path
    packages: dict[str, Package] = {}
    importers: dict[str, tuple[str, ...]] = {}  # top-level module: who was seen to import it
    settings: dict[str, str] = {}  # path: a digest of pytest's part of it
    layout: Layout = msgspec.field(default_factory=Layout)
    unchosen: dict[str, list[str]] = {}  # by file: the test functions that pytest deselects
    complete: bool = False  # every test of the suite has a unit
    exact: bool = True  # no line was credited that may not have run


class Blobs:
    """Compressed values by digest: those made in this process, over those in the store."""

    def __init__(self, fetch: Callable[[str], bytes]) -> None:
        self.new: dict[str, bytes] = {}
        self.known_facts: dict[str, Facts] = {}
        self._fetch = fetch

    def put(self, value: object) -> str:
        return self.put_bytes(zlib.compress(msgspec.msgpack.encode(value), 1))

    def put_bytes(self, data: bytes) -> str:
        self.new[key := digest(data)] = data
        return key

    def get_bytes(self, key: str) -> bytes:
        return self.new.get(key) or self._fetch(key)

    def get(self, key: str, kind: type[T]) -> T:
        return decode(self.get_bytes(key), kind)

    def facts(self, key: str) -> Facts:
        if key not in self.known_facts:
            self.known_facts[key] = self.get(key, Facts)
        return self.known_facts[key]


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


class Recording:
    """Reads a head, which must not change while this is in use."""

    def __init__(self, head: Head, blobs: Blobs) -> None:
        self.head, self.blobs, self.units = head, blobs, head.units
        self._kinds: dict[str, int] = {}

    def facts(self, path: str) -> Facts:
        return self.blobs.facts(self.head.modules[path].facts)

    def trace(self, path: str) -> Trace:
        return self.blobs.get(self.head.modules[path].trace, Trace)

    def of_kind(self, kind: Kind) -> int:
        if kind not in self._kinds:
            self._kinds[kind] = from_members(i for i, u in enumerate(self.units) if u.kind == kind)
        return self._kinds[kind]

    @cached_property
    def alive(self) -> int:
        return (1 << len(self.units)) - 1 & ~self.of_kind("gone")

    def readers(self, *keys: str) -> int:
        found = 0
        for key in keys:
            found |= unpack(self.head.reads.get(key, []))
        return found & self.alive

    def keys(self, kind: str) -> Iterator[str]:
        """What follows `kind:` in the keys that were read."""
        prefix = f"{kind}:"
        return (key[len(prefix) :] for key in self.head.reads if key.startswith(prefix))

    @cached_property
    def index(self) -> dict[tuple[str, str, int], int]:
        return {unit.key: i for i, unit in enumerate(self.units) if unit.kind != "gone"}

    @cached_property
    def by_path(self) -> dict[tuple[str, str], list[int]]:
        """By kind and path."""
        found: dict[tuple[str, str], list[int]] = {}
        for index, unit in enumerate(self.units):
            found.setdefault((unit.kind, unit.path), []).append(index)
        return found

    @cached_property
    def test_files(self) -> set[str]:
        return {path for kind, path in self.by_path if kind in ("collect", "test") and path}

    def tests_in(self, path: str) -> list[int]:
        return self.by_path.get(("test", path), [])

    @cached_property
    def writers(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, unit in enumerate(self.units):
            for name in unit.writes if unit.kind != "store" else ():
                found.setdefault(name, []).append(index)
        return found
