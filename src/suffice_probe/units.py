"""A pytest process's record, divided into units.

Units nest: a test sets up a shared fixture, which imports a module, whose statement calls a
function. The innermost one is credited. A statement that runs at import becomes a unit only
when it does something beyond itself.
"""

import os
from _thread import _count as other_threads
from _thread import get_ident
from collections import defaultdict, deque
from collections.abc import Iterable
from io import FileIO
from itertools import repeat
from sys import _getframe
from types import FrameType
from typing import Any

from suffice_probe.company import Children, thread_codes
from suffice_probe.lines import LINE_BITS, LINE_MASK, Lines, identity
from suffice_probe.places import METADATA, PROJECT, TOOL
from suffice_probe.state import Slot, Space, Watch, Write
from suffice_probe.strays import Strays

_RESUMABLE = 0x20 | 0x80 | 0x200  # generators and coroutines
_VARIABLES: dict[Any, Any] = os.environ._data  # type: ignore[attr-defined]
_decode = os.environ.decodekey


class Unit:
    __slots__ = ("codes", "id", "index", "kind", "slots", "uses")
    frame = None

    def __init__(self, index: int, kind: str, id: str) -> None:
        self.index, self.kind, self.id = index, kind, id
        self.codes: set[int] = set()  # those that ran since its state was last compared
        self.uses: set[int] = set()
        self.slots: list[Slot] = []  # the values of the shared fixtures that it was given


class _Load:
    """A module or class body that is running; one that was not imported is a script."""

    def __init__(self, frame: FrameType, number: int, path: str) -> None:
        names = frame.f_globals
        self.frame, self.number, self.path, self.thread = frame, number, path, get_ident()
        main = names.get("__name__") in ("__main__", "__mp_main__")
        self.imported = names.get("__spec__") is not None and not main
        self.line = self.witness = self.since = 0
        self.within: Unit | None = None  # the test or fixture that it interrupts, `since` an epoch
        self.unit: Unit | None = None
        self.space: Space | None = None


class Units:
    def __init__(self, lines: Lines, folder: str, arcs: bool) -> None:
        self.token, self.failure = os.urandom(8).hex(), ""
        self.lines, self.watch = lines, Watch(lines)
        self.children, self._loaded = Children(folder, self.token), os.path.join(folder, "loaded")
        self.units: dict[tuple[str, str], Unit] = {}
        self.runs: defaultdict[int, list[int]] = defaultdict(list)
        self.arcs: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
        self.reads: defaultdict[tuple[str, bool, str, int], set[int]] = defaultdict(set)
        self.writes: defaultdict[Write, set[int]] = defaultdict(set)
        self.launches: list[tuple[int, list[str]]] = []
        self.loads: defaultdict[int, set[int]] = defaultdict(set)  # line: who had it imported
        self.scripts: defaultdict[int, set[int]] = defaultdict(set)  # line: who ran it as a script
        self.modules: dict[str, set[str]] = defaultdict(set)  # path: the names it was imported by
        self.parents: dict[str, set[str]] = defaultdict(set)  # path: the modules that loaded it
        self.broken: set[str] = set()
        self.folders: dict[str, str] = {}  # that shared fixtures hand out, and so are their values
        self._strays = Strays(self.modules)
        self._stack: list[Any] = [self.unit("session", "")]
        self._previous: dict[tuple[int, int], int] | None = {} if arcs else None
        self._files: dict[str, tuple[Unit, bool]] = {}  # who last changed each, and if all of it
        self._resumable: dict[int, set[int] | None] = {}
        self._starter, self._starters = self._stack[0], dict[int, Unit]()
        self._variables, self._thread = dict(_VARIABLES), get_ident()

    def unit(self, kind: str, id: str) -> Unit:
        if (kind, id) not in self.units:
            self.units[kind, id] = Unit(len(self.units), kind, id)
        return self.units[kind, id]

    def current(self) -> Unit:
        for entry in reversed(self._stack):
            if type(entry) is Unit:
                return entry
            if entry.imported:
                entry.unit = entry.unit or self.unit("import", f"{entry.path}:{entry.line}")
                return entry.unit  # type: ignore[no-any-return]
        raise AssertionError("the session is always open")

    def enter(self, unit: Unit) -> None:
        self._drop_loads(_getframe())
        outer = self.current()
        self._credit()
        if outer.kind != "test":  # a test's changes count only once it has cleaned up
            self._compare(outer)
        else:
            self.children.credit(outer.index, starting=False)
            if unit.kind == "teardown":
                self._note_strays(outer)
        self._stack.append(unit)
        if unit.kind != "collect":
            self.children.credit(unit.index, starting=True)
            if other_threads():
                self._join_threads(unit)

    def leave(self, unit: Unit) -> None:
        if unit not in self._stack:
            return
        while self._stack[-1] is not unit:
            self._drop_top()
        self._credit()
        self._compare(unit)
        self._stack.pop()

    def has_named(self, unit: Unit, words: frozenset[str]) -> bool:
        """Whether the code that the open unit has run so far has one of those names."""
        self._credit()
        codes = (self.lines.codes[number].code for number in unit.codes)
        return any(not words.isdisjoint(code.co_names + code.co_varnames) for code in codes)

    def _credit(self) -> None:
        if not self.lines.hits:
            return
        unit = self.current()
        keys, numbers = self.lines.take()
        unit.codes |= numbers
        for number in numbers.difference(self._resumable):
            self._resumable[number] = (
                set() if self.lines.codes[number].code.co_flags & _RESUMABLE else None
            )
        resumable = [number for number in numbers if self._resumable[number] is not None]
        if resumable and unit.kind != "teardown":
            keys += self._earlier_keys(resumable, set(keys))
        self._add(keys, unit)

    def _earlier_keys(self, numbers: list[int], keys: set[int]) -> list[int]:
        """A generator that started in another unit brings along the locals that it made there."""
        earlier: list[int] = []
        for number in numbers:
            seen = self._resumable[number] or self.lines.all_keys(number)
            self._resumable[number] = seen
            known = [key for key in seen if key in self.runs or key in keys]
            if known and min(known) not in keys:
                earlier += known
        return earlier

    def _add(self, keys: Iterable[int], unit: Unit) -> None:
        deque(map(list.append, map(self.runs.__getitem__, keys), repeat(unit.index)), 0)

    def _join_threads(self, unit: Unit) -> None:
        for thread, numbers in thread_codes(self.lines).items():
            self._add([k for n in numbers for k in self.lines.all_keys(n) if k in self.runs], unit)
            unit.uses.add(self._starters.setdefault(thread, self._starter).index)

    def _compare(self, unit: Unit) -> None:
        if unit.codes or unit.slots:
            self.note_writes(unit, self._changes(unit.codes, unit.slots))
            unit.codes, unit.slots = set(), []
        if unit.kind != "import":
            self.children.credit(unit.index, starting=False)
            self._note_strays(unit)
            if self._variables != _VARIABLES:
                was, self._variables = self._variables, dict(_VARIABLES)
                names = {_decode(name) for name, _ in was.items() ^ self._variables.items()}
                self.note_writes(
                    unit, [("", f"env:{n}", (), ()) for n in names if not n.startswith("PYTEST_")]
                )

    def _note_strays(self, unit: Unit) -> None:
        for what in self._strays.since_last():
            if unit.kind == "test":
                self.reads[f"strays:{what}", False, "", 0].add(unit.index)

    def _changes(self, numbers: set[int], slots: list[Slot]) -> list[Write]:
        """An import in the middle of a test meets state that the test may yet put back."""
        top = self._stack[-1]
        if type(top) is _Load and top.within:
            top.within.codes |= numbers
            top.within.slots += slots
        return self.watch.changes(numbers, slots, top.since if type(top) is _Load else None)

    def note_writes(self, unit: Unit, writes: list[Write]) -> None:
        for write in writes:
            self.writes[write].add(unit.index)

    def step(self, key: int, frame: FrameType) -> None:
        number, line = key >> LINE_BITS, key & LINE_MASK
        if self._previous is not None:
            self._arc(self._previous, key, frame)
        if not self.lines.codes[number].at_import:
            if line:
                self.lines.hits[key] = None
            return
        top = self._stack[-1]
        if top.frame is not frame:
            top = self._arrive(frame, number)
        elif line != top.line:
            self._settle(top)
        if line:
            top.line = line
            (self.loads if top.imported else self.scripts)[key].add(top.witness)
            return
        if top.space:  # what the module's own statements changed is put down to its line 0
            top.line = 0
            if writes := self._changes({number}, []):
                self.note_writes(self.current(), writes)
        self._stack.pop()
        if top.thread != self._thread:  # the main thread's lines were credited to it meanwhile
            prefix = f"{top.path}:"
            self.current().uses |= {u.index for u in self.units.values() if u.id.startswith(prefix)}

    def _arc(self, previous: dict[tuple[int, int], int], key: int, frame: FrameType) -> None:
        place = identity(frame), key >> LINE_BITS
        before = previous.pop(place, None)
        if key & LINE_MASK:
            previous[place] = key
        if before is not None:
            at_import = self.lines.codes[key >> LINE_BITS].at_import
            self.arcs[before, key].add(-1 if at_import else self.current().index)

    def _settle(self, load: _Load) -> None:
        """Close the statement that has been running."""
        if not load.imported:
            return
        self._credit()
        space, unit = load.space, load.unit
        bound = self.watch.grow(space) if space and len(space.names) != space.size else []
        if unit and unit.codes:
            unit.codes.add(load.number)  # it may have called a method of what it names itself
            self.note_writes(unit, [(slot.path, slot.name, (), ()) for slot in bound])
            self._compare(unit)
        if bases := self.watch.bases_of(bound):
            self.note_writes(self.current(), self._changes(set(), bases))
        load.unit = None

    def _arrive(self, frame: FrameType, number: int) -> _Load:
        self._drop_loads(frame)
        top = self._stack[-1]
        if top.frame is frame:
            self._settle(top)
            return top  # type: ignore[no-any-return]
        self._credit()
        code = self.lines.codes[number]
        load = _Load(frame, number, code.path)
        load.witness = (self._witness() if load.imported else self.current()).index
        if type(top) is _Load:
            load.within, load.since = top.within, top.since
        elif top.kind not in ("session", "collect"):
            load.within, load.since = top, self.watch.mark()
        if code.code.co_name == "<module>":
            self._begin_module(load, top)
        self._stack.append(load)
        return load

    def _witness(self) -> Unit:
        """What to do again to have this import happen: run a test, collect a file, or start."""
        units = (
            e for e in reversed(self._stack) if type(e) is Unit and e.kind in ("test", "collect")
        )
        return next(units, None) or self.unit("collect", "")

    def _begin_module(self, load: _Load, top: Any) -> None:
        if not load.imported:
            self.read(f"script:{load.path}", PROJECT, ("", 0))
            return
        names = load.frame.f_globals
        load.space = self.watch.enter_module(load.path, names)
        self.reads[f"load:{load.path}", False, "", 0].add(load.witness)
        if load.path not in self.modules:
            with FileIO(self._loaded, "a") as file:  # Suffice parses it meanwhile
                file.write(load.path.encode("utf-8", "replace") + b"\0")
        self.modules[load.path].add(str(names.get("__name__")))
        self.parents[load.path].add(top.path if type(top) is _Load else top.kind)

    def _drop_loads(self, frame: FrameType) -> None:
        """Forget bodies that an exception has ended: those that are not on the way to `frame`."""
        top = self._stack[-1]
        if type(top) is Unit or frame.f_back is top.frame:
            return
        alive = {frame}
        while frame.f_back:
            alive.add(frame := frame.f_back)
        thread = get_ident()
        while type(top) is _Load and top.frame not in alive:
            if top.thread != thread and not any(entry.frame in alive for entry in self._stack):
                break
            self._drop_top()
            top = self._stack[-1]

    def _drop_top(self) -> None:
        """What was credited to it may have happened after its end, so the outer unit uses it."""
        self._credit()
        inner, top = self.current(), self._stack.pop()
        outer = self.current()
        outer.uses.add(inner.index)
        outer.codes |= inner.codes
        if type(top) is _Load and top.space and top.thread == get_ident():
            self.broken.add(top.path)

    def read(self, key: str, party: str, site: tuple[str, int]) -> None:
        by_library = party not in (PROJECT, TOOL, METADATA)
        self.reads[key, by_library, *site].add(self.current().index)

    def use_file(self, path: str) -> bool:
        """Whether the file is an input: what a unit has just written in full is not."""
        if path not in self._files:
            return True
        (writer, replaced), unit = self._files[path], self.current()
        unit.uses.add(writer.index)
        return not (replaced and writer is unit)

    def has_made(self, path: str) -> bool:
        """Whether this run wrote all of the file; the open unit then uses the one that did."""
        self.use_file(path)
        return path in self._files and self._files[path][1]

    def change_file(self, path: str, name: str | None, replaced: bool) -> None:
        unit = self.current()
        self._files[path] = unit, replaced or self._files.get(path) == (unit, True)
        if name:
            self.writes["", f"file:{name}", (), ()].add(unit.index)
        for folder, fixture in self.folders.items() if unit.kind == "test" else ():
            if not name and path.startswith(folder):
                self.writes["", fixture, (), ((0, 1, 1, 0),)].add(unit.index)

    def launch(self, argv: list[str]) -> None:
        unit = self.current()
        self.launches.append((unit.index, argv))
        self.children.expect(unit.index)

    def thread_starts(self) -> None:
        self._starter = self.current()

    def fail(self, cause: str) -> None:
        self.failure = self.failure or cause

    def finish(self) -> None:
        session = self._stack[0]
        self.leave(session)
        self._stack.append(session)
        for number in self.lines.lost:
            keys = self.lines.all_keys(number)
            self._add(keys, session)
            for key in keys:
                self.scripts[key].add(session.index)
