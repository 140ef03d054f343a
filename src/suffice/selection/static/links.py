"""The edges that one file adds to the graph. Other files matter to them by their shape only.

A vertex is a definition's key, one of the phrases below, or one of these for a module:

    path::          that it exists              path::<names>  all that it defines
    path::<body>    its import-time code        path::<all>    the module as a value
    path::<import>  that, with all it imports   path::<text>   its bytes

A method counts once its class is reached, so attributes of unknown objects need no edges.
"""

import re
from collections.abc import Iterable, Iterator, Set
from functools import cache, partial
from posixpath import basename
from typing import NamedTuple

from suffice.discovery.codebase import Codebase, End
from suffice.discovery.targets import Discovery
from suffice.source.outline import Definition, Trait

PROGRAM, TOOL = "a program that is started", "another tool that is started"
NAMES_PROGRAM, _DOCTEST_NAMES = "the name of a program", "the names given to doctests"
ANY_MODULE, METADATA = "a module chosen at run time", "the package's metadata"
LIBRARY, ANY_LIBRARY = "the library ", "what a library imports by itself"
SURFACE, FIELDS = " (docstring or annotations)", " (what a library sees of it)"
_SPAWNS = re.compile(
    r"subprocess(\.(run|call|check_|Popen|get)|$)|os\.(system|popen|exec|spawn|posix_spawn)|pty\."
    r"|(asyncio|anyio|trio)\..*(subprocess_(exec|shell)|_process)|(pexpect|sh|plumbum)\."
)
_METADATA = ("importlib.metadata", "importlib_metadata", "pkg_resources")
_OUR_PROGRAM = re.compile(r"(?m)^(python[\d.]*|pytest|make|uvx?|tox|pip)( |$)")
_RUNNERS = {"pytester", "testdir", "script_runner", "xprocess", "virtualenv"}
_TRANSPARENT = re.compile(
    r"(_?pytest\w*|typing\w*|abc|contextlib|unittest|mock|warnings)\.|(property|\w+method)$"
    r"|functools\.(?!singledispatch|wraps)|.*\.(setter|getter|deleter)$"
)
_OF_FIELDS = re.compile(r"(dataclass|define|frozen|attr\.s|total_ordering|unique|checkable)$")
_TESTS = re.compile(r"(^|/)(tests?|testing)/")
_OWN_LINE = re.compile(r"f_lineno|extract_stack")
_BESIDE = re.compile(r"\b(parents?|dirname|with_name)\b")
_BLIND_BASES = re.compile(r"(?!typing\.(NamedTuple|TypedDict|Protocol)|cmd\.|xmlrpc\.)")


class Links(NamedTuple):
    users: dict[str, list[str]]  # per vertex, those that depend on it
    leads: dict[str, None]  # the files, and the `<all>` and `<names>` vertices, that it leads to


def library_of(end: End) -> str:
    """The library that it is in; empty for ours, for the standard library and for pytest."""
    name = "" if end.path or end.is_standard else end.name.partition(".")[0]
    return "" if name == "pytest" else name


def shown_by(definition: Definition) -> str:
    """For a constructor or a field, its class: a library that is handed that may read it."""
    owner, _, name = definition.name.rpartition(".")
    return (
        owner if definition.kind == "value" or name in ("__init__", "__new__", "__call__") else ""
    )


def inspectors(code: Codebase, path: str, definition: Definition) -> Iterator[End]:
    """The base classes and decorators that may act on its annotations."""
    chains = [(path, chain) for chain in definition.decorators]
    owner = definition.name if definition.kind == "class" else definition.name.rpartition(".")[0]
    for end in code.ancestry(End(path, owner)) if owner else ():
        outer = [(end.path, chain) for d in code.definitions(end) for chain in d.decorators]
        chains += (c for c in outer if definition.kind != "def" or not _OF_FIELDS.search(c[1]))
        is_blind = end.is_standard and _BLIND_BASES.match(end.name)
        if code.has(end.key, "value") or not (end.path or is_blind):
            yield end
    ends = (end for at, chain in chains for end in code.resolve(at, chain).ends)
    yield from (end for end in ends if not _TRANSPARENT.match(end.name + end.rest))


class Linker:
    def __init__(
        self, code: Codebase, found: Discovery, programs: Set[str], imported: Set[str]
    ) -> None:
        """`programs` names our scripts. Collection shows whether the `imported` files import."""
        self.code, self._declared = code, found.declared
        self._programs, self._imported = programs, imported
        self.entries = {target.entry for target in found.targets}
        self.test_modules = {t.path for t in found.targets if "::>>>" not in t.entry}
        self.test_files = self.test_modules | {
            p for p in found.plugins if basename(p) == "conftest.py"
        }
        self._links = Links({}, {})

    def link(self, parts: Iterable[str]) -> Links:
        """A part is a file, or an `<all>` or `<names>` vertex."""
        self._links = Links({}, {})
        for part in parts:
            if part in self.code.outlines:
                self._link_file(part)
            else:
                self._link(part, self._parts(*part.rsplit("::", 1)))
        return self._links

    def is_test_code(self, key: str) -> bool:
        path = key.partition("::")[0]
        return path in self.test_files or bool(_TESTS.search(path))

    def _link(self, user: str, keys: Iterable[str]) -> None:
        for key in dict.fromkeys(keys):
            self._links.users.setdefault(key, []).append(user)

    def _lead(self, part: str) -> str:
        self._links.leads[part] = None
        return part

    def _link_file(self, path: str) -> None:
        loads = (f"{self._lead(module)}::<import>" for module in self.code.loads(path))
        self._link(f"{path}::<import>", [f"{path}::<body>", *loads])
        meaning, at_import = cache(partial(self._meaning, path)), set[str]()
        for definition in self.code.outlines[path].definitions:
            used, handed = list[str](), list[str]()
            for chain in (*definition.uses, *self._further_chains(path, definition)):
                keys, named = meaning(chain)
                used += keys
                if named and f" {chain} " in definition.values:
                    handed.append(named)
            if "doctest_namespace" in definition.params:
                self._link(_DOCTEST_NAMES, used)
                used = [key for key in used if not key.endswith("<all>")]
            if handed and any(key.startswith(LIBRARY) for key in used):
                used += (key + FIELDS for key in handed)
            used += (key + SURFACE for key in handed)
            if definition.kind == "import":
                at_import.update(self.code.resolve(path, definition.eager[0]).via[-1:])
                at_import.update(self._exported(path, definition))
            else:
                used += self._implied(path, definition)
                running = (c for c in definition.eager if self._can_fail(path, definition, c))
                at_import.update(key for chain in running for key in meaning(chain)[0])
            self._link(f"{path}::{definition.name}", used)
        self._link(f"{path}::<body>", sorted(at_import))

    def _exported(self, path: str, star: Definition) -> Iterator[str]:
        """A star import fails unless each name in `__all__` exists."""
        for source in self.code.resolve(path, star.value[0]).ends if "*" in star.name else ():
            for listing in self.code.definitions(End(source.path, "__all__")):
                yield from (f"{source.path}::{name}" for name in ("__all__", *listing.options))

    def _further_chains(self, path: str, definition: Definition) -> tuple[str, ...]:
        """A guarded import depends on its outcome, and an inspected definition on its hints."""
        if definition.kind == "import":
            return definition.eager if definition.traits & Trait.GUARDED else ()
        if definition.hints and any(inspectors(self.code, path, definition)):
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
                is_like = has_entries and name.startswith("test") and self.code.has(key, "def")
                if key in self.entries or is_like:
                    self._link(f".{name}", [key])  # a sibling may call it, by this name
                else:
                    yield key
        elif definition.kind == "doctest":
            yield _DOCTEST_NAMES
        elif not _RUNNERS.isdisjoint(definition.params):
            yield PROGRAM
        elif "executable" in definition.attributes and self.is_test_code(path):
            yield PROGRAM  # it may hand that to a helper
        if definition.strings and self.is_test_code(path) and self._names_program(definition):
            yield NAMES_PROGRAM
        if definition.traits & Trait.GLOBALS:
            yield self._lead(f"{path}::<all>")
        opens_itself = "__file__" in definition.uses and not _BESIDE.search(definition.attributes)
        reads = definition.traits & Trait.READS_SOURCE
        if opens_itself or (
            reads and (self.is_test_code(path) or _OWN_LINE.search(definition.attributes))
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
        self._lead(module)
        return [f"{path}::<body>" for path in self.code.load_order([module], skip=self._imported)]

    def _meaning(self, path: str, chain: str) -> tuple[tuple[str, ...], str]:
        """The vertices that a chain leads to, and the definition that it names."""
        sign, named = chain[0], ""
        if sign in "*.":
            if chain == "*entry":
                return tuple(
                    k for name in self._declared for k in self._meaning(path, f'"{name}')[0]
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
                keys.append(self._lead(f"{end.path}::<all>"))
            elif end.name == "__file__" and "." in chain:
                keys.append(f"{end.path}::<text>")
            else:
                named = end.key if not end.rest or end.rest.startswith(".__") else ""
            self._lead(end.path)
        keys += (LIBRARY + name for name in map(library_of, ends) if name and sign != "!")
        return tuple(keys), named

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
                self._lead(key.partition("::")[0])
            inner = (file for file in code.modules.below(path) if file not in self.test_files)
            yield from (self._lead(f"{file}::<names>") for file in (path, *inner))
