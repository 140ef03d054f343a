"""How a change spreads: from statements and names to units, and from units to what they made.

Each step is queued with its cause, so the first chain to arrive at a unit is a short one. A
*loose* reach answers "who could hold this?" for the rules in `subtle`: it follows names and
users in the same way, and never widens to everything.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from suffice.recording.bits import from_members, members, unpack
from suffice.recording.model import LOADS, PROCESS, SCRIPTS, Unit
from suffice.selection.recorded.causes import Cause, describe, through
from suffice.selection.recorded.effects import (
    binds_computed_names,
    is_inert,
    is_main_guard,
    only_stores,
    own_stores,
)
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.kin import Class, is_dunder
from suffice.selection.recorded.module import HINTED, IMPORTED, Source, Use, words_of
from suffice.selection.recorded.program import is_third_party
from suffice.source.facts import (
    IN_FUNCTION,
    SELF,
    TYPING_ONLY,
    Statement,
    qualified_name,
)


class Reach:
    def __init__(self, ground: Ground, after_imports: bool = False) -> None:
        """With `after_imports`, only names spread: what imports have run cannot be affected."""
        self._passing = ground.passes_on & ~(
            ground.recording.of_kind("import") | ground.recording.of_kind("store")
            if after_imports
            else 0
        )
        self.ground, self.program, self.recording = ground, ground.program, ground.recording
        self.units, self._open = 0, ground.recording.alive & ~ground.process
        self.blame: list[tuple[int, Cause]] = []
        self.stirred: dict[tuple[Source, int], Cause] = {}  # statements that run at import
        self._queue: deque[tuple[Callable[..., None], tuple[Any, ...], Cause]] = deque()
        self._seen: set[tuple[Any, ...]] = set()

    def later(self, step: Callable[..., None], cause: Cause, *args: Any) -> None:
        if (key := (step.__name__, *args)) not in self._seen:
            self._seen.add(key)
            self._queue.append((step, args, cause))

    def settle(self) -> "Reach":
        while self._queue and not self.is_done():
            step, args, cause = self._queue.popleft()
            step(cause, *args)
        return self

    def is_done(self) -> bool:
        return False

    def hit(self, cause: Cause, units: int) -> None:
        if new := units & self._open & ~self.units:
            self.units |= new
            self.blame.append((new, cause))
            for index in members(new & self._passing):
                self.later(self.unit, cause, index)

    def unit(self, cause: Cause, index: int) -> None:
        unit = self.recording.units[index]
        if unit.kind == "import" and unit.place >= 0:
            source = self.program.source(unit.path)
            cause = cause.then(
                f"{self.ground.where(source, unit.place)} runs that at import", "import-time"
            )
            self.later(self.stir, cause, source, unit.place)
        elif unit.kind == "collect" and unit.path:
            cause = cause.then(f"that runs while {unit.path} is collected", "collection")
            self.hit(cause, from_members(self.recording.tests_in(unit.path)))
        if users := self.recording.head.users.get(index):
            self.hit(cause.then(through(unit)), unpack(users))
        for name in unit.writes:
            self.wrote(cause, unit, name)

    def wrote(self, cause: Cause, unit: Unit, name: str) -> None:
        if unit.kind in ("import", "store") and name != PROCESS:
            self.later(
                self.state, cause.then(f"that goes into {describe(name)}", "shared-state"), name
            )

    def state(self, cause: Cause, name: str, rebound: bool = False) -> None:
        """A shared object, a file or a variable holds something else."""
        recording = self.recording
        kind, _, rest = name.partition(":")
        if kind == "fixture":
            unit = recording.index.get(("fixture", rest, 0))
            self.hit(cause, unpack(recording.head.users.get(unit, [])) if unit is not None else 0)
        elif kind in ("file", "env", "library"):
            around = (f"exists:{rest}", f"dir:{rest.rpartition('/')[0]}") if kind == "file" else ()
            self.hit(cause, recording.readers(name, *around))
        elif kind in self.program.modules and "." in rest:
            owner, _, member = rest.rpartition(".")
            for place in self.ground.class_named(kind, owner):
                self.later(self.member, cause, place, member, "" if rebound else name)
        elif kind in self.program.modules:
            self.later(self.name, cause, kind, rest, "" if rebound else name)

    def touch(self, cause: Cause, source: Source, at: int) -> None:
        """A statement may now do something else."""
        self.hit(cause, source.units(at) & ~self.ground.process)
        if not source.statements[at].flags & IN_FUNCTION and source.executed(at):
            self.later(self.stir, cause, source, at)

    def stir(self, cause: Cause, source: Source, at: int) -> None:
        """The same for one that runs at import: all that it binds and changes is affected."""
        self.stirred[source, at] = cause
        statement = source.statements[at]
        self.hit(cause, source.runners(at) & ~self.ground.process)
        if not is_inert(statement) and statement.kind != "import":
            self.hit(cause, source.units(at, SCRIPTS))
        imported = bool(source.units(at, LOADS))
        if (unit := self.recording.index.get(("import", source.path, at))) is not None:
            self.hit(cause, 1 << unit)
        self.produce(cause, source, statement, statement.scope, imported)
        if statement.kind not in ("def", "class") and not is_main_guard(statement):
            for inner in range(at + 1, statement.end):
                if source.statements[inner].parent == at:
                    step = self.stir if source.executed(inner) else self.wake
                    self.later(step, cause, source, inner)
        parent = source.statements[statement.parent] if statement.parent >= 0 else None
        if parent and parent.kind in ("try", "trystar") and statement.block == "body":
            self.later(self.stir, cause, source, statement.parent)  # it may now raise, or no longer

    def wake(self, cause: Cause, source: Source, at: int) -> None:
        """A branch that was not taken at import may be taken now."""
        if source.units(source.statements[at].parent, LOADS):
            self.arrive(cause, source, at, source.statements[at].scope)

    def arrive(
        self, cause: Cause, source: Source, at: int, scope: int, imported: bool = True
    ) -> None:
        """Statements that no record covers come to run at import, in that recorded scope."""
        own, inner = source.statements[at].scope, at
        while inner < source.statements[at].end:
            each = source.statements[inner]
            if not each.flags & TYPING_ONLY:
                self.produce(cause, source, each, scope if each.scope == own else None, imported)
            inner = each.end if each.kind == "def" or is_main_guard(each) else inner + 1

    def produce(
        self, cause: Cause, source: Source, statement: Statement, scope: int | None, imported: bool
    ) -> None:
        if statement.flags & TYPING_ONLY:
            return
        for name in statement.binds if scope is not None else ():
            self.bind(cause, source, statement, scope or 0, name)
        for store in own_stores(self.program, source, statement) if imported else ():
            name = f"{store.path}:{store.name}{'.' if store.member else ''}{store.member}"
            step = cause.then(f"that changes {describe(name)}", "import-time")
            self.later(self.state, step, name, store.rebinds)
        if binds_computed_names(statement):
            self.later(self.name, cause, source.path, "__getattr__", "")
        for chain in statement.mentions if imported and statement.calls else ():
            for meaning in self.program.meaning(source, words_of(chain)):
                bound = meaning.binder[1].binds if meaning.source else ()
                is_ours = meaning.kind == "class" and meaning.source is self.program.source(
                    meaning.path
                )
                if (
                    is_ours
                    and statement.kind == "call"
                    and chain in statement.values
                    and not meaning.rest
                ):
                    self.later(
                        self.whole, cause.then("that is handed a class"), (meaning.path, meaning.at)
                    )
                for name in (f"{meaning.path}:{each}" for each in bound):
                    if name in self.recording.writers:
                        self.later(self.state, cause.then(f"that is handed {describe(name)}"), name)

    def bind(
        self, cause: Cause, source: Source, statement: Statement, scope: int, name: str
    ) -> None:
        if name == "*" or statement.imported.startswith("__future__"):
            return
        if scope < 0:
            self.later(self.name, cause, source.path, name, "")
        else:
            self.later(self.member, cause, (source.path, scope), name, "")

    def name(self, cause: Cause, path: str, name: str, state: str) -> None:
        """A global is bound differently; with `state`, its object has been changed in place."""
        self._unseen(cause, name)
        self.hit(cause, 0 if state else self.ground.tests_by_name(path).get(name, 0))
        for use in self.program.global_uses(path, name):
            if use.role == IMPORTED:
                self.imported(cause, use, state)
            elif use.role == HINTED:
                self.hinted(cause, use)
            elif not use.unsure or self.ground.may_find(path, use.source, use.at):
                self.mention(cause, use, state)
            elif holders := self.program.holders(path):
                self.maybe_global(cause, holders, use, state)

    def maybe_global(self, cause: Cause, holders: int, use: Use, state: str) -> None:
        self.mention(cause, use, state)

    def _unseen(self, cause: Cause, name: str) -> None:
        if units := self.recording.readers(f"name:{name}"):
            self.hit(
                cause.then(f"a doctest, a template or other generated code uses `{name}`"), units
            )

    def mention(self, cause: Cause, use: Use, state: str) -> None:
        source, at = use.source, use.at
        if source.executed(at) and not (state and only_stores(use)):
            text = f"{self.ground.where(source, at)} uses `{use.words[use.place]}`"
            self.touch(cause := cause.then(text), source, at)
            self.hit(cause, 0 if state else source.units(at) & self.ground.process)

    def imported(self, cause: Cause, use: Use, state: str) -> None:
        """An import of the name; what is done with it afterwards is a use of its own."""
        statement = use.source.statements[use.at]
        self._unseen(cause, use.words[0])
        if statement.scope >= 0 and not statement.flags & IN_FUNCTION:
            self.later(self.member, cause, (use.source.path, statement.scope), use.words[0], state)

    def hinted(self, cause: Cause, use: Use) -> None:
        """An annotation names it. A class that is built from its annotations can then hold it."""
        statement = use.source.statements[use.at]
        if (
            statement.kind != "def"
            and statement.scope >= 0
            and self.is_built_from_hints((use.source.path, statement.scope))
        ):
            self.touch(
                cause.then(f"{self.ground.where(use.source, use.at)} has it as a field's type"),
                use.source,
                statement.scope,
            )

    def is_built_from_hints(self, place: Class) -> bool:
        kin, source = self.ground.kin, self.program.source(place[0])
        if source.statements[place[1]].kind != "class":
            return False
        theirs = {base for each in kin.descendants(place) for base in kin.lineage(each)[1]}
        decorated = any(
            kin.is_foreign(source, words_of(r)) for r in source.statements[place[1]].decorators
        )
        return decorated or any(base == "?" or is_third_party(base) for base in theirs)

    def member(self, cause: Cause, place: Class, name: str, state: str) -> None:
        """The same for an attribute of a class."""
        self._unseen(cause, name)
        if not state and self.is_declaration(place, name):
            self.later(self.whole, cause.then(f"`{name}` can matter without being named"), place)
        source = self.program.source(place[0])
        for at in source.bindings.get((place[1], name), ()) if state and is_dunder(name) else ():
            self.hit(cause, source.runners(at) & ~self.ground.process)  # nothing names it
        for use, certain in self.member_uses(place, name):
            if use.role == HINTED:
                self.hinted(cause, use)
            elif certain:
                self.mention(cause, use, state)
            else:
                self.maybe(cause, place, use, state)

    def is_declaration(self, place: Class, name: str) -> bool:
        """Whether it is a value or an inner class, for a library or a metaclass to work from."""
        source = self.program.source(place[0])
        kinds = {source.statements[at].kind for at in source.bindings.get((place[1], name), ())}
        return bool(kinds - {"def"}) and self.is_built_from_hints(place)

    def member_uses(self, place: Class, name: str) -> list[tuple[Use, bool]]:
        """The mentions that can be of this class's member, and whether the receiver says so."""
        found, family, heirs = [], self.ground.kin.family(place), self.ground.kin.descendants(place)
        for use in (
            use for source in self.program.having(name) for use in source.uses(name) if use.place
        ):
            if use.words[0] == SELF and use.place == 1:
                if around := enclosing_classes(use.source, use.at) & family:
                    found.append((use, bool(around & heirs)))
                continue
            receivers = self.program.receivers(use)
            certain = any(m.kind == "class" and (m.path, m.at) in heirs for m in receivers)
            if certain or any(m.kind == "unknown" for m in receivers):
                found.append((use, certain))
        return found

    def maybe(self, cause: Cause, place: Class, use: Use, state: str) -> None:
        self.mention(cause, use, state)

    def whole(self, cause: Cause, place: Class) -> None:
        """Any use of the class, or of an instance, may go differently."""
        source = self.program.source(place[0])
        text = f"that changes the class `{qualified_name(source.facts, place[1])}` as a whole"
        if (source, place[1]) not in self.stirred:
            self.touch(cause.then(text, "changed-class"), source, place[1])


def enclosing_classes(source: Source, at: int) -> set[Class]:
    found = set()
    while (at := source.statements[at].scope) >= 0:
        if source.statements[at].kind == "class":
            found.add((source.path, at))
    return found
