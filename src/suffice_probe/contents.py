"""What a shared object holds, kept so that a change to it can be seen in microseconds.

An object is walked once to find the mutable *holders* in it. Asking the garbage collector what
they refer to, and comparing by identity, then runs none of the project's code.
"""

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from gc import get_referents
from itertools import accumulate, compress, count
from operator import is_, is_not
from types import CellType, FunctionType, GeneratorType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple

from suffice_probe.gauges import GAUGES, Gauge
from suffice_probe.lines import identity

MAX_DEPTH, MAX_HOLDERS = 7, 300
MAX_ENTERED, MAX_COMPARED = 200, 2000  # items: past one we do not look inside, past the other count
APPENDED = object()  # in place of a key, for a value that has none
CACHE = "<cache>"  # with its function's name, the label of a change to one of functools' caches
_BUSY_AFTER, _BUSY_HOLDERS = 10, 16  # what changes in many tests is walked less deeply
_LEAF, _THROUGH, _HOLDER, _INSTANCE, _FUNCTION, _CACHED, _LOCAL = range(7)
_LEAF_PACKAGES = frozenset(
    {"_pytest", "pytest", "pluggy", "hypothesis", "typing", "typing_extensions", "logging", "enum"}
    | {"pathlib", "re", "threading", "_thread", "importlib", "_frozen_importlib", "abc", "_abc"}
    | {"_frozen_importlib_external", "suffice_probe", "os", "_io", "asyncio", "dataclasses"}
    | {"builtins", "__future__"}
)
_CONTAINERS = ("collections", "weakref", "_weakrefset", "queue")
_PLAIN = (type(None), bool, int, float, str)
_WRAPPERS = (frozenset, type(vars(int)), MethodType, staticmethod, classmethod, property)
_NO_STATE = frozenset({"__wrapped__", "pytestmark"})


class Count(NamedTuple):
    """An integer that has replaced another."""

    value: int
    step: int


def changed(was: object, now: object) -> object:
    return Count(now, now - was) if type(was) is int and type(now) is int else now


class _Kind(NamedTuple):
    role: int
    gauge: Gauge | None
    slots: dict[str, Any]  # descriptors, by name
    is_derived: Callable[[str], bool] | None  # an attribute that a library works out on first use
    finalizer: object  # the code of its `__del__`
    owner: type  # held, so that no other class comes to have its identity


_kinds: dict[int, _Kind] = {}


def _classify(kind: type) -> _Kind:
    bases = type.__getattribute__(kind, "__mro__")
    names = [f"{base.__module__}.{base.__name__}" for base in bases]
    if kind is FunctionType:
        role = _FUNCTION
    elif names[0] == "functools._lru_cache_wrapper":
        role = _CACHED
    elif kind in _WRAPPERS or issubclass(kind, tuple):
        role = _THROUGH
    elif kind in (dict, list, set, CellType, GeneratorType):
        role = _HOLDER
    elif "_thread._local" in names:
        role = _LOCAL
    elif issubclass(kind, (type, type(sys), str, int, float, bytes, BaseException)):
        role = _LEAF
    else:
        role = _LEAF if names[0].partition(".")[0] in _LEAF_PACKAGES else _INSTANCE
    slots = {
        name: member
        for base in (bases if role == _INSTANCE else ())
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType and "__slots__" in vars(base)
    }
    derived = _derived(bases) if role == _INSTANCE else None
    last = next((vars(base)["__del__"] for base in bases if "__del__" in vars(base)), None)
    finalizer = last.__code__ if type(last) is FunctionType else None
    return _Kind(role, GAUGES.get(names[0]), slots, derived, finalizer, kind)


def _derived(bases: tuple[type, ...]) -> Callable[[str], bool] | None:
    files = (getattr(sys.modules.get(base.__module__), "__file__", "") for base in bases)
    theirs = [base for base, file in zip(bases, files, strict=True) if "-packages" in str(file)]
    if any("Lazy" in base.__name__ and "__getattr__" in vars(base) for base in theirs):
        return lambda name: not str(name).startswith("_")  # copies of what it stands for
    names = frozenset(
        name
        for base in theirs
        for name, member in vars(base).items()
        if any(word in type(member).__name__.lower() for word in ("cached", "memoized"))
    )
    return names.__contains__ if names else None


def _kind_of(value: object) -> _Kind:
    found = _kinds.get(key := identity(type(value)))
    return found or _kinds.setdefault(key, _classify(type(value)))


def _read(gauge: Gauge, value: object) -> object:
    try:
        return gauge(value)
    except Exception:  # closed, most likely
        return None


def _own_dict(value: object) -> dict[str, object] | None:
    try:
        found = object.__getattribute__(value, "__dict__")
    except Exception:
        return None
    return found if type(found) is dict else None


def attributes_of(value: object) -> dict[str, object]:
    found = dict(_own_dict(value) or ())
    for name, member in _kind_of(value).slots.items():
        with suppress(AttributeError):
            found[name] = member.__get__(value)
    return found


def derived_of(owner: object, names: Iterable[str]) -> set[str]:
    test = _kind_of(owner).is_derived
    return set(filter(test, names)) if test else set()


def gauge_of(value: object) -> object:
    gauge = _kind_of(value).gauge
    return gauge and _read(gauge, value)


def is_opaque(value: object) -> bool:
    """Whether it is machinery, or a value with nothing in it to change."""
    return _kind_of(value).role == _LEAF


def has_attributes(function: Any) -> bool:
    return type(function) is FunctionType and not function.__dict__.keys() <= _NO_STATE


def may_hold_state(value: Any) -> bool:
    """A quick no, for most of what a module binds."""
    kind = _kind_of(value)
    return bool(kind.role or kind.gauge)


class Contents:
    """One shared object, whatever names it goes by."""

    __slots__ = ("_notes", "changes", "finalizers", "gauges", "holders", "items", "slots")

    def __init__(self, value: object) -> None:
        self.slots: list[Any] = []
        self.changes = 0
        self.walk(value)

    def walk(self, value: object) -> None:
        self.holders: list[object] = []
        self.finalizers: tuple[object, ...] = ()
        self.items: list[object] = []  # of all holders, in one row
        self.gauges: list[tuple[Gauge, object, object, str]] = []  # with its reading and label
        self._notes: list[tuple[str, int, object, dict[str, object] | None]] = []
        limit = MAX_HOLDERS if self.changes < _BUSY_AFTER else _BUSY_HOLDERS
        level, seen = [("", value)], set[int]()
        for _ in range(MAX_DEPTH):
            found: list[tuple[str, object]] = []
            for label, item in level:
                role, gauge, _slots, _derived, finalizer, _owner = _kind_of(item)
                if (role or gauge) and identity(item) not in seen:
                    if len(self.holders) >= limit:
                        return
                    seen.add(identity(item))
                    if finalizer:
                        self.finalizers += (finalizer,)
                    if gauge:
                        name = _cache_label(item) if role == _CACHED else label
                        self.gauges.append((gauge, item, _read(gauge, item), name))
                    found += self._enter(label, item, role, seen) if role else ()
            if not (level := found):
                break

    def _enter(self, label: str, item: Any, role: int, seen: set[int]) -> list[tuple[str, object]]:
        if role == _FUNCTION:
            return self._function(label, item)
        if role == _CACHED:  # a few results are settings or singletons, which tests may change
            return _labelled(label, _results(item))
        if role == _THROUGH:
            return _labelled(label, get_referents(item))
        if role == _LOCAL:  # the attributes of the threads that have some; others come and go
            tables = (part for part in get_referents(item) if type(part) is dict)
            return _labelled(label, [each for table in tables for each in table.values()])
        if type(item) in (dict, list, set) and len(item) > MAX_COMPARED:
            self.gauges.append((len, item, len(item), label))
            return []
        if role == _HOLDER:
            return _labelled(label, self._hold(label, item, None, None))
        own, attributes = _own_dict(item), attributes_of(item)
        parts = self._hold(label, item, item, attributes)
        if own is not None and identity(own) not in seen:
            seen.add(identity(own))
            self._hold(label, own, item, attributes)
        if type(item).__module__ in _CONTAINERS:  # the project knows it by the outer name alone
            return _labelled(label, [*attributes.values(), *parts])
        return [*attributes.items(), *_labelled(label, parts)]

    def _function(self, label: str, function: FunctionType) -> list[tuple[str, object]]:
        parts = [part for part in get_referents(function) if type(part) is tuple]
        cells = function.__closure__ or ()
        found = [(label, each) for part in parts if part is not cells for each in part]
        for name, cell in zip(function.__code__.co_freevars if cells else (), cells, strict=True):
            inside = get_referents(cell)
            fixed = inside and callable(inside[0])  # what a wrapper wraps is not rebound
            found.append((name, inside[0] if fixed else cell))
        if has_attributes(function):
            found.append((label, function.__dict__))
        return found + [(label, each) for each in (function.__kwdefaults__ or {}).values()]

    def _hold(
        self, label: str, holder: object, owner: object, was: dict[str, object] | None
    ) -> list[Any]:
        parts = get_referents(holder)
        self.holders.append(holder)
        self.items += parts
        self._notes.append((label, len(self.items), owner, was))
        return parts

    def catch_up(self) -> bool:
        """Take in a change to plain values alone, which needs no new walk; False for any other."""
        now = get_referents(*self.holders)
        if len(now) != len(self.items) or self.changes == _BUSY_AFTER or self.gauges_differ():
            return False
        places = [*compress(count(), map(is_not, now, self.items))]
        if any(type(row[at]) not in _PLAIN for row in (now, self.items) for at in places):
            return False
        ends = [*accumulate(map(len, map(get_referents, self.holders)))]
        if ends != [note[1] for note in self._notes]:
            return False
        for index in {bisect_right(ends, at) for at in places}:
            _, _, owner, was = self._notes[index]
            if was is not None:
                was.clear()
                was.update(attributes_of(owner))
        self.items = now
        return True

    def differs(self) -> bool:
        return not same(get_referents(*self.holders), self.items) or self.gauges_differ()

    def gauges_differ(self) -> bool:
        return any(_read(gauge, value) != was for gauge, value, was, _ in self.gauges)

    def differences(self, wholly: bool) -> tuple[list[tuple[str, object, object]], list[object]]:
        """Each new value with its attribute or variable and its key, and the changed holders.

        Which test makes a library work out an attribute is chance, so that counts only `wholly`.
        """
        readings = ((label, _read(gauge, value), was) for gauge, value, was, label in self.gauges)
        found: list[tuple[str, object, object]]
        found = [(label, APPENDED, now) for label, now, was in readings if now != was]
        holders, start = [], 0
        for holder, (label, end, owner, was) in zip(self.holders, self._notes, strict=True):
            before, now = self.items[start:end], get_referents(holder)
            if not same(now, before):
                holders.append(holder)
                named = [] if was is None else _new_attributes(was, attributes_of(owner))
                if named:
                    derived = derived_of(owner, () if wholly else (row[0] for row in named))
                    found += [row for row in named if row[0] not in derived]
                else:
                    found += [(label, *item) for item in _new_items(holder, before, now)]
            start = end
        return found, holders


def _new_attributes(
    was: dict[str, object], now: dict[str, object]
) -> list[tuple[str, object, object]]:
    names = (name for name in {**was, **now} if now.get(name, was) is not was.get(name, was))
    return [
        (str(name), "", changed(was.get(name), now[name]))
        if name in now
        else (str(name), APPENDED, None)
        for name in names
    ]


def _new_items(
    holder: object, before: list[object], now: list[object]
) -> list[tuple[object, object]]:
    is_dict = issubclass(type(holder), dict)
    rest = dict.keys(holder) if is_dict else now  # type: ignore[arg-type]
    is_less = len(now) < len(before) <= MAX_ENTERED
    names = sorted(each for each in rest if type(each) is str) if is_less else []
    shrunk: list[tuple[object, object]] = [(APPENDED, (len(before) - len(now), " ".join(names)))]
    if not is_dict:
        old = set(map(identity, before))
        added = [item for item in now if identity(item) not in old]
        moved = [
            item
            for item, was in zip(now, [*before, *[old] * len(now)], strict=False)
            if item is not was
        ]
        moved[1:] = [(at, item) for at, item in enumerate(moved[1:])]
        return [(APPENDED, item) for item in (added if type(holder) is set else moved)] or shrunk
    rows = [*dict.items(holder)]  # type: ignore[arg-type,var-annotated]
    if len(rows) == len(now):  # its keys are strings, which the collector does not list
        pairs = zip(rows, [*before, *[before] * len(rows)], strict=False)
        found = [(key, changed(was, value)) for (key, value), was in pairs if value is not was]
    elif type(holder) is dict and same(now[: len(before)], before):  # it has only grown
        found = rows[len(before) // 2 :]
    else:
        old = set(map(identity, before))
        found = [row for row in rows if not old.issuperset(map(identity, row))]
    if type(holder) is defaultdict and len(now) > len(before):  # asking for a key adds it
        return [row for row in found if type(row[1]) not in (list, set, dict) or row[1]]
    return found or shrunk


def _cache_label(cached: Any) -> str:
    name = cached.__dict__.get("__qualname__")
    return CACHE + name.replace("<locals>.", "") if type(name) is str else CACHE


def _results(cached: Any) -> list[object]:
    """A bounded cache shows the collector its results; an unbounded one, their table."""
    info = cached.cache_info()
    parts = (
        [part for part in get_referents(cached) if part is not cached.__dict__]
        if info.currsize <= 4
        else []
    )
    if info.maxsize is None:
        return [each for part in parts if type(part) is dict for each in part.values()]
    return parts[: 3 * info.currsize + 1]


def _labelled(label: str, parts: list[object]) -> list[tuple[str, object]]:
    """What is worth walking: no text or number, and no module's globals."""
    return [
        (label, part)
        for part in (parts if len(parts) <= MAX_ENTERED else ())
        if (kind := type(part)) is not str and kind is not int
        if kind is not dict or (part is not sys.modules and "__builtins__" not in part)  # type: ignore[operator]
    ]


def same(now: list[object], before: list[object]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))
