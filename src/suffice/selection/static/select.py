"""Following a change backwards to the targets that it can affect."""

import re
from collections.abc import Mapping

from msgspec import Struct

from suffice.discovery.codebase import Codebase
from suffice.model.plan import Reason
from suffice.selection.static.changes import Edit
from suffice.selection.static.data import Files
from suffice.selection.static.effects import Effects
from suffice.selection.static.links import ANY_MODULE
from suffice.selection.static.marks import Everything, Marks
from suffice.selection.static.order import add_predecessors, files_to_collect
from suffice.selection.static.starts import mark_changes
from suffice.selection.static.surfaces import surface_readers

_SKIPS = re.compile(r"(?<!mark\.)skip$|SkipTest$")


class Change(Struct, frozen=True):
    paths: list[str]
    edits: Mapping[str, Edit]  # of the Python files among them
    dependent: Mapping[str, Reason]  # files that the user's edges tie to a changed one
    before: Codebase
    after: Codebase


class Selection(Struct, frozen=True):
    reasons: dict[int, Reason]  # by the target's index
    collect: list[str]
    everything: Reason | None = None


def select(files: Files, change: Change) -> Selection:
    graph, selected = files.graph, dict[int, Reason]()
    marks, targets = Marks(graph), graph.found.targets
    effects = Effects(marks, files, change.edits)
    try:
        mark_changes(marks, files, change.paths, change.edits)
        for path, reason in change.dependent.items():
            marks.add(
                (f"{path}::{name}" for name in ("", "<body>", *graph.code.scope(path))), reason
            )
        _spread(marks, effects, change, selected)
    except Everything as stop:
        return Selection({}, [], stop.reason)
    if len(selected) < len(targets):
        selected = _skipped_otherwise(marks) | selected
        selected = dict(surface_readers(marks, change.edits)) | selected
    if 0 < len(selected) < len(targets):
        add_predecessors(graph, effects.stores, selected)
    running = {targets[index].path for index in selected}
    return Selection(selected, files_to_collect(graph, effects.stores, marks.causes, running))


def _skipped_otherwise(marks: Marks) -> dict[int, Reason]:
    """The targets of files whose affected import-time code decides whether they are skipped."""
    graph, deciding = marks.graph, dict[str, str]()
    found = (pair for pair in graph.definitions() if "skip" in pair[1].attributes.lower())
    skipping = graph.closure(f"{p}::{d.name}" for p, d in found if any(map(_SKIPS.search, d.uses)))
    for path in graph.code.outlines.keys() & set(graph.found.files):
        for definition in graph.code.outlines[path].definitions:
            key = f"{path}::{definition.name}"
            at_import = definition.kind in ("statement", "value") and key in marks.causes
            if at_import and key in skipping:
                deciding[path] = key
    return {
        index: marks.explain(deciding[target.path], "{} decides whether the target is skipped")
        for index, target in enumerate(graph.found.targets)
        if target.path in deciding
    }


def _spread(marks: Marks, effects: Effects, change: Change, selected: dict[int, Reason]) -> None:
    """Alternate between selecting targets and marking what they store, until nothing is new."""
    targets = marks.graph.found.targets
    started = _newly_affected(marks, selected)
    if len(selected) < len(targets):
        effects.of_imports(change.before, change.after)
        effects.of_edits()
    while (started or marks.fresh) and len(selected) < len(targets):
        effects.of_marked()
        for index, key in started.items():
            target = targets[index]
            if target.runner == "pytest":  # other runners start a process for each target
                effects.of_target(key, (target.entry, *target.needs, *target.context))
        started = _newly_affected(marks, selected)


def _newly_affected(marks: Marks, selected: dict[int, Reason]) -> dict[int, str]:
    """Select the targets that start from a marked vertex, and return that vertex for each."""
    found, is_marked = marks.graph.found, marks.causes.__contains__
    started, shared = {}, dict[int, str | None]()
    for index, target in enumerate(found.targets):
        if index in selected:
            continue
        if id(target.context) not in shared:
            context = (*target.context, *[ANY_MODULE] * found.conventions)
            shared[id(target.context)] = next(filter(is_marked, context), None)
        if key := next(
            filter(is_marked, (target.entry, *target.needs)), shared[id(target.context)]
        ):
            started[index], cause = key, marks.causes[key]
            if key != target.entry:
                selected[index] = marks.explain(key, "the target needs {}")
            elif isinstance(cause, Reason):
                selected[index] = cause
            else:  # without the target's own name, its neighbours share the reason
                selected[index] = marks.explain(cause[0], cause[1].replace("{}", "the target", 1))
    return started
