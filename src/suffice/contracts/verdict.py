"""The verdict and its figures, as a pure function of the evidence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from suffice.contracts.bounds import at_least, lower_bound, upper_bound
from suffice.contracts.certify import Outcome, Status, block_alphas, certify
from suffice.contracts.faults import Fault
from suffice.contracts.inputs import Case, Recorded
from suffice.contracts.limits import Limit, Sample, limits_of, risk_limit, take_sample
from suffice.contracts.lock import Identity, Lock
from suffice.contracts.policy import Action, Policy
from suffice.contracts.sizing import labels_still_needed
from suffice.system.words import counted, some

EXIT_CODES = {"PASS": 0, "BLOCK": 1, "INCONCLUSIVE": 2, "ERROR": 3}


class Figure(Struct, frozen=True):
    """A rate, with one-sided bounds at alpha, held against its limit."""

    name: str
    events: int
    trials: int
    lower: float
    upper: float
    limit: float
    is_floor: bool
    state: Literal["met", "broken", "open"]


class Verdict(Struct, frozen=True, kw_only=True):
    schema_version: Literal[1] = 1
    verdict: Status
    threshold: float | None  # None where it is automatic and none was certified
    figures_at: float  # the threshold of the figures and decisions
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    name: str
    evidence_scope: str
    model: Identity
    lock_digest: str
    alpha: float
    cases: int
    actions: dict[str, int]
    causes: dict[str, int]
    limits: tuple[Figure, ...]
    labels_needed: int | None
    risky_labels: tuple[str, ...]
    repeats: int
    calibration_overlap: int
    faults: tuple[Fault, ...]


class Trial:
    """The cases and their answers under a lock, with all that follows before the faults."""

    def __init__(
        self,
        lock: Lock,
        cases: Sequence[Case],
        answers: Sequence[Recorded],
        calibration: Sequence[Case],
    ) -> None:
        self.lock, self.cases, self.answers, self.calibration = lock, cases, answers, calibration
        firsts, self.overlap = _first_of_each_text(cases, calibration)
        self.repeats, policy = len(cases) - len(firsts), Policy(lock, 0.0)
        self.sample, self.once = take_sample(policy, zip(cases, answers, strict=True)), None
        if 2 * self.repeats > len(cases):
            self.once = take_sample(policy, ((cases[at], answers[at]) for at in firsts))
        self.outcome = certify(lock.contract, self.sample, self.once)
        self.policy = Policy(lock, self.outcome.threshold)


def judge(trial: Trial, faults: Sequence[Fault]) -> Verdict:
    contract, (status, at) = trial.lock.contract, trial.outcome
    risk, is_auto = contract.risk, contract.policy.threshold == "auto"
    limits = limits_of(trial.sample, risk)
    figures = tuple(
        figure(limit, at, risk.alpha, block)
        for limit, block in zip(limits, block_alphas(risk, limits), strict=True)
    )
    reasons = [*_reasons(trial.outcome, figures, is_auto, trial.once)]
    if failed := [fault for fault in faults if fault.observed != fault.expected]:
        told = [f"the fault {f.name} ended in {f.observed}, not {f.expected}" for f in failed]
        status, reasons = "BLOCK", told + reasons * (status == "BLOCK")
    tally = Counter((it.action, it.reason) for it in map(trial.policy.decide, trial.answers))
    risky, is_open = _risky_labels(trial), status == "INCONCLUSIVE"
    return Verdict(
        verdict=status,
        threshold=None if is_auto and status != "PASS" else at,
        figures_at=at,
        reasons=tuple(reasons),
        warnings=tuple(_warnings(trial, risky)),
        name=contract.name,
        evidence_scope=contract.evidence_scope,
        model=trial.lock.identity,
        lock_digest=trial.lock.digest,
        alpha=risk.alpha,
        cases=len(trial.cases),
        actions={it.value: sum(n for key, n in tally.items() if key[0] is it) for it in Action},
        causes={why: n for (action, why), n in tally.most_common() if action is not Action.ACT},
        limits=figures,
        labels_needed=labels_still_needed(contract, trial.sample, trial.once) if is_open else None,
        risky_labels=risky,
        repeats=trial.repeats,
        calibration_overlap=trial.overlap,
        faults=tuple(faults),
    )


def figure(limit: Limit, at: float, alpha: float, block_alpha: float) -> Figure:
    """Bounds are rounded, so that machines whose last bits differ write the same bytes."""
    k, n = limit.count(at)
    lower, upper = round(lower_bound(k, n, alpha), 10), round(upper_bound(k, n, alpha), 10)
    state: Literal["met", "broken", "open"] = "met" if limit.met(at, at, alpha) else "open"
    state = "broken" if limit.broken(at, at, block_alpha) else state
    return Figure(limit.name, k, n, lower, upper, limit.value, limit.is_floor, state)


def _first_of_each_text(cases: Sequence[Case], others: Sequence[Case]) -> tuple[list[int], int]:
    """Their indices, and how many cases have a text that is also among the others."""
    known, firsts, overlap = {case.text_key for case in others}, dict[bytes, int](), 0
    for at, case in enumerate(cases):
        firsts.setdefault(key := case.text_key, at)
        overlap += key in known
    return list(firsts.values()), overlap


def _reasons(
    outcome: Outcome, figures: Sequence[Figure], is_auto: bool, once: Sample | None
) -> Iterator[str]:
    if outcome.status == "PASS":
        yield "every limit is met"
    elif is_auto:
        blocked = outcome.status == "BLOCK"
        yield "every threshold breaks a limit" if blocked else "no threshold could be certified"
    else:
        for it in figures:
            side = "under" if it.is_floor else "over"
            if it.state == "broken":
                yield f"{it.name} is shown to be {side} its limit"
            elif it.state == "open" and outcome.status == "INCONCLUSIVE":
                yield f"{it.name} may be {side} its limit"
    if once and outcome.status == "INCONCLUSIVE":
        yield f"the limits must also hold on the {counted(once.total, 'distinct text')} alone"


def _risky_labels(trial: Trial) -> tuple[str, ...]:
    contract, risk = trial.lock.contract, trial.lock.contract.risk
    at, alpha = trial.outcome.threshold, risk.alpha / len(contract.allowed)
    return tuple(
        label
        for label in contract.allowed
        if label not in risk.max_label_risk
        and at_least(*risk_limit(trial.sample, 0, label).count(at), risk.max_risk) <= alpha
    )


def _warnings(trial: Trial, risky: Sequence[str]) -> Iterator[str]:
    total = len(trial.cases)
    if risky:
        yield f"risk is shown to be over the overall limit for: {some(risky, 10)}"
    if trial.repeats:
        yield f"{trial.repeats:,} of {total:,} cases repeat an earlier text"
    if trial.overlap:
        yield f"{trial.overlap:,} of {total:,} cases have the text of a calibration case"
    unknown = {it.choice for it in trial.answers}.difference(trial.policy.question.labels)
    if names := sorted(repr(it[:50]) for it in unknown if it is not None):
        yield f"answers chose labels that are no options: {some(names)}"
    said = Counter(warning for answer in trial.answers for warning in answer.warnings)
    for warning, count in said.most_common(5):
        yield f"the provider warned on {counted(count, 'answer')}: {warning}"
