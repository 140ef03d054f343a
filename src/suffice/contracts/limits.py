"""A sample of decided cases, and each limit of a contract as a count at any threshold.

A threshold only cuts a sorted list of scores, so every count is a binary search.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from suffice.contracts.answers import Answer
from suffice.contracts.bounds import at_least, at_most
from suffice.contracts.contract import Risk
from suffice.contracts.inputs import Case
from suffice.contracts.policy import Action, Policy


class Scores(NamedTuple):
    """Rising scores of the answers that act at threshold 0, and of the wrong ones among them."""

    acts: list[float]
    wrong: list[float]


class Sample(Struct, frozen=True):
    total: int
    failures: int
    overall: Scores
    by_label: dict[str, Scores]
    weight: float = 1.0  # over 1, it stands for a larger sample with the same rates

    def scaled(self, count: int) -> int:
        return round(count * self.weight)

    def reaching(self, scores: Sequence[float], threshold: float) -> int:
        return self.scaled(len(scores) - bisect_left(scores, threshold))


class Limit(Struct, frozen=True):
    """A rate that must stay under `value`, or over it for a floor.

    The tests take a span of thresholds and judge its worst corner, so that True holds for each.
    """

    name: str
    value: float
    count: Callable[[float], tuple[int, int]]  # events and trials at a threshold
    is_floor: bool = False
    label: str | None = None

    def met(self, high: float, low: float, alpha: float) -> bool:
        if self.is_floor:
            return self.value == 0 or self._over(high, low, alpha)
        return self.count(high)[1] > 0 if self.value == 1 else self._under(high, low, alpha)

    def broken(self, high: float, low: float, alpha: float) -> bool:
        return (self._under if self.is_floor else self._over)(high, low, alpha)

    def _under(self, high: float, low: float, alpha: float) -> bool:
        return at_most(self.count(low)[0], self.count(high)[1], self.value) <= alpha

    def _over(self, high: float, low: float, alpha: float) -> bool:
        return at_least(self.count(high)[0], self.count(low)[1], self.value) <= alpha


def take_sample(policy: Policy, answered: Iterable[tuple[Case, Answer]]) -> Sample:
    policy = Policy(policy.lock, 0.0)
    overall, by_label = Scores([], []), defaultdict[str, Scores](lambda: Scores([], []))
    failed = Counter[bool]()
    for case, answer in answered:
        decision = policy.decide(answer)
        failed[decision.action is Action.ESCALATE or bool(policy.failure(answer))] += 1
        if decision.choice is not None and answer.score is not None:
            for scores in (overall, by_label[decision.choice]):
                scores.acts.append(answer.score)
                if decision.choice != case.expected_label:
                    scores.wrong.append(answer.score)
    for scores in (overall, *by_label.values()):
        scores.acts.sort()
        scores.wrong.sort()
    return Sample(failed.total(), failed[True], overall, dict(by_label))


def risk_limit(sample: Sample, value: float, label: str | None = None) -> Limit:
    acts, wrong = sample.overall if label is None else sample.by_label.get(label, Scores([], []))

    def count(threshold: float) -> tuple[int, int]:
        return sample.reaching(wrong, threshold), sample.reaching(acts, threshold)

    return Limit("risk" if label is None else f"risk of {label}", value, count, label=label)


def limits_of(sample: Sample, risk: Risk) -> list[Limit]:
    """Risk, coverage, and then the optional limits."""
    total, acts = sample.scaled(sample.total), sample.overall.acts
    limits = [
        risk_limit(sample, risk.max_risk),
        Limit("coverage", risk.min_coverage, lambda at: (sample.reaching(acts, at), total), True),
        *(risk_limit(sample, value, label) for label, value in sorted(risk.max_label_risk.items())),
    ]
    if risk.max_failure_rate is not None:
        failures = sample.scaled(sample.failures)
        limits.append(Limit("failure rate", risk.max_failure_rate, lambda _: (failures, total)))
    return limits
