"""Making sense of the shared state that a run changed, once, as it is recorded.

The probe says which unit left which object changed. There are three ways to do that.

- *Filling a cache* hides a computation from later tests. The cache becomes a unit of its own, a
  store, charged with what the filling function could call and the filler did run. It outlives the
  filler's record, so the computation stays tied to every test that reads the cache.
- *Setting state* makes one test depend on another. The name goes into the unit's `writes`.
- A library may change an object by itself, as it is used. Nothing in the source shows how.

For the last two a test keeps a digest of what it `left`. When it runs again and leaves something
else, the readers follow in a later wave.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from msgspec.structs import replace

from suffice.recording.bits import from_members, members, pack
from suffice.recording.ingest import Observed
from suffice.recording.model import LOADS, PROCESS, RUNS, Blobs, Recording, Unit
from suffice.selection.recorded.calls import Calls, Place
from suffice.selection.recorded.effects import library_effect, own_stores
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.kept import kept_results
from suffice.selection.recorded.libraries import library_settings, library_stores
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
from suffice.selection.recorded.program import Program, is_third_party
from suffice.selection.recorded.spoiled import note_spoils
from suffice.selection.recorded.traits import EFFECT, FOREIGN
from suffice.source.facts import (
    CHANGING,
    GUARDED,
    IN_FUNCTION,
    RETURNS,
    SELF,
    TAKES,
    UNKNOWN,
    function_of,
    qualified_name,
)

_NOT_MODULES = ("file", "env", "fixture", "library")
CACHE = "<cache>"  # the probe's labels: one of functools' caches, before its function's name
REBOUND = "<rebound>"  # a name that has come to have another object


def complete(seen: Observed, blobs: Blobs) -> Recording:
    """The run's recording, with its stores, its writes and its traits."""
    head, reads = seen.head, seen.reads
    ground = Ground(Program(Recording(head, blobs)))
    program, calls, importing = ground.program, Calls(ground), ground.recording.of_kind("import")
    settings = library_settings(seen, ground, calls)
    charged, fillers = _sort_writes(seen, ground, calls)
    note_spoils(seen, ground, charged, fillers)
    charged |= settings
    fillers |= dict.fromkeys([*settings, PROCESS], ~importing)
    loud = {
        unit.path
        for unit in head.units
        if unit.kind == "import"
        and any(not name.startswith(f"{unit.path}:") for name in unit.writes)
    }
    for path in head.modules:
        source = program.source(path)
        for trait, units in ground.traits.by_units(source).items():
            reads[trait] |= units
        charged[PROCESS] |= library_stores(ground, calls, source, reads)
        loud.update([path] if _is_loud(program, source) else [])
    for path in loud.union(head.units[index].path for index in members(reads[EFFECT] & importing)):
        head.modules[path] = replace(head.modules[path], loud=True)
    handed, users = {key[7:] for key in reads if key.startswith("handed:")}, {}
    for name, function, makers, borrowers in kept_results(
        ground, handed, reads[FOREIGN], seen.processes
    ):
        charged[name] = calls.charge(makers, {function}, [])
        fillers[name], users[name] = makers, pack(borrowers)
    _add_stores(seen, ground, blobs, charged, fillers)
    stores = enumerate(head.units) if users else ()
    head.users |= {index: users[unit.id] for index, unit in stores if unit.id in users}
    early = _before_tests(ground.recording, reads) if seen.cached else 0
    for key in seen.cached:  # the library may have kept it for any other unit that uses one
        reads[key] |= reads[FOREIGN] & (-1 if reads[key] & early else ~early)
    head.reads = {key: pack(units) for key, units in reads.items() if units}
    return Recording(head, blobs)


def _before_tests(recording: Recording, reads: dict[str, int]) -> int:
    """The units that are over before any test starts, so that none can leave them anything."""
    starting = recording.of_kind("session") | recording.of_kind("collect")
    importing = members(recording.of_kind("import"))
    return starting | from_members(
        index
        for index in importing
        if not reads.get(f"load:{recording.units[index].path}", -1) & ~starting
    )


def _sort_writes(
    seen: Observed, ground: Ground, calls: Calls
) -> tuple[dict[str, set[Place]], dict[str, int]]:
    """Give the units their writes; return what each cache is charged with, and who filled it."""
    charged, fillers = defaultdict[str, set[Place]](set), defaultdict[str, int](int)
    setters, others = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
    tests, modules, tallies = ground.recording.of_kind("test"), seen.head.modules, set[str]()
    for (name, labels), units in seen.writes.items():
        path, filling = name.partition(":")[0], 0
        setting = units = units & ~_binders(ground, name)
        if (
            not units
            or not (path in modules or path in _NOT_MODULES)
            or _is_alias(ground.program, name, labels)
        ):
            continue
        if path in modules:
            state = _State(ground, calls, name, labels, units)
            filling, setting = state.fillers(), state.setters()
            setting |= units & ~tests & ~filling  # only a test is checked by what it leaves
            charged[name] |= state.charge(calls) if filling else set()
            fillers[name] |= filling
            tallies.update([name] if state.is_tally() else ())
        if cached := _cached(ground.program, labels, units):
            charged[name] |= calls.charge(units, cached, [])
            fillers[name] |= units
        for table, group in ((setters, setting), (others, units & ~filling | setting)):
            for index in members(group):
                table[index].add(name)
    for index, names in others.items():
        left: dict[tuple[str, int], int] = defaultdict(int)
        for name in names if tests >> index & 1 else ():
            for each in seen.values[index].get(name, ()):
                if each.step and (name in tallies or name not in setters[index]):
                    left[name, 0] += each.step
                else:
                    left[name, each.place] += each.whole if name in setters[index] else each.plain
        seen.head.units[index] = replace(
            seen.head.units[index],
            writes=tuple(sorted(setters[index])),
            left=tuple((*key, value) for key, value in sorted(left.items())),
        )
    seen.head.tallies = tuple(sorted(tallies))
    return charged, fillers


def _cached(program: Program, labels: tuple[str, ...], units: int) -> set[Place]:
    """The functions behind those caches of functools', whatever name they go by."""
    names = (label.removeprefix(CACHE) for label in labels if label.startswith(CACHE))
    return {
        (source, at)
        for name in names
        for source in program.having(last_word(name))
        for at in source.definitions.get(last_word(name), ())
        if source.runners(at) & units and qualified_name(source.facts, at) == name
    }


def _binders(ground: Ground, name: str) -> int:
    """The import units of the statements that bind a global, which is no news of them."""
    path, _, word = name.partition(":")
    places = (
        ground.program.source(path).bindings.get((-1, word), ())
        if path in ground.program.modules
        else ()
    )
    units = (ground.recording.index.get(("import", path, at)) for at in places)
    return from_members(unit for unit in units if unit is not None)


def _is_alias(program: Program, name: str, labels: tuple[str, ...]) -> bool:
    """Whether it is another module's, where the same change is seen, or a library's own cache."""
    path, _, word = name.partition(":")
    meanings = program.meaning(program.source(path), (word,)) if path in program.modules else ()
    is_cache = len(labels) == 1 and labels[0].startswith(CACHE)
    known = [m for m in meanings if m.kind != "unknown"]
    return bool(known) and all(
        is_cache if m.kind == "library" else m.at >= 0 and m.path != path and not m.rest
        for m in known
    )


def _add_stores(
    seen: Observed,
    ground: Ground,
    blobs: Blobs,
    charged: dict[str, set[Place]],
    fillers: dict[str, int],
) -> None:
    head, marks = seen.head, defaultdict[str, list[tuple[int, int]]](list)
    for name, places in charged.items():
        if not places:
            continue
        bit, is_cache = 1 << len(head.units), not name.startswith((PROCESS, "library:"))
        at_import = fillers[name] & ground.recording.of_kind("import")
        head.units.append(Unit("store", name, place=0 if at_import else -1, writes=(name,)))
        for source, at in places:
            marks[source.path].append((at, bit))
            site = seen.sites.get(source.path, {}).get(at, {})
            keys = [key for key, units in site.items() if units & fillers[name]]
            keys = [key for key in keys if is_cache or key.startswith(("env:", "file:"))]
            traits = ground.traits.of(source, source.statements[at]) if is_cache else ()
            for key in (*keys, *traits):
                seen.reads[key] |= bit
    for path, rows in marks.items():
        trace = ground.recording.trace(path).expand()
        for at, bit in rows:
            trace.tables[RUNS][at] |= bit
        head.modules[path] = replace(head.modules[path], trace=blobs.put(trace.close()))


def _is_loud(program: Program, source: Source) -> bool:
    """Whether its own statements change a library, or another module, at import."""
    if program.having("__subclasses__") and any(
        meaning.kind == "class" and meaning.path != source.path
        for statement in source.statements
        for base in statement.bases
        for meaning in program.meaning(source, words_of(base))
    ):
        return True
    return any(
        library_effect(program, source, statement)
        or any(store.path != source.path for store in own_stores(program, source, statement))
        for at, statement in enumerate(source.statements)
        if (statement.stores or statement.decorators)
        and not statement.flags & IN_FUNCTION
        and source.units(at, LOADS)
    )


class _State:
    """One shared object, and the statements by which some units may have changed it."""

    def __init__(
        self, ground: Ground, calls: Calls, name: str, labels: tuple[str, ...], units: int
    ) -> None:
        self._ground, self._program, self._units = ground, ground.program, units
        self._labels = labels
        path, _, qualified = name.partition(":")
        owner, _, self._word = qualified.rpartition(".")
        source = self._program.source(path)
        scopes = [at for _, at in ground.class_named(path, owner)] if owner else [-1]
        self._binders = [
            (source, at) for scope in scopes for at in source.bindings.get((scope, self._word), ())
        ]
        uses = self._uses(self._word) if owner else self._program.global_uses(path, self._word)
        self._mentions = [
            u
            for u in uses
            if u.role not in (IMPORTED, HINTED) and not u.unsure and u.source.units(u.at) & units
        ]
        words = {self._word, *(use.words[use.place] for use in self._mentions)}
        self._inner = self._stores(labels)
        self._direct = self._stores(words, on_self=bool(owner or not self._inner))
        self._memos = {
            place
            for place in self._binders
            if place[0].statements[place[1]].kind == "def" and REBOUND not in labels
        }
        self._defaults = {place for place in self._memos if _only_acts(*place)}
        self._memos -= self._defaults
        self._memos |= {self._function(place) for place in self._direct if _fills(*place)}
        self._lazy = {
            self._function(place) for place in self._inner if _fills(*place) or _is_lazy(*place)
        }
        if self._lazy and not any(_may_run_others(self._program, each) for each in self._lazy):
            self._memos -= {*self._binders}  # a decorator's own cache, not one of its results
        self._lazy |= {place for label in labels for place in calls.definitions(label)}

    def _uses(self, word: str) -> list[Use]:
        return [use for source in self._program.having(word) for use in source.uses(word)]

    @staticmethod
    def _function(place: Place) -> Place:
        return place[0], function_of(place[0].facts, place[1])

    def _stores(self, words: Iterable[str], on_self: bool = True) -> list[Place]:
        """An attribute of `self` may only be a global's namesake."""
        return [
            (source, at)
            for word in words
            for source in self._program.having(word)
            for at, route in source.stores.get(word, ())
            if on_self or not route.startswith(SELF)
            if self._explains(source.units(at), route, word)
        ]

    def _explains(self, runners: int, route: str, word: str) -> bool:
        """A call that has no telling verb counts if it left a change for most who made it."""
        verb, ours = last_word(route), (runners & self._units).bit_count()
        if not route.endswith("()"):
            return ours > 0
        return (
            ours > 0
            and verb != word
            and bool(CHANGING.match(verb) or 2 * ours >= runners.bit_count())
        )

    def is_tally(self) -> bool:
        """Whether it is only ever added to, so that its value depends on who came before."""
        stores = [source.statements[at] for source, at in (*self._direct, *self._inner)]
        others = [store for store in stores if store.kind != "augassign"]
        numbering = (s for s in others if self._word in map(last_word, s.values))  # an instance
        return len(others) < len(stores) and others == [*numbering]

    def fillers(self) -> int:
        functions = self._memos | self._lazy
        found = reduce(or_, (source.runners(at) for source, at in functions), 0)
        is_cache = any(label.startswith(CACHE) for label in self._labels) or (
            self._labels and all(map(self._is_lazy_attribute, self._labels))
        )
        return self._units if is_cache else self._units & found

    def _is_lazy_attribute(self, name: str) -> bool:
        sources = self._program.having(name)
        return any(_is_lazy(each, at) for each in sources for at, _ in each.stores.get(name, ()))

    def setters(self) -> int:
        """The units that ran a statement which stores into it, other than to fill it."""
        memoizing = reduce(or_, (source.runners(at) for source, at in self._memos), 0)
        results = self._stores(source.statements[at].binds[0] for source, at in self._memos)
        is_set = REBOUND in self._labels or (self._defaults and not self._labels)
        found = ~self.fillers() if is_set else 0
        for source, at in (*self._direct, *results):
            if not _fills(source, at) and self._function((source, at)) not in self._memos:
                found |= source.units(at)
        for stores in (self._stores([label]) for label in self._labels):
            lazily = (s.units(at) for s, at in stores if self._function((s, at)) in self._lazy)
            explained = reduce(or_, lazily, memoizing)  # its other stores set up new objects
            for source, at in stores:
                if self._function((source, at)) not in self._lazy | self._memos:
                    found |= source.units(at) & ~explained
        for use in () if self._labels else self._mentions:  # a list or dict that a call is given
            if use.role in (PASSED, CALLED) and use.is_whole:
                found |= use.source.units(use.at) & ~memoizing
        return self._units & found

    def charge(self, calls: Calls) -> set[Place]:
        """The statements from which it got its content."""
        binders = [
            b
            for b in self._binders
            if b in self._memos or b[0].statements[b[1]].kind != "def" or not self._lazy
        ]
        return calls.charge(self._units, self._memos or self._lazy, binders)


def _may_run_others(program: Program, function: Place) -> bool:
    """Unless it takes nothing, and calls only the standard library and methods of locals."""
    source, at = function
    calls = (c for each in source.statements[at : source.statements[at].end] for c in each.calls)
    chains = (words_of(call) for call in calls if not call.startswith(f"{UNKNOWN}."))
    meanings = (meaning for chain in chains for meaning in program.meaning(source, chain))
    return bool(source.statements[at].flags & TAKES) or any(
        meaning.kind != "library" or is_third_party(meaning.path) for meaning in meanings
    )


def _only_acts(source: Source, at: int) -> bool:
    """A function that returns nothing, as `__init__`: what its defaults hold is no cache."""
    return not (source.statements[at].flags & RETURNS or source.statements[at].decorators)


def _is_lazy(source: Source, at: int) -> bool:
    """An attribute that a method sets only after testing that very attribute, and then returns."""
    statement, function = source.statements[at], function_of(source.facts, at)
    if function < 0 or not source.statements[function].flags & RETURNS:
        return False
    guards = (s for s in source.statements[function:at] if s.kind == "if")
    is_own = statement.kind == "assign" and statement.flags & GUARDED
    return bool(is_own) and any(set(statement.stores) & set(guard.reads) for guard in guards)


def _fills(source: Source, at: int) -> bool:
    """A store that happens only when needed, in a function that returns what its key decides."""
    statement, function = source.statements[at], function_of(source.facts, at)
    flags = source.statements[function].flags if function >= 0 else 0
    defaults = any(route.endswith("setdefault()") for route in statement.stores)
    keyed = defaults or any(route.endswith("[]") for route in statement.stores)
    return bool(
        flags & RETURNS and (defaults or statement.flags & GUARDED) and (keyed or not flags & TAKES)
    )
