"""`suffice run`: plan, run the checks side by side, decide, and write the packet."""

import os
import shutil
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from msgspec.structs import replace

from suffice import __version__
from suffice.checks.coverage import Meter, measure
from suffice.checks.decision import is_due, judge_tests
from suffice.checks.review import Review
from suffice.checks.ruff import run_ruff
from suffice.checks.tools import Bench, Found, attempt, last_lines, run_tool
from suffice.model.audit import Auditing, Entry
from suffice.model.evidence import (
    Coverage,
    Dossier,
    Evidence,
    Finding,
    Suite,
    Tests,
)
from suffice.model.plan import Plan
from suffice.model.suite import CaseResult, Request, SuiteRun
from suffice.packet import Content, canonical, clear_packet, digest, load_signer
from suffice.packet.masking import Scrubber
from suffice.render.escape import one_line
from suffice.render.gate import cause, failures
from suffice.render.html import load_template
from suffice.render.plan import headline
from suffice.system.config import Check, CommandCheck, ContractCheck, DependencyCheck
from suffice.system.errors import UsageError
from suffice.system.git import WORKTREE, Snapshot
from suffice.system.interpreter import find_interpreter
from suffice.system.project import Project, find_root, open_project
from suffice.workflows.audit import Auditor
from suffice.workflows.audit_gate import run_audited, with_entry
from suffice.workflows.dossier import Result, publish, scrubbed, scrubbed_tests
from suffice.workflows.plan import configured, no_tests
from suffice.workflows.prepare import prepare

EVIDENCE, RECORDING_PART = Path(".suffice", "evidence"), "recording.part"


def run_gate(
    request: Request,
    folder: Path | None = None,
    config: Path | None = None,
    *,
    output_dir: Path | None = None,
    sign: Path | None = None,
    echo: TextIO | None = None,
    auditing: Auditing | None = None,
) -> Result:
    forget_packet(folder, output_dir)
    project = open_project(folder, config)
    signer = load_signer(sign) if sign else None
    gate = _Gate(project, configured(request, project.config), config)
    with TemporaryDirectory() as scratch:
        gate.run_checks(echo, Path(scratch, RECORDING_PART) if request.shard else None, auditing)
        dossier, files = gate.gather()
        if gate.entry:
            dossier = with_entry(dossier, files, scrubbed(gate.entry, Scrubber(project.top)))
        return publish(dossier, files, output_dir or project.state() / "evidence", signer)


def forget_packet(folder: Path | None, output_dir: Path | None) -> None:
    """Remove the last run's packet before anything can fail, even finding the project."""
    if output_dir:
        clear_packet(output_dir)
    elif (old := find_root((folder or Path.cwd()).resolve()) / EVIDENCE).exists():
        shutil.rmtree(old)


def collect(name: str, check: Check, bench: Bench, base: Snapshot | None) -> Found:
    """Run one of the checks that need no test results."""
    match check:
        case DependencyCheck():
            from suffice.checks.dependency import run_dependency

            return run_dependency(check, bench)
        case ContractCheck():
            from suffice.workflows.contract_check import run_contract

            return run_contract(name, check, bench, base)
        case CommandCheck():
            return (run_ruff if name == "ruff" else run_tool)(check, bench)
    raise UsageError(f"nothing runs the check {name}")


class _Gate:
    """One run, from its plan to its scrubbed evidence."""

    def __init__(self, project: Project, request: Request, config: Path | None) -> None:
        self.started, self.project, self.request = time.time(), project, request
        self.bench = Bench(project, find_interpreter(project))
        enabled = project.config.pytest.enabled
        self.prepared = prepare(project, self.bench.interpreter, request) if enabled else None
        if self.prepared:
            self.bench = replace(self.bench, known=self.prepared.setting.python)
        self.snapshot = self.prepared.snapshot if self.prepared else Snapshot(project.top)
        if request.head != WORKTREE and Snapshot(project.top, request.head).id != _now(project):
            raise UsageError(
                f"checks run on the work tree, which differs from {request.head}",
                "Check that out first, or use `suffice plan --head`.",
            )
        self.review = Review(self.bench, self.snapshot, request, config)
        self.checks = {n: c for n, c in self.review.checks.items() if is_due(n, request.shard)}
        self.run = SuiteRun(plan=no_tests(self.snapshot), results=(), started=False)
        self.found: dict[str, Found] = {}
        self.files: dict[str, Content] = {}
        self.coverage: Coverage | None = None
        self.entry: Entry | None = None

    def run_checks(
        self, echo: TextIO | None, export: Path | None, auditing: Auditing | None
    ) -> None:
        others = {n: c for n, c in self.checks.items() if n not in ("pytest", "coverage")}
        meter = Meter(self.bench, self.snapshot) if "coverage" in self.checks else None
        with ThreadPoolExecutor(len(others) + 2) as pool:
            try:
                jobs = {
                    n: pool.submit(attempt, collect, n, c, self.bench, self.review.base)
                    for n, c in others.items()
                }
                ahead: list[Future[object]] = [pool.submit(load_template)]
                if self.prepared:
                    ahead += [pool.submit(meter.warm, self.prepared.plan)] if meter else []
                    self._announce(self.prepared.plan, echo)
                    auditor = Auditor(
                        self.project, self.bench.interpreter, self.request, echo, export
                    )
                    self.run, self.entry = run_audited(auditor, self.prepared, auditing)
                for job in ahead:
                    job.result()
                if meter:
                    self.found["coverage"], self.coverage = measure(
                        meter, self.run.executed, self.run.results, self.review.changed_lines()
                    )
                self.found |= {name: job.result() for name, job in jobs.items()}
            finally:
                self.bench.stop.set()
        if export and export.exists():
            self.files[RECORDING_PART] = export

    def _announce(self, plan: Plan, echo: TextIO | None) -> None:
        if echo:
            lines = (f"python: {self.bench.interpreter.name}", f"plan: {headline(plan)}")
            print(*map(one_line, lines), sep="\n", file=echo, flush=True)

    def gather(self) -> tuple[Dossier, dict[str, Content]]:
        scrub, run = Scrubber(self.project.top), self.run
        plan, tests = scrubbed_tests(run.plan, Tests(run.results, run.collection_errors), scrub)
        tests = Tests(_in_order(tests.results), _in_order(tests.collection_errors))
        suite = self._suite()
        found = judge_suite(suite, tests)
        findings = found.findings or (last_lines(run.log, 3) if found.outcome == "ERROR" else ())
        self.found["pytest"] = replace(
            found, findings=findings, log=run.log, versions=run.versions, seconds=run.seconds
        )
        for name in self.checks:
            self.files |= self.found[name].files
            if log := self.found[name].log:
                self.files[f"logs/{name}.log"] = scrub(log).encode()
        policy = scrubbed(self.review.policy, scrub)
        evidence = scrubbed(self._evidence(suite, scrub), scrub)
        return Dossier(evidence, policy, plan, tests, scrubbed(self.coverage, scrub)), self.files

    def _suite(self) -> Suite:
        run = self.run
        removed, skipped = self.review.lost_tests(run) if self.prepared else ((), ())
        return Suite(
            run.started,
            run.exit_code,
            run.problem,
            run.narrowed,
            round(sum(result.seconds for result in run.results if result.basis == "carried"), 3),
            tuple(sorted(removed)),
            tuple(sorted(skipped)),
            tuple(sorted(result.id for result in run.results if result.retried)),
        )

    def _evidence(self, suite: Suite, scrub: Scrubber) -> Evidence:
        review, shard = self.review, self.request.shard
        problems = review.edits_since(self.started)
        warnings = [*self.run.warnings, *review.warnings]
        if suite.narrowed:
            warnings.append(f"the run was narrowed by {suite.narrowed}")
        if shard:
            warnings.append(f"this is shard {shard[0]} of {shard[1]}; `suffice merge` decides")
        return Evidence(
            schema_version=1,
            product_version=__version__,
            evidence_id="",
            run_id=os.urandom(16).hex(),
            started_at=timestamp(self.started),
            finished_at=timestamp(time.time()),
            repository=self.project.prefix.rstrip("/") or ".",
            base_revision=review.base.commit if review.base else None,
            head_revision=review.commit,
            invocation_mode="shard" if shard else "run",
            shard=shard,
            configuration_hash=digest(canonical(scrubbed(self.project.config, scrub))),
            policy_hash="",
            tool_versions={k: v for n in self.checks for k, v in self.found[n].versions.items()},
            change_summary=review.change,
            environment_metadata={
                "platform": sys.platform,
                "interpreter": self.bench.interpreter.origin,
            },
            warnings=tuple(warnings),
            suite=suite,
            checks=tuple(self.found[n].result(n, c.required) for n, c in self.checks.items()),
            problems=problems,
            decision="INSUFFICIENT_EVIDENCE",
            decision_reasons=(),
        )


def judge_suite(suite: Suite, tests: Tests) -> Found:
    def finding(result: CaseResult) -> Finding:
        path, _, line = result.location.rpartition(":")
        where = (path, int(line)) if line.isdecimal() else (result.location, 0)
        return Finding(f"{result.id}: {cause(result)[:500]}", *where)

    return Found(*judge_tests(suite, tests), tuple(map(finding, failures(tests))))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _in_order(results: tuple[CaseResult, ...]) -> tuple[CaseResult, ...]:
    return tuple(sorted(results, key=lambda result: result.id))


def _now(project: Project) -> str:
    return Snapshot(project.top).id
