"""What some functions could call, of what some units did run.

A method on an unknown receiver is any method of that name, of a class that the computation can
have met: one that it mentions, or that annotations give for its inputs. Where an input may be
anything, so may the class.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.kin import Class, is_plain
from suffice.selection.recorded.module import Source, last_word, words_of
from suffice.source.facts import GIVEN, IN_FUNCTION, SELF, UNKNOWN, UNTYPED, Statement, function_of

Place = tuple[Source, int]
_Step = Place | str  # a definition or a binding; an attribute's name; or a called variable
_IMPLICIT = re.compile(r"__(post_init|[a-z]+)__")  # the special methods that syntax calls
_ANYTHING = ("Any", "object", "Protocol", "Hashable", "Iterable", "Iterator")


class Calls:
    def __init__(self, ground: Ground) -> None:
        self._kin, self._program = ground.kin, ground.program
        self._chains: dict[tuple[Source, str], set[_Step]] = {}
        self._statements: dict[Place, set[_Step]] = {}
        self._met: dict[Place, tuple[bool, set[Class]]] = {}
        self._definitions: dict[str, list[Place]] = {}
        self._bodies: dict[Place, list[tuple[int, list[Place], set[_Step]]]] = {}

    def direct(self, units: int, statements: list[Place]) -> set[Place]:
        """The statements, and the bodies of the functions that they name outright."""
        steps = set[_Step]().union(*map(self._steps, statements))
        functions = [
            s for s in steps if not isinstance(s, str) and s[0].statements[s[1]].kind == "def"
        ]
        inner = ((s, i) for s, at in functions for i in range(at, s.statements[at].end))
        return {(source, at) for source, at in (*statements, *inner) if source.units(at) & units}

    def charge(self, units: int, functions: set[Place], binders: list[Place]) -> set[Place]:
        found, names = set[Place](), set[str]()
        met = [*map(self._meets, functions)]
        is_open = any(anything for anything, _ in met)
        classes = set[Class]().union(*(known for _, known in met))
        seen: set[_Step] = set()
        following: set[_Step] = {*functions, *binders}
        following.update(made for function in functions for made in self._constructed(function))
        while following := following - seen:
            seen |= following
            steps, following = following, set()
            for step in steps:
                if step == UNKNOWN:
                    following.update(p for p in self._passed_around if p[0].runners(p[1]) & units)
                elif isinstance(step, str):
                    names.add(step)
                else:
                    following |= self._follow(step, units, found, classes)
            following.update(
                (source, at)
                for name in names
                for source, at in self.definitions(name)
                if is_open or (source.path, source.statements[at].scope) in classes
            )
        return found

    def _constructed(self, function: Place) -> list[Place]:
        """The classes whose instance a method makes as `cls()`, or as part of its construction."""
        source, at = function
        method = source.statements[at]
        if method.scope < 0 or source.statements[method.scope].kind != "class":
            return []
        calls = {chain for each in source.statements[at : method.end] for chain in each.calls}
        if SELF not in calls and method.binds[0] not in ("__new__", "__call__"):
            return []
        heirs = self._kin.descendants((source.path, method.scope))
        return [(self._program.source(path), start) for path, start in heirs]

    def _meets(self, function: Place) -> tuple[bool, set[Class]]:
        """Whether its inputs may be anything, and the classes that they are known to have."""
        if function not in self._met:
            inputs = self._inputs(function)
            self._met[function] = (
                any(self._takes_anything(place, place == function) for place in inputs),
                {kin for place in inputs for kin in self._classes_of(place)},
            )
        return self._met[function]

    def _follow(
        self, place: Place, units: int, found: set[Place], classes: set[Class]
    ) -> set[_Step]:
        source, at = place
        kind, following = source.statements[at].kind, set[_Step]()
        if kind == "class":
            classes |= (lineage := self._kin.lineage((source.path, at))[0])
            return {method for each in lineage for method in self._special_methods(each)}
        if kind != "def":
            found.update([place] if source.units(at) & units else ())  # a lambda in it ran
            return self._steps(place)
        for runners, places, steps in self._body(place) if source.runners(at) & units else ():
            if runners & units:
                found.update(places)
                following |= steps
        return following | self._given(place, units) if GIVEN in following else following

    def _special_methods(self, place: Class) -> list[Place]:
        source = self._program.source(place[0])
        special = (ats for name, ats in source.definitions.items() if _IMPLICIT.fullmatch(name))
        return [
            (source, at) for ats in special for at in ats if source.statements[at].scope == place[1]
        ]

    def _inputs(self, function: Place) -> list[Place]:
        """A function, and for a method its class with the statements that say what it holds."""
        source, at = function
        scope, found = source.statements[at].scope, [function]
        if scope >= 0 and source.statements[scope].kind == "class":
            for path, start in self._kin.family((source.path, scope)):
                owner = self._program.source(path)
                body = enumerate(owner.statements[start : owner.statements[start].end], start)
                found += [
                    (owner, i)
                    for i, s in body
                    if i == start
                    or (s.scope == start and (s.kind != "def" or "__init__" in s.binds))
                ]
        return found

    def _takes_anything(self, place: Place, is_entry: bool) -> bool:
        """A class's loosely typed field is data; the function's own parameter may be called on."""
        source, statement = place[0], place[0].statements[place[1]]
        meanings = (
            m for chain in statement.hinted for m in self._program.meaning(source, words_of(chain))
        )
        return bool(statement.flags & UNTYPED) or any(
            m.kind == "unknown"
            or (is_entry and last_word(m.path) in _ANYTHING)
            or (m.kind == "value" and any("TypeVar" in call for call in m.binder[1].calls))
            or (m.kind == "class" and any("Protocol" in base for base in m.binder[1].bases))
            for m in meanings
        )

    def _classes_of(self, place: Place, depth: int = 3) -> set[Class]:
        """The classes that a statement is or names in annotations, with those of their fields."""
        source, statement = place[0], place[0].statements[place[1]]
        found = self._kin.family((source.path, place[1])) if statement.kind == "class" else set()
        chains = statement.hinted + (statement.mentions if statement.kind == "assign" else ())
        for meaning in (m for c in chains for m in self._program.meaning(source, words_of(c))):
            if meaning.source and meaning.kind != "def" and depth:
                found |= self._classes_of((meaning.source, meaning.at), depth - 1)
        return found

    def _body(self, function: Place) -> list[tuple[int, list[Place], set[_Step]]]:
        """Its statements and what they mention, grouped by who ran them; first its decorators."""
        if function not in self._bodies:
            source, start = function
            groups: dict[int, tuple[list[Place], set[_Step]]] = {-1: ([], self._steps(function))}
            for at in range(start, source.statements[start].end):
                if units := source.units(at):
                    places, steps = groups.setdefault(units, ([], set()))
                    places.append((source, at))
                    steps |= self._steps((source, at))
            self._bodies[function] = [(units, *group) for units, group in groups.items()]
        return self._bodies[function]

    @cached_property
    def _passed_around(self) -> list[Place]:
        """The functions and lambdas that can be called through a variable."""
        sources = list(map(self._program.source, self._program.modules))
        passed = {last_word(c) for source in sources for s in source.statements for c in s.values}

        def is_passed(source: Source, at: int) -> bool:
            s = source.statements[at]
            if s.kind != "def":
                return not s.flags & IN_FUNCTION and bool(source.units(at))
            if any(last_word(route).endswith("property") for route in s.decorators):
                return False
            is_named = s.binds[0] in passed or s.flags & IN_FUNCTION or not is_plain(s)
            return bool(is_named) and not s.binds[0].startswith("test")

        return [(s, at) for s in sources for at in range(len(s.statements)) if is_passed(s, at)]

    def _given(self, function: Place, units: int) -> set[_Step]:
        """It calls a parameter: whatever its callers mention there, or define."""
        found: set[_Step] = set()
        for source, at in self.callers(function, units):
            found |= self._steps((source, at))
            outer = function_of(source.facts, at)
            inner = range(outer + 1, source.statements[outer].end) if outer >= 0 else ()
            found.update((source, each) for each in inner if source.statements[each].kind == "def")
        return found

    def definitions(self, name: str) -> list[Place]:
        """The methods of that name which have run."""
        if name not in self._definitions:
            sources = self._program.having(name) if name.isidentifier() else ()
            places = ((source, at) for source in sources for at in source.definitions.get(name, ()))
            self._definitions[name] = [
                (s, at) for s, at in places if s.statements[at].scope >= 0 and s.runners(at)
            ]
        return self._definitions[name]

    def callers(self, function: Place, units: int) -> list[Place]:
        """Of an inner function, also those of the outer one, whose parameters it can see."""
        home, at = function
        name, outer = home.statements[at].binds[0], function_of(home.facts, at)
        if outer < 0:
            uses = (use for source in self._program.having(name) for use in source.uses(name))
            return [(use.source, use.at) for use in uses if use.source.units(use.at) & units]
        around = range(outer + 1, home.statements[outer].end)
        own = [(home, each) for each in around if home.units(each) & units]
        return own + self.callers((home, outer), units)

    def _steps(self, place: Place) -> set[_Step]:
        if place not in self._statements:
            source, statement = place[0], place[0].statements[place[1]]
            found: set[_Step] = {UNKNOWN} if self._calls_variable(source, statement) else set()
            for chain in statement.mentions:
                if (source, chain) not in self._chains:
                    self._chains[source, chain] = set(self._chain(source, chain))
                found |= self._chains[source, chain]
            self._statements[place] = found
        return self._statements[place]

    def _calls_variable(self, source: Source, statement: Statement) -> bool:
        names = (c for c in statement.calls if "." not in c and c not in (SELF, GIVEN))
        meanings = (self._program.meaning(source, (name,)) for name in names)
        return any({meaning.kind for meaning in each} == {"unknown"} for each in meanings)

    def _chain(self, source: Source, chain: str) -> Iterator[_Step]:
        words = words_of(chain)
        yield from [GIVEN] * (chain == GIVEN)
        for meaning in self._program.meaning(source, words):
            attributes = words[1:] if meaning.kind == "unknown" else meaning.rest
            yield from (name for name in attributes if name not in ("__init__", "__new__"))
            if meaning.source:
                yield meaning.source, meaning.at
