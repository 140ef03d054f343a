"""Outcomes and the decision, as pure functions of the evidence. `run` and `replay` share them."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from suffice.model.audit import AUDIT
from suffice.model.evidence import (
    REVIEW,
    CheckOutcome,
    Coverage,
    Decision,
    Evidence,
    Policy,
    Suite,
    Tally,
    Tests,
)
from suffice.model.plan import Plan
from suffice.system.words import counted, percent, some

_UNKNOWN = {
    "static": "left out {:,} on the source alone",
    "narrowed": "left out {:,} by arguments",
    "shard": "left {:,} to other shards",
    "unfinished": "did not reach {:,}",
}


def decide(evidence: Evidence, policy: Policy) -> tuple[Decision, tuple[str, ...]]:
    """The first decision that has a reason."""
    results = {check.id: check for check in evidence.checks}
    rules = [rule for rule in policy.checks if is_due(rule.id, evidence.shard)]

    def having(ids: list[str], *outcomes: str) -> Iterator[str]:
        for name in ids:
            if name not in results:
                yield f"{name} gave no result"
            elif results[name].outcome in outcomes:
                yield f"{name} is {results[name].outcome}: {results[name].summary}"

    required = [rule.id for rule in rules if rule.required]
    watched = [rule.id for rule in rules if rule.id in policy.review_on]
    gaps = [*evidence.problems, *having(required, "ERROR", "SKIPPED")]
    if not any(rule.required for rule in policy.checks):
        gaps.append("no required check is enabled")
    steps: list[tuple[Decision, list[str]]] = [
        ("INSUFFICIENT_EVIDENCE", gaps),
        ("FAIL", [*having(required, "FAIL")]),
        (
            "REVIEW_REQUIRED",
            [*having(watched, "FAIL", "ERROR", "SKIPPED"), *_conditions(evidence, policy)],
        ),
        ("PASS", ["every required check passed"]),
    ]
    return next((decision, tuple(reasons)) for decision, reasons in steps if reasons)


def is_due(check: str, shard: tuple[int, int] | None) -> bool:
    """Every shard runs tests, the first runs the other checks, and `merge` judges coverage."""
    return shard is None or check in ("pytest", AUDIT) or (shard[0] == 1 and check != "coverage")


def is_whole(plan: Plan) -> bool:
    """Whether a plan that was read from a file agrees with itself."""
    reasons = {target.reason for target in plan.targets} - {None, *range(len(plan.reasons))}
    return plan.schema_version == 1 and not reasons and len(plan.targets) == plan.counts.total


def _conditions(evidence: Evidence, policy: Policy) -> Iterator[str]:
    for how in evidence.change_summary.weakened:
        yield f"the configuration is weaker than the base's: {how}"
    for check in evidence.checks:
        yield from (f"{check.id}: {one.message}" for one in check.findings if one.code == REVIEW)
    for name, (title, tests) in listed_tests(evidence.suite).items():
        if name in policy.review_on:
            yield f"{title}: {some(tests)}"


def listed_tests(suite: Suite) -> dict[str, tuple[str, tuple[str, ...]]]:
    """By the name of its review condition, each list that is not empty, with its title."""
    lists = (
        ("removed-tests", "removed", suite.removed),
        ("skipped-tests", "newly skipped", suite.newly_skipped),
        ("retried-tests", "passed only on a retry", suite.retried),
    )
    return {name: (f"{counted(len(ids), 'test')} {what}", ids) for name, what, ids in lists if ids}


def judge_tests(suite: Suite, tests: Tests) -> tuple[CheckOutcome, str]:
    bases = Counter(result.basis for result in tests.results)
    outcomes = Counter(result.outcome for result in tests.results)
    parts = [f"ran {bases['ran']:,} of {counted(len(tests.results), 'test')}"]
    parts += [f"carried {bases['carried']:,}"] * bool(bases["carried"])
    parts += [_UNKNOWN[basis].format(n) for basis, n in sorted(bases.items()) if basis in _UNKNOWN]
    account = ", ".join(parts)
    failures = outcomes["failed"] + outcomes["error"]
    faults = [f"{failures:,} failed"] * bool(failures)
    if tests.collection_errors:
        faults.append(counted(len(tests.collection_errors), "collection error"))
    elsewhere = bases["static"] + bases["shard"]
    if suite.problem:
        return "ERROR", suite.problem
    if faults:
        return "FAIL", f"{', '.join(faults)}; {account}"
    if outcomes["unknown"] > elsewhere + bases["narrowed"]:
        return "ERROR", f"pytest left before its end; {account}"
    if not tests.results:
        return "ERROR", "no test was found"
    if outcomes.keys() <= {"skipped", "unknown"} and not elsewhere:
        return "ERROR", "every test was skipped" if outcomes["skipped"] else "no test was left"
    if suite.exit_code:  # a plugin's own verdict, such as pytest-cov's threshold
        outcome: CheckOutcome = "FAIL" if suite.exit_code == 1 else "ERROR"
        return outcome, f"pytest exited with {suite.exit_code}, though no test failed"
    return "PASS", account


def judge_coverage(coverage: Coverage) -> tuple[CheckOutcome, str]:
    total, changed = coverage.total, coverage.changed
    if not total.lines:
        return "SKIPPED", "no source file to measure"
    summary = f"{'' if coverage.exact else 'at least '}{percent(total.lines_run, total.lines)}"
    summary += " of lines"
    if total.branches:
        summary += f", {percent(total.branches_run, total.branches)} of branches"
    low = _is_under(total, coverage.threshold)
    summary += f", under {coverage.threshold:.15g}%" * low
    if changed and changed.lines:
        summary += f"; {changed.lines_run:,} of {counted(changed.lines, 'changed line')}"
        if changed.branches:
            summary += f", {changed.branches_run:,} of their {changed.branches:,} branches"
    if coverage.changed_threshold:
        if changed is None:
            return "ERROR", f"{summary}; changed lines need a base: pass --base"
        if _is_under(changed, coverage.changed_threshold):
            low, summary = True, f"{summary}, under {coverage.changed_threshold:.15g}%"
    if low and not coverage.exact:
        return "SKIPPED", f"{summary}; not judged, since some tests were left out"
    return "FAIL" if low else "PASS", summary


def _is_under(tally: Tally, threshold: float) -> bool:
    """Lines and branches count together, as in coverage.py, and nothing is rounded."""
    run, whole = tally.lines_run + tally.branches_run, tally.lines + tally.branches
    return run * 100 < Fraction(repr(threshold)) * whole
