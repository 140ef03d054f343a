"""Shared objects: what code can store into when it runs.

Mentions say who *reads* an object. Here we find who *writes* it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from suffice.discovery.codebase import DYNAMIC, Codebase, End
from suffice.source.outline import SETS, Definition, Trait

PROCESS = "the state of "
"""Starts the key of something in a library, which any code may read without our seeing it."""
FILE = "the file "
_MARK = re.compile(r"(.*?)(\(\).*?)?(!|\.<\w+>)?\??$")
_IN_RESULT = re.compile(r"[~^].*\(\)")  # into what a method returned, such as a new instance
_HARMLESS = re.compile(
    r"_?(assert|print|warn|(debug|info|error|exception|critical|log|send|emit)!?$)"
)
_NO_SETTING = re.compile(
    r"_?pytest|typing|(?!os\.environ\.|sys\.\w+\.|.*rcParams\.).*\.(add|append|extend|insert|update"
    r"|clear|remove|discard|pop|push|set(diff|xor|attr|item).*|patch|update_wrapper|add_note)$"
)
_GETTERS = (".get", ".setdefault", ".values", ".items")
_RESET_PER_TEST = ("warnings.",)


class Stores:
    def __init__(self, code: Codebase) -> None:
        self.code = code
        self._targets = cache(self._find_targets)

    def when_called(
        self, path: str, definition: Definition, caches: bool = False, branches: bool = True
    ) -> Iterator[str]:
        """A cache of the function's own result changes nothing that a later call can see."""
        owner = End(path, definition.name.rpartition(".")[0])
        skipped = () if branches else definition.unsure.split()
        for store in definition.stores.split():
            if store in skipped or (store[-1] == "?" and not caches) or _IN_RESULT.match(store):
                continue
            if store[0] == "^" and not self._makes_class(owner, definition):
                yield owner.key
            elif store[0] in "~^":
                yield from self._on_class(owner, store[1:])
            elif store[0] == "$":
                yield from self._on_fixture(store[1:]) if "." in store else ()
            else:
                yield from self._targets(path, store, False)
        for chain in definition.uses:
            if chain.rpartition(".")[2] in self._closures:
                yield from (end.key for end in self.code.resolve(path, chain).ends if end.path)
            is_called = "." in chain and f" {chain} " not in definition.values
            if is_called and chain.rpartition(".")[2] in self._mutators:
                yield from self._targets(path, f"{chain}!", False) if chain[0] not in '."!' else ()
        if definition.traits & Trait.WRITES and "tmp" not in definition.attributes:
            yield from (FILE + name for name in definition.strings.split() if "." in name[1:])

    def passed_on(self, path: str, definition: Definition) -> Iterator[str]:
        """The shared objects that it hands to other code, or is given as fixtures."""
        passed = (chain for chain in definition.uses if f" {chain} " in definition.values)
        for end in (end for chain in passed for end in self.code.resolve(path, chain).ends):
            if any(self._is_container(end.path, d) for d in self.code.definitions(end)):
                yield end.key
        for name in definition.params:
            yield from self._on_fixture(f"{name}.<item>")

    def _makes_class(self, owner: End, method: Definition) -> bool:
        """Whether its `cls` is a class in the making, which nobody else has yet."""
        is_meta = any(base.name in ("type", "abc.ABCMeta") for base in self.code.ancestry(owner))
        return is_meta or method.name.endswith(".__init_subclass__")

    def undoes(self, path: str, definition: Definition) -> bool:
        """Whether it has a teardown, or is a method of a context manager."""
        members = self.code.members(End(path, definition.name.rpartition(".")[0]))
        return bool(definition.traits & Trait.RESTORES) or "__exit__" in members

    def at_import(self, path: str, definition: Definition) -> Iterator[str]:
        for store in definition.effects.split():
            keys = self._targets(path, store, True)
            is_weak = store.endswith("<handed>") and definition.kind != "statement"
            yield from (
                key
                for key in keys
                if not (is_weak and not self.code.has(key, "value") and "::" in key)
            )
        for base in self.code.ancestry(End(path, definition.name))[1:]:
            if self.code.has(base.key, "value"):  # a base that a library made may list its heirs
                yield base.key

    def _find_targets(self, path: str, store: str, at_import: bool) -> list[str]:
        if store == "globals()":
            return self._everything_in(path)
        chain, result, mark = _MARK.match(store).groups("")  # type: ignore[union-attr]
        is_call = mark in ("!", ".<used>", ".<called>")
        keys: list[str] = []
        method = (chain + result).rpartition(".")[2]
        if is_call and _HARMLESS.match(method) and not at_import and method not in self._mutators:
            return keys
        for end in self.code.resolve(path, chain).ends:
            if not end.path:
                keys += [PROCESS + end.name] * _is_setting(end.name, result, mark, at_import)
            elif result:
                keys += self._returned(end)
            elif not end.name:
                keys += self._everything_in(end.path) if mark == ".<item>" else ()
            elif not mark and not end.rest:
                keys.append(end.key)
            else:
                keys += self._inside(end, mark, at_import)
                if at_import and SETS.match(method):
                    keys += self._lenders(end)
        return keys

    def _lenders(self, end: End) -> list[str]:
        """What a library's `get...` returned, such as a logger, is still the library's."""
        makers = (d.value[0] for d in self.code.definitions(end) if d.kind == "value" and d.value)
        calls = (maker.removesuffix("()") for maker in makers if maker.endswith("()"))
        ends = (each for call in calls for each in self.code.resolve(end.path, call).ends)
        return [PROCESS + e.name for e in ends if not e.path and ".get" in e.name]

    def _inside(self, end: End, mark: str, at_import: bool) -> list[str]:
        """The keys for changing the object in place, if that is what the mark can do to it."""
        for definition in self.code.definitions(end):
            if definition.kind != "value":
                handed = mark == ".<handed>"
                if (at_import and handed) or (not handed and (end.rest or mark == ".<item>")):
                    return [end.key]
            elif (
                definition.traits & Trait.ITEM and end.rest and mark in ("", ".<item>", ".<called>")
            ):
                return [end.key, *self._items(end, 2)]
            elif self._is_changeable(end.path, definition) and (end.rest or mark != "!"):
                if mark != ".<used>" or not definition.traits & Trait.LITERAL:
                    aliases = self.code.follow(end.path, end.name)
                    return [end.key, *(e.key for e in aliases if self.code.has(e.key, "value"))]
            elif definition.traits & Trait.CONSTANT and self._is_rebound(end) and end.rest:
                return [end.key]
        return []

    def _items(self, end: End, depth: int) -> Iterator[str]:
        """The project's objects that a variable is made from."""
        values = (d for d in self.code.definitions(end) if d.kind == "value" and depth)
        for chain in (chain for value in values for chain in value.uses):
            for item in self.code.resolve(end.path, chain).ends:
                if item.path and item != end:
                    yield from (item.key, *self._items(item, depth - 1))

    def _is_rebound(self, end: End) -> bool:
        """Whether a function gives a placeholder, such as None, its real value."""
        definitions = self.code.outlines[end.path].definitions
        return any(end.name in d.stores.replace("?", "").split() for d in definitions if d.stores)

    def _is_changeable(self, path: str, value: Definition) -> bool:
        maker = value.value[0].removesuffix("()") if value.value else "?"
        ends = self.code.resolve(path, maker).ends
        fixed = ("pytest.", "typing", "re.compile", "frozenset", "tuple", "object")
        is_fixed = value.traits & Trait.CONSTANT or any(end.name.startswith(fixed) for end in ends)
        return bool(value.value) and not is_fixed

    def _is_container(self, path: str, value: Definition) -> bool:
        """Whether it is written as a list, a dict or the like, or is an instance of our own."""
        if value.kind != "value" or not self._is_changeable(path, value):
            return False
        maker = value.value[0].removesuffix("()")
        ends = self.code.resolve(path, maker).ends
        is_made = any(e.name.startswith("collections.") or self.code.ancestry(e) for e in ends)
        return is_made or maker in ("list", "dict", "set")

    def _returned(self, end: End) -> list[str]:
        """The shared objects that a call of it may hand out."""
        keys = []
        for definition in self.code.definitions(end):
            if definition.kind == "value" and end.rest in _GETTERS:
                keys += self._inside(end, ".<item>", False)
            elif definition.kind == "def":
                scopes = {o for o in definition.options if o.startswith("scope=")}
                if scopes - {"scope=function"} or any("cache" in c for c in definition.decorators):
                    keys.append(end.key)
                for chain in definition.value:
                    for source in self.code.resolve(end.path, chain.removesuffix("()")).ends:
                        if self.code.has(source.key, "value") and chain[-1] != ")":
                            keys += self._inside(source._replace(rest=".item"), ".<item>", False)
        return keys

    def _everything_in(self, path: str) -> list[str]:
        return [f"{path}::{name}" for name in (DYNAMIC, *self.code.names(path))]

    def _on_class(self, owner: End, store: str) -> list[str]:
        """Changing `self.x` in place counts where the class or a module holds that object too."""
        name, changed, rest = store.partition(".")
        if not changed or _HARMLESS.match(rest):
            return []
        members = self.code.members(owner)
        held = [members[name]] if name in members else []
        for path, method in self.code.located(members.get("__init__", End("", ""))):
            chains = (each[len(name) + 1 :] for each in method.holds if each.startswith(f"{name}="))
            held += (end for chain in chains for end in self.code.resolve(path, chain).ends)
        values = (end._replace(rest=".item") for end in held if self.code.has(end.key, "value"))
        is_set_up = name not in members and members.keys() & {"setUpClass", "setup_class"}
        keys = [key for value in values for key in self._inside(value, "!", False)]
        return keys + [owner.key] * bool(is_set_up)

    def _on_fixture(self, store: str) -> Iterator[str]:
        name, _, rest = store.partition(".")
        if not (_HARMLESS.match(rest) or rest.startswith("<handed>")):
            yield from (key for end in self.fixtures.get(name, ()) for key in self._returned(end))

    @cached_property
    def fixtures(self) -> dict[str, list[End]]:
        found = defaultdict(list)
        for path, outline in self.code.outlines.items():
            for definition in outline.definitions:
                if definition.decorators and any("fixture" in c for c in definition.decorators):
                    given = (o[5:] for o in definition.options if o.startswith("name="))
                    name = next(given, definition.name.rpartition(".")[2])
                    found[name].append(End(path, definition.name))
        return found

    @cached_property
    def _closures(self) -> set[str]:
        """The names of functions that a maker returned with variables of their own."""
        found = [d for outline in self.code.outlines.values() for d in outline.definitions]
        makers = {d.name for d in found if d.traits & Trait.REMEMBERS and d.traits & Trait.CALLABLE}
        return {
            d.name
            for d in (found if makers else ())
            for chain in (d.value[:1] if d.kind == "value" else d.decorators)
            if chain.removesuffix("()").rpartition(".")[2] in makers
        }

    @cached_property
    def _mutators(self) -> set[str]:
        """The names of methods that store into their object."""
        definitions = (d for outline in self.code.outlines.values() for d in outline.definitions)
        stores = re.compile(r"~\w+(\.<item>|\.\w*(add|append|pop|set|update)\w*!)?( |$)")
        return {
            d.name.rpartition(".")[2]
            for d in definitions
            if "~" in d.stores and stores.search(d.stores)
        }


def _is_setting(name: str, result: str, mark: str, at_import: bool) -> bool:
    """Whether a store or a call, at that name in a library, can outlast the code that makes it."""
    last = name.rpartition(".")[2]
    if mark == ".<handed>" or (name.startswith(_RESET_PER_TEST) and not at_import):
        return False
    if result:
        changes = mark != "!" or SETS.match(result.rpartition(".")[2])
        is_shared = re.match(r"get(?!source|mem|attr|cwd|env)|current", last)
        starts = "patch" in name and result.endswith(".start")
        return bool((at_import and mark == "!") or (is_shared and changes) or starts)
    if mark == ".<called>":
        return not name.startswith(("pytest.", "typing")) or "register" in name
    return mark in ("", ".<item>") or bool(SETS.match(last) and not _NO_SETTING.match(name))
