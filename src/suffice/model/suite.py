"""What was asked of the test suite, and what came of it."""

from typing import Literal, Protocol

from msgspec import Struct

from suffice.model.plan import Plan

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "xpassed", "unknown"]
Basis = Literal["ran", "carried", "static", "narrowed", "shard", "unfinished"]
"""Where an outcome comes from. With the last four it is `unknown`: the test was left out on the
source alone, by the user's arguments, for another shard, or because pytest stopped early."""


class Request(Struct, frozen=True):
    base: str | None = None  # the `--base` flag alone: lets the source decide unrecorded tests
    head: str = "WORKTREE"
    static: bool = False
    full: bool = False
    pytest_args: tuple[str, ...] = ()  # those after `--`
    shard: tuple[int, int] | None = None  # I of N, from 1
    runner: str = "pytest"
    targets: str | None = None  # a manifest's path
    need_lines: bool = False  # total coverage is required, so tests with no record must run
    branches: bool = False  # record arcs too
    retries: int = 0  # how often a failed test is run again


class CaseResult(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    outcome: Outcome
    basis: Basis
    seconds: float = 0.0
    message: str = ""  # pytest's account of a failure or skip; neither masked nor made relative
    location: str = ""  # `path:line` of a failure, from the repository's top
    retried: bool = False  # it passed only on a retry


class Executed(Protocol):
    """What the whole suite executes at the head, run and carried tests together."""

    def lines(self) -> dict[str, set[int]]:
        """Per path from the top, the first line of each executed statement."""

    def lines_of(self, path: str) -> set[int]:
        """The same for one path."""

    def arcs(self) -> dict[str, set[tuple[int, int]]]:
        """The same in coverage.py's arcs; empty unless `Request.branches`."""

    def tests_at(self, path: str, line: int) -> list[str]:
        """The tests that ran the statement on that line."""


class SuiteRun(Struct, frozen=True, kw_only=True):
    plan: Plan  # as it ran, later waves included
    results: tuple[CaseResult, ...]  # every known test, whatever its basis
    collection_errors: tuple[CaseResult, ...] = ()
    started: bool = True  # False where everything was carried and pytest never started
    exit_code: int | None = None  # pytest's, 0 where it only found nothing selected
    problem: str | None = None  # why the run is no evidence: a crash, a timeout, an early exit
    narrowed: str | None = None  # the arguments that left tests out
    previous: dict[str, Outcome] = {}  # outcomes in the recording that the plan started from
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    log: str = ""
    versions: dict[str, str] = {}  # `python`, `pytest`
    executed: Executed | None = None  # None where the recording is void
