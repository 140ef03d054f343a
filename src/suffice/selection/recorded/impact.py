"""The reach that selects: it adds pytest's rules, and widens where a change has no bound."""

import builtins
from functools import reduce
from operator import or_

from suffice.recording.bits import from_members, members, unpack
from suffice.recording.model import PROCESS, Unit
from suffice.selection.recorded.causes import Cause, describe
from suffice.selection.recorded.conventions import FOR_ALL_TESTS, Conventions
from suffice.selection.recorded.effects import is_inert, library_effect
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.handed import Handed
from suffice.selection.recorded.kin import Class, is_plain
from suffice.selection.recorded.module import Source, Use, last_word, words_of
from suffice.selection.recorded.program import stem
from suffice.selection.recorded.reach import Reach
from suffice.selection.recorded.subtle import Subtle
from suffice.selection.recorded.traits import DOC, EFFECT, HINTS
from suffice.source.facts import (
    EVALUATES_HINTS,
    IN_FUNCTION,
    TEXT,
    Statement,
    imported_module,
)

FEW_WRITERS = 8
"""State that more tests than this change is a tally or a cache, on whose exact content they
cannot all rely: its writers do not select each other."""


class Impact(Reach):
    def __init__(self, ground: Ground) -> None:
        super().__init__(ground)
        self._open = ground.recording.alive
        self.everything: Cause | None = None
        self.collect: set[str] = set()  # test files to collect; "" only starts pytest
        self.reloaded: dict[str, Cause] = {}  # modules that must be shown to import still
        self.gone: set[tuple[str, str]] = set()  # globals that are no longer bound
        self.rebound: dict[str, Cause] = {}  # the names of the globals and members that changed
        self.subtle, self.pytest = Subtle(self), Conventions(self)
        self._handed = Handed(ground)
        self._entered: set[str] = set()  # modules that a selected unit is sure to import

    def is_done(self) -> bool:
        return self.everything is not None

    def widen(self, cause: Cause) -> None:
        self.everything = self.everything or cause

    def settle(self) -> "Impact":
        while True:
            super().settle()
            if self.is_done() or not (self.subtle.answer() or self._find_witnesses()):
                return self

    def unrecorded(self, cause: Cause, units: int) -> None:
        """Such a test runs, but nothing is known to have changed that it could pass on."""
        if tests := units & self.recording.of_kind("test") & ~self.units:
            self.units |= tests
            self.blame.append((tests, cause))
        self.hit(cause, units)

    def unit(self, cause: Cause, index: int) -> None:
        unit = self.recording.units[index]
        if unit.kind == "session":
            self.widen(
                cause.then("that runs outside every test, in a hook or at start-up", "session")
            )
        elif unit.kind == "collect":
            self.collect.add(unit.path)
        elif unit.kind == "import":
            self.later(self.reload, cause, unit.path)
            if self.recording.readers(EFFECT) >> index & 1:
                self.widen(
                    cause.then(f"importing {unit.path} changes a library's state", "import-effect")
                )
        super().unit(cause, index)

    def wrote(self, cause: Cause, unit: Unit, name: str) -> None:
        if name == PROCESS:
            self.widen(
                cause.then("that changes a library's state for later tests", "library-state")
            )
        elif unit.kind == "import" or (unit.kind == "store" and unit.place >= 0):
            super().wrote(cause, unit, name)
        elif unit.kind == "store":
            self.hit(
                cause.then(f"that goes into {describe(name)}, which the test reads", "cache"),
                self.subtle.observers(name),
            )
        elif all(
            name != each for each, _, _ in unit.left
        ):  # a value with a digest is checked once the test has run
            who = unit.id.partition(" ")[0] or unit.path
            self.later(
                self.left,
                cause.then(f"{who} leaves {describe(name)} changed", "shared-state"),
                name,
            )

    def state(self, cause: Cause, name: str, rebound: bool = False) -> None:
        is_busy = len(self.recording.writers.get(name, ())) > FEW_WRITERS
        if is_busy and not rebound and name in self.recording.head.tallies:
            self.left(cause, name)
        else:
            super().state(cause, name, rebound)

    def left(self, cause: Cause, name: str) -> None:
        """A test or fixture leaves shared state for those that come after it."""
        writers = self.recording.writers.get(name, [])
        routine, users = writers if len(writers) > FEW_WRITERS else [], self.recording.head.users
        spared = reduce(or_, (unpack(users.get(w, [])) for w in routine), from_members(routine))
        self.hit(cause.then("the test reads it"), self.subtle.observers(name, ~spared))

    def left_in_fixtures(self, units: int) -> set[str]:
        """The shared fixtures' values that those tests, and few others, change."""
        return {
            name
            for index in members(units & self.ground.passes_on & self.recording.of_kind("test"))
            for name in self.recording.units[index].writes
            if name.startswith("fixture:") and len(self.recording.writers[name]) <= FEW_WRITERS
        }

    def touch(self, cause: Cause, source: Source, at: int) -> None:
        if source.units(at) & self.recording.of_kind("test"):
            self._entered.add(source.path)
        super().touch(cause, source, at)

    def produce(
        self, cause: Cause, source: Source, statement: Statement, scope: int | None, imported: bool
    ) -> None:
        self._handed.runs(source, statement)
        super().produce(cause, source, statement, scope, imported)
        self.reloaded.setdefault(source.path, cause)
        if imported and not is_inert(statement):
            self.later(self.reload, cause, source.path)
        if imported and (route := library_effect(self.program, source, statement)):
            self.widen(
                cause.then(f"`{route}` can change a library's state at import", "import-effect")
            )
        if (
            imported
            and statement.kind == "call"
            and last_word(statement.stores[-1] if statement.stores else "").endswith("skip")
        ):
            self.later(self.broken, cause, source.path)
        if statement.kind == "class" and statement.bases:
            self.later(self.subclassed, cause)
            if source is not self.program.source(source.path) or self._goes(source, statement):
                self._declared(cause, source, statement)
        if any("fixture" in route for route in statement.decorators + statement.calls):
            self.pytest.fixture(cause, source, statement, scope)
        if scope is not None and scope >= 0 and self.ground.kin.signs_up(source, statement):
            self.later(self.whole, cause.then("it adds itself to its class"), (source.path, scope))

    def _goes(self, source: Source, statement: Statement) -> bool:
        places = source.bindings.get((statement.scope, statement.binds[0]), ())
        return any((source, at) in self.ground.removed for at in places)

    def _declared(self, cause: Cause, source: Source, statement: Statement) -> None:
        """A base that a library made for us, such as `db.Model`, keeps a book of its heirs."""
        for words in map(words_of, statement.bases):
            for meaning in self.program.meaning(source, words):
                if meaning.kind == "value" and self.ground.kin.is_foreign(source, words):
                    for name in (f"{meaning.path}:{each}" for each in meaning.binder[1].binds):
                        self.later(self.state, cause.then(f"that goes into {describe(name)}"), name)

    def subclassed(self, cause: Cause) -> None:
        for use in self.subtle.lookups.of_subclasses:
            self.mention(cause, use, "")

    def reload(self, cause: Cause, path: str) -> None:
        """Importing the module may now do something else, so whoever imported it does so again."""
        for index in members(self.recording.readers(f"load:{path}")):
            self._witness(cause, path, index)

    def _witness(self, cause: Cause, path: str, index: int) -> None:
        unit = self.recording.units[index]
        self._entered.add(path)
        if unit.kind == "collect":
            self.collect.add(unit.path)
        else:
            self.hit(cause.then(f"the test is the one that imports {path}", "import"), 1 << index)

    def _find_witnesses(self) -> bool:
        """Where only names changed, one import of the module answers for all."""
        waiting = sorted(self.reloaded.keys() - self._entered)
        for path in waiting:
            self._entered.add(path)
            units = self.recording.readers(f"load:{path}") or self.recording.readers(
                f"script:{path}"
            )
            cheapest = units & self.units or units & self.recording.of_kind("collect") or units
            for index in members(cheapest)[:1]:
                self._witness(self.reloaded[path], path, index)
        return bool(waiting)

    def broken(self, cause: Cause, path: str) -> None:
        """The module may not import at all, or may be another one."""
        cause = cause.then(f"{path} may not import as it did", "broken-import")
        recording = self.recording
        if path in recording.head.layout.plugins:
            self.widen(cause)
        if path in recording.test_files:
            self.collect.add(path)
            self.hit(cause, from_members(recording.tests_in(path)))
        self.later(self.reload, cause, path)
        self.hit(cause, recording.readers(f"script:{path}"))
        self.importers(cause, self.program.names_of(path), cascade=True)

    def importers(self, cause: Cause, names: set[str], cascade: bool, by_text: bool = True) -> None:
        """Whatever imports a module of one of these names gets something else."""
        recording, words = (
            self.recording,
            {name.replace("/", ".").rpartition(".")[2] for name in names},
        )
        below = tuple(f"{name}." for name in names)
        for kind in ("import", "handed"):
            found = [
                f"{kind}:{name}" for name in recording.keys(kind) if f"{name}.".startswith(below)
            ]
            self.hit(cause, recording.readers(*found, *(f"name:{word}" for word in words)))
        for source, at in self.program.importers(names):
            if source.executed(at) and (source, at) not in self.ground.removed:
                statement = source.statements[at]
                step = cause.then(f"{self.ground.where(source, at)} imports it")
                self.touch(step, source, at)
                caught = statement.parent >= 0 and source.statements[statement.parent].kind == "try"
                if cascade and not caught and not statement.flags & IN_FUNCTION:
                    self.later(self.broken, step, source.path)
        for word in words if by_text else ():
            for use in (u for source in self.program.having(word) for u in source.uses(word)):
                if use.words[0] == TEXT:
                    self.mention(cause, use, "")

    def name(self, cause: Cause, path: str, name: str, state: str) -> None:
        super().name(cause, path, name, state)
        self.rebound.setdefault(name, cause)
        if state:
            self._registered(cause, path, name)
        else:
            self.pytest.name(cause, path, name)
        names = self.program.names_of(path)
        if self._handed.is_used(path, name):
            text = f"a library imports {path}, and may use `{name}`"
            self.widen(cause.then(text, "read-by-library"))
        if name == "__path__":
            self.importers(cause, names, cascade=False)
        for missing in self._unbound(path) if name == "__getattr__" else ():
            self.later(self.name, cause, path, missing, "")
        self.subtle.computed_global(cause, path, name)

    def _registered(self, cause: Cause, path: str, name: str) -> None:
        """A definition that is changed in place is also wherever its decorators have put it."""
        source, recording = self.program.source(path), self.recording
        for at in source.bindings.get((-1, name), ()):
            unit = recording.index.get(("import", path, at))
            if unit is not None and source.statements[at].decorators:
                for holder in recording.units[unit].writes:
                    self.later(self.state, cause.then(f"that is in {describe(holder)}"), holder)

    def _unbound(self, path: str) -> list[str]:
        """The names that are asked of a module, or used in it, and that it does not bind."""
        program = self.program
        asked = {use.words[use.place + 1] for use in program.module_uses(path) if not use.is_whole}
        for source, at in program.importers(program.names_of(path)):
            imported = source.statements[at].imported
            if path in program.resolve(imported_module(source.path, imported)):
                asked.add(imported.partition(":")[2])
        source, bound = program.source(path), program.source(path).bindings
        own = {chain.partition(".")[0] for each in source.statements for chain in each.mentions}
        asked.update(name for name in own if name.isidentifier() and not hasattr(builtins, name))
        return sorted(
            n
            for n in asked
            if n and (-1, n) not in bound and not program.submodule(path, n) and n != stem(path)
        )

    def imported(self, cause: Cause, use: Use, state: str) -> None:
        super().imported(cause, use, state)
        source, alias = use.source, use.words[0]
        if state or not source.executed(use.at) or (source, use.at) in self.ground.removed:
            return
        self.later(self.reexported, cause, source.path, alias)
        taken = source.statements[use.at].imported.partition(":")[2]
        if any(name == (alias if taken == "*" else taken) for _, name in self.gone):
            self.touch(
                cause.then(f"{self.ground.where(source, use.at)} imports it"), source, use.at
            )

    def reexported(self, cause: Cause, path: str, name: str) -> None:
        if self.pytest.reads(path):
            self.pytest.name(cause, path, name)
        else:
            self.later(self.name, cause, path, name, "")

    def member(self, cause: Cause, place: Class, name: str, state: str) -> None:
        super().member(cause, place, name, state)
        self.rebound.setdefault(name, cause)
        source, kin = self.program.source(place[0]), self.ground.kin
        if name.startswith("__") and not name.endswith("__"):  # as it is spelled from outside
            owner = source.statements[place[1]].binds[0].lstrip("_")
            super().member(cause, place, f"_{owner}{name}", state)
        binders = [source.statements[at] for at in source.bindings.get((place[1], name), ())]
        binders += self.ground.added.get((place, name), ())
        plain_method = bool(binders) and all(map(is_plain, binders))
        is_abstract = any("abstract" in route for each in binders for route in each.decorators)
        if not state and any(each.kind != "def" for each in binders):
            for path, at in sorted(kin.family(place)):
                home = self.program.source(path)
                self._declared(cause, home, home.statements[at])
        for use in kin.unprovided(place, name):
            self.maybe(cause, place, use, state)
        for each in () if state else sorted(kin.descendants(place)):
            self._inner_class(cause, each)
            files = {each[0]} & self.recording.test_files
            if name.startswith(("test", *FOR_ALL_TESTS)):
                files.update(self.pytest.tests_of(each))
            for path in sorted(files):
                self.pytest.tests_named(cause, path, name)
            is_test_class = bool(files)
            if is_test_class and name.startswith("test") and not kin.is_built(each, True):
                continue
            is_for_all = is_test_class and name.startswith(FOR_ALL_TESTS)
            if is_for_all or is_abstract or kin.is_consulted(each, name, plain_method):
                self.later(self.whole, cause.then(f"`{name}` can matter without being named"), each)
                self.subtle.reshaped(cause, each)
        if not (name.startswith("test") and plain_method):
            hidden = plain_method and name.startswith("_") and not name.endswith("_")
            self.subtle.computed_member(cause, place, name, by_libraries=not (hidden or state))

    def _inner_class(self, cause: Cause, place: Class) -> None:
        """What builds a class may read one inside it, such as `Meta`, by any means."""
        statement = self.program.source(place[0]).statements[place[1]]
        outer = place[0], statement.scope
        if statement.scope >= 0 and self.is_built_from_hints(outer):
            self.later(self.member, cause, outer, statement.binds[0], "")

    def maybe_global(self, cause: Cause, holders: int, use: Use, state: str) -> None:
        self.subtle.if_holding(cause, holders, use, state)

    def maybe(self, cause: Cause, place: Class, use: Use, state: str) -> None:
        self.subtle.if_holding(cause, place, use, state)
        self.pytest.attribute(cause, place, use)

    def hinted(self, cause: Cause, use: Use) -> None:
        source, statement = use.source, use.source.statements[use.at]
        if source.executed(use.at) and (source, use.at) not in self.ground.removed:
            cause = cause.then(f"{self.ground.where(source, use.at)} names it in an annotation")
            self.later(self.annotated, cause, source, use.at)
            if statement.flags & EVALUATES_HINTS and any(
                name == use.words[use.place] for _, name in self.gone
            ):
                self.hit(cause, source.units(use.at))
                self.reloaded.setdefault(source.path, cause)

    def annotated(self, cause: Cause, source: Source, at: int) -> None:
        statement = source.statements[at]
        if statement.kind in ("def", "class"):
            self.subtle.described(cause, source, at, HINTS)
        else:
            self.fields(cause, (source.path, statement.scope))

    def fields(self, cause: Cause, place: Class) -> None:
        """The annotations in a module's or a class's body are others."""
        if place[1] < 0:
            self.later(self.name, cause, place[0], "__annotations__", "")
        elif self.is_built_from_hints(place):
            self.later(self.whole, cause, place)
        else:
            self.subtle.described(cause, self.program.source(place[0]), place[1], HINTS)

    def documented(self, cause: Cause, source: Source, at: int) -> None:
        if source.path in self.recording.test_files:  # its doctests
            self.collect.add(source.path)
            name = source.statements[at].binds[0] if at >= 0 else stem(source.path)
            self.hit(cause, self.ground.tests_by_name(source.path).get(f".{name}", 0))
        if at < 0:
            self.later(self.name, cause, source.path, "__doc__", "")
        else:
            self.subtle.described(cause, source, at, DOC)
