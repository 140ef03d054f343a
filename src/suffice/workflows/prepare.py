"""The plan for the test suite: by a recording where one fits, else by the source, else all."""

import os
import time

from msgspec import Struct
from msgspec.structs import replace

from suffice.model.plan import Plan, Reason, Target, count, function_of
from suffice.model.suite import Request
from suffice.recording.arguments import Arguments, from_root, sort_arguments
from suffice.recording.environment import Python, ask_python, installed
from suffice.recording.model import Package, Recording
from suffice.recording.store import Damaged, Store
from suffice.selection.recorded.changes import Changes, assess
from suffice.selection.recorded.choice import (
    Choice,
    due,
    reached,
    reason_of,
    targets_of,
    with_predecessors,
)
from suffice.selection.recorded.impact import Impact
from suffice.selection.rules import Rules
from suffice.source.cache import Cache
from suffice.system.git import Snapshot
from suffice.system.interpreter import Interpreter
from suffice.system.project import Project
from suffice.workflows.compare import environment_of, find_changes, find_recording, open_store

_INCOMPLETE = (
    "some tests have no record yet, so every file is collected; "
    "arguments that always narrow the suite belong in `args` under [checks.pytest]"
)


class Setting(Struct, frozen=True):
    """Where and how the suite runs."""

    project: Project
    interpreter: Interpreter
    request: Request
    started: int  # nanoseconds; a file written after this may not be the one that was planned
    snapshot: Snapshot
    python: Python
    arguments: Arguments
    environment: dict[str, str]
    store: Store
    cache: Cache


class Assessed(Struct, frozen=True):
    """A recording, and what has happened to it."""

    recording: Recording
    changes: Changes
    impact: Impact


class Prepared(Struct, frozen=True):
    setting: Setting
    plan: Plan
    assessed: Assessed | None = None

    @property
    def snapshot(self) -> Snapshot:
        return self.setting.snapshot

    def packages(self) -> dict[str, Package]:
        return (
            self.assessed.changes.packages
            if self.assessed
            else installed(self.setting.python.path, {})
        )


def prepare(project: Project, interpreter: Interpreter, request: Request) -> Prepared:
    setting = _setting(project, interpreter, request)
    if request.targets or request.runner != "pytest":
        return Prepared(setting, _from_source(setting))
    recording, why_not = find_recording(setting.store, setting.environment, setting.snapshot)
    try:
        assessed = _assess(setting, recording) if recording else None
        if assessed and not request.static:
            return Prepared(setting, _from_recording(setting, assessed), assessed)
    except Exception as error:  # an error always widens
        cause = error if isinstance(error, Damaged) else f"the selection failed with {error!r}"
        plan = _unrecorded(setting, f"{cause}; everything is recorded again")
        return Prepared(setting, replace(plan, degraded=True))
    if request.static or (request.base and not (request.full or request.need_lines)):
        plan = _from_source(setting)
        notes = (*filter(None, [why_not]), *plan.notes)
        return Prepared(setting, replace(plan, notes=notes), assessed)
    return Prepared(setting, _unrecorded(setting, why_not))


def _setting(project: Project, interpreter: Interpreter, request: Request) -> Setting:
    started, answer = time.time_ns(), ask_python(interpreter.python, project.root)
    try:
        snapshot = Snapshot(project.top, request.head)
    finally:
        python = answer()
    request = from_root(request, project.root)
    added = os.environ.get("PYTEST_ADDOPTS", "").split()
    arguments = sort_arguments((*added, *request.pytest_args), project.root)
    environment = environment_of(project, python, arguments, request.branches)
    state = open_store(project), Cache(project.state(), interpreter.python)
    return Setting(
        project, interpreter, request, started, snapshot, python, arguments, environment, *state
    )


def _unrecorded(setting: Setting, why: str) -> Plan:
    head = setting.snapshot.id
    return Plan(mode="full", base=None, head=head, counts=count(()), everything=why, notes=(why,))


def _assess(setting: Setting, recording: Recording) -> Assessed:
    packages = installed(setting.python.path, recording.head.packages)
    changes = find_changes(recording, setting.snapshot, setting.cache, packages)
    return Assessed(recording, changes, assess(recording, changes, _rules(setting)))


def _rules(setting: Setting) -> Rules:
    return Rules(setting.project.config.selection, setting.project.prefix)


def _from_source(setting: Setting) -> Plan:
    from suffice.workflows.static import plan_from_source

    return plan_from_source(setting.project, setting.snapshot, setting.request)


def _from_recording(setting: Setting, assessed: Assessed) -> Plan:
    recording, changes, impact = assessed.recording, assessed.changes, assessed.impact
    request, head = setting.request, recording.head
    everything = reason_of(impact.everything) if impact.everything else None
    if request.full:
        everything = Reason("full", ("`--full` was given",))
    choice = Choice({}, set())
    if not everything:
        tests = ((unit.id, unit.path) for unit in recording.units if unit.kind == "test")
        waiting, forced = due(recording), _rules(setting).forced(tests, changes.paths)
        choice = Choice(
            waiting.reasons | forced | reached(impact), waiting.collect | impact.collect
        )
        choice = with_predecessors(impact, choice)
    targets, reasons = targets_of(recording, choice.reasons, everything)
    plan = Plan(
        mode="full" if request.full else "recorded",
        base=head.snapshot,
        head=setting.snapshot.id,
        counts=count(targets),
        changed=tuple(changes.paths),
        everything="; ".join(everything.steps) if everything else None,
        collect=tuple(sorted(filter(None, choice.collect))) or (".",) * bool(choice.collect),
        notes=() if head.complete else (_INCOMPLETE,),
        reasons=reasons,
        targets=targets,
    )
    unrecorded_by_source = request.base and not (head.complete or everything or request.need_lines)
    return _add_unrecorded(plan, _from_source(setting)) if unrecorded_by_source else plan


def _add_unrecorded(plan: Plan, static: Plan) -> Plan:
    """The source decides the test functions of which the recording has no case."""
    known, shift = {function_of(target.id) for target in plan.targets}, len(plan.reasons)
    others: list[Target] = [
        target if target.reason is None else replace(target, reason=target.reason + shift)
        for target in static.targets
        if target.id not in known
    ]
    targets = (*plan.targets, *others)
    reasons = plan.reasons + static.reasons
    return replace(
        plan, targets=targets, reasons=reasons, counts=count(targets), incomplete=static.incomplete
    )
