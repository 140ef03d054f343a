"""Labelled cases and recorded answers, from their files."""

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path
from sys import intern

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from suffice.contracts.answers import MALFORMED, Answer, as_label, as_probability, read_answer
from suffice.contracts.contract import Question
from suffice.contracts.lock import UNREADABLE, InvalidEvidence
from suffice.contracts.tables import BadRow, Columns, Row, bad_row, read_rows
from suffice.packet import digest
from suffice.system.config import nearest
from suffice.system.errors import UsageError

_ID, _STATE = ("case_id", "id"), ("state", "text")
_LABEL = ("expected_label", "label", "category")
_CHOICE, _SCORE = ("choice", "prediction", "predicted_label"), ("score", "probability")
_BODY = ("body_json", "probabilities")
_REST = (*_BODY, "failure_code", "model", "warnings", "state_sha256")
_CASES = Columns((_ID, _STATE, _LABEL), frozenset(_ID + _STATE + _LABEL))
_ANSWERS = Columns(
    (_ID, _CHOICE, _SCORE, _STATE, ("fallback", "fallback_used"), *((name,) for name in _REST)),
    frozenset(_ID + _CHOICE + _SCORE + _BODY),
)
_NOTHING = frozenset(("", "null", "none", "nan", "na", "n/a"))
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Case(Struct, frozen=True, gc=False):
    case_id: str
    state: str
    expected_label: str

    @property
    def text_key(self) -> bytes:
        """Equal for texts that differ only in spaces and letter case."""
        return blake2b("".join(self.state.casefold().split()).encode(), digest_size=12).digest()


class Recorded(Answer, frozen=True):
    """An answer to one case. One that we collected names the text that was sent."""

    case_id: str = ""
    state_sha256: str | None = None


def collected(case: Case, answer: Answer) -> Recorded:
    bound = {"case_id": case.case_id, "state_sha256": digest(case.state.encode())}
    return Recorded(**{**asdict(answer), **bound})


def read_cases(path: Path, question: Question) -> list[Case]:
    labels = {label: label for label in question.labels}
    cases, seen = list[Case](), set[str]()
    for line, row in read_rows(path, _CASES):
        try:
            case_id = _needed(row, "case_id") if "case_id" in row else str(len(cases) + 1)
            label, _ = _needed(row, "expected_label"), _needed(row, "state")
            if case_id in seen:
                raise BadRow(f"the id {case_id!r} is repeated")
            if label not in labels:
                near = nearest(label, labels)
                raise BadRow(f"the label {label[:200]!r} is no option; the nearest is {near!r}")
        except BadRow as error:
            raise bad_row(path, line, error) from None
        seen.add(case_id)
        cases.append(Case(case_id, _state(row), labels[label]))
    if not cases:
        raise UsageError(f"{path} has no cases", "Add rows of case_id, state and expected_label.")
    return cases


def read_answers(
    path: Path, question: Question, cases: Sequence[Case], partly: bool = False
) -> list[Recorded]:
    """One answer for each case, in the cases' order. Answers to other ids are left out."""
    slots: dict[str, Case | Recorded] = {case.case_id: case for case in cases}
    others = set[str]()
    for line, row in read_rows(path, _ANSWERS):
        try:
            case = slots.get(case_id := _needed(row, "case_id"))
            if isinstance(case, Recorded) or case_id in others:
                raise BadRow(f"the id {case_id!r} is repeated")
            if case is None:
                others.add(case_id)
            elif _is_about(row, case):
                slots[case_id] = _recorded(row, case, question)
            else:
                raise InvalidEvidence(f"{path}, line {line}: {case_id!r} has another text now")
        except BadRow as error:
            raise bad_row(path, line, error) from None
    # Counted as failures, missing answers would let anyone lower the risk by deleting wrong ones.
    missing = [it.case_id for it in slots.values() if isinstance(it, Case)]
    if missing and not partly:
        stray = f" (its {min(others)!r} is no case)" if others else ""
        raise InvalidEvidence(
            f"{path} has no answer for {len(missing):,} of {len(cases):,} cases, first "
            f"{missing[0]!r}{stray}; give each case a row, with `failure_code` if its call failed"
        )
    return [it for it in slots.values() if isinstance(it, Recorded)]


def _is_about(row: Row, case: Case) -> bool:
    if (bound := row.get("state_sha256")) and bound != digest(case.state.encode()):
        return False
    return not row.get("state") or _state(row).split() == case.state.split()


def _recorded(row: Row, case: Case, question: Question) -> Recorded:
    answer = _answer(row, question)
    model = _optional(row, "model") or answer.model
    return Recorded(
        answer.choice and intern(answer.choice),
        answer.score,
        _optional(row, "failure_code") or answer.failure_code,
        _flag(row, "fallback"),
        model and intern(model),
        _warnings(row),
        case.case_id,
        row.get("state_sha256") or None,
    )


def _answer(row: Row, question: Question) -> Answer:
    if body := row.get("body_json"):
        return read_answer(_json(body), question)
    choice = _text(row, "choice") or None
    if isinstance(chances := _json(row.get("probabilities")), dict):
        return read_answer({"choice": choice, "probabilities": chances}, question)
    may_be_bare = "body_json" in row or "state_sha256" in row or _optional(row, "failure_code")
    if not (may_be_bare or ("choice" in row and "score" in row)):
        raise BadRow(
            "it needs `choice` and `score`, or `probabilities` by label, or `failure_code`"
        )
    answer = Answer(choice, _score(row.get("score")))
    if answer.choice is None or answer.score is None:
        return replace(answer, failure_code=MALFORMED.failure_code)
    return answer


def _score(value: object) -> float | None:
    if value is None or (isinstance(value, str) and value.strip().lower() in _NOTHING):
        return None
    number = value
    if isinstance(value, str):
        text = value.strip().replace(",", ".")  # below 1, a comma can only be a decimal point
        try:
            number = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
        except ValueError:
            number = None
    if (score := as_probability(number)) is None:
        raise BadRow(f"the score {value!r:.50} is no probability from 0 to 1")
    return score


def _json(value: object) -> object:
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except UNREADABLE:
        return None


def _warnings(row: Row) -> tuple[str, ...]:
    if not (given := row.get("warnings")):
        return ()
    listed = _json(given)
    return tuple(str(it)[:200] for it in (listed if isinstance(listed, list) else [given]))


def _flag(row: Row, name: str) -> bool:
    text = _optional(row, name)
    if text and text.lower() not in _FLAGS:
        raise BadRow(f"`{name}` is {text[:50]!r}, not true or false")
    return bool(text and _FLAGS[text.lower()])


def _state(row: Row) -> str:
    """The text as written, but for line ends, which depend on where the file was saved."""
    text = str(row["state"])
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _optional(row: Row, name: str) -> str | None:
    text = _text(row, name) if name in row else ""
    return None if text.lower() in _NOTHING else text


def _needed(row: Row, name: str) -> str:
    if not (text := _text(row, name)):
        raise BadRow(f"`{name}` is {'empty' if name in row else 'missing'}")
    return text


def _text(row: Row, name: str) -> str:
    if (value := row.get(name)) is None:
        return ""
    if (text := as_label(value)) is None:
        raise BadRow(f"`{name}` is {value!r:.50}, not text or a whole number")
    return text
