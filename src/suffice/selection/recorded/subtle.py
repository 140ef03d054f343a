"""Changes that only some code can notice.

A new member matters to a computed lookup, a docstring to code that reads docstrings, a new
parameter to a test that expects a TypeError. Each such rule asks one question: of the units that
could *hold* the changed thing, which did something that could notice? A loose reach answers the
first half, and is run only while the second half leaves someone unselected.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

from suffice.recording.bits import from_members, members
from suffice.recording.model import SCRIPTS
from suffice.selection.recorded.causes import Cause, describe
from suffice.selection.recorded.effects import only_stores
from suffice.selection.recorded.holding import Holding, Lookups, Place
from suffice.selection.recorded.kin import Class, is_dunder, is_plain
from suffice.selection.recorded.module import (
    CALLED,
    HINTED,
    IMPORTED,
    PASSED,
    Source,
    Use,
    last_word,
    words_of,
)
from suffice.selection.recorded.program import is_third_party
from suffice.selection.recorded.reach import Reach
from suffice.selection.recorded.traits import DOC, FOREIGN, HANDS_OVER, HINTS, SIGNATURE
from suffice.source.facts import IN_FUNCTION, LAZY, SELF, TEXT, qualified_name

if TYPE_CHECKING:
    from suffice.selection.recorded.impact import Impact

_NOTICES = {
    DOC: ("the test reads docstrings", "docstring"),
    HINTS: ("the test reads annotations", "annotation"),
    SIGNATURE: ("the test expects errors, or inspects functions", "signature"),
}


class _Question(NamedTuple):
    held: Any  # a class, or the units that have made something
    cause: Cause
    units: int  # those that could notice
    notices: Callable[[Place], bool]  # the same of a statement that runs at import
    by_hints: bool = False


class Subtle:
    def __init__(self, impact: "Impact") -> None:
        self._impact, self._ground = impact, impact.ground
        self._program, self._recording = impact.program, impact.recording
        self._questions: list[_Question] = []
        self._seeds: dict[str, dict[Place, Cause]] = {}  # by trait
        self._holders: dict[Any, Reach] = {}
        self._observers: dict[str, int] = {}
        self._reshaped: dict[Class, Cause] = {}
        self.lookups = Lookups(impact.ground)

    def observers(self, name: str, among: int = -1) -> int:
        """The units that can see what a piece of shared state holds once the imports are over."""
        if name not in self._observers:
            reach = Reach(self._ground, after_imports=True)
            reach.state(Cause("", ""), name)
            self._observers[name] = reach.settle().units & ~self._recording.of_kind("import")
        found, (path, _, qualified) = self._observers[name] & among, name.partition(":")
        if path in self._program.modules and "." in qualified:  # only this class's attribute
            owners = self._ground.class_named(path, qualified.rpartition(".")[0])
            if found & ~reduce(or_, map(self._surely_holding, owners), 0):
                found &= reduce(or_, (self._holding(owner).units for owner in owners), 0)
        return found

    def answer(self) -> bool:
        """Settle the open questions; whether there were any."""
        impact = self._impact
        questions, seeds, self._questions, self._seeds = self._questions, self._seeds, [], {}
        reshaped, self._reshaped = self._reshaped, {}
        for held, cause, noticing, notices, by_hints in questions:
            units = self._through_caches(noticing)
            impact.hit(cause, units & self._surely_holding(held))
            if units & self._recording.alive & ~impact.units or notices is not _never:
                holders = self._holding(held, by_hints)
                impact.hit(cause, units & holders.units)
                for place in filter(notices, list(holders.stirred)):
                    impact.touch(cause, *place)
        for trait, places in seeds.items():
            self._answer_trait(trait, places)
        for kind, cause in reshaped.items() if impact.left_in_fixtures(impact.units) else ():
            for name in sorted(impact.left_in_fixtures(self._holding(kind).units)):
                impact.later(impact.left, cause.then(f"one may be left in {describe(name)}"), name)
        return bool(questions or seeds or reshaped)

    def reshaped(self, cause: Cause, place: Class) -> None:
        """Its instances behave differently, which no digest of one that a test leaves can show."""
        self._reshaped.setdefault(place, cause)

    def _through_caches(self, units: int) -> int:
        """What a cached computation can notice, so can the units that get its result."""
        stores, seen = self._recording.of_kind("store") & ~self._ground.process, 0
        while new := units & stores & ~seen:
            seen |= new
            for index in members(new):
                units |= self.observers(self._recording.units[index].id)
        return units

    def _surely_holding(self, held: Any) -> int:
        found = held if isinstance(held, int) else self._program.source(held[0]).runners(held[1])
        return found & ~self._ground.process

    def _holding(self, held: Any, by_hints: bool = False) -> Reach:
        """Who could hold a class or its instances, or what some units have made."""
        if (key := (held, by_hints)) not in self._holders:
            reach = self._holders[key] = Holding(self._ground, self.lookups, by_hints)
            if isinstance(held, int):
                reach.hit(Cause("", ""), held)
            else:
                reach.touch(Cause("", ""), self._program.source(held[0]), held[1])
                reach.hit(Cause("", ""), self._surely_holding(held))
            reach.settle()
        return self._holders[key]

    def _ask(self, held: Any, cause: Cause, places: list[Place], units: int = 0) -> None:
        at_import = set()
        for source, at in places:
            units |= source.units(at) | source.units(at, SCRIPTS)
            if not source.statements[at].flags & IN_FUNCTION and source.executed(at):
                at_import.add((source, at))
        if units or at_import:
            self._questions.append(
                _Question(held, cause, units, at_import.__contains__ if at_import else _never)
            )

    def _noticing(self, trait: str) -> int:
        found = self._recording.readers(trait)
        if trait == SIGNATURE:
            units = enumerate(self._recording.units)
            found |= from_members(index for index, unit in units if unit.outcome == "xfailed")
        return found

    def _has(self, trait: str) -> Callable[[Place], bool]:
        return lambda place: (
            trait in self._ground.traits.of(place[0], place[0].statements[place[1]])
        )

    def _answer_trait(self, trait: str, places: dict[Place, Cause]) -> None:
        noticing = self._through_caches(self._noticing(trait))
        reach = Holding(self._ground, self.lookups, by_hints=trait == HINTS)
        if not noticing and not self._recording.readers(f"{trait}:at-import"):
            return
        for place, cause in places.items():
            reach.touch(cause, *place)
        for units, cause in reach.settle().blame:
            self._impact.hit(cause.then(*_NOTICES[trait]), units & noticing)
        for place in filter(self._has(trait), list(reach.stirred)):
            self._impact.touch(reach.stirred[place].then(*_NOTICES[trait]), *place)

    def if_holding(self, cause: Cause, held: Class | int, use: Use, state: str) -> None:
        """A mention of the name as an attribute, of an object that may be another."""
        if use.source.executed(use.at) and not (state and only_stores(use)):
            text = f"{self._ground.where(use.source, use.at)} uses `.{use.words[use.place]}`"
            units = 0
            if use.words[0] == TEXT and not use.source.statements[use.at].flags & IN_FUNCTION:
                units = self._holding((use.source.path, use.at)).units  # a format, or a getter
            self._ask(held, cause.then(text, "changed-member"), [(use.source, use.at)], units)

    def computed_member(self, cause: Cause, place: Class, name: str, by_libraries: bool) -> None:
        for source, at in self.lookups.of_member(place, name):
            text = (
                f"{self._ground.where(source, at)} looks up a computed name, which may be `{name}`"
            )
            self._ask(place, cause.then(text, "computed-lookup"), [(source, at)])
        if by_libraries:
            cause = cause.then(f"a library that the test uses may read `{name}`", "read-by-library")
            self._ask(place, cause, [], self._recording.readers(FOREIGN))
            for each in self._ground.kin.descendants(place):
                for use in self._uses(self._program.source(each[0]), each[1], PASSED):
                    if self._ground.kin.calls_library(use.source, use.source.statements[use.at]):
                        self._impact.mention(cause, use, "")

    def computed_global(self, cause: Cause, path: str, name: str) -> None:
        sure, unsure = self.lookups.of_global(path, name)
        for source, at in sure:
            text = (
                f"{self._ground.where(source, at)} takes the module whole, or computes a name in it"
            )
            self._impact.touch(cause.then(text, "computed-lookup"), source, at)
        cause = cause.then(f"{path} is imported by a computed name", "computed-lookup")
        for kind, passing in (("import", self._recording.readers(FOREIGN)), ("handed", 0)):
            keys = [f"{kind}:{module}" for module in self._program.names_of(path)]
            if importing := self._recording.readers(*keys):
                self._ask(importing, cause, unsure, passing)

    def _uses(self, source: Source, at: int, *roles: int) -> list[Use]:
        """The mentions of a definition in those roles, and of its special attributes."""
        statement = source.statements[at]
        if statement.flags & IN_FUNCTION:
            return []
        if statement.scope < 0:
            found_ = self._program.global_uses(source.path, statement.binds[0])
            uses = [use for use in found_ if not use.unsure or self._program.holders(source.path)]
        else:
            found = self._impact.member_uses((source.path, statement.scope), statement.binds[0])
            is_property = any("property" in r or r.endswith("etter") for r in statement.decorators)
            uses = [
                use
                for use, certain in found
                if not (is_property and use.is_whole) or (certain and use.words[0] != SELF)
            ]
        return [
            use
            for use in uses
            if use.role not in (IMPORTED, HINTED)
            and (use.role in roles if use.is_whole else is_dunder(use.words[-1]))
        ]

    def described(self, cause: Cause, source: Source, at: int, trait: str) -> None:
        """A definition has another docstring, other annotations, or other parameters."""
        impact, statement, kin = self._impact, source.statements[at], self._ground.kin
        if trait != DOC:
            key = f"inspect:{source.path}:{qualified_name(source.facts, at)}"
            impact.hit(
                cause.then("the test inspects its signature", "signature"),
                self._recording.readers(key),
            )
        makers = statement.decorators + statement.bases
        if any(kin.is_foreign(source, words_of(r)) or last_word(r) == "register" for r in makers):
            impact.touch(cause.then("a library is handed it", "read-by-library"), source, at)
            return
        places = [(use.source, use.at) for use in self._uses(source, at, PASSED)]
        if statement.flags & IN_FUNCTION or (statement.decorators and not is_plain(statement)):
            places.append((source, at))
        self._hand_over(cause, places)
        if trait == SIGNATURE:
            places += [(use.source, use.at) for use in self._uses(source, at, CALLED)]
        if statement.kind == "class":
            noticed = cause.then(*_NOTICES[trait])
            foreign = self._recording.readers(FOREIGN) if trait == HINTS else 0
            units = self._noticing(trait) | foreign
            self._questions.append(
                _Question((source.path, at), noticed, units, self._has(trait), trait == HINTS)
            )
        elif statement.scope >= 0 and source.statements[statement.scope].kind == "class":
            self._described_member(cause, source, at, trait)
        elif statement.scope < 0:
            places += self.lookups.of_global(source.path, statement.binds[0])[0]
        for place in places:
            self._seeds.setdefault(trait, {}).setdefault(place, cause)

    def _hand_over(self, cause: Cause, places: list[Place]) -> None:
        """Those who take the definition as a value may pass it to a library, which reads it."""
        foreign = self._recording.readers(FOREIGN)
        cause = cause.then("a library may be handed it", "read-by-library")
        for source, at in (
            places if foreign or self._recording.readers(f"{FOREIGN}:at-import") else ()
        ):
            unit = self._recording.index.get(("import", source.path, at))
            units = 0 if unit is None else 1 << unit
            if source.path in self._recording.test_files or self._ground.is_near(
                HANDS_OVER, source, at
            ):
                units |= source.units(at)
            self._impact.hit(cause, foreign & units)
            if source.executed(at) and self._has(HANDS_OVER)((source, at)):
                self._impact.touch(cause, source, at)

    def _described_member(self, cause: Cause, source: Source, at: int, trait: str) -> None:
        statement = source.statements[at]
        place, name = (source.path, statement.scope), statement.binds[0]
        noticed, noticing = cause.then(*_NOTICES[trait]), self._noticing(trait)
        looking = 0
        for where, index in self.lookups.of_member(place, name):
            looking |= where.units(index)
        by_class = is_dunder(name) and trait != DOC
        self._ask(place, noticed, [], noticing if by_class else noticing & looking)
        if trait == HINTS:
            self._hinted_member(cause, source, at)
        bases = self._ground.kin.lineage(place)[1] - {"?"}
        shown = trait == DOC and not statement.decorators and not name.startswith(("_", "test"))
        if shown and any(is_third_party(base) or base.startswith("cmd.") for base in bases):
            self._impact.later(
                self._impact.whole, cause.then("its class is a library's to read"), place
            )

    def _hinted_member(self, cause: Cause, source: Source, at: int) -> None:
        """What is given a class may check its methods' annotations, or build it by them."""
        kin, scope = self._ground.kin, source.statements[at].scope
        if kin.is_built((source.path, scope), plain_method=True):
            decorators = source.statements[scope].decorators
            is_foreign = any(kin.is_foreign(source, words_of(route)) for route in decorators)
            self._impact.hit(
                cause.then("what builds its class may read them"),
                source.runners(at) & (-1 if is_foreign else self._noticing(HINTS)),
            )
        if source.statements[at].binds == ("__init__",):
            uses = self._uses(source, scope, PASSED)
            self._hand_over(cause, [(use.source, use.at) for use in uses])

    def resigned(self, cause: Cause, source: Source, at: int, lazy: bool) -> None:
        """Calls that never entered the body: they raised, or made a generator and dropped it."""
        self.described(cause, source, at, SIGNATURE)
        statement = source.statements[at]
        for use in self._uses(source, at, CALLED, PASSED) if lazy or statement.flags & LAZY else ():
            if statement.scope < 0:
                self._impact.mention(cause, use, "")
            else:
                self.if_holding(cause, (source.path, statement.scope), use, "")


def _never(place: Place) -> bool:
    return False
