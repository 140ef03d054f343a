"""Modules that a library imports by name, as a framework does with settings and models.

The library may keep what it takes from one, or what it helps to make there, for every test.
"""

import sys

from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.module import Source, words_of
from suffice.source.facts import Statement, imported_module


class Handed:
    def __init__(self, ground: Ground) -> None:
        self._program, self._recording, self._kin = ground.program, ground.recording, ground.kin
        self._any = any(self._recording.keys("handed"))
        self._foreign = {"__getattr__"}  # changed names that a library may come by unasked

    def runs(self, source: Source, statement: Statement) -> None:
        """Take note of a statement that does something else at import, in any module."""
        if self._any and statement.binds and self._may_be_foreign(source, statement):
            self._foreign.update(statement.binds)

    def is_used(self, path: str, name: str) -> bool:
        program, readers = self._program, self._recording.readers
        keys = (f"handed:{each}" for each in (*program.names_of(path), f"/{path}"))
        if not self._any or name == "__doc__" or not readers(*keys):
            return False
        taken = readers(f"taken:{path}:{name}", f"taken:{path}:__dict__")
        taken = taken or not readers(f"taken:{path}:")  # the probe has not watched the module
        return bool(taken) or name in self._foreign or self._is_built(program.source(path), name)

    def _is_built(self, source: Source, name: str) -> bool:
        """Whether it is the project's own, made with a library's help."""
        is_own = any(meaning.source for meaning in self._program.meaning(source, (name,)))
        return is_own and self._kin.is_foreign(source, (name,))

    def _may_be_foreign(self, source: Source, statement: Statement) -> bool:
        if not statement.imported:
            makers = statement.calls + statement.decorators + statement.bases
            return any(self._kin.is_foreign(source, words_of(route)) for route in makers)
        name, program = statement.binds[0], self._program
        package = imported_module(source.path, statement.imported).partition(".")[0]
        if package in sys.stdlib_module_names or (
            package in self._recording.head.importers and not program.resolve(package)
        ):
            return False
        kinds = {meaning.kind for meaning in program.meaning(source, (name,))}
        return kinds <= {"unknown", "library"} or self._is_built(source, name)  # a new module's
