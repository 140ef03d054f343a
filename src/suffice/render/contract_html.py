"""A contract's evidence as one page: the risk-coverage curve, each label, and the wrong cases."""

from heapq import nlargest
from typing import NamedTuple

from suffice.contracts.bounds import upper_bound
from suffice.contracts.limits import risk_limit
from suffice.contracts.verdict import Trial, Verdict, figure
from suffice.render import contract
from suffice.render.html import load_template

POINTS, WRONG_CASES = 80, 200


class _Point(NamedTuple):
    threshold: float
    coverage: float
    risk: float
    upper: float


def contract_html(trial: Trial, verdict: Verdict) -> bytes:
    risk, sample, at = trial.lock.contract.risk, trial.sample, verdict.figures_at
    acts = sample.overall.acts
    spread = {acts[step * (len(acts) - 1) // POINTS] for step in range(POINTS + 1) if acts}
    chosen = [_point(trial, at)] if verdict.actions["ACT"] else []
    curve = sorted([*(_point(trial, threshold) for threshold in spread), *chosen], reverse=True)
    limits = (
        risk_limit(sample, risk.max_label_risk.get(label, risk.max_risk), label)
        for label in trial.lock.contract.allowed
    )
    labels = [(it.label, figure(it, at, risk.alpha, 0)) for it in limits]
    wrong = (
        (case, answer)
        for case, answer in zip(trial.cases, trial.answers, strict=True)
        if answer.choice != case.expected_label and trial.policy.decide(answer).choice
    )
    highest = max([risk.max_risk, 0.001, *(point.risk for point in curve[len(curve) // 10 :])])
    page = load_template("contract.html").render(
        verdict=verdict,
        contract=trial.lock.contract,
        say=contract,
        curve=curve,
        chosen=chosen,
        top=next(
            top for top in (0.004, 0.02, 0.04, 0.1, 0.2, 0.4, 1) if top >= min(1, 1.3 * highest)
        ),
        labels=sorted(labels, key=lambda row: (-row[1].lower, -row[1].events)),
        wrong=nlargest(WRONG_CASES, wrong, key=lambda row: row[1].score or 0),
    )
    return page.encode()


def _point(trial: Trial, threshold: float) -> _Point:
    wrong, acts = risk_limit(trial.sample, 0).count(threshold)
    upper = upper_bound(wrong, acts, trial.lock.contract.risk.alpha)
    return _Point(threshold, acts / trial.sample.total, wrong / acts, upper)
