"""Audits as a short document of blocks, and that document as text or Markdown."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from suffice.model.audit import Audit, Checked, Miss
from suffice.render.escape import markdown, one_line
from suffice.system.words import counted, duration

if TYPE_CHECKING:
    from suffice.audit.report import Bound, Job, Report, Summary

SHOWN = 50  # in each list and table; JSON has all


class Block(Struct, frozen=True):
    title: str = ""
    lines: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # a header, then rows
    items: Sequence[str] = ()


def account(audit: Audit) -> str:
    """One audit in one line."""
    words = {
        "miss": counted(len(audit.misses), "miss", "misses"),
        "no-miss": "no miss",
        "caught": f"caught, though {audit.problem}",
        "failed": f"could not be done: {audit.problem}",
        "unaudited": f"not audited: {audit.problem}",
    }
    parts = [words[audit.verdict]]
    if audit.verdict in ("miss", "no-miss"):
        parts.append(f"the plan runs {audit.selected:,} of {counted(audit.total, 'test')}")
    parts += [counted(len(audit.new_failures), "new failure")] * bool(audit.new_failures)
    parts += [f"{len(audit.flaky):,} flaky"] * bool(audit.flaky)
    return "; ".join(parts)


def missed(misses: Iterable[Miss], where: str = "") -> list[str]:
    return [f"{miss.test}: {miss.what}{f' ({where})' if where else ''}" for miss in misses]


def check_blocks(checked: Checked) -> Iterator[Block]:
    ours = checked.plan
    lines = [f"The full run is partial: {ours.problem}."] * bool(ours.misses and ours.problem)
    if ours.new_failures and not checked.has_baseline:
        lines.append("With no --baseline, every failure counts as new.")
    yield Block(f"audit: {account(ours)}", lines, items=missed(ours.misses))
    if checked.others:
        rows = [
            (name, f"{a.selected:,}", f"{a.share:.1%}", duration(a.saved), f"{len(a.misses):,}")
            for name, a in (("the plan", ours), *checked.others.items())
        ]
        yield Block(table=[("selection", "tests", "share", "saved", "misses"), *rows])
    for name, audit in checked.others.items():
        if audit.misses:
            yield Block(f"{name} left out", items=missed(audit.misses))


def summary_blocks(summary: "Summary") -> Iterator[Block]:
    trials = summary.trials
    kinds = [trial.kind for trial in trials]
    tried = [counted(kinds.count(kind), kind) for kind in ("change", "fault") if kind in kinds]
    saved = f"{duration(summary.seconds_saved)} of {duration(summary.seconds)} in tests"
    lines = [f"Plans ran {summary.mean_share:.1%} of tests on average, and saved {saved}."]
    lines *= summary.failed < len(trials)
    if summary.faults.audited:
        lines.append(f"Seeded faults: {_bound(summary.faults, summary.confidence)}")
    items = [line for trial in trials for line in missed(trial.audit.misses, trial.title)]
    items += [f"{t.title}: {account(t.audit)}" for t in trials if t.audit.verdict == "failed"]
    items += [f"{test}: flaky ({trial.title})" for trial in trials for test in trial.audit.flaky]
    title = f"audit of {' and '.join(tried)}: {_verdict(summary.misses, summary.failed)}"
    yield Block(title, lines, items=items)
    if summary.causes:
        rows = [(rule, f"{plans:,}", f"{n:,}") for rule, (plans, n) in summary.causes.items()]
        yield Block("What widened the plans", table=[("cause", "plans", "tests"), *rows[:10]])


def report_blocks(report: "Report") -> Iterator[Block]:
    verdicts = [incident.verdict for incident in report.incidents]
    verdict = _verdict(verdicts.count("miss"), verdicts.count("failed"), len(report.unreadable))
    items = [f"unreadable packet {cause}" for cause in report.unreadable]
    for one in report.incidents:
        where = f"{one.title}, in {', '.join(one.jobs)}"
        is_miss = one.verdict == "miss"
        items += missed(one.misses, where) if is_miss else [f"{where}: {one.problem}"]
    audits = [push.audit for job in report.jobs for push in job.pushes if push.audit]
    audited = report.pull_requests.audited or report.faults.audited
    if not (items or audited or any(audit.verdict != "unaudited" for audit in audits)):
        verdict = "none was audited"
    yield Block(f"audit of {counted(report.runs, 'run')}: {verdict}", items=items)
    lines = [f"Audited pull requests: {_bound(report.pull_requests, report.confidence)}"]
    if report.faults.audited:
        lines.append(f"Seeded faults: {_bound(report.faults, report.confidence)}")
    yield Block("What selection lets through", lines, items=report.assumptions)
    for job in report.jobs:
        yield _job_block(job)


def _job_block(job: "Job") -> Block:
    lines = []
    if job.mean_share is not None:
        lines.append(
            f"{counted(job.pull_request_runs, 'pull request run')} selected {job.mean_share:.1%} "
            f"of tests on average, and saved {duration(job.seconds_saved)}."
        )
    lines += [f"{n:,} planned from source: {why}" for why, n in job.from_source.items()][:10]
    pushes = sorted(job.pushes, key=lambda push: bool(push.audit and push.audit.misses))[::-1]
    rows = [(p.commit[:10], account(p.audit) if p.audit else "not audited") for p in pushes]
    return Block(f"Job {job.name}", lines, [("push", "audit"), *rows] if rows else ())


def _verdict(misses: int, failed: int, unreadable: int = 0) -> str:
    parts = [f"{misses:,} with a miss"] * bool(misses)
    parts += [counted(failed, "failed audit")] * bool(failed)
    parts += [counted(unreadable, "unreadable packet")] * bool(unreadable)
    return ", ".join(parts) or "no miss"


def _bound(bound: "Bound", confidence: float) -> str:
    counts = f"{bound.audited:,} tried, {bound.breaking:,} broke a test, "
    counts += f"{bound.let_through:,} let through."
    if bound.too_few:
        return f"{counts} Too few to tell: it takes {bound.needed} that break a test."
    return (
        f"{counts} With {confidence * 100:g}% confidence, selection lets through at most "
        f"{math.ceil(bound.upper * 1000) / 10:g}% of those that break a test."
    )


def document(blocks: Iterable[Block], form: str) -> str:
    """The blocks as `text` or `markdown`."""
    write = _markdown if form == "markdown" else _text
    return "\n\n".join("\n".join(write(block)).strip("\n") for block in blocks) + "\n"


def _cut(items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - SHOWN:,} more"] if len(items) > SHOWN else []
    return [*items[:SHOWN], *more]


def _rows(table: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    more = [(f"and {len(table) - SHOWN - 1:,} more", *[""] * (len(table[0]) - 1))] if table else []
    return [*table[: SHOWN + 1], *more[: len(table) > SHOWN + 1]]


def _text(block: Block) -> Iterator[str]:
    yield from map(one_line, (block.title, *block.lines))
    rows = [[one_line(cell) for cell in row] for row in _rows(block.table)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield from (f"  - {one_line(item)}" for item in _cut(block.items))


def _markdown(block: Block) -> Iterator[str]:
    if block.title:
        yield f"### {markdown(block.title[0].upper() + block.title[1:])}\n"
    yield from (f"{markdown(line)}\n" for line in block.lines)
    for number, row in enumerate(_rows(block.table)):
        yield f"| {' | '.join(map(markdown, row))} |" + f"\n{'| --- ' * len(row)}|" * (number == 0)
    yield from (f"- {markdown(item)}" for item in _cut(block.items))
