"""An answer, and the one reader of the shapes in which models give it."""

from collections.abc import Mapping
from numbers import Integral, Real

from msgspec import Struct

from suffice.contracts.contract import Question

_FLOAT32, _ROUNDING = 1e-5, 0.005  # what a sum may be off by, and each term at two decimals


class Answer(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the model chose and that label's probability, or why it gave no answer."""

    choice: str | None = None
    score: float | None = None
    failure_code: str | None = None
    fallback: bool = False  # something other than the model answered
    model: str | None = None  # the model that answered, where the provider tells
    warnings: tuple[str, ...] = ()


MALFORMED = Answer(failure_code="malformed_response")


def read_answer(value: object, question: Question) -> Answer:
    """Read any of the shapes below; anything else is a malformed answer, never an exception.

    An Answer; `(choice, score)`; `{label: probability}`; `{"choice", "score"}`;
    `{"choice", "probabilities"}`; or a System One reply that holds the last.
    """
    match value:
        case Answer():
            return Answer(
                as_label(value.choice),
                as_probability(value.score),
                str(value.failure_code) if value.failure_code else None,
                bool(value.fallback),
                None if value.model is None else str(value.model),
                tuple(map(str, value.warnings)),
            )
        case {"answers": Mapping() as answers, **rest}:
            return _from_reply(rest, read_answer(answers.get(question.question_id), question))
        case {"probabilities": Mapping() as chances, **rest}:
            return _from_chances(rest.get("choice"), chances, len(question.options))
        case {"choice": choice, "score": score} if isinstance(choice, str | Integral):
            return Answer(as_label(choice), as_probability(score))
        case [str() | Integral() as choice, score]:
            return Answer(as_label(choice), as_probability(score))
        case Mapping():
            return _from_chances(None, value, len(question.options))
    return MALFORMED


def as_probability(value: object) -> float | None:
    """A plain float, so that NumPy's float32 compares as it did when it was certified."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        return None
    return min(float(value), 1.0) if not value < 0 and value <= 1 + _FLOAT32 else None


def as_label(value: object) -> str | None:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, Integral) else None


def _from_chances(choice: object, given: Mapping[object, object], labels: int) -> Answer:
    chances = {
        as_label(label): chance
        for label, value in given.items()
        if (chance := as_probability(value)) is not None
    }
    if not chances or len(chances) < len(given) or not _adds_up([*chances.values()], labels):
        return Answer(as_label(choice), failure_code=MALFORMED.failure_code)
    label = max(chances, key=chances.__getitem__) if choice is None else as_label(choice)
    return Answer(label, chances.get(label))


def _adds_up(chances: list[float], labels: int) -> bool:
    """Rounding is forgiven, and a list of only the likeliest labels may fall short of 1."""
    excess = sum(chances) - 1
    over = _FLOAT32 + _ROUNDING * (len(chances) - chances.count(0))
    return excess <= over and (len(chances) < labels or -excess <= _FLOAT32 + _ROUNDING * labels)


def _from_reply(reply: Mapping[object, object], answer: Answer) -> Answer:
    failure, model = answer.failure_code, as_label(reply.get("model"))
    match reply:
        case {"routing": {"model": str() as checkpoint}}:
            model = checkpoint
        case _ if model == "laya-rl-agent":  # every Laya checkpoint goes by this name
            model = None
    match reply.get("usage"):
        case Mapping() as usage if usage.get("truncated") or usage.get("options"):
            failure = "truncated"  # the model did not see the whole text, or each option apart
    return Answer(answer.choice, answer.score, failure, model=model)
