"""Classes and their relatives, and which code belongs to other people."""

import builtins
import collections.abc
from collections.abc import Iterator

from suffice.selection.recorded.module import (
    CALLED,
    HINTED,
    IMPORTED,
    Meaning,
    Source,
    Use,
    last_word,
    words_of,
)
from suffice.selection.recorded.program import Program, is_third_party
from suffice.source.facts import SELF, Statement

Class = tuple[str, int]  # a path and a statement

_PLAIN_BASES = frozenset({"ABC", "ABCMeta", "Generic", "Protocol", "object"})
_TRANSPARENT = frozenset(
    {"property", "setter", "getter", "deleter", "staticmethod", "classmethod", "cached_property"}
    | {"wraps", "contextmanager", "asynccontextmanager", "lru_cache", "cache", "final", "override"}
)
_TAKES_FIELDS = frozenset({"dataclass", "total_ordering", "define", "frozen", "mutable"})
"""They ignore ordinary methods."""
_MAKES_CLASSES = ("__new__", "__init__", "__prepare__")
_DUCK_WORDS = (
    "read readline readlines readinto read1 write writelines flush close closed seek tell truncate "
    "fileno isatty seekable readable writable peek name mode encoding errors buffer detach keys "
    "items values get pop append extend add copy update send throw aclose asend athrow acquire "
    "release format filter emit handle level find_spec create_module exec_module load_module "
    "encode decode cancel result done put run start join timestamp utcoffset conjugate real imag "
    "numerator denominator as_integer_ratio _asdict _fields _repr_html_"
)
"""What the standard library looks for on objects that derive from none of its classes."""
_DUCK_NAMES = frozenset(_DUCK_WORDS.split())


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _decorators(statement: Statement) -> list[str]:
    return [last_word(route) for route in statement.decorators if "mark." not in route]


def is_plain(statement: Statement) -> bool:
    """A function that no decorator hands to anything which could keep or inspect it."""
    return statement.kind == "def" and _TRANSPARENT.issuperset(_decorators(statement))


class Kin:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._lineage: dict[Class, tuple[set[Class], set[str]]] = {}
        self._descendants: dict[Class, set[Class]] = {}
        self._foreign: dict[Meaning, bool] = {}

    def _statement(self, place: Class) -> Statement:
        return self._program.source(place[0]).statements[place[1]]

    def lineage(self, place: Class) -> tuple[set[Class], set[str]]:
        """The class with its ancestors of the project, and those of libraries; `?` if unknown."""
        if place not in self._lineage:
            ours, theirs = self._lineage[place] = {place}, set[str]()
            source = self._program.source(place[0])
            for base in self._statement(place).bases:
                for meaning in self._program.meaning(source, words_of(base)):
                    if meaning.kind == "class" and not meaning.rest:
                        more = self.lineage((meaning.path, meaning.at))
                        ours |= more[0]
                        theirs |= more[1]
                    else:
                        theirs.add(meaning.path if meaning.kind == "library" else "?")
        return self._lineage[place]

    def descendants(self, place: Class) -> set[Class]:
        """The class, and every class whose statement mentions one of these."""
        if place not in self._descendants:
            found = self._descendants[place] = {place}
            statement, program = self._statement(place), self._program
            name = statement.binds[0]
            if statement.scope < 0:
                uses = program.global_uses(place[0], name)
            else:
                uses = [use for source in program.having(name) for use in source.uses(name)]
            for use in (*uses, *self._through_aliases(uses)):
                if use.role != IMPORTED and use.source.statements[use.at].kind == "class":
                    found |= self.descendants((use.source.path, use.at))
        return self._descendants[place]

    def _through_aliases(self, uses: list[Use]) -> Iterator[Use]:
        """Where a global that was assigned from the class is a base, as `Base = A if x else B`."""
        for use in uses:
            statement = use.source.statements[use.at]
            is_global = statement.kind == "assign" and statement.scope < 0
            if is_global and use.is_whole and use.role not in (CALLED, HINTED):
                for name in statement.binds:
                    for each in self._program.global_uses(use.source.path, name):
                        if name in map(last_word, each.source.statements[each.at].bases):
                            yield each

    def family(self, place: Class) -> set[Class]:
        """The classes in whose methods `self` may have this one's members."""
        return {kin for each in self.descendants(place) for kin in self.lineage(each)[0]}

    def unprovided(self, place: Class, name: str) -> Iterator[Use]:
        """`self.name` in other classes that have it from no relative of theirs that we can see.

        They may be joined to this one at run time, by `type()` or by a base that a call returns.
        """
        family = self.family(place)
        for source in self._program.having(name):
            if any(route.startswith(SELF) for _, route in source.stores.get(name, ())):
                continue
            for use in source.uses(name):
                method = source.statements[use.at].scope
                if use.words[0] != SELF or use.place != 1 or method < 0:
                    continue
                owner = source.path, source.statements[method].scope
                if owner[1] < 0 or self._statement(owner).kind != "class" or owner in family:
                    continue
                if self.lineage(owner)[1] <= {"?"} and not any(self._methods(owner, name)):
                    yield use

    def is_built(self, place: Class, plain_method: bool = False) -> bool:
        """Whether a decorator, a metaclass or a parent of ours works on the class's body."""
        ignored = _TRANSPARENT | _TAKES_FIELDS if plain_method else _TRANSPARENT
        if not ignored.issuperset(_decorators(self._statement(place))):
            return True
        ours, theirs = self.lineage(place)
        hooked = any(
            (at, "__init_subclass__") in self._program.source(p).bindings
            for p, at in ours - {place}
        )
        return hooked or "builtins.type" in theirs or self._ran_a_metaclass(place)

    def _ran_a_metaclass(self, place: Class) -> bool:
        """One of ours that derives from a library's, such as `ABCMeta`."""
        unit = self._program.recording.index.get(("import", *place))
        return unit is not None and any(
            source.runners(at) >> unit & 1 for source, at in self._methods(place, *_MAKES_CLASSES)
        )

    def _methods(self, place: Class, *names: str) -> Iterator[tuple[Source, int]]:
        for path, start in self.lineage(place)[0]:
            source = self._program.source(path)
            yield from ((source, at) for n in names for at in source.bindings.get((start, n), ()))

    def signs_up(self, source: Source, statement: Statement) -> bool:
        """Whether it makes a descriptor of ours whose `__set_name__` changes more than itself."""
        if not statement.calls or not self._program.having("__set_name__"):
            return False
        classes = {
            (path, at)
            for chain in statement.calls
            for m in self._program.meaning(source, words_of(chain))
            if m.kind == "class" and (path := m.path) in self._program.modules
            for at in self._program.source(path).bindings.get((-1, m.binder[1].binds[0]), ())
        }
        return any(
            not route.startswith(SELF)
            for place in classes
            for owner, at in self._methods(place, "__set_name__")
            for each in owner.statements[at : owner.statements[at].end]
            for route in each.stores
        )

    def is_consulted(self, place: Class, name: str, plain_method: bool) -> bool:
        """Whether a member can matter to code that does not mention it."""
        if is_dunder(name) or name in _DUCK_NAMES or self.is_built(place, plain_method):
            return True
        ours, theirs = self.lineage(place)
        for path, at in ours:
            source = self._program.source(path)
            binders = [source.statements[each] for each in source.bindings.get((at, name), ())]
            if any("abstract" in route for binder in binders for route in binder.decorators):
                return True
        return any(_base_consults(base, name, plain_method) for base in theirs) or any(
            self._protocols(name)
        )

    def _protocols(self, name: str) -> Iterator[bool]:
        for source in self._program.having("runtime_checkable"):
            for use in source.uses("runtime_checkable"):
                is_class = source.statements[use.at].kind == "class"
                yield is_class and any(self._methods((source.path, use.at), name))

    def is_foreign(self, source: Source, words: tuple[str, ...]) -> bool:
        """Whether a chain is a third party's, or something of ours that one of theirs has made."""
        return any(map(self._is_foreign, self._program.meaning(source, words)))

    def _is_foreign(self, meaning: Meaning) -> bool:
        if meaning.kind in ("module", "unknown", "library"):
            return meaning.kind == "library" and is_third_party(meaning.path)
        meaning = meaning._replace(rest=())
        if meaning not in self._foreign:
            self._foreign[meaning] = False
            source, statement = meaning.binder
            makers = (
                statement.calls + statement.values
                if meaning.kind == "value"
                else statement.decorators
            )
            self._foreign[meaning] = any(
                self.is_foreign(source, words_of(r)) for r in makers + statement.bases
            )
        return self._foreign[meaning]

    def calls_foreign(self, source: Source, statement: Statement) -> bool:
        return any(self.is_foreign(source, words_of(chain)) for chain in statement.calls)

    def calls_library(self, source: Source, statement: Statement) -> bool:
        """Whether it calls into a library that may read what it is given; builtins do not."""
        meanings = (
            m for chain in statement.calls for m in self._program.meaning(source, words_of(chain))
        )
        return any(
            self._is_foreign(m)
            or (
                m.kind == "library" and not m.path.startswith(("builtins", "pytest", "typing.Type"))
            )
            for m in meanings
        )


def _base_consults(base: str, name: str, plain_method: bool) -> bool:
    last = base.rpartition(".")[2]
    is_plain_base = last in _PLAIN_BASES and base.startswith(("abc.", "typing", "builtins."))
    if is_plain_base or (last.endswith("TestCase") and name.startswith("test")):
        return False
    if plain_method and (last == "NamedTuple" or base.startswith("enum.")):  # they take fields only
        return name.startswith("_") or any(hasattr(kind, name) for kind in (tuple, str, int))
    if base.partition(".")[0] in ("builtins", "collections", "typing"):
        known = getattr(builtins, last, None) or getattr(collections.abc, last, None)
        return known is None or hasattr(known, name)
    return True
