"""A contract: one question, when the model may act on its answer, and the limits to show."""

from collections import Counter
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import replace

from suffice.system.config import Table, convert_table, nearest
from suffice.system.errors import UsageError
from suffice.system.inputs import parse_toml

MAX_LABELS = 1000
Share = Annotated[float, Meta(ge=0, le=1)]
Kind = Literal["recorded", "python", "huggingface", "zero-shot", "laya", "openai", "systemone"]
HTTP_KINDS = ("openai", "systemone")
_ADVICE = "Correct it; docs/contracts.md lists every key."


class Option(Table, frozen=True):
    label: Annotated[str, Meta(min_length=1, max_length=200)]
    description: str = ""


class Question(Table, frozen=True):
    options: tuple[Option, ...]
    question_id: str = "question"
    instructions: str = ""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(option.label for option in self.options)


class Rules(Table, frozen=True):
    threshold: Share | Literal["auto"]
    allowed_labels: tuple[str, ...] | None = None  # None allows every label
    handler: str | None = None


class Risk(Table, frozen=True):
    max_risk: Share
    min_coverage: Share
    alpha: Annotated[float, Meta(ge=1e-9, le=0.5)] = 0.05
    max_failure_rate: Share | None = None
    max_label_risk: dict[str, Share] = field(default_factory=dict)


class Source(Table, frozen=True):
    """Where answers come from."""

    kind: Kind = "recorded"
    model: str = ""
    revision: str = ""
    url: str = ""
    key_env: Annotated[str, Meta(pattern=r"^([A-Z_][A-Z0-9_]*)?$")] = ""
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 30.0
    concurrency: Annotated[int, Meta(ge=1, le=256)] | None = None


class Contract(Table, frozen=True):
    name: str
    evidence_scope: Literal["demo", "iid"]
    question: Question
    policy: Rules
    risk: Risk
    population: str = ""
    provider: Source = Source()
    schema_version: Literal[1] = 1

    @property
    def allowed(self) -> tuple[str, ...]:
        listed = self.policy.allowed_labels
        return self.question.labels if listed is None else listed


def parse_contract(data: bytes, name: str) -> Contract:
    raw = parse_toml(data, name)
    question = raw.get("question")
    if isinstance(question, dict) and isinstance(options := question.get("options"), list):
        question["options"] = [{"label": it} if isinstance(it, str) else it for it in options]
    return check_contract(convert_table(raw, Contract, name, "", _ADVICE), name)


def check_contract(contract: Contract, name: str) -> Contract:
    if fault := _label_fault(contract) or _url_fault(contract.provider.url):
        raise UsageError(f"{name}: {fault}", _ADVICE)
    return contract


def with_provider(contract: Contract, text: str) -> Contract:
    """The contract with `KIND:MODEL`, `KIND:MODEL@REVISION` or `KIND:MODEL@URL` as provider."""
    kind, _, rest = text.partition(":")
    model, _, pin = rest.partition("@")
    if kind not in get_args(Kind):
        raise UsageError(
            f"{kind!r} is no kind of provider",
            f"Write KIND:MODEL, where KIND is one of {', '.join(get_args(Kind))}.",
        )
    old = contract.provider
    if kind != old.kind:  # one service's key must not go to another
        old = Source(timeout=old.timeout)
    source = replace(old, kind=kind)
    if model and model != old.model:
        source = replace(source, model=model, revision="")
    if pin:
        source = replace(source, **{"url" if kind in HTTP_KINDS else "revision": pin})
    return check_contract(replace(contract, provider=source), "the provider")


def _label_fault(contract: Contract) -> str | None:
    labels, allowed = contract.question.labels, contract.allowed
    if not 2 <= len(labels) <= MAX_LABELS:
        return f"`question.options` needs 2 to {MAX_LABELS:,} labels, not {len(labels):,}"
    if not allowed:
        return "`policy.allowed_labels` is empty, so nothing could ever act"
    for key, names, known, what in (
        ("question.options", labels, labels, ""),
        ("policy.allowed_labels", allowed, labels, "option"),
        ("risk.max_label_risk", tuple(contract.risk.max_label_risk), allowed, "allowed label"),
    ):
        for label, count in Counter(names).items():
            if count > 1 or label != label.strip():
                return f"`{key}` has {label!r} {'twice' if count > 1 else 'with spaces around it'}"
            if label not in known:
                near = nearest(label, known)
                return f"`{key}` has {label!r}, which is no {what}; the nearest is {near!r}"
    return None


def _url_fault(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return "`provider.url` is not a URL"
    if "@" in parts.netloc or parts.query or parts.fragment:
        return "`provider.url` is stored, so it takes no password or query; use `key_env`"
    return None if reachable or not url else "`provider.url` needs http:// or https:// and a host"
