"""Where paths start: changed definitions, changed files, and what we cannot see into."""

from collections.abc import Iterator, Mapping
from posixpath import dirname

from suffice.model.plan import Reason
from suffice.selection.static.changes import Edit
from suffice.selection.static.data import Files
from suffice.selection.static.graph import Graph
from suffice.selection.static.links import ANY_LIBRARY, METADATA, PROGRAM, TOOL
from suffice.selection.static.marks import Cause, Everything, Marks, show
from suffice.selection.static.surfaces import surface_starts
from suffice.source.outline import Trait


def mark_changes(marks: Marks, files: Files, changed: list[str], edits: Mapping[str, Edit]) -> None:
    graph = marks.graph
    for path in changed:
        if cause := files.layout.setting(path):
            raise Everything("settings", cause)
    starts: dict[str, Cause] = {}
    for path, edit in edits.items():
        starts.update(surface_starts(graph, path, edit))
        starts.update(_edited(graph, path, edit))
    marks.add_each(starts)
    for path in changed:
        mark_file(marks, files, path, Reason("changed-file", (f"{path} changed",)))
        if path in edits and edits[path].code and graph.is_stray(path):
            marks.add([ANY_LIBRARY], (f"{path}::<text>", "{} may be {}"))
    if changed:
        _mark_unseen(marks)


def _edited(graph: Graph, path: str, edit: Edit) -> Iterator[tuple[str, Reason]]:
    def changed(what: str) -> Reason:
        return Reason("changed-definition", (f"{what} changed",))

    if edit.whole:
        step = f"{path} {edit.whole}"
        yield f"{path}::", Reason("changed-file", (step,))
        for key in graph.having(Trait.LISTS | Trait.LOCATES):
            if path.startswith(dirname(key.partition("::")[0])):
                yield key, Reason("changed-file", (step, f"{show(key)} lists a folder near it"))
    if edit.at_import:
        yield f"{path}::<body>", changed(f"the import-time code of {path}")
    if edit.module_doc:
        yield f"{path}::__doc__", changed(f"the docstring of {path}")
    # Tests run in the order of their definitions, and a class's members can be listed in theirs.
    moved = [d for d in edit.moved if "." in d.name or f"{path}::{d.name}" in graph.entries]
    for definition in (*edit.code, *moved):
        key = f"{path}::{definition.name}"
        yield key, changed(show(key) + f" (line {definition.line})" * ("::line " not in key))


def mark_file(marks: Marks, files: Files, path: str, cause: Cause) -> None:
    text, readers = f"{path}::<text>", files.readers(path)
    marks.add([text], cause)
    if readers is None and path not in marks.graph.found.files:
        step = "no code names that file, so a library may find it by itself"
        raise Everything("unnamed-file", *marks.explain(text, step).steps)
    marks.add(readers or (), (text, "{} can name {}"))
    if not path.endswith(".py"):
        marks.add([f"{path}::>>>"], (text, "{} is {}"))
        marks.add([TOOL] * (not files.layout.is_paperwork(path)), (text, "{} may read {}"))
    if path.endswith(("pyproject.toml", "setup.cfg")):
        marks.add([METADATA], (text, "{} comes from {}"))


def _mark_unseen(marks: Marks) -> None:
    graph = marks.graph
    marks.add([PROGRAM], Reason("program", ("a program that is started may read any file",)))
    for path in graph.live:
        if error := graph.code.outlines[path].error:
            step = f"{path} cannot be parsed: {error}"
            if path in graph.found.plugins:  # it may hold a hook for any test
                raise Everything("unreadable", step)
            marks.add([f"{path}::", f"{path}::<body>"], Reason("unreadable", (step,)))
    for target in graph.found.targets:
        for key in target.needs if not target.context else ():
            if key.startswith("?::"):
                marks.add([key], Reason("unknown-symbol", (f"{key[3:]} is not in the source",)))
