"""Following a change backwards to the targets that it can affect."""

import sys
from bisect import insort
from collections.abc import Iterable, Iterator, Mapping
from posixpath import dirname

from msgspec import Struct

from suffice.discovery.codebase import DYNAMIC, Codebase, End
from suffice.discovery.targets import Runnable
from suffice.model.plan import Reason
from suffice.selection.static.changes import Edit
from suffice.selection.static.data import Files
from suffice.selection.static.graph import ANY_MODULE, METADATA, PROGRAM, SURFACE, Graph
from suffice.selection.static.state import FILE, PROCESS, Calls, Stores
from suffice.source.outline import Definition, Trait

_PARTS = {
    "": "the module {}",
    "<import>": "importing {}",
    "<names>": "what {} defines",
    "<all>": "the module {} as a whole",
    "<text>": "the text of {}",
    DYNAMIC: "a computed name of {}",
}


class Selection(Struct, frozen=True):
    reasons: dict[int, Reason]  # by the target's index
    collect: list[str]
    everything: Reason | None = None


class _Everything(Exception):
    """Carries the reason why no target can be left out."""


def _show(key: str) -> str:
    path, colons, name = key.partition("::")
    if not colons:
        return f"a method named {key[1:]}" if key[0] == "." else key
    return _PARTS[name].format(path) if name in _PARTS else key.replace("::line ", ":")


def _end(key: str) -> End:
    path, _, name = key.partition("::")
    return End(path, name)


class Selector:
    def __init__(self, graph: Graph, files: Files, sides: tuple[Codebase, Codebase]) -> None:
        self.graph, self.files, self.sides, self.code = graph, files, sides, graph.code
        self.targets = graph.found.targets
        self.causes: dict[str, Reason | tuple[str, str]] = {}  # a start; or a key, and the link
        self.selected: dict[int, Reason] = {}
        self._stores, self._fresh = Stores(self.code), list[str]()
        self._running, self._importing = Calls(self.code), Calls(self.code)
        self._explained: dict[tuple[str, str], Reason] = {}
        self._edited: set[str] = set()

    def select(
        self, changed: list[str], edits: Mapping[str, Edit], dependent: Mapping[str, Reason]
    ) -> Selection:
        try:
            self._start(changed, edits, dependent)
            self._spread()
            for traits, part in ((Trait.READS_HINTS, "hints"), (Trait.READS_DOCS, "docs")):
                self._add_readers(
                    traits, [(p, d) for p, edit in edits.items() for d in getattr(edit, part)]
                )
            self._add_predecessors()
        except _Everything as stop:
            return Selection({}, [], stop.args[0])
        return Selection(self.selected, self._to_collect())

    def _mark(self, keys: Iterable[str], cause: Reason | tuple[str, str]) -> None:
        """Mark the keys as affected, and all that depends on them, nearest first."""
        causes, users = self.causes, self.graph.users
        queue = [key for key in dict.fromkeys(keys) if key not in causes]
        causes.update(dict.fromkeys(queue, cause))
        for key in queue:
            link = key, "{} depends on {}"
            for user in users.get(key, ()):
                if user not in causes:
                    causes[user] = link
                    queue.append(user)
        self._fresh += queue

    def _steps(self, key: str) -> Reason:
        steps = []
        while not isinstance(cause := self.causes[key], Reason):
            steps.append(cause[1].format(_show(key), _show(cause[0])))
            key = cause[0]
        return Reason(cause.rule, (*cause.steps, *reversed(steps)))

    def _explain(self, key: str, last: str) -> Reason:
        if (key, last) not in self._explained:
            reason = self._steps(key)
            self._explained[key, last] = Reason(
                reason.rule, (*reason.steps, last.format(_show(key)))
            )
        return self._explained[key, last]

    def _start(
        self, changed: list[str], edits: Mapping[str, Edit], dependent: Mapping[str, Reason]
    ) -> None:
        for path in changed:
            if cause := self.files.setting(path):
                raise _Everything(Reason("settings", (cause,)))
        # Every start keeps its own reason, though one may depend on another.
        starts = {
            key: reason for path, edit in edits.items() for key, reason in self._edit(path, edit)
        }
        self.causes.update(starts)
        for key, reason in starts.items():
            del self.causes[key]
            self._mark([key], reason)
        for path in changed:
            readers = self.files.readers(path)
            if readers is None and path not in self.graph.found.files:
                cause = f"{path} changed; no code names it, so a library may find it by itself"
                raise _Everything(Reason("unnamed-file", (cause,)))
            self._mark([f"{path}::<text>"], Reason("changed-file", (f"{path} changed",)))
            self._mark(readers or (), (f"{path}::<text>", "{} can name {}"))
            if path.endswith(("pyproject.toml", "setup.cfg")):
                self._mark([METADATA], (f"{path}::<text>", "{} comes from {}"))
        for path, reason in dependent.items():
            self._mark((f"{path}::{name}" for name in ("", *self.code.scope(path))), reason)
        if changed:
            self._mark_unreadable()
            self._compare_imports(edits)

    def _edit(self, path: str, edit: Edit) -> Iterator[tuple[str, Reason]]:
        def changed(what: str) -> Reason:
            return Reason("changed-definition", (f"{what} changed",))

        if (path in self.sides[0].outlines) != (path in self.sides[1].outlines):
            verb = "added" if path in self.sides[1].outlines else "removed"
            yield f"{path}::", Reason("changed-file", (f"{path} was {verb}",))
            for file, lister in self.graph.definitions():
                if (
                    lister.traits & Trait.LISTS
                    and lister.traits & Trait.LOCATES
                    and path.startswith(dirname(file))
                ):
                    yield (
                        f"{file}::{lister.name}",
                        Reason(
                            "changed-file",
                            (f"{path} was {verb}", f"{file}::{lister.name} lists a folder"),
                        ),
                    )
        if edit.at_import:
            yield f"{path}::<import>", changed(f"what {path} does at import")
        if edit.module_doc:
            yield f"{path}::__doc__", changed(f"the docstring of {path}")
        for definition in (*edit.hints, *edit.docs):
            key = f"{path}::{definition.name}"
            reason = Reason("changed-surface", (f"the docstring or annotations of {key} changed",))
            yield key if self.graph.is_inspected(path, definition) else key + SURFACE, reason
            yield from ((user, reason) for user in self._handlers(path, definition))
        for definition in edit.code:
            self._edited.add(key := f"{path}::{definition.name}")
            yield (
                key,
                changed(
                    f"{_show(key)} (line {definition.line})"
                    if definition.kind != "statement"
                    else _show(key)
                ),
            )

    def _handlers(self, path: str, definition: Definition) -> Iterator[str]:
        """Code that takes a method as a value, and so may show it to a library."""
        owner, _, name = definition.name.rpartition(".")
        if (
            owner
            and definition.kind == "def"
            and not any("property" in c or "setter" in c for c in definition.decorators)
        ):
            reach = self.graph.closure([f"{path}::{owner}"])
            for file, user in self.graph.definitions():
                if (
                    name in user.values
                    and name in user.values.split()
                    and f"{file}::{user.name}" in reach
                ):
                    yield f"{file}::{user.name}"

    def _mark_unreadable(self) -> None:
        self._mark([PROGRAM], Reason("program", ("a program that is started may read anything",)))
        for path in self.graph.live:
            if error := self.code.outlines[path].error:
                reason = Reason("unreadable", (f"{path} cannot be parsed: {error}",))
                self._mark([f"{path}::", f"{path}::<import>"], reason)
                if path in self.graph.found.plugins:  # it may hold a hook for any test
                    raise _Everything(reason)

    def _compare_imports(self, edits: Mapping[str, Edit]) -> None:
        """A module that is now imported, no longer, or in another order, acts differently."""
        for path, edit in edits.items():
            if path not in self.graph.loaded:
                continue
            old, new = (_direct_loads(side, path) for side in self.sides)
            if old != new:
                old, new = (
                    [m for m in side.load_order(loads) if self._acts(m)]
                    for side, loads in zip(self.sides, (old, new), strict=True)
                )
                both = [[m for m in order if m in old and m in new] for order in (old, new)]
                moved = {m for pair in zip(*both, strict=True) if pair[0] != pair[1] for m in pair}
                for module in sorted((moved | set(old) ^ set(new)) - self._loaded_before(path)):
                    key = f"{module}::<loaded>"
                    self.causes[key] = Reason(
                        "changed-import", (f"{path} changed whether or when {module} is imported",)
                    )
                    for definition in self.code.outlines[module].definitions:
                        self._note_effects(key, module, definition)
            for definition in edit.code:
                if definition.kind == "import" and self._is_for_effect(path, definition):
                    cause = f"{path} changed an import of {definition.value[0][1:]}, made only for its effect"
                    raise _Everything(Reason("process-state", (cause,)))

    def _loaded_before(self, path: str) -> set[str]:
        """For a test file, what conftests and plugins have imported by then, on both sides."""
        plugins = [p for p in self.graph.found.plugins if path.startswith(dirname(p)) and p != path]
        old, new = (set(side.load_order(plugins)) for side in self.sides)
        return set() if path in old | new else old & new

    def _acts(self, path: str) -> bool:
        definitions = self.code.outlines[path].definitions if path in self.code.outlines else ()
        return any(d.effects or (d.kind == "class" and d.value) for d in definitions)

    def _is_for_effect(self, path: str, definition: Definition) -> bool:
        """`import library.plugin`, or the like, with no use of the name."""
        ends = self.code.resolve(path, definition.eager[0]).ends
        if definition.traits & Trait.UNREACHED or not all(map(_is_third_party, ends)):
            return False
        chains = (
            chain for d in self.code.outlines[path].definitions for chain in (*d.uses, *d.hints)
        )
        is_module = definition.value[0][1:] == definition.name or "patch" in definition.eager[0]
        return is_module and not any(chain.partition(".")[0] == definition.name for chain in chains)

    def _spread(self) -> None:
        """Affected code affects what it can store into; repeat until nothing more is."""
        self._run([*(key for key in sorted(self._edited) if _end(key).path in self.graph.loaded)])
        while self._fresh:
            started = self._select_affected()
            if len(self.selected) == len(self.targets):
                return
            fresh, self._fresh = self._fresh, []
            for key in fresh:
                end = _end(key)
                for definition in self.code.definitions(end) if end.path in self.graph.live else ():
                    self._note_effects(key, end.path, definition)
                    if definition.kind == "class" and definition.value:
                        self._mark(self._heir_listers(), (key, "{} lists subclasses, such as {}"))
            for key, target in started:
                self._run([target.entry, *target.needs, *target.context], key)

    def _heir_listers(self) -> list[str]:
        if not hasattr(self, "_listers"):
            self._listers = self.graph.having(Trait.SUBCLASSES)
        return self._listers

    def _select_affected(self) -> list[tuple[str, Runnable]]:
        causes, started = self.causes, []
        shared: dict[int, str | None] = {}
        extra = (ANY_MODULE,) * self.graph.found.conventions
        for index, target in enumerate(self.targets):
            if index not in self.selected:
                if id(target.context) not in shared:
                    shared[id(target.context)] = next(
                        filter(causes.__contains__, (*target.context, *extra)), None
                    )
                key = next(
                    filter(causes.__contains__, (target.entry, *target.needs)),
                    shared[id(target.context)],
                )
                if key:
                    cause = causes[key]
                    if key == target.entry and not isinstance(cause, Reason):
                        self.selected[index] = self._explain(
                            cause[0], cause[1].replace("{}", "the target", 1)
                        )
                    else:
                        self.selected[index] = self._explain(
                            key,
                            "it is the target"
                            if key == target.entry
                            else "the target runs with {}",
                        )
                    started.append((key, target))
        return started

    def _run(self, keys: list[str], cause: str | None = None) -> None:
        for key in keys:
            for path, definition in self._running.extend(
                [_end(key)]
                if _end(key) not in self._running.seen and (cause or self._is_function(key))
                else ()
            ):
                restores = (
                    definition.traits & Trait.RESTORES
                    and f"{path}::{definition.name}" not in self._edited
                )
                stored = self._stores.when_called(path, definition)
                self._store(
                    cause or key,
                    path,
                    definition,
                    (k for k in stored if not (restores and k.startswith(PROCESS))),
                )

    def _is_function(self, key: str) -> bool:
        return any(d.kind == "def" for d in self.code.definitions(_end(key)))

    def _note_effects(self, cause: str, path: str, definition: Definition) -> None:
        if definition.effects or (definition.kind == "class" and definition.value):
            stored = self._stores.at_import(path, definition)
            self._store(
                cause,
                path,
                definition,
                (k for k in stored if path in self.graph.loaded or not k.startswith(PROCESS)),
            )
            named = self._importing.named(path, definition, definition.eager)
            for file, called in self._importing.extend(named):
                self._store(
                    cause,
                    file,
                    called,
                    (
                        k
                        for k in self._stores.when_called(file, called, caches=True)
                        if not (
                            k.startswith(PROCESS)
                            and (called.traits & Trait.RESTORES or path not in self.graph.loaded)
                        )
                    ),
                )

    def _store(self, cause: str, path: str, writer: Definition, keys: Iterable[str]) -> None:
        for key in keys:
            by = _show(f"{path}::{writer.name}").replace("{", "{{").replace("}", "}}")
            if key.startswith(PROCESS):
                reason = self._explain(cause, f"so {by} may change {key}, which any test may read")
                raise _Everything(Reason("process-state", reason.steps))
            self._mark([key], (cause, f"so {by} may store something else in {{}}"))
            if key.startswith(FILE):
                self._mark(self.files.named(key[len(FILE) :]), (key, "{} can name {}"))

    def _add_readers(self, traits: int, surfaces: list[tuple[str, Definition]]) -> None:
        """A target that reaches both a changed surface and code that reads surfaces."""
        if len(self.selected) == len(self.targets) or not (readers := self.graph.having(traits)):
            return
        keys = [f"{path}::{d.name}" for path, d in surfaces]
        if traits == Trait.READS_HINTS:
            keys += (user for key in self.causes for user in self.graph.hinters.get(key, ()))
            pairs = [(keys, readers)]
        else:  # a function's docstring is read by name, or else by going through its owner
            classes = [f"{path}::{d.name}" for path, d in surfaces if d.kind == "class"]
            pairs = [(classes, readers), (keys, self.graph.having(traits | Trait.ENUMERATES))]
        what = "annotations" if traits == Trait.READS_HINTS else "docstrings"
        for keys, readers in pairs:
            if keys and readers:
                steps = (
                    f"the {what} of {_show(keys[0])}, or of others, are affected",
                    f"the target reaches them, and code that reads {what}",
                )
                for index in self._reaching(self.graph.closure(keys)) & self._reaching(
                    self.graph.closure(readers)
                ):
                    self.selected.setdefault(index, Reason("changed-surface", steps))

    def _reaching(self, keys: set[str]) -> set[int]:
        return {
            index
            for index, t in enumerate(self.targets)
            if t.entry in keys or not (keys.isdisjoint(t.needs) and keys.isdisjoint(t.context))
        }

    def _add_predecessors(self) -> None:
        """A test may rely on what an earlier one left in a shared object that it reads."""
        if not 0 < len(self.selected) < len(self.targets):
            return
        writers: dict[str, list[str]] = {}
        for path, definition in self.graph.definitions():
            for key in (
                self._stores.when_called(path, definition) if definition.kind == "def" else ()
            ):
                if not definition.traits & Trait.RESTORES:
                    writers.setdefault(key, []).append(f"{path}::{definition.name}")
        entries: dict[str, list[int]] = {}
        for index, target in enumerate(self.targets):
            entries.setdefault(target.entry, []).append(index)
        calls, waiting = Calls(self.code), sorted(self.selected)
        while waiting:  # the last reader first, since it has the most tests before it
            reader = waiting.pop()
            target = self.targets[reader]
            ends = (_end(key) for key in (target.entry, *target.needs, *target.context))
            for path, read in calls.extend(ends) if target.runner == "pytest" else ():
                for key in (
                    f"{path}::{read.name}",
                    *(FILE + name for name in read.strings.split()),
                ):
                    callers = (
                        self.graph.closure(writers.pop(key), self._is_function)
                        if key in writers
                        else ()
                    )
                    for index in sorted(
                        i
                        for c in callers
                        for i in entries.get(c, ())
                        if i < reader and i not in self.selected
                    ):
                        steps = (
                            f"{target.id} is selected, and reads {key}",
                            "the target runs earlier, and may store into that",
                        )
                        self.selected[index] = Reason("predecessor", steps)
                        insort(waiting, index)

    def _to_collect(self) -> list[str]:
        """Files that may no longer import, and those whose import the selected tests may rely on."""
        found = self.graph.found
        broken = any(f"{path}::<import>" in self.causes for path in found.plugins)
        files = {
            p for p in found.files if f"{p}::<import>" in self.causes or p in found.unseen or broken
        }
        if self.selected:
            running = {self.targets[index].path for index in self.selected}
            loaded = set(self.code.load_order(sorted(running | files) + found.plugins))
            for path in found.files:
                new = [m for m in self.code.load_order([path], skip=loaded) if m != path]
                if path not in loaded and (any(map(self._acts, new)) or self._acts_elsewhere(path)):
                    files.add(path)
                    loaded.update(new)
        return sorted(files)

    def _acts_elsewhere(self, path: str) -> bool:
        for definition in self.code.outlines[path].definitions:
            if definition.effects or definition.kind == "class":
                callees = [
                    e
                    for c in (
                        *definition.decorators,
                        *definition.value[: definition.kind == "class"],
                    )
                    for e in self.code.resolve(path, c).ends
                ]
                keys = [
                    *self._stores.at_import(path, definition),
                    *(e.key for e in callees if self._registers(e)),
                ]
                if "<called>" in definition.effects or any(_end(key).path != path for key in keys):
                    return True
        return False

    def _registers(self, end: End) -> bool:
        parts = [
            end,
            *(e for name, e in self.code.members(end).items() if name == "__init_subclass__"),
        ]
        return any(
            any(self._stores.when_called(e.path, d, caches=True))
            for e in parts
            for d in self.code.definitions(e)
        )


def _direct_loads(code: Codebase, path: str) -> list[str]:
    """The files that the module imports, its functions' imports last."""
    definitions = code.outlines[path].definitions if path in code.outlines else ()
    later = (m for d in definitions for c in d.uses if c[0] == "!" for m in code.loaded_by(path, c))
    return list(dict.fromkeys([*code.loads(path), *later])) if definitions else []


def _is_third_party(end: End) -> bool:
    return not end.path and end.name.partition(".")[0] not in {*sys.stdlib_module_names, "pytest"}
