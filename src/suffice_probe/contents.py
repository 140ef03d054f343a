"""What a shared object holds, kept so that a change to it can be seen in microseconds.

An object is walked once to find the mutable *holders* in it. Asking the garbage collector what
they refer to, and comparing by identity, then runs none of the project's code.
"""

import sys
from collections.abc import Callable
from gc import get_referents
from operator import is_, length_hint
from types import CellType, FunctionType, GeneratorType, MethodType
from typing import Any

from suffice_probe.lines import identity

MAX_DEPTH, MAX_HOLDERS, MAX_ITEMS = 7, 400, 20_000
_BUSY_AFTER, _BUSY_HOLDERS = 12, 24  # what changes in most tests is walked less deeply
_LEAF, _THROUGH, _HOLDER, _INSTANCE, _FUNCTION = range(5)
_LEAF_PACKAGES = frozenset(
    {"_pytest", "pytest", "pluggy", "hypothesis", "typing", "typing_extensions", "logging", "enum"}
    | {"pathlib", "re", "threading", "_thread", "importlib", "_frozen_importlib", "abc", "_abc"}
    | {"_frozen_importlib_external", "suffice_probe", "os", "_io", "asyncio", "dataclasses"}
)
_GAUGES: dict[str, Callable[[Any], object]] = {  # state that is kept in C
    "sqlite3.Connection": lambda connection: connection.total_changes,
    "itertools.count": repr,
    "_io.StringIO": lambda text: (text.tell(), hash(text.getvalue())),
    "_io.BytesIO": lambda data: (data.tell(), hash(data.getvalue())),
    "builtins.bytearray": lambda data: hash(bytes(data[:100_000])),
    "array.array": lambda data: hash(data[:100_000].tobytes()),
    "numpy.ndarray": lambda data: hash(data.tobytes()) if data.nbytes < 100_000 else 0,
    "_contextvars.ContextVar": lambda variable: identity(variable.get(None)),
    "_queue.SimpleQueue": lambda queue: queue.qsize(),
    "random.Random": lambda generator: hash(generator.getstate()),
    "builtins.generator": lambda generator: generator.gi_frame and generator.gi_frame.f_lasti,
    **{f"builtins.{kind}_iterator": length_hint for kind in ("list", "tuple", "range")},
}
_kinds: dict[int, tuple[int, Callable[[Any], object] | None, type]] = {}


def _classify(kind: type) -> tuple[int, Callable[[Any], object] | None, type]:
    names = (
        [f"{base.__module__}.{base.__name__}" for base in type.mro(kind)]
        if kind is not type
        else []
    )
    gauge, package = _GAUGES.get(names[0] if names else ""), str(kind.__module__).partition(".")[0]
    if kind is FunctionType:
        role = _FUNCTION
    elif kind in (tuple, frozenset, MethodType, staticmethod, classmethod, property):
        role = _THROUGH
    elif kind in (dict, list, set, CellType, GeneratorType) or "_thread._local" in names:
        role = _HOLDER
    elif issubclass(kind, (type, type(sys), str, int, float, bytes, BaseException)):
        role = _LEAF
    else:
        role = _LEAF if package in _LEAF_PACKAGES or package == "builtins" else _INSTANCE
    return role, gauge, kind


def _gauge(read: Callable[[Any], object], value: object) -> object:
    try:
        return read(value)
    except Exception:  # closed, most likely
        return None


def _attributes(value: object) -> dict[str, object]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    return found if type(found) is dict else {}


class Contents:
    """One shared object, whatever names it goes by."""

    def __init__(self, value: object) -> None:
        self.slots: list[Any] = []
        self.changes = 0
        self.walk(value)

    def walk(self, value: object) -> None:
        self.holders: list[object] = []
        self.items: list[object] = []  # of all holders, in one row
        self.gauges: list[tuple[Callable[[Any], object], object, object]] = []
        self._notes: list[tuple[str, int, dict[str, object] | None]] = []  # label, end, attributes
        limit = MAX_HOLDERS if self.changes < _BUSY_AFTER else _BUSY_HOLDERS
        level, seen = [("", value)], set[int]()
        for _ in range(MAX_DEPTH):
            found: list[tuple[str, object]] = []
            for label, item in level:
                kind = _kinds.get(identity(type(item)))
                if kind is None:
                    kind = _kinds[identity(type(item))] = _classify(type(item))
                if (kind[0] or kind[1]) and identity(item) not in seen:
                    if len(self.holders) >= limit or len(self.items) > MAX_ITEMS:
                        return
                    seen.add(identity(item))
                    if kind[1]:
                        self.gauges.append((kind[1], item, _gauge(kind[1], item)))
                    found += self._enter(label, item, kind[0], seen)
            level = found

    def _enter(self, label: str, item: Any, role: int, seen: set[int]) -> list[tuple[str, object]]:
        if role == _LEAF:
            return []
        if role == _THROUGH:
            return [(label, part) for part in _inner(get_referents(item))]
        if role == _FUNCTION:
            cells = zip(item.__code__.co_freevars, item.__closure__ or (), strict=True)
            defaults = [part for part in get_referents(item) if type(part) is tuple]
            others = (*defaults, item.__dict__, item.__kwdefaults__)
            return [*cells, *((label, part) for part in others)]
        attributes = _attributes(item) if role == _INSTANCE else None
        if type(item) in (dict, list, set) and len(item) > MAX_ITEMS:
            self.gauges.append((len, item, len(item)))
            return []
        parts = self._hold(label, item, attributes)
        if attributes is not None and identity(attributes) not in seen:
            seen.add(identity(attributes))
            self._hold(label, attributes, attributes)
        modules = sys.modules
        named = [*attributes.items()] if attributes else []
        return named + [
            (label, part)
            for part in _inner(parts)
            if type(part) is not dict or (part is not modules and "__builtins__" not in part)
        ]

    def _hold(self, label: str, holder: object, attributes: dict[str, object] | None) -> list[Any]:
        parts = get_referents(holder)
        self.holders.append(holder)
        self.items += parts
        self._notes.append(
            (label, len(self.items), None if attributes is None else dict(attributes))
        )
        return parts

    def differs(self) -> bool:
        return not same(get_referents(*self.holders), self.items) or self.gauges_differ()

    def gauges_differ(self) -> bool:
        return any(_gauge(read, value) != was for read, value, was in self.gauges)

    def differences(self) -> tuple[set[str], list[object]]:
        """The attributes and variables under which it changed, and the holders that did."""
        labels, changed, start = set[str](), [], 0
        for holder, (label, end, was) in zip(self.holders, self._notes, strict=True):
            if not same(get_referents(holder), self.items[start:end]):
                changed.append(holder)
                now = {} if was is None else holder if type(holder) is dict else _attributes(holder)
                names = {
                    k
                    for k in {*now, *(was or ())}
                    if now.get(k, self) is not (was or {}).get(k, self)
                }
                labels |= names or {label}
            start = end
        return {label for label in labels if label and type(label) is str}, changed


def _inner(parts: list[object]) -> list[object]:
    return [part for part in parts if (kind := type(part)) is not str and kind is not int]


def same(now: list[object], before: list[object]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))
