"""Who mentions whom, across both snapshots, kept backwards so that a change leads to its users."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache, cached_property
from posixpath import basename, dirname, join

from msgspec import Struct

from suffice.discovery.codebase import Codebase
from suffice.discovery.modules import folders_above
from suffice.discovery.targets import Discovery
from suffice.selection.static.links import (
    ANY_LIBRARY,
    ANY_MODULE,
    LIBRARY,
    NAMES_PROGRAM,
    PROGRAM,
    TOOL,
    Linker,
    Links,
)
from suffice.source.outline import Definition, Trait

_UNSURE = Trait.UNREACHED | Trait.GUARDED | Trait.CONDITIONAL
_EVERYWHERE = ("__init__.py", "__main__.py", "setup.py", "conftest.py")
_TOOLS = re.compile(r"(__main__|setup|conftest|noxfile|fabfile|dodo|\w+_build|versioneer)\.py")
CONVENTIONAL = re.compile(
    r"(^|/)(\w*settings|\w*config|urls|admin|apps|signals|\w*plugins?|migrations)(\.py$|/)"
)


class Linked(Struct):
    """The work of linking, which a later plan can use again."""

    imported: list[str] = []  # the files that collection surely imports
    parts: dict[str, Links] = {}  # by `Linker`'s parts; the runner's own files are one, named ""


class Graph:
    def __init__(
        self, code: Codebase, found: Discovery, programs: Set[str], linked: Linked
    ) -> None:
        """Takes what it can from `linked`, and adds the rest to it."""
        self.code, self.found, self._linked = code, found, linked.parts
        starts = [*found.files, *found.plugins]
        linked.imported = linked.imported or code.load_order(starts, _UNSURE)
        self._linker = linker = Linker(code, found, programs, set(linked.imported))
        self.entries, self.test_modules = linker.entries, linker.test_modules
        self.is_test_code, self.having = linker.is_test_code, cache(self._having)
        self.live = dict.fromkeys(starts)  # the files that any target can come to run
        self._seen = set(starts)
        if "" not in linked.parts:
            linked.parts[""] = linker.link(self.live)
        own = linked.parts[""]
        self.users = dict(own.users)
        written = () if found.files else found.targets
        self._add([*own.leads, *(key.partition("::")[0] for t in written for key in t.needs)])
        self.loaded = set(self.live)  # the same, without what a computed import may load
        if ANY_MODULE in self.users or found.conventions:
            self._add_modules(ANY_MODULE, self._loadable())
        if libraries := [key for key in self.users if key.startswith(LIBRARY)]:
            self.users[ANY_LIBRARY] = libraries
            self._add_modules(ANY_LIBRARY, self._strays())
        if TOOL in self.users and (namers := self.users.get(NAMES_PROGRAM)):
            starters = self.closure([TOOL])  # a test may tell such code to start a program of ours
            self._join({PROGRAM: [k for k in namers if k in starters or code.has(k, "value")]})

    def _add(self, parts: list[str]) -> None:
        """Link those parts, and all that they lead to."""
        outlines, added = self.code.outlines, defaultdict[str, list[str]](list)
        for part in parts:
            if part not in self._seen and (part in outlines or part.endswith(">")):
                self._seen.add(part)
                if part in outlines:
                    self.live[part] = None
                if part not in self._linked:
                    self._linked[part] = self._linker.link([part])
                for key, users in self._linked[part].users.items():
                    added[key] += users
                parts += self._linked[part].leads
        self._join(added)

    def _add_modules(self, user: str, paths: Iterable[str]) -> None:
        keys = [f"{path}::<names>" for path in paths]
        self._join({key: [user] for key in keys})
        self._add(keys)

    def _join(self, added: dict[str, list[str]]) -> None:
        """Leaves the lists as they are, since `Linked` holds them too."""
        users = self.users
        for key, more in added.items():
            users[key] = users[key] + more if key in users else more

    @property
    def uses_libraries(self) -> bool:
        return ANY_LIBRARY in self.users

    @cached_property
    def library_users(self) -> set[str]:
        return {user for key in self.users.get(ANY_LIBRARY, ()) for user in self.users[key]}

    @cached_property
    def folders(self) -> set[str]:
        """Those that hold code in use, at any depth."""
        return {up for at in {*map(dirname, self.loaded)} for up in folders_above(join(at, "_"))}

    def is_stray(self, path: str) -> bool:
        """Whether no code in use imports the module, though a library could."""
        modules = self.code.modules
        if path in self.loaded or _TOOLS.fullmatch(basename(path)):
            return False
        home = modules.home(path)
        return home in modules.roots and home in self.folders

    def _strays(self) -> Iterator[str]:
        """Those that a library can find without being told a package."""
        for path, outline in self.code.outlines.items():
            if dirname(path) in self.code.modules.roots or CONVENTIONAL.search(path):
                marks = (d.traits & Trait.UNREACHED and d.kind for d in outline.definitions)
                if path.endswith(".py") and self.is_stray(path) and "statement" not in marks:
                    yield path

    def saying(self, word: str) -> list[tuple[str, Definition]]:
        """The definitions that hold exactly that string."""
        line, found = f"\n{word}\n", self._with_strings if word in self._strings else ()
        return [(f"{path}::{d.name}", d) for path, d in found if line in d.strings]

    @cached_property
    def _with_strings(self) -> list[tuple[str, Definition]]:
        return [(path, d) for path, d in self.definitions() if d.strings and d.name != "__all__"]

    @cached_property
    def _strings(self) -> set[str]:
        return {*"".join(d.strings for _, d in self._with_strings).split("\n")}

    def definitions(self) -> Iterator[tuple[str, Definition]]:
        for path in self.live:
            for definition in self.code.outlines[path].definitions:
                yield path, definition

    def _having(self, traits: int) -> list[str]:
        return [f"{p}::{d.name}" for p, d in self.definitions() if d.traits & traits == traits]

    def closure(
        self, keys: Iterable[str], through: Callable[[str], object] | None = None
    ) -> set[str]:
        queue = list(keys)
        seen = set(queue)
        for key in queue:
            for user in self.users.get(key, ()):
                if user not in seen and (not through or through(user)):
                    seen.add(user)
                    queue.append(user)
        return seen

    def reaching(self, keys: Iterable[str]) -> set[int]:
        """The indices of the targets from which a path leads to one of the vertices."""
        users = self.closure(keys)
        return {
            index
            for index, t in enumerate(self.found.targets)
            if t.entry in users or not (users.isdisjoint(t.needs) and users.isdisjoint(t.context))
        }

    @cached_property
    def hinters(self) -> dict[str, list[str]]:
        """Per key, the definitions whose annotations mention it."""
        users = defaultdict(list)
        for path, definition in self.definitions():
            for chain in definition.hints:
                for key in self.code.resolve(path, chain).via:
                    users[key].append(f"{path}::{definition.name}")
        return users

    def _loadable(self) -> list[str]:
        """What a computed import may load: the packages in use, and files that a string names."""
        modules, tests = self.code.modules, self._linker.test_files
        homes = {
            path: len(modules.home(path)) + 1
            for path in self.live
            if modules.is_package(dirname(path))
        }
        used = tuple({path[: path.find("/", at) + 1] for path, at in homes.items()})
        strings, finders = [], []
        for path, definition in self.definitions():
            strings.append(definition.strings)
            finds = definition.traits & Trait.LOCATES and self.is_test_code(path)
            if finds or definition.traits & Trait.LISTS:
                finders.append(definition.strings)
        names, folders = (
            {*"".join(s).replace("/", "\n").replace(":", "\n").split("\n")}
            for s in (strings, finders)
        )
        beside = tuple({f"{dirname(path)}/" for path in tests})
        near = {*modules.roots, *map(dirname, self.live)}
        folders -= {basename(folder) for folder in near}

        def is_named(path: str) -> bool:
            name = basename(path)
            is_spelled = name in names or (dirname(path) in near and name[:-3] in names)
            return is_spelled and name not in _EVERYWHERE

        return [
            path
            for path in sorted(modules.files - tests)
            if path in self.live
            or (path.startswith(used) and basename(path) != "__main__.py")
            or is_named(path)
            or not folders.isdisjoint(path.split("/")[:-1])
            or (self.is_test_code(path) and path.startswith(beside))
        ]
