"""A digest of what a unit left in shared state, equal in any process where the values are."""

import re
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from gc import get_referents
from types import FunctionType, ModuleType
from typing import Any
from weakref import ref
from zlib import crc32

from suffice_probe.contents import (
    APPENDED,
    CACHE,
    Count,
    attributes_of,
    derived_of,
    gauge_of,
    is_opaque,
)
from suffice_probe.lines import identity

Namer = Callable[[object], str | None]  # of a shared object, whose changes are seen by themselves
MAX_OBJECTS = 2000
_ATOMS = (str, bytes, bool, float, complex)
_COLLECTIONS = (list, tuple, deque, set, frozenset, dict)
_HEAP = range(1, 8)  # the top bits of what `id` gives
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")


def digests(
    changes: list[tuple[str, object, object]], name_of: Namer
) -> tuple[tuple[int, int, int, int], ...]:
    """Of each place, the value there, the plain data in that, and the step by which it rose.

    All that has no lasting key or attribute shares place 0.
    """
    budget, found = MAX_OBJECTS // (len(changes) or 1) + 10, []
    for label, key, new in changes[:MAX_OBJECTS]:
        value, step = new if type(new) is Count else (new, 0)
        place = (
            0
            if key is APPENDED or issubclass(type(key), ref)
            else _digest(label, key, 20, name_of)[0] | 1
        )
        is_emptied = label.startswith(CACHE) and type(value) is tuple and not value[-1]
        whole, plain = (0, 0) if is_emptied else _digest(label, value, budget, name_of)
        found.append((place, whole, plain, step & 0xFFFFFFFF))
    return tuple(found)


def _digest(label: str, whole: object, budget: int, name_of: Namer) -> tuple[int, int]:
    """Of the values within, each with the way to it; and of those that no attribute leads to."""
    total, plain, seen, pending = 0, 0, set[int](), deque([(label, whole, True)])
    for left in reversed(range(budget)):
        if not pending:
            break
        way, value, is_plain = pending.popleft()
        text, parts = (name, []) if (name := name_of(value)) else _open(value)
        own = crc32(f"{way} {text}".encode("utf-8", "replace")) if text else 0
        total, plain = total + own, plain + own * is_plain
        if parts and len(pending) < left and identity(value) not in seen:
            seen.add(identity(value))
            way = f"{crc32(way.encode('utf-8', 'replace')):x}" if len(way) > 64 else way
            is_plain = is_plain and issubclass(type(value), _COLLECTIONS)
            pending.extend([(way + step, part, is_plain) for step, part in parts[:budget]])
    return total & 0xFFFFFFFF, plain & 0xFFFFFFFF


def _open(value: Any) -> tuple[str, list[tuple[str, object]]]:
    """What it is, and its parts. None of the project's code runs, so no `repr` of its objects."""
    kind = type(value)
    if value is None or kind in _ATOMS:
        return repr(value), []
    if kind is int:
        return "an address" if value >> 44 in _HEAP and not value % 16 else hex(value), []
    if kind in (list, tuple, deque):
        return "" if value else "empty", [(f"[{at}]" * bool(at), x) for at, x in enumerate(value)]
    if kind in (set, frozenset):
        texts = sorted(item for item in value if type(item) is str)  # their order is by chance
        return f"set {texts}", [("{}", item) for item in value if type(item) is not str]
    if issubclass(kind, dict):
        rows = [*dict.items(value)]
        named = [
            (f"[{key}]" if type(key) is str else f"#{at}", x) for at, (key, x) in enumerate(rows)
        ]
        return "dict", [
            *named,
            *((f"#{at}!", key) for at, (key, _) in enumerate(rows) if type(key) is not str),
        ]
    if issubclass(kind, type):
        name, names = (type.__getattribute__(value, each) for each in ("__qualname__", "__dict__"))
        return name, [
            (f".{k}", x) for k, x in names.items() if type(x) in (int, *_ATOMS)
        ] if "<" in name else []
    if kind is FunctionType:
        return value.__qualname__, [
            ("()", part) for part in get_referents(*value.__closure__ or ())
        ]
    if issubclass(kind, ModuleType):
        return str(object.__getattribute__(value, "__dict__").get("__name__")), []
    text = f"{kind.__qualname__} {gauge_of(value)}"
    for base in (int, float, str, bytes):
        text += base.__repr__(value) if issubclass(kind, base) else ""
    if issubclass(kind, BaseException):
        return text, [(".args", vars(BaseException)["args"].__get__(value))]
    parts = [] if is_opaque(value) else [p for p in get_referents(value) if p is not kind]
    if not parts and str(kind.__module__).partition(".")[0] in sys.stdlib_module_names:
        with suppress(Exception):
            text += _ADDRESS.sub("", repr(value))
    attributes = attributes_of(value) if parts else {}
    if attributes and not issubclass(kind, (list, set, tuple)):
        derived = derived_of(value, attributes)
        return text, [(f".{name}", x) for name, x in attributes.items() if name not in derived]
    return text, [(f"[{at}]", part) for at, part in enumerate(parts)]
