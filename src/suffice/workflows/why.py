"""`suffice why`: why a test runs or is carried, and which tests run a line."""

import os
from pathlib import Path

from msgspec import Struct

from suffice.model.plan import Plan, Target
from suffice.model.suite import Request
from suffice.recording.advance import invalidate
from suffice.recording.executed import RecordedLines
from suffice.selection.rules import matcher
from suffice.system.errors import UsageError
from suffice.system.interpreter import find_interpreter
from suffice.system.project import open_project
from suffice.workflows.plan import configured
from suffice.workflows.prepare import Prepared, prepare


class Answer(Struct, frozen=True):
    id: str
    action: str
    steps: tuple[str, ...]


class Explanation(Struct, frozen=True):
    subject: str
    about_code: bool  # the tests are those that ran the subject, not those that it names
    tests: tuple[Answer, ...]
    notes: tuple[str, ...] = ()


def explain(subject: str, request: Request, config: Path | None = None) -> Explanation:
    project = open_project(config=config)
    prepared = prepare(project, find_interpreter(project), configured(request, project.config))
    plan = prepared.plan
    name, _, line = subject.rpartition(":")
    if not line.isdecimal() or "::" in subject:
        name, line = subject, ""
    file, cut, rest = name.partition("::")
    path = os.path.relpath(os.path.abspath(file), project.top).replace(os.sep, "/")
    if not line and (named := _named(plan, name, path, cut + rest)):
        return Explanation(subject, False, tuple(_answer(plan, target) for target in named))
    if path not in prepared.snapshot.files or cut:
        if plan.everything and not plan.targets:
            return Explanation(subject, False, (), (f"every test runs: {plan.everything}",))
        raise UsageError(
            f"no known test or file matches {subject!r}",
            "Give a test's id, a function's name, FILE or FILE:LINE. A new test always runs.",
        )
    ids, notes = _runners(prepared, path, int(line) if line else None)
    answers = (_answer(plan, target) for target in plan.targets if target.id in ids)
    return Explanation(subject, True, tuple(answers), notes)


def _named(plan: Plan, name: str, path: str, inner: str) -> list[Target]:
    by_id, by_tail = matcher([name.replace("[", "[[]")]), matcher([inner.replace("[", "[[]")])
    return [
        target
        for target in plan.targets
        if by_id(target.id)
        or name in target.id.partition("[")[0].split("::")[1:]
        or (target.path == path and (not inner or by_tail("::" + target.id.partition("::")[2])))
    ]


def _answer(plan: Plan, target: Target) -> Answer:
    left = {
        "carry": "nothing that it executed or read has changed since it was recorded",
        "leave": "the source shows no path from a change to it",
    }
    steps = (left[target.action],) if target.reason is None else plan.reasons[target.reason].steps
    return Answer(target.id, target.action, steps)


def _runners(prepared: Prepared, path: str, line: int | None) -> tuple[set[str], tuple[str, ...]]:
    if not prepared.assessed:
        raise UsageError("there is no recording to ask", "Run `suffice record` first.")
    edits = prepared.assessed.changes.edits
    lines = RecordedLines(invalidate(prepared.assessed.recording, 0, edits))
    found = lines.tests_of(path) if line is None else lines.tests_at(path, line)
    notes: tuple[str, ...] = (
        ("the file has changed, and new statements have no record",) if path in edits else ()
    )
    if line is not None and not found and line in lines.lines_of(path):
        notes += ("the line runs at import or in a hook, outside the tests",)
    return set(found), notes
