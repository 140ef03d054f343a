"""How many labels it takes: before any are made, and after an INCONCLUSIVE."""

from bisect import bisect_left
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from suffice.contracts.bounds import at_least, at_most
from suffice.contracts.certify import CLAIM, WALK, certify, error_free_acts
from suffice.contracts.contract import Contract, Risk
from suffice.contracts.limits import Sample

MAX_LABELS = 5_000_000


class Size(Struct, frozen=True):
    labels: int | None  # None where no number up to the limit is enough
    error_free_acts: int | None
    error_free_acts_by_label: dict[str, int | None]
    error_free_calls: int | None  # what the limit on the failure rate takes, if there is one
    expected_risk: float
    expected_coverage: float
    power: float


def size(risk: Risk, is_auto: bool, expected_risk: float, coverage: float, power: float) -> Size:
    """The labels with which a model of that risk and coverage shows both, with that chance."""
    alpha = risk.alpha * (WALK if is_auto else 1)
    coverage_alpha = risk.alpha * (CLAIM if is_auto else 1)

    def chance(total: int, quantile: float) -> float:
        acts = _quantile(quantile, total, coverage)
        if at_least(acts, total, risk.min_coverage) > coverage_alpha:
            return 0.0
        return at_most(_quantile(alpha, acts, risk.max_risk) - 1, acts, expected_risk)

    def is_enough(total: int) -> bool:
        return sum(chance(total, (step + 0.5) / 20) for step in range(20)) >= 20 * power

    def fewest(limit: float | None) -> int | None:
        count = error_free_acts(limit or 0, alpha)
        return int(count) if count <= MAX_LABELS else None

    possible = expected_risk < risk.max_risk and coverage > risk.min_coverage
    by_label = {label: fewest(limit) for label, limit in risk.max_label_risk.items()}
    return Size(
        _least(0, is_enough) if possible else None,
        fewest(risk.max_risk),
        by_label,
        fewest(risk.max_failure_rate),
        expected_risk,
        coverage,
        power,
    )


def labels_still_needed(contract: Contract, sample: Sample, once: Sample | None) -> int | None:
    """How many more distinct cases would settle the verdict, if the rates stayed as they are."""
    base = once or sample

    def is_enough(total: int) -> bool:
        return certify(contract, replace(base, weight=total / base.total)).status != "INCONCLUSIVE"

    total = _least(base.total, is_enough)
    return total and total - base.total


def _least(too_few: int, is_enough: Callable[[int], bool]) -> int | None:
    """A count that is enough, within 1% of one that is not."""
    low, high = too_few, too_few + 1
    while not is_enough(high):
        if high >= MAX_LABELS:
            return None
        low, high = high, min(2 * high, MAX_LABELS)
    while high - low > max(1, high // 100):
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _quantile(share: float, n: int, p: float) -> int:
    return bisect_left(range(n), True, key=lambda k: at_most(k, n, p) > share)
