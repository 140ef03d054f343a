"""Docstrings and annotations: values that concern only the code that can read them."""

from collections.abc import Iterator, Mapping

from suffice.discovery.codebase import End
from suffice.model.plan import Reason
from suffice.selection.static.changes import Edit
from suffice.selection.static.graph import Graph
from suffice.selection.static.links import FIELDS, SURFACE, inspectors, shown_by
from suffice.selection.static.marks import Marks, show
from suffice.source.outline import Definition, Trait

_NO_DOCS = ("dataclasses.", "attr.", "attrs.", "enum.", "functools.", "typing.")


def surface_starts(graph: Graph, path: str, edit: Edit) -> Iterator[tuple[str, Reason]]:
    """What hands a changed surface on, or is itself made from it by a decorator or a base."""
    for what, changed in (("annotations", edit.hints), ("docstring", edit.docs)):
        for definition in changed:
            key = f"{path}::{definition.name}"
            reason = Reason("changed-surface", (f"the {what} of {key} changed",))
            if _is_inspected(graph, path, definition, docs=what == "docstring"):
                yield key, reason
                continue
            if owner := definition.name if definition.kind == "class" else shown_by(definition):
                yield f"{path}::{owner}{FIELDS}", reason
            if definition.kind == "def":
                yield key + SURFACE, reason
                yield from ((user, reason) for user in _handlers(graph, path, definition))


def _is_inspected(graph: Graph, path: str, definition: Definition, docs: bool) -> bool:
    code, name = graph.code, definition.name
    ends = list(inspectors(code, path, definition))
    if not docs:
        return bool(ends)
    owner = End(path, name if definition.kind == "class" else name.rpartition(".")[0])
    members = (m for base in code.ancestry(owner) for m in code.members(base).values())
    return any(_may_read_docs(graph, end) for end in ends) or any(
        d.traits & Trait.READS_DOCS for member in members for d in code.definitions(member)
    )


def _may_read_docs(graph: Graph, inspector: End) -> bool:
    if not inspector.path:
        return not inspector.name.startswith(_NO_DOCS)
    parts = graph.code.definitions(inspector)
    used = (e for d in parts for c in d.uses for e in graph.code.resolve(inspector.path, c).ends)
    return (
        bool(inspector.rest)
        or any(d.kind == "value" for d in parts)
        or any(not (end.path or end.is_standard) for end in used)
        or inspector.key in graph.closure(graph.having(Trait.READS_DOCS))
    )


def _handlers(graph: Graph, path: str, method: Definition) -> Iterator[str]:
    """Code that takes a method as a value; or, for a constructor, its class."""
    owner, _, name = method.name.rpartition(".")
    if owner and not any("property" in chain or "setter" in chain for chain in method.decorators):
        reach = graph.closure([f"{path}::{owner}"])
        for file, user in graph.definitions():
            if f".{name} " in user.values and f"{file}::{user.name}" in reach:
                yield f"{file}::{user.name}"
        if name in ("__init__", "__new__", "__call__"):
            yield from filter(graph.is_test_code, graph.users.get(f"{path}::{owner}{SURFACE}", ()))


def surface_readers(marks: Marks, edits: Mapping[str, Edit]) -> Iterator[tuple[int, Reason]]:
    """The targets that reach both an affected surface and code that reads such surfaces."""
    graph = marks.graph
    docs = [(End(path, d.name), d) for path, edit in edits.items() for d in edit.docs]
    classes = [end.key for end, definition in docs if definition.kind == "class"]
    owners = [end.key for end, _ in docs]
    hinted = [f"{path}::{d.name}" for path, edit in edits.items() for d in edit.hints]
    if graph.having(Trait.READS_HINTS):
        hinted += (user for key in marks.causes for user in graph.hinters.get(key, ()))
    reading = graph.having(Trait.READS_DOCS) if docs else []
    searching = graph.having(Trait.READS_DOCS | Trait.ENUMERATES) if docs else []
    for keys, readers, what in (
        (hinted, graph.having(Trait.READS_HINTS), "annotations"),
        (classes, reading, "docstrings"),
        (owners, [*searching, *filter(graph.is_test_code, reading)], "docstrings"),
    ):
        if keys and readers:
            first = f"the change reaches the {what} of {show(keys[0].removesuffix(SURFACE))}"
            steps = (first + " and others" * (len(keys) > 1), f"the target can read such {what}")
            for index in sorted(graph.reaching(keys) & graph.reaching(readers)):
                yield index, Reason("changed-surface", steps)
