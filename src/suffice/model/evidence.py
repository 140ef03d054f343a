"""What a gate's packet says. These classes are its JSON formats, and give their schema."""

from typing import Any, Literal

from msgspec import Struct

from suffice.model.plan import Plan
from suffice.model.suite import CaseResult

CheckOutcome = Literal["PASS", "FAIL", "ERROR", "SKIPPED"]
Decision = Literal["PASS", "FAIL", "REVIEW_REQUIRED", "INSUFFICIENT_EVIDENCE"]
EXIT_CODES: dict[Decision, int] = {
    "PASS": 0,
    "FAIL": 1,
    "REVIEW_REQUIRED": 2,
    "INSUFFICIENT_EVIDENCE": 3,
}
REVIEW = "review"
"""The code of a finding that is a review condition."""


class Finding(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that a check found. Its path is from the repository's top."""

    message: str
    path: str = ""
    line: int = 0
    code: str = ""


class CheckResult(Struct, frozen=True):
    id: str
    required: bool
    outcome: CheckOutcome
    duration: float
    summary: str
    findings: tuple[Finding, ...] = ()


class Rule(Struct, frozen=True):
    """An enabled check, with the rest of its table."""

    id: str
    required: bool
    settings: dict[str, Any]


class Policy(Struct, frozen=True):
    """The configuration that applied, with its defaults filled in."""

    checks: tuple[Rule, ...]
    review_on: tuple[str, ...]
    selection: dict[str, Any]


class Change(Struct, frozen=True):
    snapshot: str  # the id of the content that ran
    files_changed: int
    changed: tuple[str, ...]  # paths that differ from the base
    uncommitted: tuple[str, ...]  # paths that differ from `head_revision`
    weakened: tuple[str, ...] = ()  # how the configuration asks for less than the base's


class Suite(Struct, frozen=True):
    """How the test run went, beyond each test's outcome."""

    started: bool = False
    exit_code: int | None = None
    problem: str | None = None
    narrowed: str | None = None
    seconds_saved: float = 0.0
    removed: tuple[str, ...] = ()
    newly_skipped: tuple[str, ...] = ()
    retried: tuple[str, ...] = ()


class Tests(Struct, frozen=True):
    """Every known test, in the order of the ids."""

    results: tuple[CaseResult, ...] = ()
    collection_errors: tuple[CaseResult, ...] = ()


class Tally(Struct, frozen=True):
    lines: int = 0
    lines_run: int = 0
    branches: int = 0
    branches_run: int = 0


class FileCoverage(Struct, frozen=True, omit_defaults=True):
    path: str
    statements: int
    missing: tuple[int, ...] = ()
    missing_changed: tuple[int, ...] = ()
    missing_branches: tuple[tuple[int, int], ...] = ()


class ChangedLine(Struct, frozen=True, omit_defaults=True):
    """A changed statement, with the number of tests that ran it and the first few of them."""

    path: str
    line: int
    text: str
    ran: bool
    test_count: int = 0
    tests: tuple[str, ...] = ()


class Coverage(Struct, frozen=True):
    threshold: float
    changed_threshold: float | None
    exact: bool  # False where some tests neither ran nor were carried: a lower bound
    total: Tally
    changed: Tally | None  # None where there is no base
    files: tuple[FileCoverage, ...]
    changed_lines: tuple[ChangedLine, ...]  # a sample where there are many


class Evidence(Struct, frozen=True, kw_only=True):
    """The decision, and the checks that it follows from."""

    schema_version: Literal[1]
    product_version: str
    evidence_id: str  # equal for equal content, base and policy
    run_id: str
    started_at: str
    finished_at: str
    repository: str  # the project's path from the repository's top
    base_revision: str | None
    head_revision: str | None
    invocation_mode: Literal["run", "shard", "merge"]
    shard: tuple[int, int] | None
    configuration_hash: str
    policy_hash: str
    tool_versions: dict[str, str]
    change_summary: Change
    environment_metadata: dict[str, str]
    warnings: tuple[str, ...]
    suite: Suite
    checks: tuple[CheckResult, ...]
    problems: tuple[str, ...]  # why no check is evidence about this snapshot
    decision: Decision
    decision_reasons: tuple[str, ...]


class Dossier(Struct, frozen=True):
    """The JSON files of a gate's packet: each field is the file of that name."""

    evidence: Evidence
    policy: Policy
    plan: Plan
    tests: Tests
    coverage: Coverage | None = None


class PlannedCheck(Struct, frozen=True):
    id: str
    required: bool
    command: str
