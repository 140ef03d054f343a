"""A gate's evidence for a terminal, and as Markdown that fits a job summary."""

import re
from collections.abc import Iterator, Sequence

from suffice.checks.decision import listed_tests
from suffice.model.evidence import CheckResult, Dossier, Evidence, Finding, Tests
from suffice.model.suite import CaseResult
from suffice.render.escape import code_block, code_span, markdown, one_line, tail
from suffice.render.plan import reasons_markdown
from suffice.system.words import counted, duration, some

IN_TEXT, IN_MARKDOWN, FAILURES_IN_MARKDOWN = 5, 30, 10
SUMMARY_LIMIT = 2**20  # bytes, on GitHub


def place(finding: Finding) -> str:
    return f"{finding.path}:{finding.line}" if finding.line else finding.path


def failures(tests: Tests) -> list[CaseResult]:
    broken = (result for result in tests.results if result.outcome in ("failed", "error"))
    return [*tests.collection_errors, *broken]


def cause(result: CaseResult) -> str:
    """The line of pytest's account that says what went wrong."""
    marked = re.search(r"^E   (\w.*)", result.message, re.M) or re.search(
        r"^E +(\S.*)", result.message, re.M
    )
    return marked[1] if marked else result.message.strip().rpartition("\n")[2]


def subject(evidence: Evidence) -> str:
    """What the evidence is about, in one sentence."""
    change, head, base = evidence.change_summary, evidence.head_revision, evidence.base_revision
    what = f"Commit {head[:10]}" if head else "No commit yet"
    if head and change.uncommitted:
        what += f" with uncommitted changes to {counted(len(change.uncommitted), 'file')}"
    against = f"; {counted(change.files_changed, 'file')} changed since {base[:10]}" if base else ""
    return f"{what}{against if base != head else ''}."


def gate_text(evidence: Evidence) -> str:
    checks = evidence.checks
    names = max([10, *(len(check.id) for check in checks)]) + 2
    outcomes = max([5, *(len(check.outcome) for check in checks)]) + 2
    lines = []
    for check in checks:
        summary = one_line(check.summary) + _optional(check)
        time = f"  {duration(check.duration):>7}" if check.duration >= 0.05 else ""
        lines.append(f"{check.id:{names}}{check.outcome:{outcomes}}{summary:46}{time}".rstrip())
        lines += (f"  - {one_line(_sentence(one), 200)}" for one in check.findings[:IN_TEXT])
        lines += _more(check.findings, IN_TEXT, "  ")
    lists = listed_tests(evidence.suite).values()
    lines += (f"{title}: {one_line(some(ids))}" for title, ids in lists)
    lines += (f"warning: {one_line(warning)}" for warning in evidence.warnings)
    lines.append(f"decision: {evidence.decision}")
    if evidence.decision != "PASS":
        lines += (f"  - {one_line(reason)}" for reason in evidence.decision_reasons)
    return "\n".join(lines) + "\n"


def gate_markdown(dossier: Dossier) -> str:
    evidence = dossier.evidence
    lines = [f"## Suffice: {evidence.decision}", "", markdown(subject(evidence)), ""]
    lines += (f"- {markdown(reason)}" for reason in evidence.decision_reasons[:IN_MARKDOWN])
    lines += (f"- **Warning:** {markdown(warning)}" for warning in evidence.warnings[:IN_MARKDOWN])
    lines += ["", "| check | outcome | summary | time |", "| --- | --- | --- | ---: |"]
    lines += (
        f"| {markdown(check.id)} | {check.outcome}{_optional(check)} | {markdown(check.summary)} "
        f"| {duration(check.duration)} |"
        for check in evidence.checks
    )
    if evidence.suite.seconds_saved >= 0.05:
        lines += ["", f"Carried tests saved about {duration(evidence.suite.seconds_saved)}."]
    lines += ["", *_sections(dossier)]
    lines.append(f"Snapshot `{markdown(evidence.change_summary.snapshot[:16])}`.")
    data = "\n".join(lines).encode()
    if len(data) > SUMMARY_LIMIT // 2:  # other steps share the summary
        data = data[: SUMMARY_LIMIT // 2].rpartition(b"\n### ")[0] + b"\nThe rest is left out."
    return data.decode() + "\n"


def _sections(dossier: Dossier) -> Iterator[str]:
    if broken := failures(dossier.tests):
        yield from ("### Failed tests", "")
        for result in broken[:FAILURES_IN_MARKDOWN]:
            yield from (code_span(result.id), "", code_block(tail(result.message)), "")
        yield from (*_more(broken, FAILURES_IN_MARKDOWN), "")
    lists: list[tuple[str, Sequence[str]]] = [
        (markdown(check.id), [_sentence(finding) for finding in check.findings])
        for check in dossier.evidence.checks
        if check.findings and check.id != "pytest"
    ]
    for title, items in (*lists, *listed_tests(dossier.evidence.suite).values()):
        yield from (f"### {title}", "", *(f"- {code_span(item)}" for item in items[:IN_MARKDOWN]))
        yield from (*_more(items, IN_MARKDOWN), "")
    plan = dossier.plan
    if plan.everything or plan.counts.selected:
        yield from ("### What ran, and why", "", *reasons_markdown(plan))
        yield from (f"Every test: {markdown(plan.everything)}", "") if plan.everything else ()


def _sentence(finding: Finding) -> str:
    where = "" if finding.message.startswith(f"{finding.path}::") else place(finding)
    return " ".join(filter(None, (where, finding.code, finding.message)))


def _optional(check: CheckResult) -> str:
    return "" if check.required or check.outcome in ("PASS", "SKIPPED") else " (optional)"


def _more(items: Sequence[object], shown: int, indent: str = "") -> list[str]:
    return [f"{indent}- and {len(items) - shown:,} more"] if len(items) > shown else []
