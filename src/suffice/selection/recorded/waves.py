"""A run checks its own work: what did the new code do that the old record could not tell?"""

from collections import Counter
from collections.abc import Collection

from suffice.recording.bits import from_members, members, unpack
from suffice.recording.model import PROCESS, RUNS, Recording, Unit
from suffice.selection.recorded.causes import Cause, describe
from suffice.selection.recorded.choice import FAILED
from suffice.selection.recorded.effects import library_effect
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.impact import FEW_WRITERS, Impact
from suffice.selection.recorded.order import may_follow
from suffice.selection.recorded.program import Program
from suffice.selection.recorded.traits import EFFECT, LEAVES, PATCHES
from suffice.source.facts import IN_FUNCTION

_RULE = "later-wave"


def _is_first(recording: Recording, test: int, others: int) -> bool:
    return all(may_follow(recording, other, test) for other in members(others & ~(1 << test)))


class Surprises:
    """`before` has the changed units stale or gone, and `after` has the `fresh` run too."""

    def __init__(
        self,
        before: Recording,
        fresh: Recording,
        after: Recording,
        edited: Collection[str],
    ) -> None:
        self._before, self._after, self._edited = before, after, edited
        self._is_red = any(unit.outcome in FAILED for unit in fresh.units)  # and may stop short
        self._fresh = set(fresh.head.modules)
        self.impact = Impact(Ground(Program(after)))
        self.ran = from_members(after.index[u.key] for u in fresh.units if u.key in after.index)
        self.writers: set[str] = set()  # tests that must run again, ahead of their readers
        self._changers = Counter(n for unit in before.units for n in {n for n, _, _ in unit.left})
        self._changed = 0  # the tests that are new, or that a change had reached
        for index in members(self.ran):
            self._unit(index)
        self._spoils()
        self._first_users()
        self._strays()
        for unit in before.units:
            for name in {n for n, _, _ in unit.left} if unit.key not in after.index else ():
                self.impact.left(
                    Cause(_RULE, f"{unit.id}, which changed {describe(name)}, is gone"), name
                )
        for path in after.head.modules:
            was, now = before.head.modules.get(path), fresh.head.modules.get(path)
            fails_anew = bool(now and now.fails and not (was and was.fails))
            self._module(path, fails_anew and path in edited)
        if ("store", PROCESS, 0) in fresh.index:
            self._library_stores(fresh)
        self.impact.settle()

    def _unit(self, index: int) -> None:
        impact, unit, known = (
            self.impact,
            self._after.units[index],
            self._before.index.get(self._after.units[index].key),
        )
        old = None if known is None else self._before.units[known]
        is_clean = old and not old.stale
        if unit.kind == "store" or (
            is_clean and not (unit.kind == "import" and unit.path in self._edited)
        ):
            return  # nothing that it depends on has changed
        self._changed |= (unit.kind == "test") << index
        who = (
            f"importing {unit.path}"
            if unit.kind == "import"
            else unit.id.partition(" ")[0] or "a hook"
        )
        for name in self._differing(old, unit):
            cause = Cause(_RULE, f"{who} now leaves something else in {describe(name)}")
            if unit.kind != "import":
                impact.left(cause, name)
                if unit.kind == "test" and impact.subtle.observers(name, ~self.ran & impact.units):
                    self.writers.add(unit.id)
            elif unit.path in self._before.head.modules or not name.startswith(f"{unit.path}:"):
                impact.later(impact.state, cause, name)
        if unit.kind == "fixture" and self._after.readers(PATCHES) >> index & 1:
            self._bystanders(index)
        had_effect = known is not None and self._before.readers(EFFECT) >> known & 1
        has_effect = self._after.readers(EFFECT if unit.kind == "import" else LEAVES) >> index & 1
        if has_effect and not had_effect and (unit.kind == "import" or old):
            impact.widen(Cause(_RULE, f"{who} now changes a library's state"))

    def _bystanders(self, fixture: int) -> None:
        """A shared fixture's patches hold until its scope ends, also for tests that do not ask."""
        after, id = self._after, self._after.units[fixture].id
        tests = after.of_kind("test")
        users = members(unpack(after.head.users.get(fixture, [])) & tests & self.ran)
        node = id.rpartition(" ")[2].removeprefix(".")
        within = (at for at in members(tests & ~self.ran) if after.units[at].id.startswith(node))
        if later := [at for at in within if users and may_follow(after, at, users[0])]:
            text = f"the test runs under the patches of `{id.partition(' ')[0]}`"
            self.impact.unrecorded(Cause(_RULE, text), from_members(later))
            self.writers.add(after.units[users[0]].id)

    def _now(self, units: int) -> int:
        """Units of the earlier recording that are still there, in the later one's numbers."""
        keys = (self._before.units[index].key for index in members(units))
        return from_members(self._after.index[key] for key in keys if key in self._after.index)

    def _spoils(self) -> None:
        """A test now fills a cache or imports a module under a patch, or no longer does."""
        before, after = self._before, self._after
        for key in sorted({*before.keys("spoils"), *after.keys("spoils")}):
            was, now = self._now(before.readers(f"spoils:{key}")), after.readers(f"spoils:{key}")
            if spoilers := (was ^ now) & self._changed:
                patch, _, name = key.partition(" ")
                text = f"a test makes {describe(name)} with `{patch.partition(':')[2]}` patched"
                self._together(text, spoilers, name, ~after.readers(patch))

    def _first_users(self) -> None:
        """What a shared fixture leaves is there from its first user on, and that is another."""
        before, after = self._before, self._after
        for index in members(after.of_kind("fixture")):
            unit = after.units[index]
            if not unit.writes or (known := before.index.get(unit.key)) is None:
                continue
            old = unpack(before.head.users.get(known, [])) & before.of_kind("test")
            now = unpack(after.head.users.get(index, [])) & after.of_kind("test")
            was = self._now(old)
            moved = (was ^ now) & self._changed
            gone = (test for test in members(old) if before.units[test].key not in after.index)
            if any(_is_first(after, test, was & now) for test in members(moved)) or any(
                _is_first(before, test, old) for test in gone
            ):
                text = f"another test is the first to set up `{unit.id.partition(' ')[0]}`"
                for name in unit.writes:
                    self._together(text, moved, name, ~(was & now))

    def _strays(self) -> None:
        """A suite that lives with one such test is taken to put up with more."""
        for what in self._after.keys("strays"):
            key = f"strays:{what}"
            if self._after.readers(key) & self._changed and not self._before.readers(key):
                self.impact.widen(Cause(_RULE, f"a test now leaves {what}"))

    def _together(self, text: str, writers: int, name: str, among: int) -> None:
        """The readers of a name run with those tests, and so in a full run's order."""
        tests = self._after.of_kind("test")
        readers = self.impact.subtle.observers(name, among) & tests
        if readers & ~self.ran:
            self.impact.unrecorded(Cause(_RULE, text), readers & ~self.ran)
            again = members((writers | readers) & self.ran)
            self.writers.update(self._after.units[index].id for index in again)

    def _differing(self, old: Unit | None, unit: Unit) -> list[str]:
        """The names in which it leaves other values than it did.

        With other tests before it, a unit finds more or less to do: to fill something that a
        library keeps, or to add to a table that many add to. That alone is no news.
        """
        was, now = (
            {(n, place): value for n, place, value in u.left} if u else {} for u in (old, unit)
        )
        wrote, found = set(old.writes if old else ()), set[str]()
        for name in {n for n, _ in was.keys() | now.keys()}.union(wrote, unit.writes):
            before, after = (
                {p: v for (n, p), v in side.items() if n == name} for side in (was, now)
            )
            is_routine = old and len(self._before.writers.get(name, ())) > FEW_WRITERS
            if not is_routine and (name in wrote or name in unit.writes):
                differs = before != after or (name in wrote) != (name in unit.writes)
            else:
                is_alone = self._changers[name] <= 1 or name in self._after.head.tallies
                places = (place for place in before.keys() & after.keys() if place or is_alone)
                differs = any(before[place] != after[place] for place in places)
            found.update([name] if differs else ())
        return sorted(found)

    def _module(self, path: str, failed: bool) -> None:
        impact = self.impact
        was, now = (recording.readers(f"load:{path}") for recording in (self._before, self._after))
        if failed:
            impact.later(impact.broken, Cause("broken-import", f"importing {path} failed"), path)
        elif was and not now and (self._after.head.modules[path].loud or not self._is_red):
            cause = Cause(_RULE, f"{path} is no longer imported where it was")
            impact.importers(cause, impact.program.names_of(path), cascade=True, by_text=False)
        elif now and not was and self._after.head.modules[path].loud:
            source, cause = impact.program.source(path), Cause(_RULE, f"{path} is now imported")
            for at, statement in enumerate(source.statements):
                if source.executed(at) and not statement.flags & IN_FUNCTION:
                    impact.produce(cause, source, statement, None, True)

    def unfilled(self) -> None:
        """Where a line behind a cache has lost the unit that ran it, a reader may run it now."""
        after, before = self._after, self._before
        stores, others = after.of_kind("store"), before.alive & ~before.of_kind("store")
        for path in (self._fresh & before.head.modules.keys()) - after.test_files if stores else ():
            trace, lost = after.trace(path), 0
            sets = [unpack(packed) & after.alive for packed in trace.sets]
            if any(units and not units & ~stores for units in sets):
                old = before.trace(path)
                for at, index in enumerate(trace.tables[RUNS][: len(old.tables[RUNS])]):
                    if not sets[index] & ~stores and old.units(RUNS, at) & others:
                        lost |= sets[index]
            for name in (after.units[index].id for index in members(lost)):
                cause = Cause(_RULE, f"it may now be the one to fill {describe(name)}")
                readers = self.impact.subtle.observers(name) & after.of_kind("test")
                self.impact.unrecorded(cause, readers)

    def _library_stores(self, fresh: Recording) -> None:
        """A statement that leaves a library changed, and that no unit had executed."""
        program, earlier = self.impact.program, Program(self._before)
        for source in map(program.source, fresh.head.modules):
            for at, statement in enumerate(source.statements):
                if statement.stores and source.units(at) & self.impact.ground.process:
                    is_old = source.path in earlier.modules and earlier.source(
                        source.path
                    ).executed(at)
                    if not is_old and (route := library_effect(program, source, statement)):
                        text = (
                            f"{source.path}:{statement.first}: `{route}` changes a library's state"
                        )
                        self.impact.widen(Cause(_RULE, text))
