"""Shared objects: what code can store into when it runs.

Mentions say who *reads* an object. Here we follow calls forwards to find who *writes* it, and
count a method only if its name is mentioned too, or nothing could be told apart.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from suffice.discovery.codebase import DYNAMIC, Codebase, End
from suffice.source.outline import CHANGING, Definition, Trait

PROCESS = "the state of "
"""Starts the key of something in a library, which any code may read without our seeing it."""
FILE = "the file "
_MARK = re.compile(r"(.*?)(\(\).*?)?(!|\.<\w+>)?\??$")
_HARMLESS = re.compile(r"_?(assert|print|debug$|info$|warn|error$|exception$|critical$|log$)")
_NO_SETTING = re.compile(
    r"_?pytest|typing|(?!os\.environ\.|sys\.\w+\.|.*rcParams\.).*\.(add|append|extend|insert|update"
    r"|clear|remove|discard|pop|push|set(diff|xor|attr|item).*|patch|update_wrapper|add_note)$"
)
_RESET_PER_TEST = ("warnings.",)


class Stores:
    def __init__(self, code: Codebase) -> None:
        self.code = code
        self._targets = cache(self._find_targets)

    def when_called(self, path: str, definition: Definition, caches: bool = False) -> Iterator[str]:
        """A cache of the function's own result changes nothing that a later call can see."""
        for store in definition.stores.split():
            if store[0] == "~":
                yield from self._on_class(End(path, definition.name.rpartition(".")[0]), store[1:])
            elif store[0] == "$":
                yield from self._on_fixture(store[1:]) if "." in store else ()
            elif caches or store[-1] != "?":
                yield from self._targets(path, store, False)
        for chain in definition.uses:
            if "." in chain and chain.rpartition(".")[2] in self._mutators:
                yield from self._targets(path, f"{chain}!", False) if chain[0] not in '."!' else ()
        if definition.traits & Trait.WRITES and "tmp" not in definition.attributes:
            yield from (FILE + name for name in definition.strings.split() if "." in name[1:])

    def at_import(self, path: str, definition: Definition) -> Iterator[str]:
        for store in definition.effects.split():
            keys = self._targets(path, store, True)
            is_weak = store.endswith("<handed>") and definition.kind != "statement"
            yield from (key for key in keys if not (is_weak and self._kinds(key) - {"value"}))
        for base in self.code.ancestry(End(path, definition.name))[1:]:
            if "value" in self._kinds(base.key):  # a base that a library made may list its heirs
                yield base.key

    def _kinds(self, key: str) -> set[str]:
        return (
            {d.kind for d in self.code.definitions(End(*key.split("::", 1)))}
            if "::" in key
            else set()
        )

    def _find_targets(self, path: str, store: str, at_import: bool) -> list[str]:
        if store == "globals()":
            return self._everything_in(path)
        chain, result, mark = _MARK.match(store).groups("")  # type: ignore[union-attr]
        is_call = mark in ("!", ".<used>", ".<called>")
        keys: list[str] = []
        if is_call and _HARMLESS.match((chain + result).rpartition(".")[2]) and not at_import:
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
        return keys

    def _inside(self, end: End, mark: str, at_import: bool) -> list[str]:
        """The keys for changing the object in place, if that is what the mark can do to it."""
        for definition in self.code.definitions(end):
            if definition.kind != "value":
                handed = mark == ".<handed>"
                if (at_import and handed) or (not handed and (end.rest or mark == ".<item>")):
                    return [end.key]
            elif self._is_changeable(end.path, definition) and (end.rest or mark != "!"):
                if mark != ".<used>" or not definition.traits & Trait.LITERAL:
                    aliases = self.code.follow(end.path, end.name)
                    return [end.key, *(e.key for e in aliases if "value" in self._kinds(e.key))]
            elif definition.traits & Trait.CONSTANT and self._is_rebound(end) and end.rest:
                return [end.key]
        return []

    def _is_rebound(self, end: End) -> bool:
        """Whether a function gives a placeholder, such as None, its real value."""
        definitions = self.code.outlines[end.path].definitions
        return any(end.name in d.stores.replace("?", "").split() for d in definitions if d.stores)

    def _is_changeable(self, path: str, value: Definition) -> bool:
        maker = value.value[0].removesuffix("()") if value.value else "?"
        ends = self.code.resolve(path, maker).ends
        fixed = ("pytest.", "typing", "re.compile", "frozenset", "tuple", "object")
        return not value.traits & Trait.CONSTANT and not any(e.name.startswith(fixed) for e in ends)

    def _returned(self, end: End) -> list[str]:
        """The shared objects that a call of it may hand out."""
        keys = []
        for definition in self.code.definitions(end):
            if definition.kind == "value" and end.rest in ("", ".get", ".setdefault", ".values"):
                keys += self._inside(end, ".<item>", False)
            elif definition.kind == "def":
                is_kept = any("cache" in chain for chain in definition.decorators)
                keys += [end.key] * (
                    is_kept
                    or any(
                        o.startswith("scope=") and o != "scope=function" for o in definition.options
                    )
                )
                for chain in definition.value:
                    for source in self.code.resolve(end.path, chain.removesuffix("()")).ends:
                        if "value" in self._kinds(source.key) and chain[-1] != ")":
                            keys += self._inside(source._replace(rest=".item"), ".<item>", False)
        return keys

    def _everything_in(self, path: str) -> list[str]:
        return [f"{path}::{name}" for name in (DYNAMIC, *self.code.names(path))]

    def _on_class(self, owner: End, store: str) -> list[str]:
        """`self.x` is shared where the class holds it, and it is changed instead of rebound."""
        name, changed, rest = store.partition(".")
        if not changed or _HARMLESS.match(rest):
            return []
        members = self.code.members(owner)
        if name in members:
            return (
                self._inside(members[name]._replace(rest=".item"), "!", False)
                if "value" in self._kinds(members[name].key)
                else []
            )
        return [owner.key] * bool(members.keys() & {"setUpClass", "setup_class"})

    def _on_fixture(self, store: str) -> Iterator[str]:
        name, _, rest = store.partition(".")
        for end in (
            ()
            if _HARMLESS.match(rest) or rest.startswith("<handed>")
            else self._fixtures.get(name, ())
        ):
            yield from self._returned(end)

    @cached_property
    def _fixtures(self) -> dict[str, list[End]]:
        found = defaultdict(list)
        for path, outline in self.code.outlines.items():
            for definition in outline.definitions:
                if definition.decorators and any("fixture" in c for c in definition.decorators):
                    given = [
                        option[5:] for option in definition.options if option.startswith("name=")
                    ]
                    found[[definition.name.rpartition(".")[2], *given][-1]].append(
                        End(path, definition.name)
                    )
        return found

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
        gets = re.match(r"get(?!source|mem|attr|cwd|env)|current", last) and (
            mark != "!" or CHANGING.match(result.rpartition(".")[2]) or at_import
        )
        return bool(gets or ("patch" in name and result.endswith(".start")))
    if mark == ".<called>":
        return not name.startswith(("pytest.", "typing")) or "register" in name
    return mark in ("", ".<item>") or bool(CHANGING.match(last) and not _NO_SETTING.match(name))


class Calls:
    """The functions that some code can come to call. It grows, and yields each of them once."""

    def __init__(self, code: Codebase) -> None:
        self.code, self.seen = code, set[End]()
        self._names, self._chains = set[str](), set[tuple[str, str]]()
        self._waiting: defaultdict[str, list[End]] = defaultdict(list)

    def extend(self, ends: Iterable[End]) -> Iterator[tuple[str, Definition]]:
        queue = list(ends)
        while queue:
            end = queue.pop()
            if end not in self.seen:
                self.seen.add(end)
                for definition in self.code.definitions(end):
                    yield end.path, definition
                    queue += self.named(end.path, definition, definition.uses)
                    queue += self._methods(end, definition) if definition.kind == "class" else ()

    def named(self, path: str, definition: Definition, chains: Iterable[str]) -> Iterator[End]:
        for name in set(definition.attributes.split()) - self._names:
            self._names.add(name)
            yield from self._waiting.pop(name, ())
        for chain in chains:
            if chain[0] not in '*.!"' and (path, chain) not in self._chains:
                self._chains.add((path, chain))
                for key in self.code.resolve(path, chain).via:
                    yield End(*key.split("::", 1))

    def _methods(self, end: End, definition: Definition) -> Iterator[End]:
        for name in definition.params:
            member = End(end.path, f"{end.name}.{name}")
            if name in self._names or name.lower().startswith(("__", "setup", "teardown")):
                yield member
            else:
                self._waiting[name].append(member)
