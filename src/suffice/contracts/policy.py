"""The policy. Verification, replay and applications all decide with this one function."""

from enum import StrEnum

from msgspec import Struct

from suffice.contracts.answers import Answer, as_label, as_probability
from suffice.contracts.lock import Lock


class Action(StrEnum):
    ACT = "ACT"
    ABSTAIN = "ABSTAIN"
    ESCALATE = "ESCALATE"
    DENY = "DENY"


class Decision(Struct, frozen=True):
    action: Action
    reason: str
    choice: str | None = None  # only an ACT has one


class Policy:
    def __init__(self, lock: Lock, threshold: float) -> None:
        self.lock, self.threshold = lock, threshold
        self.question = lock.contract.question
        self._labels = frozenset(self.question.labels)
        self._allowed = frozenset(lock.contract.allowed)
        self._models = {None, lock.identity.model, lock.identity.revision or None}

    def decide(self, answer: Answer) -> Decision:
        choice, score = as_label(answer.choice), as_probability(answer.score)
        if choice is not None and choice not in self._labels:
            return Decision(Action.DENY, "unknown_label")
        if failure := self.failure(answer):
            return Decision(Action.ESCALATE, failure)
        if choice is None or score is None:
            return Decision(Action.ESCALATE, "malformed_response")
        if choice not in self._allowed:
            return Decision(Action.DENY, "label_not_allowed")
        if score < self.threshold:
            return Decision(Action.ABSTAIN, "low_confidence")
        return Decision(Action.ACT, "confident", choice)

    def failure(self, answer: Answer) -> str | None:
        """Why this is not the locked model's own answer, where it is not."""
        if answer.failure_code or answer.fallback:
            return answer.failure_code or "fallback"
        return None if answer.model in self._models else "identity_mismatch"
