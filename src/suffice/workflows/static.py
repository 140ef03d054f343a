"""A plan from two snapshots' source alone."""

import gc
import sys
from pathlib import Path

from suffice.discovery.targets import Discovery
from suffice.model.plan import Plan, Reason, Target, count
from suffice.model.suite import Request
from suffice.selection.rules import Rules
from suffice.selection.static.changes import Edit, compare, replaced
from suffice.selection.static.data import Files
from suffice.selection.static.graph import Graph, Linked
from suffice.selection.static.layout import Layout
from suffice.selection.static.select import Change, Selection, select
from suffice.source.outline import Outline
from suffice.source.syntax import only_parses
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot
from suffice.system.project import Project
from suffice.workflows.discover import Source
from suffice.workflows.static_memo import Memo


def plan_from_source(project: Project, head: Snapshot, request: Request) -> Plan:
    was_enabled = gc.isenabled()
    if gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()
    gc.disable()  # we build millions of objects and drop none
    try:
        return _plan(project, head, request)
    finally:
        gc.freeze()  # most processes end now; in the others, the next plan lets them go
        if was_enabled:
            gc.enable()


def _plan(project: Project, head: Snapshot, request: Request) -> Plan:
    revision = request.base or _default_base(project)
    base = Snapshot(project.top, revision) if revision else head
    source, found, memo = _discover(project, head, base, request)
    rules = Rules(project.config.selection, project.prefix)
    changed = [path for path in source.changed if not rules.excludes(path)]
    degraded = False
    if request.full or not revision:
        cause = "`--full` was given" if request.full else "there is no commit to compare with"
        selection = Selection({}, [], Reason("full", (cause,)))
    else:
        try:
            selection = _select(source, _graph(source, found, memo), rules, changed)
        except RecursionError:
            cause = "the project's imports or classes are nested too deeply to follow"
            selection, degraded = Selection({}, [], Reason("degraded", (cause,))), True
    everything = selection.everything
    forced = rules.forced(((target.id, target.path) for target in found.targets), changed)
    reasons: dict[Reason, int] = {}
    targets = []
    for index, target in enumerate(found.targets):
        reason = everything or selection.reasons.get(index) or forced.get(target.id)
        # A default is left out of the JSON only if it is the very same string.
        number = reasons.setdefault(reason, len(reasons)) if reason else None
        targets.append(
            Target(
                target.id,
                target.path,
                "run" if reason else "leave",
                number,
                runner=sys.intern(target.runner),
            )
        )
    others = {target.runner for target in targets} - {request.runner}
    return Plan(
        mode="static",
        base=base.id if revision else None,
        head=head.id,
        counts=count(tuple(targets)),
        changed=tuple(source.changed),
        everything="; ".join(everything.steps) if everything else None,
        degraded=degraded or bool(everything and everything.rule == "unreadable"),
        incomplete=found.incomplete,
        notes=tuple(f"`run` does not start the targets of {name!r}" for name in sorted(others)),
        collect=tuple(selection.collect),
        reasons=tuple(reasons),
        targets=tuple(targets),
    )


def require_runner(plan: Plan, request: Request) -> None:
    """A run would say nothing about a manifest whose targets are all for other runners."""
    if not any(target.runner == request.runner for target in plan.targets):
        raise UsageError(
            f"{request.targets} has no target for {request.runner}",
            "Choose the runner with `--runner`, or give `suffice plan --json` to your own.",
        )


def _default_base(project: Project) -> str | None:
    from suffice.checks.change import find_base

    return find_base(project.top, project.config.repository.base_revision)


def _discover(
    project: Project, head: Snapshot, base: Snapshot, request: Request
) -> tuple[Source, Discovery, Memo | None]:
    if request.targets:
        from suffice.discovery.manifest import read_manifest, targets_of

        manifest = read_manifest(Path(request.targets))
        source = Source(project, head, base, roots=manifest.source_roots)
        return source, targets_of(manifest, source.both, project.prefix), None
    if request.runner == "asv":
        source = Source(project, head, base)
        return source, source.benchmarks(), None
    memo = Memo(source := Source(project, head, base, request.pytest_args))
    return source, memo.found, memo


def _graph(source: Source, found: Discovery, memo: Memo | None) -> Graph:
    found.declared = [e.module for e in source.entry_points if not e.group.endswith("scripts")]
    graph = Graph(source.both, found, source.programs, memo.linked if memo else Linked())
    if memo:
        memo.keep()
    return graph


def _select(source: Source, graph: Graph, rules: Rules, changed: list[str]) -> Selection:
    dependent = rules.dependent_files(graph.live, changed)
    change = Change(changed, _edits(source, changed), dependent, source.before, source.after)
    return select(Files(Layout(graph, source.base, source.head), source.dotted_pairs), change)


def _edits(source: Source, changed: list[str]) -> dict[str, Edit]:
    paths = [path for path in changed if path in source.both.outlines]
    kept = [path for path in paths if path in source.old and path in source.after.outlines]
    before, after = (source.cache.facts(side, kept) for side in (source.base, source.head))
    edits, contents = {}, source.head.read(kept)
    for path in paths:
        old, new = source.old.get(path, Outline()), source.after.outlines.get(path, Outline())
        if path in before and only_parses(contents[path]):
            edits[path] = replaced(old, new, "changed, and does not compile")
        elif path in before:
            edits[path] = compare(before[path], after[path], old, new)
        else:
            edits[path] = replaced(old, new, "was removed" if path in source.old else "was added")
    return edits
