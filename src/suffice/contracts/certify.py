"""From a sample to PASS, BLOCK or INCONCLUSIVE, at a fixed threshold or an automatic one.

PASS needs every limit met. To pass wrongly, a broken limit must pass its own test, so each test
has the whole alpha.

An automatic threshold is Learn-then-Test: go down through every threshold from a start, and stop
at the first that fails. That costs no alpha if the start is fixed beforehand, but only the scores
can tell where a useful one lies. So the fixed start is the *anchor*: the unknown threshold that a
set share of all the model's answers reaches. We begin where the scores show that we are above it,
and accept only an end where they show that we are below it and that coverage is met. Each of those
three claims takes a thirtieth of alpha, and the walk has the rest.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from math import ceil, inf, log, log1p
from typing import Literal, NamedTuple

from suffice.contracts.bounds import at_least, at_most, lower_bound, upper_bound
from suffice.contracts.contract import Contract, Risk
from suffice.contracts.limits import Limit, Sample, limits_of

Status = Literal["PASS", "BLOCK", "INCONCLUSIVE"]
CLAIM, WALK = 1 / 30, 27 / 30


class Outcome(NamedTuple):
    status: Status
    threshold: float  # with an automatic one and no PASS, only where the figures are shown


def certify(contract: Contract, sample: Sample, once: Sample | None = None) -> Outcome:
    """`once` has each text once, where a PASS must hold on that too."""
    risk, fixed = contract.risk, contract.policy.threshold
    samples = [sample, once] if once else [sample]
    found = [_search(contract, it) if fixed == "auto" else fixed for it in samples]
    if None not in found:
        at = max(it for it in found if it is not None)
        if all(limit.met(at, at, risk.alpha) for it in samples for limit in limits_of(it, risk)):
            return Outcome("PASS", at)
    limits = limits_of(sample, risk)
    shares = list(zip(limits, block_alphas(risk, limits), strict=True))

    def is_broken(high: float, low: float) -> bool:
        return any(limit.broken(high, low, alpha) for limit, alpha in shares)

    # A wrong BLOCK must also reject the one good threshold, so trying them all costs no alpha.
    steps = [0.0, *sample.overall.acts, inf] if fixed == "auto" else [fixed]
    blocked = _walk(steps, 0, len(steps) - 1, is_broken) == 0
    shown = _at_count(sample, _acts_for_coverage(sample, risk)) if fixed == "auto" else fixed
    return Outcome("BLOCK" if blocked else "INCONCLUSIVE", shown)


def block_alphas(risk: Risk, limits: Sequence[Limit]) -> list[float]:
    """Half of alpha each for risk and for coverage; the optional limits share another half."""
    optional = len(limits) - 2
    return [risk.alpha / 2] * 2 + [risk.alpha / 2 / optional for _ in range(optional)]


def error_free_acts(limit: float, alpha: float) -> float:
    """How many trials with no event show a rate to be under the limit."""
    if not 1e-12 < limit < 1:
        return 1 if limit == 1 else inf
    return ceil(log(alpha) / log1p(-limit))


def _search(contract: Contract, sample: Sample) -> float | None:
    risk, acts = contract.risk, sample.overall.acts
    able, needed = sample.scaled(len(acts)), _acts_for_coverage(sample, risk)
    if not able or needed > able:
        return None
    claim, limits = risk.alpha * CLAIM, limits_of(sample, risk)
    start = _start(contract, able, needed)
    anchor = upper_bound(start - 1, able, claim)

    def is_met(high: float, low: float) -> bool:
        return all(
            limit.met(high, low, risk.alpha * WALK) for limit in limits if not limit.is_floor
        )

    top = bisect_right(acts, _at_count(sample, start)) - 1
    if (end := _walk(acts, 0, top, is_met)) > top:
        return None
    reached = sample.reaching(acts, acts[end])
    if reached >= needed and at_least(reached, able, anchor) <= claim:
        return acts[end]
    return 0.0 if reached == able else None  # no anchor lies below 0


def _start(contract: Contract, able: int, needed: int) -> int:
    """How many ACTs the walk starts with. It must depend on no score and no label."""
    risk, claim = contract.risk, contract.risk.alpha * CLAIM
    share = lower_bound(needed, able, claim)
    for_coverage = bisect_left(range(able), True, key=lambda k: at_most(k, able, share) > claim)
    # With too few ACTs, the first step would fail on one stray error, or even on none.
    fewest = error_free_acts(risk.max_risk, risk.alpha * WALK)
    per_label = [error_free_acts(it, risk.alpha * WALK) for it in risk.max_label_risk.values()]
    roomy = 2 * max([fewest, *(count * len(contract.allowed) for count in per_label)])
    return int(min(able, max(for_coverage, fewest, min(roomy, able // 2))))


def _acts_for_coverage(sample: Sample, risk: Risk) -> int:
    total, alpha = sample.scaled(sample.total), risk.alpha * CLAIM
    counts = range(total + 1)
    return bisect_left(counts, True, key=lambda k: at_least(k, total, risk.min_coverage) <= alpha)


def _at_count(sample: Sample, count: int) -> float:
    """The highest threshold that gives so many ACTs, or else 0."""
    acts, rank = sample.overall.acts, max(1, ceil(count / sample.weight))
    return acts[-rank] if rank <= len(acts) else 0.0


def _walk(steps: Sequence[float], low: int, high: int, test: Callable[[float, float], bool]) -> int:
    """The lowest index from which every step up to `high` passes; `high + 1` where that fails.

    One test clears a whole span where it can, so a million steps take a few hundred tests.
    """
    if test(steps[high], steps[low]):
        return low
    if steps[high] == steps[low]:
        return high + 1
    middle = (low + high) // 2
    end = _walk(steps, middle + 1, high, test)
    return end if end > middle + 1 else _walk(steps, low, middle, test)
