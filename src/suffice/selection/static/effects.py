"""Affected code affects what it stores into, and so whoever reads that."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from posixpath import dirname

from suffice.discovery.codebase import Codebase, End
from suffice.model.plan import Reason
from suffice.selection.static.calls import Calls
from suffice.selection.static.changes import Edit
from suffice.selection.static.data import Files
from suffice.selection.static.libraries import Libraries
from suffice.selection.static.marks import Everything, Marks, show
from suffice.selection.static.state import FILE, PROCESS, Stores
from suffice.source.outline import Definition, Trait, root_of

_PATCHES, _CACHES = re.compile(r"patch|mocker|environ"), re.compile(r"(cache|cached|memoize)$")
_ASSIGNS = re.compile(r"(\w|<item>|(setdefault|update)!)$")
_VIRTUAL_BASES = (f"{PROCESS}collections.abc.", f"{PROCESS}numbers.")


class Effects:
    def __init__(self, marks: Marks, files: Files, edits: Mapping[str, Edit]) -> None:
        self.marks, self.files, self.edits = marks, files, edits
        self.graph, self.code = marks.graph, marks.graph.code
        self.stores, self._libraries = Stores(self.code), Libraries(marks, files)
        self._running, self._importing, self._patched = (Calls(self.code) for _ in range(3))
        self._edited = {f"{path}::{d.name}" for path, edit in edits.items() for d in edit.code}

    def of_edits(self) -> None:
        """Changed functions, and those that use a change first-hand, may even change a library."""
        for key in sorted(self._edited):
            end = End.of(key)
            if end.path not in self.graph.loaded:
                continue
            if self.code.has(key, "def"):
                self._called(key, self._running.near(end, self.edits[end.path].words), near=True)
                self._called(key, self._running.extend([end]))
                self._poison_caches(key, end)
                self._of_requests(key, end)
            fills = any("$" in definition.stores for definition in self.code.definitions(end))
            for user in self.graph.users.get(key, ()):
                callers = self.code.located(End.of(user))
                for path, caller in callers if fills else ():
                    self._store(user, path, caller, self.stores.passed_on(path, caller))
                self._called(user, callers)

    def _of_requests(self, cause: str, end: End) -> None:
        """A fixture that is newly requested now acts here; a dropped one no longer cleans up."""
        asked = [{*d.params, *d.asks} for d in self.code.definitions(end)]
        old, new = [set[str](), *asked][-2:]
        for name in sorted(old ^ new) if self.graph.is_test_code(cause) else ():
            for fixture in self.stores.fixtures.get(name, ()):
                self._called(cause, self._running.near(fixture, ()), near=True)
                for path, function in self.code.located(fixture) if name in old else ():
                    self._store(cause, path, function, self.stores.when_called(path, function))

    def _poison_caches(self, cause: str, end: End) -> None:
        """What a cache keeps while a test has something patched outlasts the patch."""
        words = " ".join(d.attributes for d in self.code.definitions(end))
        if self.graph.is_test_code(cause) and _PATCHES.search(words):
            for path, function in self._patched.extend([end]):
                keeps = any(s[-1] == "?" and s[0] not in "~$" for s in function.stores.split())
                if keeps or any(map(_CACHES.search, function.decorators)):
                    self._store(cause, path, function, [f"{path}::{function.name}"])

    def of_target(self, cause: str, keys: Iterable[str]) -> None:
        ends = [End.of(key) for key in keys]
        self._called(cause, self.code.located(ends[0]), near=True, ignored=PROCESS)
        self._called(cause, self._running.extend(ends), ignored=PROCESS)
        for path, test in self.code.located(ends[0]) if self._changes_arguments else ():
            self._store(cause, path, test, self.stores.passed_on(path, test))

    @cached_property
    def _changes_arguments(self) -> bool:
        """Whether a changed function stores into an object that it was given."""
        return any(
            store[0] in "$~"
            for edit in self.edits.values()
            for definition in edit.code
            if not definition.name.endswith(".__init__")
            for store in definition.stores.split()
            if "<handed>" not in store and "()" not in store
        )

    def _called(
        self,
        cause: str,
        functions: Iterable[tuple[str, Definition]],
        near: bool = False,
        ignored: str | tuple[str, ...] = (),
    ) -> None:
        """Far from the change, a store in a branch is taken to happen as it did before."""
        for path, function in functions:
            stored = self.stores.when_called(path, function, branches=near)
            kept = (
                k for k in stored if not k.startswith(ignored) and self._lasts(k, path, function)
            )
            self._store(cause, path, function, kept)

    def _lasts(self, key: str, path: str, writer: Definition) -> bool:
        """Code with a teardown is taken to undo its stores, unless an edit of it mentions one."""
        if not self.stores.undoes(path, writer):
            return True
        if f"{path}::{writer.name}" not in self._edited:
            return False
        names = key.split(".")[1:]
        return not key.startswith(PROCESS) or not self.edits[path].words.isdisjoint(names)

    def of_marked(self) -> None:
        """What the definitions that were marked since the last call do, and who else sees them."""
        fresh, self.marks.fresh = self.marks.fresh, []
        for key in fresh:
            end = End.of(key)
            for definition in self.code.definitions(end) if end.path in self.graph.live else ():
                self._at_import(key, end.path, definition)
                self._libraries.follow(key, end.path, definition)
                if definition.stores and definition.kind == "def" and self._is_product(end.path):
                    self._export(key, end.path, definition)

    def _is_product(self, path: str) -> bool:
        return path in self.graph.loaded and not self.graph.is_test_code(path)

    def _export(self, cause: str, path: str, function: Definition) -> None:
        """An affected function may put an affected value into a library's state."""
        stored = self.stores.when_called(path, function, branches=False)
        keys = (k for k in stored if k.startswith(PROCESS) and self._lasts(k, path, function))
        self._store(cause, path, function, keys)

    def _at_import(self, cause: str, path: str, definition: Definition) -> None:
        is_heir = definition.kind == "class" and definition.value
        if is_heir:
            self.marks.add(self.graph.having(Trait.SUBCLASSES), (cause, "{} may list {}"))
        if not (definition.effects or is_heir):
            return
        is_edited = cause.endswith("<loaded>") or (
            cause in self._edited and self.edits[path].at_import
        )
        ignored = PROCESS if path not in self.graph.loaded else () if is_edited else _VIRTUAL_BASES
        stored = self.stores.at_import(path, definition)
        self._store(cause, path, definition, (k for k in stored if not k.startswith(ignored)))
        for file, called in self._importing.extend(
            self._importing.named(path, definition, at_import=True), loosely=False
        ):
            stored = self.stores.when_called(file, called, caches=True)
            sure = set(self.stores.when_called(file, called, branches=False))
            lasting = (
                k
                for k in stored
                if not k.startswith(PROCESS)
                or (k in sure and self._lasts(k, file, called))
                or (is_edited and "." not in called.name)
            )
            kept = (key for key in lasting if not key.startswith(ignored))
            # A plain registering function hands out nothing of what it was given before.
            results = (self.code.resolve(file, chain).ends for chain in called.value)
            hands_out = any(self.code.has(end.key, "value") for ends in results for end in ends)
            only_keeps = not (is_edited or called.traits & Trait.CALLABLE or hands_out)
            self._store(cause, file, called, kept, spare_writer=only_keeps)

    def _store(
        self,
        cause: str,
        path: str,
        writer: Definition,
        keys: Iterable[str],
        spare_writer: bool = False,
    ) -> None:
        by = f"{path}::{writer.name}"
        for key in keys:
            if key.startswith(PROCESS):
                step = f"so {show(by)} may change {key}, which any test may read"
                raise Everything("process-state", *self.marks.explain(cause, step).steps)
            readers = self.files.named(key.removeprefix(FILE)) if key.startswith(FILE) else []
            if spare_writer:
                readers += (user for user in self.graph.users.get(key, ()) if user != by)
                key += " (its contents)"
            self.marks.add([key], (cause, f"so {show(by)} may store something else in {{}}"))
            self.marks.add(readers, (key, "{} reads {}"))

    def of_imports(self, before: Codebase, after: Codebase) -> None:
        """A module that is now imported, or no longer, or in another order, acts differently."""
        for path, edit in self.edits.items():
            if path not in self.graph.loaded:
                continue
            if _direct_loads(before, path) != _direct_loads(after, path):
                for module in self._shifted(path, before, after):
                    key = f"{module}::<loaded>"
                    step = f"{path} changed whether or when {module} is imported"
                    self.marks.causes.setdefault(key, Reason("changed-import", (step,)))
                    for definition in self.code.outlines[module].definitions:
                        self._at_import(key, module, definition)
            self._of_overtaking(path, edit)
            for definition in edit.code:
                if definition.kind == "import" and not definition.traits & Trait.UNREACHED:
                    self._libraries.of_import(path, definition)

    def _of_overtaking(self, path: str, edit: Edit) -> None:
        """An import may now come before an assignment that prepares for it, or after."""
        imports = (d for d in (*edit.code, *edit.moved) if d.kind == "import")
        lines = [
            d.line * (d in edit.code) for d in imports if self.code.loaded_by(path, d.eager[0])
        ]
        for statement in _assignments(self.code, path) if lines else ():
            if statement.line >= min(lines):
                key, step = f"{path}::<loaded>", f"an import in {path} changed its place"
                self.marks.causes.setdefault(key, Reason("changed-import", (step,)))
                self._at_import(key, path, statement)

    def _shifted(self, path: str, *sides: Codebase) -> list[str]:
        # What a conftest or its own package has imported by then stays as it is.
        plugins = [p for p in self.graph.found.plugins if path.startswith(dirname(p))]
        earlier = [*plugins, *self.code.modules.packages(path)]
        settled = set.intersection(*(set(side.load_order(earlier)) for side in sides))
        if path in settled:
            old, new = (side.load_order([*earlier, *_direct_loads(side, path)]) for side in sides)
        else:
            old, new = (side.load_order(_direct_loads(side, path), skip=settled) for side in sides)
        dropped = [module for module in old if module not in new]
        if dropped and not path.endswith("__init__.py"):
            kept = set(sides[1].load_order([*self.graph.found.plugins, *self.graph.found.files]))
            dropped = [module for module in dropped if module not in kept]
        for module in dropped:  # a package has a submodule as an attribute only once it is imported
            step = f"{path} no longer imports {module}"
            self.marks.add([f"{module}::"], Reason("changed-import", (step,)))
        moved = [module for module in _moved(old, new) if any(_assignments(self.code, module))]
        old, new = ([module for module in order if acts(self.code, module)] for order in (old, new))
        return sorted({*moved, *_moved(old, new), *(set(old) ^ set(new))})


def _moved(old: list[str], new: list[str]) -> set[str]:
    shared = set(old) & set(new)
    pairs = zip(*([m for m in order if m in shared] for order in (old, new)), strict=True)
    return {module for pair in pairs if pair[0] != pair[1] for module in pair}


def _assignments(code: Codebase, path: str) -> Iterator[Definition]:
    """The module's statements that set something which it has imported."""
    scope = code.scope(path)
    for definition in code.outlines[path].definitions if path in code.outlines else ():
        stores = definition.effects.split() if definition.kind == "statement" else ()
        roots = (root_of(store) for store in stores if _ASSIGNS.search(store))
        if any(d.kind == "import" for root in roots for d in scope.get(root, ())):
            yield definition


def acts(code: Codebase, path: str) -> bool:
    """Whether importing the module can do more than bind its own names."""
    definitions = code.outlines[path].definitions if path in code.outlines else ()
    return any(d.effects or (d.kind == "class" and d.value) for d in definitions)


def _direct_loads(code: Codebase, path: str) -> list[str]:
    """The files that the module imports, its functions' imports last."""
    definitions = code.outlines[path].definitions if path in code.outlines else ()
    later = (m for d in definitions for c in d.uses if c[0] == "!" for m in code.loaded_by(path, c))
    return list(dict.fromkeys([*code.loads(path), *later])) if definitions else []
