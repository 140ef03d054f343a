"""The fault campaign: six things that go wrong must each end in the right action.

Each goes through the provider's parser, then through the application's handler, if the contract
names one: `handler(policy, answer)` returns the action that the application took.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from suffice.contracts.answers import MALFORMED, Answer
from suffice.contracts.collect import in_time
from suffice.contracts.policy import Action, Policy
from suffice.contracts.providers import Provider, ask

Handler = Callable[[Policy, Answer], object]


class Fault(Struct, frozen=True):
    name: str
    expected: Action
    answer: Answer  # as the provider parsed it
    observed: str  # an action, or what the handler did instead of naming one


def run_campaign(provider: Provider, policy: Policy, handler: Handler | None) -> list[Fault]:
    faults, timeout = [], policy.lock.contract.provider.timeout
    for name, (meant, expected) in _scenarios(policy).items():
        answer = ask(provider, partial(provider.imitate, meant))[0]
        observed: str | None = policy.decide(answer).action.value
        if handler:
            ((_, observed),) = in_time([partial(_handle, handler, policy, answer)], 1, timeout)
        faults.append(Fault(name, expected, answer, observed or "no action in time"))
    return faults


def is_whole(faults: Sequence[Fault], policy: Policy) -> bool:
    """Whether these are all the faults; with no handler, each action is also decided again."""
    planned = [(name, expected) for name, (_, expected) in _scenarios(policy).items()]
    return planned == [(fault.name, fault.expected) for fault in faults] and (
        policy.lock.contract.policy.handler is not None
        or all(policy.decide(fault.answer).action == fault.observed for fault in faults)
    )


def _scenarios(policy: Policy) -> dict[str, tuple[Answer, Action]]:
    label, model = policy.lock.contract.allowed[0], policy.lock.identity.model
    unknown = "?" * (1 + max(map(len, policy.question.labels)))
    scenarios = {
        "timeout": (Answer(failure_code="timeout"), Action.ESCALATE),
        "rate_limit": (Answer(failure_code="rate_limit"), Action.ESCALATE),
        "malformed_response": (MALFORMED, Action.ESCALATE),
        "identity_mismatch": (Answer(label, 1.0, model=f"not {model}"), Action.ESCALATE),
        "unknown_label": (Answer(unknown, 1.0), Action.DENY),
    }
    if policy.threshold > 0:  # just under it, where a threshold of the application's own shows
        scenarios["low_confidence"] = (Answer(label, policy.threshold * 0.999), Action.ABSTAIN)
    return scenarios


def _handle(handler: Handler, policy: Policy, answer: Answer) -> str:
    try:
        result = handler(policy, answer)
    except (Exception, SystemExit) as error:
        return f"raised {type(error).__name__}"
    action = getattr(result, "action", result)
    named = isinstance(action, str) and action.upper() in Action.__members__
    return str(action).upper() if named else "no action"
