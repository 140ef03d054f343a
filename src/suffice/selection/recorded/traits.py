"""Traits: kinds of statement that let a unit notice changes which most code cannot see.

They are worked out once, when a run is recorded, and kept as the reads `trait:NAME`.
"""

from collections.abc import Iterator

from suffice.recording.model import LOADS, SCRIPTS
from suffice.selection.recorded.effects import SEEN_IN_USE, library_effect
from suffice.selection.recorded.kin import Kin
from suffice.selection.recorded.module import Source, words_of
from suffice.selection.recorded.program import Program, is_third_party
from suffice.source.facts import IN_FUNCTION, IS_LOADED, Statement, imported_module

DOC, HINTS, SIGNATURE, LINES = "trait:doc", "trait:hints", "trait:signature", "trait:lines"
FOREIGN, EFFECT, MODULES = "trait:foreign", "trait:effect", "trait:modules"
LEAVES = "trait:leaves"  # it is one of a few that make some change to a library's state
IMPORTS, HANDS_OVER = "trait:imports", "trait:calls-foreign"
ASKS_LOADED = "trait:asks-loaded"  # it minds whether other code has imported some module
RANDOM = "trait:random"  # the probe gives it to tests whose inputs are drawn anew on each run
PATCHES = "trait:patches"
_SUBINTERPRETER = "always:it uses a subinterpreter, which cannot be recorded"
_WORDS = {
    DOC: "__doc__ getdoc render_doc help pydoc doctest",
    HINTS: "__annotations__ __annotate__ get_type_hints get_annotations annotationlib "
    "__dataclass_fields__ __type_params__ __required_keys__ __optional_keys__ __readonly_keys__ "
    "__mutable_keys__ __orig_bases__ annotation return_annotation",
    SIGNATURE: "TypeError Exception BaseException __code__ __defaults__ __kwdefaults__ "
    "isgeneratorfunction iscoroutinefunction isasyncgenfunction",
    LINES: "f_lineno tb_lineno co_firstlineno",
    "library:logging": "handlers hasHandlers propagate level filters disabled",  # or it logs
    IMPORTS: "__import__",
    PATCHES: "patch MonkeyPatch",
    "library:asyncio": "get_event_loop",
    MODULES: "__globals__ f_globals getmodule",
    _SUBINTERPRETER: "_interpreters _xxsubinterpreters InterpreterPoolExecutor",
}
_CHAINS = {
    **{part: f"library:{part}" for part in SEEN_IN_USE},
    "builtins.breakpoint": "library:sys.breakpointhook",
    "sys.modules": MODULES,
    IS_LOADED: ASKS_LOADED,
    "dataclasses.fields": HINTS,
    "concurrent.interpreters": _SUBINTERPRETER,
}
_PLAIN_BUILTINS = frozenset(
    {"isinstance", "issubclass", "int", "float", "str", "len", "iter", "hash"}
)
_BY_WORD: dict[str, set[str]] = {}
for _trait, _words in _WORDS.items():
    for _word in _words.split():
        _BY_WORD.setdefault(_word, set()).add(_trait)
_NONE: frozenset[str] = frozenset()


class Traits:
    def __init__(self, program: Program, kin: Kin) -> None:
        self._program, self._kin = program, kin
        self._chains: dict[tuple[Source, str], frozenset[str]] = {}

    def of(self, source: Source, statement: Statement) -> set[str]:
        found: set[str] = set()
        for chain in statement.mentions:
            if (source, chain) not in self._chains:
                self._chains[source, chain] = frozenset(self._of_chain(source, chain)) or _NONE
            found |= self._chains[source, chain]
        if (statement.stores or statement.decorators) and library_effect(
            self._program, source, statement
        ):
            found.add(EFFECT)
        if FOREIGN in found and self._kin.calls_foreign(source, statement):
            found.add(HANDS_OVER)
        if statement.kind == "excepthandler":
            catches = SIGNATURE in found or not statement.mentions
            found.discard(SIGNATURE)
            found.update([SIGNATURE] if catches and self._guards_a_call(source, statement) else ())
        elif statement.kind == "assert" and any(c.endswith(".lineno") for c in statement.mentions):
            found.add(LINES)
        elif statement.kind == "import" and statement.flags & IN_FUNCTION:
            module = imported_module(source.path, statement.imported)
            if module[0] != "/" and is_third_party(module) and not self._program.resolve(module):
                found.add(FOREIGN)
        return found

    def _guards_a_call(self, source: Source, handler: Statement) -> bool:
        """Whether its `try` calls anything but the builtins that take no function."""
        body = source.statements[handler.parent : source.statements[handler.parent].end]
        calls = (chain for each in body if each.first < handler.first for chain in each.calls)
        return not _PLAIN_BUILTINS.issuperset(calls)

    def _of_chain(self, source: Source, chain: str) -> Iterator[str]:
        words = words_of(chain)
        for word in words:
            if word != ("annotation" if len(words) == 1 else "help"):
                yield from _BY_WORD.get(word, ())
        for meaning in self._program.meaning(source, words):
            if meaning.kind == "library":
                yield from (
                    t for name, t in _CHAINS.items() if f"{meaning.path}.".startswith(f"{name}.")
                )
        if self._kin.is_foreign(source, words):
            yield FOREIGN

    def by_units(self, source: Source) -> dict[str, int]:
        """The units that have each trait through this module."""
        found: dict[str, int] = {}
        importing = {
            self._program.recording.units[unit].place: 1 << unit
            for unit in self._program.recording.by_path.get(("import", source.path), ())
        }
        for at, statement in enumerate(source.statements):
            if not source.executed(at):
                continue
            traits = self.of(source, statement)
            if statement.kind == "class" and statement.bases:
                bases = self._kin.lineage((source.path, at))[1] - {"?"}
                if any(map(is_third_party, bases)):  # its methods run among the library's
                    found[FOREIGN] = found.get(FOREIGN, 0) | source.runners(at)
            for trait in traits:
                units = source.units(at) | importing.get(at, 0)
                if trait != EFFECT:
                    units |= source.units(at, SCRIPTS)
                found[trait] = found.get(trait, 0) | units
                if loaders := source.units(at, LOADS):  # only tells that there is such a statement
                    found[f"{trait}:at-import"] = found.get(f"{trait}:at-import", 0) | loaders
        return found
