"""The audit within `run` and `merge`: who is audited, the kept verdict, the packet's entry."""

from collections.abc import Sequence
from contextlib import suppress
from math import fsum
from pathlib import Path

from msgspec.structs import replace

from suffice.audit.judge import FAILING, selector
from suffice.model.audit import AUDIT, ENTRY, Audit, Auditing, Entry
from suffice.model.evidence import CheckOutcome, CheckResult, Dossier, Finding, Rule
from suffice.model.plan import Plan
from suffice.model.suite import SuiteRun
from suffice.packet import Content, Packet, canonical, digest
from suffice.render.audit import account
from suffice.render.plan import headline
from suffice.system.errors import UsageError
from suffice.system.memo import recall, remember_among
from suffice.system.project import Project, open_project
from suffice.workflows.audit import Auditor
from suffice.workflows.prepare import Prepared
from suffice.workflows.suite import execute

_KEPT = 200
_OUTCOMES: dict[str, CheckOutcome] = {"miss": "FAIL", "failed": "ERROR", "unaudited": "SKIPPED"}
_WORST = ("miss", "failed", "caught", "unaudited", "no-miss")


def is_drawn(auditing: Auditing, snapshot: str) -> bool:
    """By a hash, so that all jobs, shards and re-runs of one change agree."""
    number = int(digest(canonical(auditing.origin.change or snapshot))[:13], 16) / 16**13
    return auditing.origin.event == "pull_request" and number < auditing.share


def run_audited(
    auditor: Auditor, prepared: Prepared, auditing: Auditing | None
) -> tuple[SuiteRun, Entry | None]:
    """Run what was prepared, or else everything where this run is to be audited."""
    sampled = auditing is not None and is_drawn(auditing, prepared.snapshot.id)
    if not auditing or not (sampled or auditing.always):
        run = execute(prepared, echo=auditor.echo, export=auditor.export)
        return run, Entry(auditing.origin) if auditing else None
    if auditor.request.full or auditor.request.shard:
        prepared = auditor.prepare()
    plan = prepared.plan
    auditor.say(f"running every test, against the plan: {headline(plan)}")
    auditor = replace(auditor, whole=auditor.prepare_all(), doubt_caught=sampled)
    full = auditor.run_all()
    about = (plan.head, full.versions, auditor.request.pytest_args, auditor.request.shard)
    file = _verdict_file(auditor.project, about)
    kept = recall(file, file.name, Audit)
    if plan.mode == "recorded" or full.previous:
        audit = auditor.hold(prepared, full, full.previous, lambda a: _settle(file, kept, a))
    else:
        audit = Audit(verdict="unaudited", problem="there was no recording to plan from")
    audit = _settle(file, kept, replace(audit, is_repeat=plan.base == plan.head))
    return _pardon(full, plan, audit), Entry(auditing.origin, sampled, audit)


def _verdict_file(project: Project, about: object) -> Path:
    return project.state() / "verdicts" / digest(canonical(about))[:32]


def _settle(file: Path, kept: Audit | None, fresh: Audit) -> Audit:
    """The first run advanced the recording, so a second would find nothing new: keep its word."""
    stands = kept and (kept.misses or (fresh.is_repeat and kept.verdict != "failed"))
    audit = kept if kept and stands and fresh.verdict != "miss" else fresh
    remember_among(file, audit, _KEPT)
    return audit


def _pardon(full: SuiteRun, plan: Plan, audit: Audit) -> SuiteRun:
    """A flaky test that the plan left out would not have failed the gate; nor does it now."""
    runs = selector(plan)
    flaky = {test for test in audit.flaky if not runs(test)}
    if not any(case.id in flaky and case.outcome in FAILING for case in full.results):
        return full
    results = tuple(
        replace(case, outcome="passed", retried=True)
        if case.id in flaky and case.outcome in FAILING
        else case
        for case in full.results
    )
    others_failed = any(case.outcome in FAILING for case in results)
    code = 0 if full.exit_code == 1 and not others_failed else full.exit_code
    return replace(full, results=results, exit_code=code)


def with_entry(dossier: Dossier, files: dict[str, Content], entry: Entry) -> Dossier:
    """Add a scrubbed entry to the packet's files, and its audit to the checks."""
    files[ENTRY] = canonical(entry)
    if (audit := entry.audit) is None:
        return dossier
    findings = [Finding(f"miss: {miss.test}: {miss.what}") for miss in audit.misses]
    findings += [Finding(f"flaky: {test}") for test in audit.flaky]
    required, outcome = audit.verdict != "unaudited", _OUTCOMES.get(audit.verdict, "PASS")
    check = CheckResult(AUDIT, required, outcome, 0.0, account(audit), tuple(findings))
    evidence, policy = dossier.evidence, dossier.policy
    checks = (*(one for one in evidence.checks if one.id != AUDIT), check)
    rules = (*(rule for rule in policy.checks if rule.id != AUDIT), Rule(AUDIT, required, {}))
    return replace(
        dossier, evidence=replace(evidence, checks=checks), policy=replace(policy, checks=rules)
    )


def with_shards(
    dossier: Dossier, files: dict[str, Content], shards: Sequence[Packet], folder: Path | None
) -> Dossier:
    """The same for a merge. Its machine holds the recording, so it keeps the verdict."""
    entries = [packet.load(ENTRY, Entry) for packet in shards if ENTRY in packet.files]
    audits = [entry.audit for entry in entries if entry.audit]
    if not audits:
        return with_entry(dossier, files, entries[0]) if entries else dossier
    audit, evidence = _joined(audits), dossier.evidence
    if evidence.problems and audit.verdict != "miss":
        audit = replace(audit, verdict="failed", problem=evidence.problems[0])
    with suppress(UsageError):  # no checkout is needed to merge
        file = _verdict_file(
            open_project(folder), (dossier.plan.head, evidence.tool_versions, "merge")
        )
        audit = _settle(file, recall(file, file.name, Audit), audit)
    return with_entry(dossier, files, replace(entries[0], audit=audit))


def _joined(audits: list[Audit]) -> Audit:
    return replace(
        min(audits, key=lambda audit: _WORST.index(audit.verdict)),
        total=sum(audit.total for audit in audits),
        selected=sum(audit.selected for audit in audits),
        seconds=round(fsum(audit.seconds for audit in audits), 3),
        saved=round(fsum(audit.saved for audit in audits), 3),
        new_failures=tuple(dict.fromkeys(test for audit in audits for test in audit.new_failures)),
        misses=tuple(dict.fromkeys(miss for audit in audits for miss in audit.misses)),
        flaky=tuple(test for audit in audits for test in audit.flaky),
    )
