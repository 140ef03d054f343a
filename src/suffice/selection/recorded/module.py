"""One recorded module: its statements, who executed them, and where each word is used."""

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
        self._uses: dict[str, list[Use]] = {}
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
    def _words(self) -> list[str]:
        """Each statement's, between dots."""
        return [f".{'.'.join(s.calls + s.values + s.reads + s.hinted)}." for s in self.statements]

    def uses(self, word: str) -> list[Use]:
        if word not in self._uses:
            dotted = f".{word}."
            having = ((at, self.statements[at]) for at, x in enumerate(self._words) if dotted in x)
            self._uses[word] = [
                Use(self, at, role, words, place)
                for at, s in having
                for role, chains in enumerate((s.calls, s.values, s.reads, s.hinted))
                for chain in chains
                if word in chain
                for words in [tuple(chain.split("."))]
                for place, each in enumerate(words)
                if each == word
            ]
        return self._uses[word]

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
