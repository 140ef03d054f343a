"""Which shared state a unit left changed.

State hangs on *slots*: the globals of the project's modules, the attributes of its classes, and
the values of shared fixtures. After a unit, only the slots that its code can name are compared,
so the cost follows the size of the test and not that of the project. What a test changes and
puts back is no change.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from gc import get_referents
from itertools import chain, islice
from opcode import opmap
from operator import attrgetter, call
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import ref

from suffice_probe.contents import Contents, changed, has_attributes, may_hold_state, same
from suffice_probe.lines import Lines, identity
from suffice_probe.values import digests

Write = tuple[str, str, tuple[str, ...], tuple[tuple[int, ...], ...]]
"""A path, a qualified name, the changed attributes, and digests of places and values."""
_get, _value = attrgetter("get"), attrgetter("value")
_holders, _items, _gauges, _changes = map(attrgetter, ("holders", "items", "gauges", "changes"))
_slots, _contents, _spaces, _functions = map(
    attrgetter, ("slots", "contents", "spaces", "functions")
)
_STORE_OPS = ("STORE_ATTR", "STORE_GLOBAL", "DELETE_ATTR", "DELETE_GLOBAL")
_STORES = re.compile(b"[%b]" % re.escape(bytes(opmap[name] for name in _STORE_OPS)))
_IMPORT = opmap["IMPORT_NAME"]
_STORE_BY_NAME = frozenset({"setattr", "delattr", "patch"})
REBOUND = "<rebound>"  # the label of a name that has come to have another object
_globals = vars(ModuleType)["__dict__"].__get__  # it runs no code of a lazy module's
_ABSENT, _ABC = object(), "_abc_impl"
_METHODS = (FunctionType, property, classmethod, staticmethod)


class Slot:
    __slots__ = ("born", "contents", "get", "name", "path", "value")

    def __init__(self, path: str, name: str, get: Callable[[], object]) -> None:
        self.path, self.name, self.get = path, name, get
        self.value: object = None
        self.born = 0
        self.contents: Contents | None = None


class Space:
    """The names of a module or class."""

    def __init__(self, path: str, prefix: str, names: Any, owner: object = None) -> None:
        self.path, self.prefix, self.names = path, prefix, names
        self.owner = owner  # held, so that no other class comes to have its identity
        self.slots: dict[str, Slot] = {}
        self.size = self.born = 0
        self.data: list[Slot] = []  # of a class: those that are not its methods


class _Reach:
    """What some code objects can name: objects to look into, and names that they may bind."""

    __slots__ = ("contents", "functions", "slots", "spaces")

    def __init__(self, *found: frozenset[Any]) -> None:
        self.slots, self.spaces, self.functions = found
        self.contents = set(filter(None, map(_contents, self.slots)))


class _Wording:
    """The names in a code object: all, those that it assigns or deletes, and those of modules."""

    __slots__ = ("modules", "names", "stored")

    def __init__(self, code: CodeType, package: object) -> None:
        raw, names = code.co_code, code.co_names
        imported = [*names] if _IMPORT in raw[::2] else []
        if _STORE_BY_NAME.isdisjoint(names) and len(names) < 256:
            self.stored = {names[raw[2 * at.start() + 1]] for at in _STORES.finditer(raw[::2])}
        else:
            self.stored = {*names, *(word for text in _dotted(code) for word in text.split("."))}
        for text in _dotted(code) if self.stored else ():  # the target of a patch
            imported += (text.rsplit(".", cuts)[0] for cuts in (1, 2))
        self.modules = [*names, *imported, *(f"{package}.{name}" for name in imported)]
        self.names = {*names, *self.stored, *code.co_qualname.split(".")}
        self.names.update(name.rpartition(".")[2] for name in imported)


def _dotted(code: CodeType) -> list[str]:
    return [c for c in code.co_consts if type(c) is str and c.replace(".", "").isidentifier()]


class Watch:
    def __init__(self, lines: Lines) -> None:
        self._codes, self._bases = lines.codes, lines.bases
        self._mortal: set[Contents] = set()
        self._modules: dict[str, Space] = {}  # by path
        self._spaces: dict[int, Space] = {}  # by the identity of a module's globals, or a class
        self._contents: dict[int, Contents] = {}  # by the identity of the object
        self._sharing: dict[int, list[Contents]] = {}  # by the identity of a holder
        self._reach: dict[int, _Reach] = {}
        self._alike: dict[object, _Reach] = {}  # most code objects name what some other does
        self._wording: dict[int, _Wording] = {}
        self._naming: defaultdict[str, list[int]] = defaultdict(list)  # code objects, by word
        self.epoch = 0

    def enter_module(self, path: str, names: dict[str, object]) -> Space:
        if path in self._modules:
            self._expire()
        self._forget(str(names.get("__name__")).split(".")[-1:])
        space = self._modules[path] = self._spaces[identity(names)] = Space(path, "", names)
        space.born = self.epoch
        return space

    def fixture(self, name: str, value: object) -> Slot:
        slot = Slot("", name, partial([value].__getitem__, 0))
        self._fill(slot, None)
        return slot

    def slots_of(self, value: object) -> list[Slot]:
        contents = self._contents.get(identity(value))
        return contents.slots if contents else []

    def release(self, slot: Slot) -> None:
        """Let go of a slot's value, so that it dies when it would have."""
        contents, slot.contents = slot.contents, None
        if contents:
            contents.slots.remove(slot)
            if not contents.slots:
                self._contents.pop(identity(slot.value), None)
                contents.walk(None)
        slot.value = None

    def grow(self, space: Space) -> list[Slot]:
        """Start to watch the names that are new in a space."""
        size, known = len(space.names), space.slots
        if size == space.size:
            return []
        names = [*islice(reversed(space.names), size - space.size)] if size > space.size else []
        space.size, fresh = size, []
        for name in names:
            if type(name) is str and name not in known and not _is_plumbing(name):
                plain = (
                    name.removeprefix(f"_{space.prefix[:-1].lstrip('_')}") if "__" in name else name
                )
                slot = Slot(
                    space.path, space.prefix + plain, partial(space.names.get, name, _ABSENT)
                )
                known[name], slot.born = slot, self.epoch
                fresh.append(slot)
                self._fill(slot, space)
        if not space.prefix:
            self._forget(names)
        elif fresh and len(fresh) < len(known):
            self._expire()
        return fresh

    def _fill(self, slot: Slot, space: Space | None) -> None:
        value = slot.value = slot.get()
        if issubclass(type(value), type):
            self._enter_class(value, slot, space)  # type: ignore[arg-type]
            return
        if not may_hold_state(value):
            return
        contents = self._contents.get(identity(value)) or Contents(value)
        if contents.holders or contents.gauges:
            if not contents.slots:
                self._contents[identity(value)] = contents
                self._share(contents)
            slot.contents = contents
            contents.slots.append(slot)
            if space and space.prefix and type(value) not in _METHODS:
                space.data.append(slot)

    def _share(self, contents: Contents) -> None:
        if any(identity(code) in self._bases for code in contents.finalizers):
            self._mortal.add(contents)
        for holder in contents.holders:
            sharers = self._sharing.setdefault(identity(holder), [])
            if len(sharers) < 8 and contents not in sharers:
                sharers.append(contents)

    def _enter_class(self, kind: type, slot: Slot, space: Space | None) -> None:
        names = type.__getattribute__(kind, "__dict__")
        module = self._modules.get(slot.path)
        ours = module and names.get("__module__") == module.names.get("__name__")
        if ours and identity(kind) not in self._spaces:
            inner = self._spaces[identity(kind)] = Space(slot.path, f"{slot.name}.", names, kind)
            inner.born = self.epoch
            self.grow(inner)

    def _classes(self, kind: object) -> list[Space]:
        bases = type.__getattribute__(kind, "__mro__")
        return [space for base in bases if (space := self._spaces.get(identity(base)))]

    def _reach_of(self, number: int) -> _Reach:
        entry = self._codes[number]
        module = self._modules.get(entry.path)
        if module and number not in self._wording:
            wording = self._wording[number] = _Wording(entry.code, module.names.get("__package__"))
            for name in wording.names:
                self._naming[name].append(number)
        parts = self._explore(self._wording[number], module) if module else [()] * 3
        found = tuple(map(frozenset, parts))
        return self._alike.get(found) or self._alike.setdefault(found, _Reach(*found))

    def _explore(self, wording: _Wording, module: Space) -> tuple[Iterable[object], ...]:
        names, stored = wording.names, wording.stored
        imported = filter(None, map(sys.modules.get, wording.modules))
        pending = [module, *map(self._space_of, imported)]
        slots, seen, functions = list[Slot](), set[Space](), list[Slot]()
        while pending:
            space = pending.pop()
            if space is None or space in seen:
                continue
            seen.add(space)
            for name in space.slots.keys() & names:
                slot = space.slots[name]
                kind = type(slot.value)
                if name in stored or slot.contents:
                    slots.append(slot)
                if issubclass(kind, ModuleType):
                    pending.append(self._space_of(slot.value))
                elif kind is FunctionType and stored and not slot.contents:
                    functions.append(slot)
                elif issubclass(kind, type):
                    pending += self._classes(slot.value)
            slots += space.data
        return slots, seen if stored else (), functions

    def _space_of(self, module: object) -> Space | None:
        is_module = issubclass(type(module), ModuleType)
        return self._spaces.get(identity(_globals(module))) if is_module else None

    def mark(self) -> int:
        """An epoch that only what comes from now on is born in."""
        self.epoch += 1
        return self.epoch

    def _forget(self, names: Iterable[str]) -> None:
        """Those globals are new or have other objects, so what names them is explored again."""
        self._alike.clear()
        for number in chain.from_iterable(filter(None, map(self._naming.get, names))):
            self._reach.pop(number, None)

    def _expire(self) -> None:
        """There are other slots or other objects in them, so every reach must be found anew."""
        self._reach.clear()
        self._alike.clear()

    def changes(
        self, numbers: set[int], more: Iterable[Slot] = (), since: int | None = None
    ) -> list[Write]:
        """What has changed of all that those code objects name; it is the baseline from now on.

        During an import, `since` is an earlier `epoch`; what existed then is left for later.
        """
        reaches = set(map(self._reach.get, numbers))
        if None in reaches:
            known = {n: self._reach.get(n) or self._reach_of(n) for n in numbers}
            self._reach |= known
            reaches = set(known.values())
        slots = set(more)
        contents = {slot.contents for slot in slots if slot.contents}
        contents.update(*map(_contents, reaches))
        slots.update(*map(_slots, reaches))
        spaces = set[Space]().union(*map(_spaces, reaches))
        functions = set[Slot]().union(*map(_functions, reaches))
        if since:
            contents = {each for each in contents if all(slot.born >= since for slot in each.slots)}
            slots, functions = (
                {s for s in group if s.born >= since} for group in (slots, functions)
            )
            spaces = {space for space in spaces if space.born >= since}
        grown = [
            slot for space in spaces if len(space.names) != space.size for slot in self.grow(space)
        ]
        writes: list[Write] = [
            self._written(s) for s in grown if not issubclass(type(s.value), ModuleType)
        ]
        if not same([*map(call, map(_get, slots))], [*map(_value, slots)]):
            writes += self._refill([slot for slot in slots if slot.get() is not slot.value])
        writes += self._refill(
            [slot for slot in functions if has_attributes(slot.value) and not slot.contents]
        )
        busy = set(filter(_changes, contents))  # what has changed before is likely to again
        return writes + self._mutated(
            _differing(busy) + _differing(contents - busy), since is not None
        )

    def _refill(self, slots: list[Slot]) -> list[Write]:
        earlier = [*map(_value, slots)]
        for slot in slots:
            had = slot.contents
            self.release(slot)
            self._fill(slot, None)
            if slot.path and "." not in slot.name:
                self._forget([slot.name])
            elif had or slot.contents:
                self._expire()
        return [*map(self._written, slots, earlier)]

    def _mutated(self, pending: list[Contents], importing: bool) -> list[Write]:
        writes, seen = list[Write](), set(pending)
        while pending:
            contents = pending.pop()
            if not contents.slots:
                continue
            found, holders = contents.differences(importing)
            found = [row for row in found if not self._is_passing(row[2])]
            change = (
                tuple(sorted({label for label, _, _ in found if label})),
                digests(found, self._name_of),
            )
            writes += [(slot.path, slot.name, *change) for slot in contents.slots if found]
            contents.changes += 1
            if not contents.catch_up():
                contents.walk(contents.slots[0].value)
                self._share(contents)
            others = {
                other for holder in holders for other in self._sharing.get(identity(holder), ())
            }
            pending += [other for other in others - seen if other.differs()]
            seen |= others
        return writes

    def _written(self, slot: Slot, was: object = None) -> Write:
        def name_of(value: object) -> str | None:
            name = self._name_of(value)
            return None if name == slot.name else name

        change = REBOUND, "", changed(was, slot.value)
        return slot.path, slot.name, (REBOUND,), digests([change], name_of)

    def _name_of(self, value: object) -> str | None:
        contents = self._contents.get(identity(value))
        return contents.slots[0].name if contents and contents.slots else None

    def _is_passing(self, value: Any) -> bool:
        """A weak reference to something of one test's; the collector decides when that goes."""
        if not issubclass(type(value), ref):
            return False
        target: Any = ref.__call__(value)
        if type(target) is FunctionType or issubclass(type(target), type):
            return "<locals>" in target.__qualname__
        return identity(target) not in self._contents

    def let_go(self, wholly: bool) -> dict[Slot, int]:
        """Drop our references to data that has a `__del__` of the project's, or to all data."""
        groups = self._contents.values() if wholly else self._mortal
        every = [slot for contents in groups for slot in contents.slots]
        if not every:
            return {}
        self._mortal = set()
        marks = {
            slot: _mark(slot) for slot in every if slot.path and type(slot.value) not in _METHODS
        }
        for slot in marks:
            self.release(slot)
        self._expire()
        return marks

    def take_back(self, marks: dict[Slot, int]) -> list[Write]:
        for slot in marks:
            self.release(slot)
            self._fill(slot, None)
        self._expire()
        return [self._written(slot) for slot, mark in marks.items() if _mark(slot) != mark]

    def grow_class(self, kind: object) -> list[Write]:
        return [self._written(slot) for space in self._classes(kind) for slot in self.grow(space)]

    def data_of(self, kind: object, start: int = 0) -> list[Slot]:
        return [slot for space in self._classes(kind)[start:] for slot in space.data]

    def bases_of(self, slots: list[Slot]) -> list[Slot]:
        """What making these classes may have changed: a metaclass keeps its books there."""
        classes = [slot.value for slot in slots if issubclass(type(slot.value), type)]
        return [slot for kind in classes for slot in self.data_of(kind, 1)]


def _differing(contents: set[Contents]) -> list[Contents]:
    now = get_referents(*chain.from_iterable(map(_holders, contents))) if contents else []
    if same(now, [*chain.from_iterable(map(_items, contents))]):
        return [each for each in filter(_gauges, contents) if each.gauges_differ()]
    return [each for each in contents if each.differs()]


def _is_plumbing(name: str) -> bool:
    return name != "__init__" if name[:2] == name[-2:] == "__" else name[:1] == "@" or name == _ABC


def _mark(slot: Slot) -> int:
    items = slot.contents.items if slot.contents else ()
    return hash((identity(slot.value), *map(identity, items)))
