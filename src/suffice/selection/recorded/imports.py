"""An import comes, goes or moves, so that a module is run at another time, or never."""

import sys
from collections.abc import Iterable, Iterator, Mapping

from suffice.recording.bits import from_members
from suffice.recording.model import LOADS
from suffice.selection.recorded.causes import Cause
from suffice.selection.recorded.effects import Store, library_effect, only_stores, own_stores
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.module import IMPORTED, Source
from suffice.selection.recorded.program import is_third_party, stem
from suffice.selection.recorded.traits import EFFECT
from suffice.source.facts import IN_FUNCTION, TYPING_ONLY, Statement, imported_module


def _at_import(statement: Statement) -> bool:
    return not statement.flags & (IN_FUNCTION | TYPING_ONLY)


class Imports:
    """Those of one edited file. `kept` has the new places of the statements that it had before."""

    def __init__(
        self, impact: Impact, new: Source, kept: set[int], files: Mapping[str, str]
    ) -> None:
        self._impact, self._program, self._files = impact, impact.program, files
        self._path, self._old, self._new = new.path, impact.program.source(new.path), new
        self._kept = kept

    def shifts(self, cause: Cause, source: Source, at: int, added: bool) -> None:
        """An import comes, goes or moves, and with it what importing does."""
        statement, program = source.statements[at], self._program
        if not statement.imported:
            return
        if added:
            self._overtakes(cause, at, None)
        module, paths = imported_module(self._path, statement.imported), self._loads(statement)
        member = statement.imported.partition(":")[2]
        is_module = not member or (not added and self._was_first(f"{module}.{member}", at))
        unused = is_module and not source.uses(statement.binds[0])
        if unused and not paths and is_third_party(module) and not self._is_ours(module):
            self._impact.widen(cause.then("a library is imported for its effects", "import-effect"))
        if module.partition(".")[0] not in sys.stdlib_module_names:
            self._impact.pytest.may_gain_fixtures(self._path)
        for path in paths:
            parents = set(program.modules[path].parents) if path in program.modules else set()
            if self._path in parents or (added and parents & {"test", "fixture"}):
                self._module_shifts(
                    cause.then(f"{path} is imported at another time, or never"), path, added
                )

    def moves(self, cause: Cause, at: int, twin: int) -> None:
        self._overtakes(cause, twin, at)
        if self._program.resolve(imported_module(self._path, self._old.statements[at].imported)):
            self.shifts(cause, self._old, at, added=False)

    def _was_first(self, module: str, at: int) -> bool:
        """Whether that statement is what had a library's module loaded."""
        recording, file = self._impact.recording, f"{module.replace('.', '/')}.py"
        loaders = recording.readers(*(f"exists:{root}{file}" for root in self._program.roots))
        unit = recording.index.get(("import", self._path, at))
        return unit is not None and bool(loaders >> unit & 1)

    def _is_ours(self, module: str) -> bool:
        """For a module that no recorded run has imported."""
        places = (f"{root}{module.replace('.', '/')}" for root in self._program.roots)
        return any(
            f"{place}{end}" in self._files for place in places for end in (".py", "/__init__.py")
        )

    def _module_shifts(self, cause: Cause, path: str, added: bool) -> None:
        impact, modules = self._impact, self._program.modules
        moved = self._brought_along([path])
        still = any(path in self._program.resolve(module) for _, module, _ in self._new.imports)
        package = f"{path.removesuffix('/__init__.py').rpartition('/')[0]}/__init__.py"
        if not added and not still and package in modules:
            for use in self._program.global_uses(package, stem(path)):
                if use.role != IMPORTED and use.place and not use.unsure:
                    impact.mention(cause, use, "")
        for each in sorted(p for p in moved if modules[p].loud):
            source, units = (
                self._program.source(each),
                impact.recording.by_path.get(("import", each), []),
            )
            names = {name for index in units for name in impact.recording.units[index].writes}
            for at, statement in enumerate(source.statements):
                if _at_import(statement) and source.units(at, LOADS):
                    names.update(
                        f"{s.path}:{s.name}" for s in own_stores(self._program, source, statement)
                    )
                    if library_effect(self._program, source, statement):
                        impact.widen(
                            cause.then(
                                f"importing {each} changes a library's state", "import-effect"
                            )
                        )
                    if statement.bases:
                        impact.later(impact.subclassed, cause)
            if any(impact.recording.readers(EFFECT) >> index & 1 for index in units):
                impact.widen(
                    cause.then(f"importing {each} changes a library's state", "import-effect")
                )
            for name in sorted(names):
                if name.partition(":")[0] not in moved or not still:
                    impact.later(impact.state, cause, name)

    def _loads(self, statement: Statement) -> list[str]:
        """The project's modules that a statement imports."""
        program, member = self._program, statement.imported.partition(":")[2]
        paths = program.resolve(imported_module(self._path, statement.imported))
        return [*paths, *(inner for path in paths for inner in program.submodule(path, member))]

    def _brought_along(self, paths: Iterable[str]) -> set[str]:
        """Those modules, and the ones that they were the first to import."""
        modules = self._program.modules
        found = modules.keys() & paths
        while more := {p for p, m in modules.items() if found.intersection(m.parents)} - found:
            found |= more
        return found

    def _overtakes(self, cause: Cause, at: int, was: int | None) -> None:
        """What it loads may now be too early for the settings that later statements make."""
        impact, recording, statements = self._impact, self._impact.recording, self._new.statements
        if not statements[at].imported:
            return
        earlier = (s for i, s in enumerate(statements[:at]) if s.imported and i in self._kept)
        loaded = {path for s in earlier if _at_import(s) for path in self._loads(s)}
        paths = set(self._loads(statements[at])) - loaded
        if not self._is_early(self._path):
            paths = {path for path in paths if not self._is_early(path)}
        later = [*self._settings(at + 1)] if paths or was is not None else []
        if not later:
            return
        moved = self._brought_along(paths)
        indexes = [i for path in moved for i in recording.by_path.get(("import", path), ())]
        own = recording.index.get(("import", self._path, was)) if was is not None else None
        importing = from_members(indexes if own is None else [*indexes, own])
        cause = cause.then("that may now be imported before it is set up", "import")
        if any(library_effect(self._program, *each) for each in later):
            variables = (name for name in recording.writers if name.startswith("env:"))
            impact.hit(cause, importing & recording.readers(*variables))
        stores = {s for each in later for s in own_stores(self._program, *each)}
        for store in sorted(s for s in stores if s.path != self._path):
            self._read_early(cause, store, moved, importing)

    def _is_early(self, path: str) -> bool:
        """Whether the module is imported as pytest starts, before any test file."""
        recording = self._impact.recording
        start = recording.index.get(("collect", "", 0))
        return start is not None and bool(recording.readers(f"load:{path}") >> start & 1)

    def _settings(self, start: int) -> Iterator[tuple[Source, Statement]]:
        """The stores that run at import from there on, with those of the modules that it loads."""
        modules = self._program.modules
        for at, statement in enumerate(self._new.statements[start:], start):
            if at not in self._kept or not _at_import(statement):
                continue
            yield from [(self._new, statement)] if statement.stores else ()
            for path in self._loads(statement) if statement.imported else ():
                if path in modules and modules[path].loud:
                    source = self._program.source(path)
                    storing = (s for s in source.statements if s.stores and _at_import(s))
                    yield from ((source, each) for each in storing)

    def _read_early(self, cause: Cause, store: Store, moved: set[str], importing: int) -> None:
        for use in self._program.global_uses(store.path, store.name):
            source, is_import = use.source, use.role == IMPORTED
            if use.unsure or (not store.rebinds if is_import else only_stores(use)):
                continue
            self._impact.hit(cause, source.units(use.at) & importing)
            if source.path in moved and _at_import(source.statements[use.at]):
                self._impact.touch(cause, source, use.at)
