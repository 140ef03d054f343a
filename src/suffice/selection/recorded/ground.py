"""The look-ups that all reaches over one recording share."""

from collections.abc import Callable

from suffice.recording.bits import from_members
from suffice.recording.model import PROCESS
from suffice.selection.recorded.kin import Class, Kin
from suffice.selection.recorded.module import Source
from suffice.selection.recorded.program import Program
from suffice.selection.recorded.traits import IMPORTS, MODULES, Traits
from suffice.source.facts import (
    IN_FUNCTION,
    TEXT,
    Statement,
    function_of,
)


class Ground:
    def __init__(self, program: Program) -> None:
        self.program, self.recording = program, program.recording
        self.kin = Kin(program)
        self.traits = Traits(program, self.kin)
        self.lines: dict[str, Callable[[int], int]] = {}  # of edited files: a statement's new line
        self.removed: set[tuple[Source, int]] = set()  # statements that the edits took out
        self.added: dict[tuple[Class, str], list[Statement]] = {}  # and members that they put in
        self._near: dict[tuple[Source, int], set[str]] = {}
        self._tests: dict[str, dict[str, int]] = {}
        units, users = self.recording.units, self.recording.head.users
        store = self.recording.index.get(("store", PROCESS, 0))
        self.process = 0 if store is None else 1 << store
        self.passes_on = from_members(
            index
            for index, unit in enumerate(units)
            if unit.kind != "test" or unit.writes or index in users
        )

    def where(self, source: Source, at: int) -> str:
        is_old = source.path in self.lines and source is self.program.source(source.path)
        line = self.lines[source.path](at) if is_old else source.statements[at].first
        return f"{source.path}:{line}"

    def tests_by_name(self, path: str) -> dict[str, int]:
        """A file's tests by each class and function in their ids; a doctest's has a dot."""
        if path not in self._tests:
            found: dict[str, list[int]] = {}
            for index in self.recording.tests_in(path):
                names = self.recording.units[index].id.partition("[")[0].split("::")[1:]
                for name in (*names, *(f".{name.rpartition('.')[2]}" for name in names[-1:])):
                    found.setdefault(name, []).append(index)
            self._tests[path] = {name: from_members(units) for name, units in found.items()}
        return self._tests[path]

    def may_find(self, path: str, source: Source, at: int) -> bool:
        """Whether code near a statement can get at the module in ways that the probe does not see.

        `__import__` needs the module's name: for one in a package, a dotted string that starts it.
        """
        if self.is_near(MODULES, source, at):
            return True
        if not self.is_near(IMPORTS, source, at):
            return False
        names = self.program.modules[path].names if path in self.program.modules else ()
        is_pytests = path in self.recording.test_files or path.endswith("conftest.py")
        for parts in (name.split(".") for name in names):
            uses = (use for each in self.program.having(parts[0]) for use in each.uses(parts[0]))
            texts = (".".join(use.words[1:]) for use in uses if use.words[0] == TEXT)
            starts = (f"{'.'.join(parts)}.",)
            if (len(parts) == 1 and not is_pytests) or any(
                f"{t}.".startswith(starts) or (t.endswith(".") and starts[0].startswith(t))
                for t in texts
            ):
                return True
        return not names

    def is_near(self, trait: str, source: Source, at: int) -> bool:
        """Whether a statement of the same function, or else of the module's own, has the trait."""
        function = function_of(source.facts, at)
        if (source, function) not in self._near:
            end = source.statements[function].end if function >= 0 else len(source.statements)
            body = source.statements[function + 1 : end]
            own = (s for s in body if function >= 0 or not s.flags & IN_FUNCTION)
            self._near[source, function] = {t for s in own for t in self.traits.of(source, s)}
        return trait in self._near[source, function]

    def class_named(self, path: str, name: str) -> list[Class]:
        """The classes that a module binds under a qualified name."""
        source, scopes = self.program.source(path), [-1]
        for word in name.split("."):
            scopes = [at for scope in scopes for at in source.bindings.get((scope, word), ())]
        return [(path, at) for at in scopes if source.statements[at].kind == "class"]
