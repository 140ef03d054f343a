"""The outlines of a project's files, and what each chain in them denotes.

A definition is known by its *key*, `path::name`. One name may have several definitions: in the
branches of an `if`, or at the base and at the head of a change. A chain denotes them all.
"""

import sys
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache
from posixpath import dirname
from typing import Any, NamedTuple

from suffice.discovery.modules import Modules
from suffice.source.outline import Definition, Outline, Trait

DYNAMIC = "<computed names>"
"""Stands for whatever a module binds by a computed name."""


class End(NamedTuple):
    path: str  # empty for a library, whose dotted name is then `name`
    name: str  # empty for the module itself
    rest: str = ""  # further attributes, of an object that we cannot see into

    @staticmethod
    def of(key: str) -> "End":
        path, _, name = key.partition("::")
        return End(path, name)

    @property
    def key(self) -> str:
        return f"{self.path}::{self.name}"

    @property
    def is_standard(self) -> bool:
        return not self.path and self.name.partition(".")[0] in sys.stdlib_module_names


class Found(NamedTuple):
    via: tuple[str, ...] = ()  # the key of each binding on the way, the last included
    ends: tuple[End, ...] = ()


def _joined(parts: list[Found]) -> Found:
    if len(parts) == 1:
        return parts[0]
    via = dict.fromkeys(key for part in parts for key in part.via)
    return Found(tuple(via), tuple(dict.fromkeys(end for part in parts for end in part.ends)))


class Codebase:
    def __init__(self, outlines: dict[str, Outline], modules: Modules) -> None:
        self.outlines, self.modules = outlines, modules
        self._known: dict[tuple[str | End, str], Found] = {}
        self._active, self._listing, self._cuts = set[tuple[str | End, str]](), set[str](), 0
        self._stars: dict[str, dict[str, list[Found]]] = {}
        self._firsts: dict[str, str] = {}
        self._orders: dict[End, list[End]] = {}
        self.scope, self.loads = cache(self._scope), cache(self._loads)
        self.members, self.names = cache(self._members), cache(self._names)
        self._top = cache(self._find_top)

    def _scope(self, path: str) -> dict[str, list[Definition]]:
        scope: dict[str, list[Definition]] = {}
        for definition in self.outlines[path].definitions if path in self.outlines else ():
            scope.setdefault(definition.name, []).append(definition)
        return scope

    def definitions(self, end: End) -> list[Definition]:
        return self.scope(end.path).get(end.name, [])

    def located(self, end: End) -> list[tuple[str, Definition]]:
        return [(end.path, definition) for definition in self.definitions(end)]

    def has(self, key: str, kind: str) -> bool:
        return any(definition.kind == kind for definition in self.definitions(End.of(key)))

    def resolve(self, path: str, chain: str) -> Found:
        """What a chain in that file denotes. Its first character may be `:`, `!` or `"`."""
        return self._known.get((path, chain)) or self._once(self._resolve, path, chain)

    def _once(self, find: Callable[[Any, str], Found], start: str | End, name: str) -> Found:
        """Imports may form a cycle. What is found inside one is partial, and so is not kept."""
        if (key := (start, name)) in self._active:
            self._cuts += 1
            return Found()
        self._active.add(key)
        cuts, found = self._cuts, find(start, name)
        self._active.remove(key)
        if cuts == self._cuts or not (self._active or self._listing):
            self._known[key] = found
        return found

    def _attribute(self, end: End, name: str) -> Found:
        return self._known.get((end, name)) or self._once(self._find_attribute, end, name)

    def _resolve(self, path: str, chain: str) -> Found:
        head, dot, last = chain.rpartition(".")
        if chain[:1] in ("!", '"'):
            return self.resolve(path, f":{chain[1:]}")
        if chain[:1] == ":" and path != (
            first := self._firsts.setdefault(path.rpartition("/")[0], path)
        ):
            return self.resolve(first, chain)  # an import means the same throughout a folder
        if not dot:
            return self._top(dirname(path), last[1:]) if last[:1] == ":" else self._name(path, last)
        if head.rstrip(".") == ":":  # a relative import: each further dot goes one folder up
            folder = "/".join(path.split("/")[: -len(head)])
            start = _modules(self.modules.at(folder))
            if not last:
                return start
        else:
            start = self.resolve(path, head)
        found = _joined([self._attribute(end, last) for end in start.ends])
        return Found(start.via + found.via, found.ends)

    def _find_top(self, folder: str, name: str) -> Found:
        modules, library = self.modules.top(f"{folder}/_" if folder else "_", name)
        found = _modules(modules)
        return Found(found.via, found.ends + (End("", name),) * library)

    def _name(self, path: str, name: str) -> Found:
        stars = self._starred(path)
        if name in stars:
            found = (self.resolve(end.path, name) for star in stars[name] for end in star.ends)
            return _joined([self._bound(path, name), *(Found(s.via) for s in stars[name]), *found])
        if name in self.scope(path):
            return self._bound(path, name)
        libraries = (End("", f"{library}.{name}") for library in self.library_stars(path))
        return Found((f"{path}::{name}", f"{path}::{DYNAMIC}"), (End(path, name), *libraries))

    def _bound(self, path: str, name: str) -> Found:
        via: tuple[str, ...] = (f"{path}::{name}",)
        ends: tuple[End, ...] = ()
        for definition in self.scope(path).get(name, ()):
            if definition.kind == "import":
                found = self.resolve(path, definition.value[0])
                via, ends = via + found.via, ends + found.ends
            else:
                ends += (End(path, name),)
        return Found(via, ends if len(ends) < 2 else tuple(dict.fromkeys(ends)))

    def _find_attribute(self, end: End, name: str) -> Found:
        if not end.path:
            return Found((), (End("", f"{end.name}.{name}"),))
        if end.name:
            for owner in () if end.rest else self.ancestry(end):
                if f"{owner.name}.{name}" in self.scope(owner.path):
                    return self._bound(owner.path, f"{owner.name}.{name}")
            return Found((), (End(end.path, end.name, f"{end.rest}.{name}"),))
        parts = [_modules(children)] if (children := self.modules.child(end.path, name)) else []
        own = self.scope(end.path).get(name, ())
        if children and own and all(d.value == (f":.{name}",) for d in own):  # `from . import name`
            return Found((*parts[0].via, f"{end.path}::{name}"), parts[0].ends)
        if name in self.scope(end.path) or name in self._starred(end.path):
            parts.append(self.resolve(end.path, name))
        elif not parts:
            parts.append(self.resolve(end.path, name))
            if "__getattr__" in self.scope(end.path) and name != "__name__":
                parts.append(Found(self.resolve(end.path, "__getattr__").via))
        return _joined(parts)

    def _starred(self, path: str) -> dict[str, list[Found]]:
        """For each name that a star import binds, the modules it comes from; `*` has libraries."""
        if path in self._listing:
            self._cuts += 1
            return {}
        if path not in self._stars:
            self._listing.add(path)
            active, self._active, cuts = self._active, set(), self._cuts
            stars: dict[str, list[Found]] = {}
            for key, source in self._star_sources(path):
                found = Found((key, source.key, f"{source.path}::__all__"), (source,))
                for name in self._public(source.path, {path}) if source.path else "*":
                    stars.setdefault(name, []).append(found)
            self._stars[path], self._active, self._cuts = stars, active, cuts
            self._listing.remove(path)
        return self._stars[path]

    def _star_sources(self, path: str) -> Iterator[tuple[str, End]]:
        for name, definitions in self.scope(path).items():
            if name[0] == "*":
                for source in self.resolve(path, definitions[0].value[0]).ends:
                    yield f"{path}::{name}", source

    def _public(self, path: str, seen: set[str]) -> list[str]:
        lists = self.scope(path).get("__all__", [])
        listed = [name for definition in lists for name in definition.options]
        extended = lists and any("__all__." in d.effects for d in self.outlines[path].definitions)
        if lists and not extended and all(d.traits & Trait.LITERAL for d in lists):
            return listed
        seen.add(path)
        sources = [end.path for _, end in self._star_sources(path) if end.path]
        names = [name for s in sources if s not in seen for name in self._public(s, seen)]
        own = [n for n in self.scope(path) if n.isidentifier() and (lists or n[0] != "_")]
        return list(dict.fromkeys([*listed, *own, *names]))

    def _names(self, path: str) -> list[str]:
        """Every name that the module binds, by star imports too."""
        names = dict.fromkeys([*self._starred(path), *self.scope(path)])
        return [name for name in names if name.isidentifier()]

    def library_stars(self, path: str) -> list[str]:
        return [end.name for found in self._starred(path).get("*", ()) for end in found.ends]

    def follow(self, path: str, chain: str, depth: int = 8) -> list[End]:
        """The chain's ends, seen through assignments such as `Alias = Class`."""
        ends = []
        for end in self.resolve(path, chain).ends:
            kept = (d for d in self.definitions(end) if d.options != ("del",))
            last = [*kept][-1:] if depth and not end.rest else []
            source = last[0].value[0] if last and last[0].kind == "value" and last[0].value else "?"
            is_alias = source[-1] not in "?)" and source != end.name
            ends += self.follow(end.path, source, depth - 1) if is_alias else [end]
        return ends

    def behind(self, path: str, chain: str) -> list[tuple[str, Definition]]:
        """The definitions that the chain stands for."""
        ends = (end for end in self.follow(path, chain) if not end.rest)
        return [found for end in ends for found in self.located(end)]

    def ancestry(self, end: End) -> list[End]:
        """A class and its bases, nearest first; empty for anything but a class."""
        if end not in self._orders:
            self._orders[end] = []
            classes = [d for d in self.definitions(end) if d.kind == "class"]
            order = [end] if classes else []
            for chain in dict.fromkeys(chain for d in classes for chain in d.value):
                for base in self.follow(end.path, chain):
                    order += self.ancestry(base) or [base]
            self._orders[end] = list(reversed(dict.fromkeys(reversed(order))))
        return self._orders[end]

    def _members(self, end: End) -> dict[str, End]:
        """A class's attributes, inherited ones included, each with its nearest definition."""
        return {
            name: End(owner.path, f"{owner.name}.{name}")
            for owner in reversed(self.ancestry(end))
            for definition in self.definitions(owner)
            if definition.kind == "class"
            for name in definition.params
        }

    def loaded_by(self, path: str, chain: str) -> list[str]:
        """The files that an import of the chain runs first-hand."""
        via = self.resolve(path, chain).via
        return [key[:-2] for key in via if key.endswith(".py::")]

    def load_order(
        self, starts: Iterable[str], unless: int = Trait.UNREACHED, skip: Container[str] = ()
    ) -> list[str]:
        """Every file that importing these runs, in the order in which they finish."""
        order, seen = [], set()
        stack = [("", iter(starts))]
        while stack:
            path = next(
                (path for path in stack[-1][1] if path not in seen and path not in skip), None
            )
            if path is None:
                order.append(stack.pop()[0])
            else:
                seen.add(path)
                stack.append((path, iter(self.loads(path, unless))))
        return order[:-1]

    def _loads(self, path: str, unless: int = Trait.UNREACHED) -> list[str]:
        """The files that importing this one runs first-hand, in order."""
        loaded = dict.fromkeys(self.modules.packages(path))
        for definition in self.outlines[path].definitions if path in self.outlines else ():
            for chain in () if definition.traits & unless else definition.eager:
                if chain[0] == "!":
                    loaded.update(dict.fromkeys(self.loaded_by(path, chain)))
        return list(loaded)


def _modules(paths: list[str]) -> Found:
    return Found(tuple(f"{path}::" for path in paths), tuple(End(path, "") for path in paths))
