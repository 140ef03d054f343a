"""What the whole suite executes, read from a recording that is up to date."""

from functools import cached_property, reduce
from operator import or_

from msgspec import Struct

from suffice.recording.bits import from_members, members, unpack
from suffice.recording.model import RUNS, Recording


class _Span(Struct, array_like=True, gc=False):
    """The first fields of a `Statement`; the others take most of the time to decode."""

    kind: str
    parent: int
    block: str
    end: int
    scope: int
    first: int
    last: int


class _Spans(Struct, array_like=True):
    statements: list[_Span]


class RecordedLines:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._tests: dict[str, dict[int, int]] = {}

    @cached_property
    def _counting(self) -> int:
        """Sound units, less fixtures that no sound test uses, and the copies that stores keep."""
        recording = self._recording
        sound = from_members(
            index
            for index, unit in enumerate(recording.units)
            if not unit.stale and unit.kind not in ("gone", "store")
        )
        shared = members(recording.of_kind("fixture") | recording.of_kind("teardown"))
        unused = (unit for unit in shared if not unpack(recording.head.users.get(unit, [])) & sound)
        return sound & ~from_members(unused)

    def lines(self) -> dict[str, set[int]]:
        return {path: self.lines_of(path) for path in self._recording.head.modules}

    def lines_of(self, path: str) -> set[int]:
        if path not in self._recording.head.modules:
            return set()
        recording = self._recording
        trace = recording.trace(path)
        statements = recording.blobs.get(recording.head.modules[path].facts, _Spans).statements
        counts = [bool(unpack(packed) & self._counting) for packed in trace.sets]
        found: set[int] = set()
        for statement, runs, loads, scripts in zip(statements, *trace.tables, strict=True):
            if counts[runs] or counts[loads] or counts[scripts]:
                last = statement.last if statement.kind in ("def", "class") else statement.first
                found.update(range(statement.first, last + 1))
        return found

    def arcs(self) -> dict[str, set[tuple[int, int]]]:
        found = {}
        for path in self._recording.head.modules:
            trace = self._recording.trace(path)
            counts = [bool(unpack(packed) & self._counting) for packed in trace.sets]
            if arcs := {(start, end) for start, end, index in trace.arcs if counts[index]}:
                found[path] = arcs
        return found

    def tests_at(self, path: str, line: int) -> list[str]:
        return self._tests_among(self._by_line(path).get(line, 0))

    def tests_of(self, path: str) -> list[str]:
        """The tests that ran any of a file's functions, or read it."""
        read = self._recording.readers(f"file:{path}")
        return self._tests_among(reduce(or_, self._by_line(path).values(), read))

    def _tests_among(self, bits: int) -> list[str]:
        recording = self._recording
        for unit in members(bits & recording.of_kind("fixture")):
            bits |= unpack(recording.head.users.get(unit, []))
        return [recording.units[index].id for index in members(bits & recording.of_kind("test"))]

    def _by_line(self, path: str) -> dict[int, int]:
        if path not in self._tests and path in self._recording.head.modules:
            trace, lines = self._recording.trace(path), self._tests.setdefault(path, {})
            for index, statement in enumerate(self._recording.facts(path).statements):
                if bits := trace.units(RUNS, index):
                    for line in range(statement.first, statement.last + 1):
                        lines[line] = lines.get(line, 0) | bits
        return self._tests.get(path, {})
