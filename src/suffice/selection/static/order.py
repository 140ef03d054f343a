"""What the selected tests may rely on: earlier tests, and the import of other test files."""

from bisect import insort
from collections import defaultdict
from collections.abc import Container, Iterator
from posixpath import basename, dirname

from suffice.discovery.codebase import End
from suffice.model.plan import Reason
from suffice.selection.static.calls import Calls
from suffice.selection.static.effects import acts
from suffice.selection.static.graph import Graph
from suffice.selection.static.state import FILE, PROCESS, Stores
from suffice.source.outline import Definition


def add_predecessors(graph: Graph, stores: Stores, selected: dict[int, Reason]) -> None:
    """Select each earlier test that can store into a shared object that a selected one reads."""
    targets, code, entries = graph.found.targets, graph.code, defaultdict(list)
    writers: defaultdict[str, list[str]] = defaultdict(list)
    for path, definition in graph.definitions():
        if definition.kind == "def" and not stores.undoes(path, definition):
            for key in stores.when_called(path, definition):
                writers[key].append(f"{path}::{definition.name}")
    for index, target in enumerate(targets):
        entries[target.entry].append(index)
    calls = Calls(code)
    waiting = [index for index in sorted(selected) if targets[index].runner == "pytest"]
    while waiting:  # the last reader first, since it has the most tests before it
        target = targets[reader := waiting.pop()]
        for path, read in calls.extend(map(End.of, (target.entry, *target.needs, *target.context))):
            for key in _read_by(path, read):
                if key not in writers:
                    continue
                callers = graph.closure(writers.pop(key), lambda user: code.has(user, "def"))
                steps = (
                    f"{target.id} is selected, and reads {key}",
                    "the target runs earlier, and may store into that",
                )
                for index in sorted(
                    index for caller in callers for index in entries.get(caller, ())
                ):
                    if index < reader and index not in selected:
                        selected[index] = Reason("predecessor", steps)
                        insort(waiting, index)


def _read_by(path: str, definition: Definition) -> Iterator[str]:
    yield f"{path}::{definition.name}"
    yield from (FILE + name for name in definition.strings.split())
    if "environ" in definition.attributes or "getenv" in definition.attributes:
        yield f"{PROCESS}os.environ"


def files_to_collect(
    graph: Graph, stores: Stores, marked: Container[str], running: set[str]
) -> list[str]:
    """Those that may no longer import, and those whose import the running ones may rely on."""
    found, code = graph.found, graph.code
    broken = [path for path in found.plugins if f"{path}::<import>" in marked]
    files = {p for p in found.files if broken or f"{p}::<import>" in marked or p in found.unseen}
    if any(path not in found.files for path in found.unseen):  # a hook may find tests in any file
        files.update(found.files)
    # Outside packages, two files of one name clash, which shows only if both are collected.
    loose = [path for path in found.files if not code.modules.is_package(dirname(path))]
    loose += (p for p in found.files if f"{dirname(p)}/__init__.py::" in marked)
    names = {basename(path) for path in loose if path in files or path in running}
    files.update(path for path in loose if basename(path) in names and path not in running)
    if not running or (running | files).issuperset(found.files):
        return sorted(files)
    loaded = set(code.load_order(sorted(running | files) + found.plugins))
    for path in found.files:
        if path not in loaded:
            new = code.load_order([path], skip=loaded)[:-1]
            if any(acts(code, module) for module in new) or any(_effects(stores, path)):
                files.add(path)
                loaded.update(new)
    return sorted(files)


def _effects(stores: Stores, path: str) -> Iterator[bool]:
    """For each thing that a test file does at import, whether it may reach beyond the file."""
    code = stores.code
    for definition in code.outlines[path].definitions:
        yield "<called>" in definition.effects
        yield from (End.of(key).path != path for key in stores.at_import(path, definition))
        bases = definition.value if definition.kind == "class" else ()
        for end in (
            e for chain in (*definition.decorators, *bases) for e in code.resolve(path, chain).ends
        ):
            hook = code.members(end).get("__init_subclass__", end)
            yield from (
                any(stores.when_called(*found, caches=True)) for found in code.located(hook)
            )
