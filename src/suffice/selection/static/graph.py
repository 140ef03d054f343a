"""Who mentions whom, across both snapshots, kept backwards so that a change leads to its users.

A vertex is a definition's key, or one of these for a module:

    path::          that it exists              path::<names>  all that it defines
    path::<import>  that importing it works     path::<all>    the module as a value

A method counts once its class is reached, so attributes of unknown objects need no edges.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from posixpath import basename, dirname

from suffice.discovery.codebase import Codebase, End
from suffice.discovery.targets import Discovery
from suffice.source.outline import Definition, Trait

PROGRAM, ANY_MODULE, METADATA = "a program", "a module chosen at run time", "the package's metadata"
SURFACE = " (docstring or annotations)"
_DOCTEST_NAMES = "the names given to doctests"
_LIBRARY = {
    PROGRAM: re.compile(
        r"(subprocess\.(run|call|check_|Popen|get|$)|os\.(system|popen|exec|spawn|posix_spawn)|pty\."
        r"|(asyncio|anyio|trio)\..*(subprocess_(exec|shell)|_process)|(pexpect|sh|plumbum)\.|subprocess$)"
    ),
    METADATA: re.compile(r"importlib[._]metadata|pkg_resources"),
}
_RUNNERS = {"pytester", "testdir", "script_runner", "xprocess", "virtualenv"}
_TRANSPARENT = re.compile(
    r"(_?pytest\w*|typing\w*|abc|contextlib|unittest|mock|warnings)\.|(property|\w+method)$"
    r"|functools\.(?!singledispatch|wraps)|.*\.(setter|getter|deleter)$"
)
_BLIND_BASES = re.compile(r"(?!typing\.(NamedTuple|TypedDict|Protocol)|cmd\.|xmlrpc\.)")


class Graph:
    def __init__(self, code: Codebase, found: Discovery) -> None:
        self.code, self.found = code, found
        self.users: defaultdict[str, list[str]] = defaultdict(list)
        self._known: dict[str, dict[str, tuple[tuple[str, ...], str]]] = defaultdict(dict)
        self._entries = {target.entry for target in found.targets}
        self._wholes: dict[str, None] = {}
        starts = [*found.files, *found.plugins]
        # If one of these stops importing, collection fails; nobody needs to run to find that out.
        self.imported = set(
            code.load_order(starts, Trait.UNREACHED | Trait.GUARDED | Trait.CONDITIONAL)
        )
        self.live: dict[str, None] = {}  # the files that any target can come to run
        self._pending = [*starts, *(target.path for target in found.targets)]
        self._pending += {
            key.partition("::")[0]: None
            for t in found.targets
            if t.runner != "pytest"
            for key in t.needs
        }
        self._link_files()
        self.loaded = set(self.live)  # the same, without computed imports
        if ANY_MODULE in self.users or found.conventions:
            for path in self._loadable():
                self._link(ANY_MODULE, self._whole(path, "<names>"))
            self._link_files()

    def definitions(self) -> Iterator[tuple[str, Definition]]:
        for path in self.live:
            for definition in self.code.outlines[path].definitions:
                yield path, definition

    def having(self, traits: int) -> list[str]:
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

    @cached_property
    def hinters(self) -> dict[str, list[str]]:
        """Per key, the definitions whose annotations mention it."""
        users = defaultdict(list)
        for path, definition in self.definitions():
            for chain in definition.hints:
                for key in self.code.resolve(path, chain).via:
                    users[key].append(f"{path}::{definition.name}")
        return users

    def is_inspected(self, path: str, definition: Definition) -> bool:
        """Whether a decorator or a base class may act on its annotations or its docstring."""
        owner = (
            definition.name if definition.kind == "class" else definition.name.rpartition(".")[0]
        )
        chains = [(path, chain) for chain in definition.decorators]
        for end in self.code.ancestry(End(path, owner)) if owner else ():
            if definition.kind != "def":
                chains += [(end.path, c) for d in self.code.definitions(end) for c in d.decorators]
            library = end.name.partition(".")[0]
            if not end.path and not (
                library in sys.stdlib_module_names and _BLIND_BASES.match(end.name)
            ):
                return True
            if any(d.kind == "value" for d in self.code.definitions(end)):
                return True
        ends = (end for at, chain in chains for end in self.code.resolve(at, chain).ends)
        return any(not _TRANSPARENT.match(end.name + end.rest) for end in ends)

    def _link(self, user: str, keys: Iterable[str]) -> None:
        users = self.users
        for key in keys:
            users[key].append(user)

    def _link_files(self) -> None:
        while self._pending:
            path = self._pending.pop()
            if path not in self.live and path in self.code.outlines:
                self.live[path] = None
                self._pending += self.code.loads(path)
                self._link(f"{path}::<import>", (f"{m}::<import>" for m in self.code.loads(path)))
                self._link_file(path)

    def _link_file(self, path: str) -> None:
        known, users, at_import = self._known[path], self.users, set[str]()
        for definition in self.code.outlines[path].definitions:
            key, kind = f"{path}::{definition.name}", definition.kind
            chains = definition.uses
            if kind == "import":
                at_import.update(self.code.resolve(path, definition.eager[0]).via[-1:])
                chains += definition.eager * bool(definition.traits & Trait.GUARDED)
            elif definition.hints:
                if self.is_inspected(path, definition):
                    chains += definition.hints
                elif kind == "def" and "." not in definition.name:
                    self._link(
                        key + SURFACE,
                        (k for c in definition.hints for k in self.code.resolve(path, c).via),
                    )
            for chain in chains:
                keys, function = known.get(chain) or known.setdefault(
                    chain, self._meaning(path, chain)
                )
                if "doctest_namespace" in definition.params:
                    self._link(_DOCTEST_NAMES, keys)
                    keys = tuple(k for k in keys if not k.endswith("<all>"))
                for used in keys:
                    users[used].append(key)
                if function and f" {chain.rpartition('.')[2]} " in f" {definition.values} ":
                    users[function].append(key)
                if kind != "import" and chain in definition.eager:
                    at_import.update(keys)
            if kind != "import":
                self._link(key, self._implied(path, definition))
        self._link(f"{path}::<import>", sorted(at_import))

    def _implied(self, path: str, definition: Definition) -> Iterator[str]:
        if definition.kind == "class":
            members = {name: f"{path}::{definition.name}.{name}" for name in definition.params}
            has_entries = not self._entries.isdisjoint(members.values())
            for name, key in members.items():
                if key in self._entries or (has_entries and name.startswith("test")):
                    self.users[key].append(f".{name}")  # a sibling may call it, by this name
                else:
                    yield key
        elif definition.kind == "doctest":
            yield _DOCTEST_NAMES
        elif not _RUNNERS.isdisjoint(definition.params):
            yield PROGRAM
        if definition.traits & Trait.GLOBALS:
            yield from self._whole(path, "<all>")
        if definition.traits & Trait.READS_SOURCE or "__file__" in definition.uses:
            if definition.traits & Trait.READS_SOURCE or not re.search(
                r"\b(parents?|dirname|with_name)\b", definition.attributes
            ):
                yield f"{path}::<text>"

    def _meaning(self, path: str, chain: str) -> tuple[tuple[str, ...], str]:
        """The vertices that a chain leads to, and the surface of the function that it names."""
        sign, surface = chain[0], ""
        if sign in "*.":
            return (ANY_MODULE if sign == "*" else chain,), ""
        via, ends = self.code.resolve(path, chain)
        keys = list(via)
        if sign in '!"':
            keys = keys if sign == '"' else [key for key in via if key.endswith("::")]
            for module in self.code.loaded_by(path, chain):
                self._pending.append(module)
                keys += [f"{module}::<import>"] * (module not in self.imported)
        for end in ends if sign != "!" else ():
            if not end.path:
                keys += (vertex for vertex, pattern in _LIBRARY.items() if pattern.match(end.name))
            elif end.name in ("", "__dict__"):
                keys += self._whole(end.path, "<all>")
            elif end.name == "__file__" and "." in chain:
                keys.append(f"{end.path}::<text>")
            else:
                surface = end.key + SURFACE if not end.rest or end.rest.startswith(".__") else ""
            if end.path not in self.live:
                self._pending.append(end.path)
        return tuple(keys), surface

    def _whole(self, path: str, part: str) -> list[str]:
        key = f"{path}::{part}"
        if key not in self._wholes:
            self._wholes[key] = None
            self._pending.append(path)
            scope = self.code.scope(path)
            if part == "<names>":
                own = (
                    n
                    for n, found in scope.items()
                    if "." not in n and found[-1].kind not in ("import", "doctest")
                )
                self._link(key, (f"{path}::", *(f"{path}::{name}" for name in own)))
                self._link(key, [f"{path}::<import>"] * (path not in self.imported))
            else:
                self._link(
                    key,
                    (
                        k
                        for name in self.code.names(path)
                        for k in self.code.resolve(path, name).via
                    ),
                )
                inner = (p for p in self.code.modules.below(path) if p not in self._test_files)
                self._link(
                    key,
                    [k for p in dict.fromkeys([path, *inner]) for k in self._whole(p, "<names>")],
                )
        return [key]

    @cached_property
    def _test_files(self) -> set[str]:
        entries = (t.path for t in self.found.targets if "::>>>" not in t.entry)
        return {*entries, *(p for p in self.found.plugins if basename(p) == "conftest.py")}

    def _loadable(self) -> list[str]:
        """What a computed import may load: the packages in use, and files that a string names."""
        modules, tests = self.code.modules, self._test_files

        def package(path: str) -> str:
            return (
                path[: path.find("/", len(modules.home(path)) + 1) + 1]
                if modules.is_package(dirname(path))
                else path
            )

        used = tuple({package(path) for path in self.live})
        words = set(re.split(r"[\n/\\:.]", "".join(d.strings for _, d in self.definitions())))
        roots = {basename(root) for root in modules.roots} | {basename(dirname(p)) for p in tests}
        folders, stems = words - roots, words - {"__init__", "__main__", "conftest", "setup"}
        return [
            path
            for path in sorted(modules.files)
            if basename(path)[:-3] in stems
            or (
                path not in tests
                and basename(path) != "__main__.py"
                and (path.startswith(used) or not folders.isdisjoint(path.split("/")[:-1]))
            )
        ]
