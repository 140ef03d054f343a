"""One recorded module: its statements, who executed them, and where each word is used."""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from suffice.recording.bits import unpack
from suffice.recording.model import LOADS, RUNS, SCRIPTS, Trace
from suffice.source.facts import Facts, Statement, imported_module

CALLED, PASSED, READ, HINTED, IMPORTED = range(5)


class Use(NamedTuple):
    source: "Source"
    at: int  # a statement
    role: int
    words: tuple[str, ...]
    place: int  # of the word that was looked for
    unsure: bool = False  # an attribute of something that may be the module

    @property
    def is_whole(self) -> bool:
        """Whether the chain ends at that word."""
        return self.place == len(self.words) - 1


class Meaning(NamedTuple):
    kind: str  # module, library, class, def, value, or unknown
    path: str = ""  # of the module that it is or that binds it; a library's dotted name
    at: int = -1  # the statement that binds it
    rest: tuple[str, ...] = ()  # the attributes that follow
    source: "Source | None" = None  # that has the statement; it may be a new, unrecorded version

    @property
    def binder(self) -> tuple["Source", Statement]:
        assert self.source
        return self.source, self.source.statements[self.at]


class Source:
    """One module's statements, and who executed them."""

    def __init__(self, path: str, facts: Facts, trace: Trace | None) -> None:
        self.path, self.facts, self.statements, self._trace = path, facts, facts.statements, trace
        self._sets, self._runners = {0: 0}, dict[int, int]()
        self.meanings: dict[tuple[str, ...], tuple[Meaning, ...]] = {}

    def units(self, at: int, table: int = RUNS) -> int:
        index = self._trace.tables[table][at] if self._trace else 0
        if index not in self._sets:
            self._sets[index] = unpack(self._trace.sets[index])  # type: ignore[union-attr]
        return self._sets[index]

    def executed(self, at: int) -> bool:
        tables = self._trace.tables if self._trace else None
        return bool(tables and (tables[RUNS][at] or tables[LOADS][at] or tables[SCRIPTS][at]))

    def runners(self, at: int) -> int:
        """The units that ran a statement, or any within it, in a function."""
        if at not in self._runners:
            self._runners[at] = reduce(or_, map(self.units, range(at, self.statements[at].end)))
        return self._runners[at]

    @cached_property
    def bindings(self) -> dict[tuple[int, str], list[int]]:
        """By scope and name. A function's imports count as the module's."""
        found: dict[tuple[int, str], list[int]] = {}
        statements = self.statements
        for at, statement in enumerate(statements):
            for name in statement.binds:
                local = statement.kind == "import" and statements[statement.scope].kind == "def"
                found.setdefault((-1 if local else statement.scope, name), []).append(at)
        return found

    @cached_property
    def _chains(self) -> dict[str, list[tuple[int, int]]]:
        found: dict[str, list[tuple[int, int]]] = {}
        for at, s in enumerate(self.statements):
            for role, chains in enumerate((s.calls, s.values, s.reads, s.hinted)):
                for chain in chains:
                    found.setdefault(chain, []).append((at, role))
        return found

    @cached_property
    def _words(self) -> dict[str, list[tuple[str, ...]]]:
        found: dict[str, list[tuple[str, ...]]] = {}
        for chain in self._chains:
            for word in set(words := tuple(chain.split("."))):
                found.setdefault(word, []).append(words)
        return found

    def uses(self, word: str) -> Iterator[Use]:
        for words in self._words.get(word, ()):
            for place in (place for place, each in enumerate(words) if each == word):
                for at, role in self._chains[".".join(words)]:
                    yield Use(self, at, role, words, place)

    @cached_property
    def stores(self) -> dict[str, list[tuple[int, str]]]:
        """By each word in it, the statement and route of every store."""
        found: dict[str, list[tuple[int, str]]] = {}
        for at, statement in enumerate(self.statements):
            for route in statement.stores:
                for word in words_of(route):
                    found.setdefault(word, []).append((at, route))
        return found

    @cached_property
    def definitions(self) -> dict[str, list[int]]:
        """The functions and methods of each name."""
        found: dict[str, list[int]] = {}
        for at, statement in enumerate(self.statements):
            if statement.kind == "def":
                found.setdefault(statement.binds[0], []).append(at)
        return found

    @cached_property
    def imports(self) -> list[tuple[int, str, str]]:
        """Each import's statement, module and name; the name is empty for a plain `import`."""
        return [
            (at, imported_module(self.path, s.imported), s.imported.partition(":")[2])
            for at, s in enumerate(self.statements)
            if s.imported
        ]

    @cached_property
    def imported(self) -> dict[str, list[tuple[int, str]]]:
        """The same by name."""
        found: dict[str, list[tuple[int, str]]] = {}
        for at, module, name in self.imports:
            found.setdefault(name, []).append((at, module))
        return found


def words_of(route: str) -> tuple[str, ...]:
    return tuple(route.replace("()", "").replace("[]", "").split("."))


def last_word(route: str) -> str:
    return words_of(route)[-1]
