"""`suffice plan`: what `run` would do. It runs no project code."""

import os
import shlex
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from suffice.checks.policy import enabled_checks
from suffice.checks.ruff import ruff_line
from suffice.checks.tools import Bench, command_line
from suffice.model.evidence import PlannedCheck
from suffice.model.plan import Plan, count
from suffice.model.suite import Request
from suffice.recording.arguments import from_root
from suffice.system.config import (
    Check,
    CommandCheck,
    Config,
    ContractCheck,
    CoverageCheck,
    PytestCheck,
)
from suffice.system.git import Snapshot, resolve
from suffice.system.interpreter import find_interpreter
from suffice.system.project import open_project


class Planned(Struct, frozen=True):
    plan: Plan
    checks: tuple[PlannedCheck, ...]
    python: str


def make_plan(request: Request, folder: Path | None = None, config: Path | None = None) -> Planned:
    project = open_project(folder, config)
    bench = Bench(project, find_interpreter(project))
    if revision := request.base or project.config.repository.base_revision:
        resolve(project.top, revision)
    request = configured(request, project.config)
    if not project.config.pytest.enabled:
        plan = no_tests(snapshot := Snapshot(project.top, request.head))
    elif request.static:
        from suffice.workflows.static import plan_from_source

        snapshot = Snapshot(project.top, request.head)
        plan = plan_from_source(project, snapshot, from_root(request, project.root))
    else:
        from suffice.workflows.prepare import prepare

        prepared = prepare(project, bench.interpreter, request)
        plan, snapshot = prepared.plan, prepared.snapshot
    checks = enabled_checks(project.config, snapshot, bench).items()
    planned = (PlannedCheck(n, c.required, _command(n, c, bench, request)) for n, c in checks)
    return Planned(plan, tuple(planned), bench.interpreter.name)


def configured(request: Request, config: Config) -> Request:
    """The request, with what the configuration asks of the test run."""
    coverage = config.coverage
    decides = coverage.required or "coverage" in config.evaluation.review_on
    return replace(
        request,
        need_lines=coverage.enabled and decides and coverage.threshold != 0,
        branches=coverage.enabled and coverage.branch,
        retries=config.pytest.retries,
    )


def no_tests(snapshot: Snapshot) -> Plan:
    notes = ("the pytest check is not enabled",)
    return Plan(mode="full", base=None, head=snapshot.id, counts=count(()), notes=notes)


def _command(name: str, check: Check, bench: Bench, request: Request) -> str:
    match check:
        case PytestCheck():
            argv = (*bench.interpreter.pytest, *check.args, *request.pytest_args)
        case CommandCheck():
            argv = (ruff_line if name == "ruff" else command_line)(check, bench)
        case ContractCheck():
            return f"the contract {check.contract}, on {check.cases}"
        case CoverageCheck():
            return "from the test run"
        case _:
            return "declared requirements, against the project's interpreter"
    return shlex.join([argv[0].removeprefix(f"{bench.project.root}{os.sep}"), *argv[1:]])
