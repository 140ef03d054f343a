"""What some functions could call, of what some units did run."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from suffice.selection.recorded.kin import is_dunder, is_plain
from suffice.selection.recorded.program import Source, last_word, words_of
from suffice.selection.recorded.reach import Ground
from suffice.source.facts import GIVEN, IN_FUNCTION, SELF, UNKNOWN, function_of

Place = tuple[Source, int]
_Step = Place | str  # a definition or a binding; an attribute's name; or a called variable


class Calls:
    def __init__(self, ground: Ground) -> None:
        self._ground, self._program = ground, ground.program
        self._chains: dict[tuple[Source, str], set[_Step]] = {}
        self._statements: dict[Place, set[_Step]] = {}
        self._definitions: dict[str, list[Place]] = {}
        self._bodies: dict[Place, list[tuple[int, list[Place], set[_Step]]]] = {}

    def charge(
        self, units: int, functions: Iterable[Place], statements: list[Place], by_name: bool = True
    ) -> set[Place]:
        """Without `by_name`, a method on an unknown receiver is not followed."""
        found = {(source, at) for source, at in statements if source.units(at) & units}
        seen: set[_Step] = {*functions}.union(*map(self._steps, statements))
        pending = list(seen)
        while pending:
            step = pending.pop()
            following: set[_Step] = set()
            if step == UNKNOWN and by_name:
                following.update((s, at) for s, at in self._passed_around if s.runners(at) & units)
            elif isinstance(step, str):
                following.update(self.definitions(step) if by_name else ())
            elif step[0].statements[step[1]].kind != "def":
                following = self._steps(step)
                found.update([step] if step[0].units(step[1]) & units else ())  # a lambda in it ran
            elif step[0].runners(step[1]) & units:
                for runners, places, steps in self._body(step):
                    if runners & units:
                        found.update(places)
                        following |= steps
                if GIVEN in following and by_name:
                    following |= self._given(step, units)
            pending += following - seen
            seen |= following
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
        return [
            (source, at)
            for source in sources
            for at, s in enumerate(source.statements)
            if (
                (s.binds[0] in passed or s.flags & IN_FUNCTION or not is_plain(s))
                and not s.binds[0].startswith("test")
                if s.kind == "def"
                else not s.flags & IN_FUNCTION and source.units(at)
            )
        ]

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
        if name not in self._definitions:
            sources = self._program.having(name) if name.isidentifier() else ()
            places = (
                (s, at)
                for s in sources
                for at in s.definitions.get(name, ())
                if s.statements[at].scope >= 0
            )
            self._definitions[name] = [(source, at) for source, at in places if source.runners(at)]
        return self._definitions[name]

    def callers(self, function: Place, units: int) -> list[Place]:
        name = function[0].statements[function[1]].binds[0]
        uses = (use for source in self._program.having(name) for use in source.uses(name))
        return [(use.source, use.at) for use in uses if use.source.units(use.at) & units]

    def _steps(self, place: Place) -> set[_Step]:
        if place not in self._statements:
            source, found = place[0], set[_Step]()
            statement = source.statements[place[1]]
            if any(self._is_variable(source, chain) for chain in statement.calls):
                found.add(UNKNOWN)
            for chain in statement.mentions:
                if (source, chain) not in self._chains:
                    self._chains[source, chain] = set(self._chain(source, chain))
                found |= self._chains[source, chain]
            self._statements[place] = found
        return self._statements[place]

    def _is_variable(self, source: Source, callee: str) -> bool:
        words = words_of(callee)
        return (
            len(words) == 1
            and callee not in (SELF, GIVEN)
            and any(m.kind == "unknown" for m in self._program.meaning(source, words))
        )

    def _chain(self, source: Source, chain: str) -> Iterator[_Step]:
        words = words_of(chain)
        yield from [GIVEN] * (chain == GIVEN)
        for meaning in self._program.meaning(source, words):
            attributes = words[1:] if meaning.kind == "unknown" else meaning.rest
            yield from (name for name in attributes if name not in ("__init__", "__new__"))
            if meaning.kind == "class":
                for path, at in self._ground.kin.lineage((meaning.path, meaning.at))[0]:
                    owner = self._program.source(path)
                    special = (ats for name, ats in owner.definitions.items() if is_dunder(name))
                    yield from (
                        (owner, i)
                        for ats in special
                        for i in ats
                        if owner.statements[i].scope == at
                    )
            elif meaning.at >= 0:
                yield self._program.source(meaning.path), meaning.at
