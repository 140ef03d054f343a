"""How a library or a data file can reach code that no name in the source leads to."""

import re
from collections.abc import Iterator
from posixpath import basename, dirname

from suffice.discovery.codebase import End
from suffice.selection.static.data import Files
from suffice.selection.static.links import LIBRARY, library_of
from suffice.selection.static.marks import Everything, Marks
from suffice.selection.static.starts import mark_file
from suffice.source.outline import Definition, Trait, root_of

_PYTESTS = re.compile(r"fixture|hookimpl")


class Libraries:
    def __init__(self, marks: Marks, files: Files) -> None:
        self.marks, self.files, self.graph, self.code = marks, files, marks.graph, marks.graph.code
        self._packages = set[str]()

    def follow(self, key: str, path: str, definition: Definition) -> None:
        """Mark whatever may come to an affected definition from outside the source."""
        if not definition.name.isidentifier():
            return
        graph, marks = self.graph, self.marks
        module = basename(dirname(path) if path.endswith("__init__.py") else path[:-3])
        for file in self.files.spelling(module, definition.name):
            mark_file(marks, self.files, file, (key, "{} names {}"))
        if key in graph.entries or path not in graph.loaded:
            return
        if not graph.is_test_code(path):
            self._follow_package(key, path)
        is_named = any("::<" not in user for user in graph.users.get(key, ()))
        if keepers := list(self._keepers(path, definition)):
            namers = (user for user, _ in graph.saying(definition.name))
            marks.add(namers, (key, "{} may ask a library for {}"))
            if definition.kind == "def" and not is_named:
                marks.add(keepers, (key, "{} was given {}"))
        elif definition.kind == "value" and not is_named and path in graph.test_modules:
            marks.add([f"{path}::"], (key, "a plugin may look in {} for {}"))

    def of_import(self, path: str, edited: Definition) -> None:
        """Importing a library's module, and not using it, is done for its effect."""
        key, module = f"{path}::{edited.name}", edited.eager[0][1:]
        ends = self.code.resolve(path, edited.eager[0]).ends
        if any(end.path for end in ends) or not ends or not edited.name.isidentifier():
            return
        is_plain = edited.name == module.partition(".")[0]
        if (
            is_plain and "." in module
        ):  # it becomes an attribute of its package, for all who have that
            found = (pair for pair in self.graph.definitions() if edited.name in pair[1].attributes)
            users = (
                f"{p}::{d.name}" for p, d in found if any(c.startswith(module) for c in d.uses)
            )
            self.marks.add(users, (key, "{} may rely on {}"))
        chains = [c for d in self.code.outlines[path].definitions for c in (*d.uses, *d.hints)]
        is_used = any(root_of(chain) == edited.name for chain in chains)
        if not (library := library_of(ends[0])):
            return
        if is_plain and not is_used:
            step = f"{path} changed an import of {module}, made for its effect"
            raise Everything("process-state", step)
        if not any(chain.startswith(module if is_plain else edited.name) for chain in chains):
            self.marks.add([LIBRARY + library], (key, "{} may be set up by {}"))

    def _follow_package(self, key: str, path: str) -> None:
        """A library that is told the name of a package may use anything in it."""
        modules = self.code.modules
        top = modules.dotted(path, modules.home(path)).partition(".")[0]
        if top not in self._packages and self.graph.uses_libraries:
            self._packages.add(top)
            tellers = (
                user
                for user, definition in self.graph.saying(top)
                if definition.traits & Trait.LITERAL or user in self.graph.library_users
            )
            self.marks.add(tellers, (key, "{} may tell a library the package of {}"))

    def _keepers(self, path: str, definition: Definition) -> Iterator[str]:
        """The libraries that it was handed to, by a decorator or as a class's heir."""
        ends = [e for chain in definition.decorators for e in self.code.resolve(path, chain).ends]
        ends += self.code.ancestry(End(path, definition.name))
        if not any(_PYTESTS.search(end.name) for end in ends):
            yield from (LIBRARY + name for name in map(library_of, ends) if name)
