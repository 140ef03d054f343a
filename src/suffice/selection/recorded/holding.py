"""Who could hold a thing: by naming it, and by the ways to come by it that name nothing."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from suffice.recording.bits import from_members
from suffice.recording.ingest import LOOKUP
from suffice.recording.model import Unit
from suffice.selection.recorded.causes import Cause
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.kin import Class
from suffice.selection.recorded.module import PASSED, Meaning, Source, Use, words_of
from suffice.selection.recorded.program import stem
from suffice.selection.recorded.reach import Reach, enclosing_classes
from suffice.source.facts import SELF, TEXT, Statement

Place = tuple[Source, int]
_ByPattern = dict[str, list[Place]]


class Lookups:
    """The executed statements that compute a name, or go through a namespace."""

    def __init__(self, ground: Ground) -> None:
        self._ground, self._program = ground, ground.program
        self._modules: dict[str, tuple[_ByPattern, _ByPattern]] = {}

    @cached_property
    def _all(self) -> list[tuple[Source, int, str, tuple[Meaning, ...], str]]:
        return [
            (source, at, receiver, self._program.meaning(source, words_of(receiver)), pattern)
            for source in self._program.having(LOOKUP)
            for at, statement in enumerate(source.statements)
            if statement.lookups and source.executed(at)
            for receiver, pattern in map(str.split, statement.lookups)
        ]

    @cached_property
    def of_subclasses(self) -> list[Use]:
        word = "__subclasses__"
        return [use for source in self._program.having(word) for use in source.uses(word)]

    def of_member(self, place: Class, name: str) -> Iterator[Place]:
        family = self._ground.kin.family(place)
        for source, at, receiver, meanings, pattern in self._all:
            if not fnmatchcase(name, pattern):
                continue
            if receiver in (SELF, "."):
                may = bool(enclosing_classes(source, at) & family)
            else:
                may = any(
                    m.kind in ("unknown", "value") or m.rest or (m.path, m.at) in family
                    for m in meanings
                )
            if may:
                yield source, at

    def of_global(self, path: str, name: str) -> tuple[list[Place], list[Place]]:
        """The statements that may find the name in that module, and in whatever they are given."""
        if path not in self._modules:
            self._modules[path] = self._in_module(path)
        sure, unsure = (
            [at for pattern, places in group.items() if fnmatchcase(name, pattern) for at in places]
            for group in self._modules[path]
        )
        return sure, unsure

    def _in_module(self, path: str) -> tuple[_ByPattern, _ByPattern]:
        whole = (u for u in self._program.module_uses(path) if u.role == PASSED and u.is_whole)
        sure = {"*": [(u.source, u.at) for u in whole if not u.source.statements[u.at].lookups]}
        sure["*"] += self._patches(stem(path))
        unsure: _ByPattern = {}
        module = Meaning("module", path)
        for source, at, receiver, meanings, pattern in self._all:
            if source.path == path if receiver == "." else module in meanings:
                sure.setdefault(pattern, []).append((source, at))
            elif receiver not in (SELF, ".") and any(
                meaning.kind in ("unknown", "value") for meaning in meanings
            ):
                group = sure if self._ground.may_find(path, source, at) else unsure
                group.setdefault(pattern, []).append((source, at))
        return sure, unsure

    def _patches(self, module: str) -> Iterator[Place]:
        """Patches whose target is the module's name and a computed rest."""
        for source in self._program.having(module):
            for use in source.uses(module):
                is_prefix = use.words[0] == TEXT and use.words[use.place + 1 :] == ("",)
                if is_prefix and any("patch" in call for call in source.statements[use.at].calls):
                    yield source, use.at


class Holding(Reach):
    """A loose reach. With `by_hints`, a class holds the types of its fields."""

    def __init__(self, ground: Ground, lookups: Lookups, by_hints: bool = False) -> None:
        super().__init__(ground)
        self._lookups, self._by_hints = lookups, by_hints

    def name(self, cause: Cause, path: str, name: str, state: str) -> None:
        super().name(cause, path, name, state)
        if path in self.recording.test_files:
            if name == "pytestmark":
                self.hit(cause, from_members(self.recording.tests_in(path)))
            return
        sure, unsure = self._lookups.of_global(path, name)
        for place in sure:
            self.touch(cause, *place)
        if holders := self.program.holders(path):
            for source, at in unsure:
                self.hit(cause, source.units(at) & holders)

    def member(self, cause: Cause, place: Class, name: str, state: str) -> None:
        super().member(cause, place, name, state)
        if name == "pytestmark":
            self.later(self.whole, cause, place)

    def produce(
        self, cause: Cause, source: Source, statement: Statement, scope: int | None, imported: bool
    ) -> None:
        super().produce(cause, source, statement, scope, imported)
        if statement.kind == "class" and statement.bases:
            self.later(self.subclassed, cause)

    def subclassed(self, cause: Cause) -> None:
        for use in self._lookups.of_subclasses:
            self.mention(cause, use, "")

    def unit(self, cause: Cause, index: int) -> None:
        super().unit(cause, index)
        if self.recording.units[index].kind == "session":  # a hook may leave it on the config
            self.hit(cause, self.recording.readers("fixture:pytestconfig", "fixture:request"))

    def wrote(self, cause: Cause, unit: Unit, name: str) -> None:
        if name.startswith("fixture:"):
            self.later(self.state, cause, name)
        else:
            super().wrote(cause, unit, name)

    def hinted(self, cause: Cause, use: Use) -> None:
        super().hinted(cause, use)
        statement = use.source.statements[use.at]
        if self._by_hints and statement.kind != "def" and statement.scope >= 0:
            self.touch(cause, use.source, statement.scope)
