"""Who mentions whom, across both snapshots, kept backwards so that a change leads to its users.

A vertex is a definition's key, or one of these for a module:

    path::          that it exists              path::<names>  all that it defines
    path::<body>    its import-time code        path::<all>    the module as a value
    path::<import>  that, with all it imports   path::<text>   its bytes

A method counts once its class is reached, so attributes of unknown objects need no edges.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache, cached_property, partial
from posixpath import basename, dirname, join

from msgspec import Struct

from suffice.discovery.codebase import Codebase, End
from suffice.discovery.modules import folders_above
from suffice.discovery.targets import Discovery
from suffice.source.outline import Definition, Trait

PROGRAM, TOOL = "a program that is started", "another tool that is started"
ANY_MODULE, METADATA = "a module chosen at run time", "the package's metadata"
LIBRARY, ANY_LIBRARY = "the library ", "what a library imports by itself"
SURFACE = " (docstring or annotations)"
FIELDS = " (what a library sees of it)"
_DOCTEST_NAMES, _NAMES_PROGRAM = "the names given to doctests", "the name of a program"
_UNSURE = Trait.UNREACHED | Trait.GUARDED | Trait.CONDITIONAL
_SPAWNS = re.compile(
    r"subprocess(\.(run|call|check_|Popen|get)|$)|os\.(system|popen|exec|spawn|posix_spawn)|pty\."
    r"|(asyncio|anyio|trio)\..*(subprocess_(exec|shell)|_process)|(pexpect|sh|plumbum)\."
)
_STANDARD = {*sys.stdlib_module_names, "pytest"}
_EVERYWHERE = ("__init__.py", "__main__.py", "setup.py", "conftest.py")
_TOOLS = re.compile(r"(__main__|setup|conftest|noxfile|fabfile|dodo|\w+_build|versioneer)\.py")
CONVENTIONAL = re.compile(
    r"(^|/)(\w*settings|\w*config|urls|admin|apps|signals|\w*plugins?|migrations)(\.py$|/)"
)
_METADATA = ("importlib.metadata", "importlib_metadata", "pkg_resources")
_OUR_PROGRAM = re.compile(r"(?m)^(python[\d.]*|pytest|make|uvx?|tox|pip)( |$)")
_RUNNERS = {"pytester", "testdir", "script_runner", "xprocess", "virtualenv"}
_TRANSPARENT = re.compile(
    r"(_?pytest\w*|typing\w*|abc|contextlib|unittest|mock|warnings)\.|(property|\w+method)$"
    r"|functools\.(?!singledispatch|wraps)|.*\.(setter|getter|deleter)$"
)
_NO_DOCS = ("dataclasses.", "attr.", "attrs.", "enum.", "functools.", "typing.")
_BESIDE = re.compile(r"\b(parents?|dirname|with_name)\b")
_BLIND_BASES = re.compile(r"(?!typing\.(NamedTuple|TypedDict|Protocol)|cmd\.|xmlrpc\.)")


def library_of(end: End) -> str:
    """The library that it is in; empty for ours, for the standard library and for pytest."""
    name = "" if end.path else end.name.partition(".")[0]
    return "" if name in _STANDARD else name


def shown_by(definition: Definition) -> str:
    """For a constructor or a field, its class: a library that is handed that may read it."""
    owner, _, name = definition.name.rpartition(".")
    return (
        owner if definition.kind == "value" or name in ("__init__", "__new__", "__call__") else ""
    )


class Links(Struct):
    """The graph once the runner's own files are linked. Other files matter to it by shape only."""

    users: dict[str, list[str]]
    pending: list[str]  # files that they lead to
    wholes: list[str]  # the `<all>` and `<names>` vertices that they use
    imported: list[str]


class Graph:
    def __init__(
        self, code: Codebase, found: Discovery, programs: Set[str], links: Links | None = None
    ) -> None:
        """Links the runner's own files, unless given that. `programs` names our scripts."""
        self.code, self.found, self._programs = code, found, programs
        self.entries = {target.entry for target in found.targets}
        self.having = cache(self._having)
        starts = [*found.files, *found.plugins]
        given = links or Links({}, [], [], code.load_order(starts, _UNSURE))
        self.users: defaultdict[str, list[str]] = defaultdict(list, given.users)
        self._pending, self._wholes = given.pending, dict.fromkeys(given.wholes)
        self._linked_wholes = 0
        # If one of these stops importing, collection fails; nobody needs to run to find that out.
        self.imported = set(given.imported)
        self.live = dict.fromkeys(starts)  # the files that any target can come to run
        self.loaded = set(self.live)  # the same, without computed imports
        for path in () if links else self.live:
            self._link_file(path)

    def links(self) -> Links:
        pending = list(dict.fromkeys(self._pending))
        return Links(self.users, pending, list(self._wholes), sorted(self.imported))

    def complete(self) -> None:
        """Link every other file that the targets lead to."""
        written = () if self.found.files else self.found.targets
        self._pending += (key.partition("::")[0] for target in written for key in target.needs)
        self._link_pending()
        self.loaded = set(self.live)
        if ANY_MODULE in self.users or self.found.conventions:
            self._link(ANY_MODULE, [self._whole(path, "<names>") for path in self._loadable()])
            self._link_pending()
        if libraries := [key for key in self.users if key.startswith(LIBRARY)]:
            self.users[ANY_LIBRARY] = libraries
            self._link(ANY_LIBRARY, [self._whole(path, "<names>") for path in self._strays()])
            self._link_pending()
        if TOOL in self.users and (namers := self.users.get(_NAMES_PROGRAM)):
            starters = self.closure([TOOL])  # a test may tell such code to start a program of ours
            self.users[PROGRAM] += (k for k in namers if k in starters or self.code.has(k, "value"))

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
        line = f"\n{word}\n"
        return [(f"{path}::{d.name}", d) for path, d in self._with_strings if line in d.strings]

    @cached_property
    def _with_strings(self) -> list[tuple[str, Definition]]:
        return [pair for pair in self.definitions() if pair[1].strings]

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

    def is_test_code(self, key: str) -> bool:
        path = key.partition("::")[0]
        return path in self._test_files or bool(re.search(r"(^|/)(tests?|testing)/", path))

    @cached_property
    def hinters(self) -> dict[str, list[str]]:
        """Per key, the definitions whose annotations mention it."""
        users = defaultdict(list)
        for path, definition in self.definitions():
            for chain in definition.hints:
                for key in self.code.resolve(path, chain).via:
                    users[key].append(f"{path}::{definition.name}")
        return users

    def is_inspected(self, path: str, definition: Definition, docs: bool = False) -> bool:
        """Whether a decorator or a base class may act on its annotations, or on its docstring."""
        code, chains = self.code, [(path, chain) for chain in definition.decorators]
        owner = (
            definition.name.rpartition(".")[0] if definition.kind != "class" else definition.name
        )
        for end in code.ancestry(End(path, owner)) if owner else ():
            if definition.kind != "def":
                chains += [(end.path, c) for d in code.definitions(end) for c in d.decorators]
            is_standard = end.name.partition(".")[0] in sys.stdlib_module_names
            if not end.path and not (
                is_standard
                and (_BLIND_BASES.match(end.name) or (docs and end.name.startswith(_NO_DOCS)))
            ):
                return True
            if code.has(end.key, "value") or (docs and self._reads_docs(end)):
                return True
        ends = (end for at, chain in chains for end in code.resolve(at, chain).ends)
        active = [end for end in ends if not _TRANSPARENT.match(end.name + end.rest)]
        return any(not docs or self._may_read_docs(end) for end in active)

    def _reads_docs(self, end: End) -> bool:
        members = self.code.members(end).values()
        return any(d.traits & Trait.READS_DOCS for m in members for d in self.code.definitions(m))

    def _may_read_docs(self, decorator: End) -> bool:
        if not decorator.path:
            return not decorator.name.startswith(_NO_DOCS)
        parts = self.code.definitions(decorator)
        used = (e for d in parts for c in d.uses for e in self.code.resolve(decorator.path, c).ends)
        return (
            any(d.kind == "value" for d in parts)
            or any(
                not e.path and e.name.partition(".")[0] not in sys.stdlib_module_names for e in used
            )
            or decorator.key in self.closure(self.having(Trait.READS_DOCS))
        )

    def _link(self, user: str, keys: Iterable[str]) -> None:
        users = self.users
        for key in keys:
            users[key].append(user)

    def _link_pending(self) -> None:
        while self._pending or self._linked_wholes < len(self._wholes):
            wholes, self._linked_wholes = (
                list(self._wholes)[self._linked_wholes :],
                len(self._wholes),
            )
            for key in wholes:
                self._link(key, self._parts(*key.split("::")))
            paths, self._pending = self._pending, []
            for path in paths:
                if path not in self.live and path in self.code.outlines:
                    self.live[path] = None
                    self._link_file(path)

    def _link_file(self, path: str) -> None:
        self._pending += (loads := self.code.loads(path))
        self._link(f"{path}::<import>", [f"{path}::<body>", *(f"{m}::<import>" for m in loads)])
        meaning, users, at_import = cache(partial(self._meaning, path)), self.users, set[str]()
        for definition in self.code.outlines[path].definitions:
            key, handed, calls_out = f"{path}::{definition.name}", [], False
            for chain in (*definition.uses, *self._further_chains(path, definition)):
                keys, surface = meaning(chain)
                if "doctest_namespace" in definition.params:
                    self._link(_DOCTEST_NAMES, keys)
                    keys = tuple(k for k in keys if not k.endswith("<all>"))
                for used in keys:
                    users[used].append(key)
                calls_out = calls_out or (bool(keys) and keys[-1].startswith(LIBRARY))
                if surface and f" {chain} " in definition.values:
                    handed.append(surface)
            for part in (SURFACE, FIELDS)[: 1 + calls_out] if handed else ():
                self._link(key, (surface + part for surface in handed))
            if definition.kind == "import":
                at_import.update(self.code.resolve(path, definition.eager[0]).via[-1:])
                continue
            self._link(key, self._implied(path, definition))
            for chain in definition.eager:
                at_import.update(
                    meaning(chain)[0] if self._can_fail(path, definition, chain) else ()
                )
        self._link(f"{path}::<body>", sorted(at_import))

    def _further_chains(self, path: str, definition: Definition) -> tuple[str, ...]:
        """A guarded import depends on its outcome, and an inspected definition on its hints."""
        if definition.kind == "import":
            return definition.eager if definition.traits & Trait.GUARDED else ()
        if definition.hints and self.is_inspected(path, definition):
            return definition.hints
        if definition.hints:
            hinted = [k for chain in definition.hints for k in self.code.resolve(path, chain).via]
            if owner := shown_by(definition):
                self._link(f"{path}::{owner}{FIELDS}", [*hinted, *(k + FIELDS for k in hinted)])
            elif definition.kind == "def" and "." not in definition.name:
                self._link(f"{path}::{definition.name}{SURFACE}", hinted)
        return ()

    def _can_fail(self, path: str, definition: Definition, chain: str) -> bool:
        """Whether code behind the chain runs at import: not so for a plain base or a store."""
        if definition.kind != "class" or chain not in definition.value:
            return definition.kind != "statement" or chain != definition.effects
        ancestry = self.code.ancestry(End(path, definition.name))
        made = (d for end in ancestry for d in self.code.definitions(end))
        return any(
            d.decorators or d.kind != "class" or "__init_subclass__" in d.params for d in made
        )

    def _implied(self, path: str, definition: Definition) -> Iterator[str]:
        if definition.kind == "class":
            members = {name: f"{path}::{definition.name}.{name}" for name in definition.params}
            has_entries = not self.entries.isdisjoint(members.values())
            for name, key in members.items():
                if key in self.entries or (has_entries and name.startswith("test")):
                    self.users[key].append(f".{name}")  # a sibling may call it, by this name
                else:
                    yield key
        elif definition.kind == "doctest":
            yield _DOCTEST_NAMES
        elif not _RUNNERS.isdisjoint(definition.params):
            yield PROGRAM
        elif "executable" in definition.attributes and self.is_test_code(path):
            yield PROGRAM  # it may hand that to a helper
        if definition.strings and self.is_test_code(path) and self._names_program(definition):
            yield _NAMES_PROGRAM
        if definition.traits & Trait.GLOBALS:
            yield self._whole(path, "<all>")
        opens_itself = "__file__" in definition.uses and not _BESIDE.search(definition.attributes)
        reads = definition.traits & Trait.READS_SOURCE
        if opens_itself or (
            reads and (self.is_test_code(path) or "f_lineno" in definition.attributes)
        ):
            yield f"{path}::<text>"
        if reads and (self.is_test_code(path) or "getsource" in definition.attributes):
            ends = (end for chain in definition.uses for end in self.code.resolve(path, chain).ends)
            yield from (f"{end.path}::<text>" for end in ends)

    def _program(self, path: str) -> str:
        """Outside the tests, a module that names no program of ours starts somebody else's."""
        definitions = self.code.outlines[path].definitions
        if self.is_test_code(path) or any(
            "executable" in d.attributes.split() for d in definitions
        ):
            return PROGRAM
        return PROGRAM if any(map(self._names_program, definitions)) else TOOL

    def _names_program(self, definition: Definition) -> bool:
        words = re.split(r"[\s/\\]", definition.strings)
        return bool(_OUR_PROGRAM.search(definition.strings)) or not self._programs.isdisjoint(words)

    def _lazy_import(self, module: str) -> list[str]:
        self._pending.append(module)
        return [f"{path}::<body>" for path in self.code.load_order([module], skip=self.imported)]

    def _meaning(self, path: str, chain: str) -> tuple[tuple[str, ...], str]:
        """The vertices that a chain leads to, a library last; and the definition that it names."""
        sign, surface = chain[0], ""
        if sign in "*.":
            if chain == "*entry":
                return tuple(
                    k for name in self.found.declared for k in self._meaning(path, f'"{name}')[0]
                ), ""
            if chain == "*code" and not self.is_test_code(path):
                return (), ""  # generated code imports what the strings that make it do
            return (ANY_MODULE if sign == "*" else chain,), ""
        if chain.endswith(".*"):  # a string with a computed end, which often is no name at all
            is_ours = all(end.path for end in self.code.resolve(path, chain[:-2]).ends)
            return self._meaning(path, chain[:-2]) if is_ours else ((), "")
        via, ends = self.code.resolve(path, chain)
        keys = list(via)
        if sign in '!"':
            keys = keys if sign == '"' else [key for key in via if key.endswith("::")]
            is_real = sign == "!" or any(not e.name or self.code.definitions(e) for e in ends)
            if not is_real:
                return tuple(keys), ""
            for module in self.code.loaded_by(path, chain):
                keys += self._lazy_import(module)
        for end in ends if sign != "!" else ():
            if not end.path:
                keys += [self._program(path)] if _SPAWNS.match(end.name) else []
                keys += [METADATA] * (end.name.startswith(_METADATA) and "entry_p" not in end.name)
            elif end.name in ("", "__dict__"):
                keys.append(self._whole(end.path, "<all>"))
            elif end.name == "__file__" and "." in chain:
                keys.append(f"{end.path}::<text>")
            else:
                surface = end.key if not end.rest or end.rest.startswith(".__") else ""
            self._pending.append(end.path)
        keys += (LIBRARY + name for name in map(library_of, ends) if name and sign != "!")
        return tuple(keys), surface

    def _whole(self, path: str, part: str) -> str:
        self._wholes[key := f"{path}::{part}"] = None
        return key

    def _parts(self, path: str, part: str) -> Iterator[str]:
        code = self.code
        if part == "<names>":
            yield from (f"{path}::", *self._lazy_import(path))
            for name, found in code.scope(path).items():
                if "." not in name and found[-1].kind not in ("import", "doctest"):
                    yield f"{path}::{name}"
        else:
            for key in (key for name in code.names(path) for key in code.resolve(path, name).via):
                yield key
                self._pending.append(key.partition("::")[0])
            inner = (file for file in code.modules.below(path) if file not in self._test_files)
            yield from (self._whole(file, "<names>") for file in (path, *inner))

    @cached_property
    def test_modules(self) -> set[str]:
        return {target.path for target in self.found.targets if "::>>>" not in target.entry}

    @cached_property
    def _test_files(self) -> set[str]:
        return {
            *self.test_modules,
            *(p for p in self.found.plugins if basename(p) == "conftest.py"),
        }

    def _loadable(self) -> list[str]:
        """What a computed import may load: the packages in use, and files that a string names."""
        modules, tests = self.code.modules, self._test_files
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
        return [
            path
            for path in sorted(modules.files - tests)
            if (path.startswith(used) and basename(path) != "__main__.py")
            or path in self.live
            or (basename(path) in names and basename(path) not in _EVERYWHERE)
            or (
                dirname(path) in near
                and basename(path)[:-3] in names
                and basename(path) not in _EVERYWHERE
            )
            or not folders.isdisjoint(path.split("/")[:-1])
            or (self.is_test_code(path) and path.startswith(beside))
        ]
