"""A gate's packet: made fit to publish, decided and written; or read back and decided again."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from suffice.checks.decision import decide, is_due, is_whole, judge_coverage, judge_tests
from suffice.model.evidence import CheckResult, Coverage, Dossier, Evidence, Policy, Rule, Tests
from suffice.model.plan import Plan
from suffice.packet import (
    Content,
    DamagedPacket,
    Packet,
    Signer,
    canonical,
    digest,
    write_packet,
)
from suffice.packet.masking import Scrubber
from suffice.render.gate import gate_markdown
from suffice.render.html import gate_html
from suffice.render.junit import junit_xml

T = TypeVar("T")
KIND = "gate"
# Fields that hold no user's text. Masking them, were a secret to match, would break the packet.
_OURS = {"outcome", "basis", "action", "mode", "decision", "invocation_mode", "review_on", "code"}
_OURS |= {"snapshot", "base", "head", "base_revision", "head_revision", "configuration_hash"}
_OURS |= {"missing", "missing_branches", "verdict", "event", "kind"}


class Result(Struct, frozen=True):
    """A gate's evidence, and where its packet is."""

    dossier: Dossier
    folder: Path
    digest: str

    @property
    def evidence(self) -> Evidence:
        return self.dossier.evidence


def scrubbed(value: T, scrub: Scrubber) -> T:
    """The value with all its text fit to publish."""
    clean = cache(scrub)  # thousands of findings share a few paths and messages

    def walk(item: Any) -> Any:
        if isinstance(item, str):
            return clean(item)
        if isinstance(item, dict):
            return {key: walk(inner) for key, inner in item.items()}
        if isinstance(item, tuple | list):
            return type(item)(map(walk, item))
        if isinstance(item, Struct):
            names = {*item.__struct_fields__} - _OURS
            names -= {"id"} if isinstance(item, Rule | CheckResult) else set()
            return replace(item, **{name: walk(getattr(item, name)) for name in names})
        return item

    result: T = walk(value)
    return result


def scrubbed_tests(plan: Plan, tests: Tests, scrub: Scrubber) -> tuple[Plan, Tests]:
    """The same for the two long lists, whose names seldom need it and are tried all at once."""
    known = {target.path for target in plan.targets}
    known.update([target.id for target in plan.targets], [result.id for result in tests.results])
    names = list(known)
    clean = scrub("\n".join(names)).split("\n")
    pairs = zip(names, clean if len(clean) == len(names) else map(scrub, names), strict=True)
    unfit = {name for name, fit in pairs if name != fit}
    targets = (scrubbed(t, scrub) if t.id in unfit or t.path in unfit else t for t in plan.targets)
    results = (
        scrubbed(r, scrub) if r.message or r.location or r.id in unfit else r for r in tests.results
    )
    return (
        replace(scrubbed(replace(plan, targets=()), scrub), targets=tuple(targets)),
        Tests(tuple(results), scrubbed(tests.collection_errors, scrub)),
    )


def publish(
    dossier: Dossier, files: Mapping[str, Content], folder: Path, signer: Signer | None
) -> Result:
    """Decide, and write the packet. The dossier and the other files are already scrubbed."""
    evidence = dossier.evidence
    decision, reasons = decide(evidence, dossier.policy)
    policy_hash = digest(canonical(dossier.policy))
    about = (evidence.change_summary.snapshot, evidence.base_revision, policy_hash, evidence.shard)
    evidence = replace(
        evidence,
        evidence_id=digest(canonical(about))[:32],
        policy_hash=policy_hash,
        decision=decision,
        decision_reasons=reasons,
    )
    dossier = replace(dossier, evidence=evidence)
    parts = msgspec.structs.asdict(dossier).items()
    contents: dict[str, Content] = {
        **files,
        **{f"{name}.json": canonical(part) for name, part in parts if part is not None},
        "evidence.md": gate_markdown(dossier).encode(),
        "evidence.html": gate_html(dossier),
        "junit.xml": junit_xml(dossier.tests),
    }
    return Result(dossier, folder, write_packet(folder, KIND, contents, signer))


def read_dossier(packet: Packet) -> Result:
    """The packet's evidence, once its outcomes and decision have been derived again."""
    if packet.kind != KIND:
        raise DamagedPacket(f"it is a {packet.kind!r} packet, not a gate's")
    dossier = Dossier(
        packet.load("evidence.json", Evidence),
        packet.load("policy.json", Policy),
        packet.load("plan.json", Plan),
        packet.load("tests.json", Tests),
        packet.load("coverage.json", Coverage) if "coverage.json" in packet.files else None,
    )
    if fault := _contradiction(dossier, packet.files["policy.json"]):
        raise DamagedPacket(fault)
    contracts = {rule.id for rule in dossier.policy.checks if "contract" in rule.settings}
    for check in dossier.evidence.checks:
        if check.id in contracts and check.outcome in ("PASS", "FAIL"):
            from suffice.workflows.contract_check import replay_check

            replay_check(packet, check)
    return Result(dossier, packet.folder, packet.digest)


def _contradiction(dossier: Dossier, policy_hash: str) -> str | None:
    evidence, policy, plan = dossier.evidence, dossier.policy, dossier.plan
    tests, coverage = dossier.tests, dossier.coverage
    due = [(rule.id, rule.required) for rule in policy.checks if is_due(rule.id, evidence.shard)]
    if evidence.policy_hash != policy_hash or due != [(c.id, c.required) for c in evidence.checks]:
        return "its checks are not those of its policy"
    if not is_whole(plan) or plan.head != evidence.change_summary.snapshot:
        return "its plan does not belong to it"
    settings = next((rule.settings for rule in policy.checks if rule.id == "coverage"), {})
    if coverage and (coverage.threshold, coverage.changed_threshold) != (
        settings.get("threshold", coverage.threshold),
        settings.get("changed_threshold"),
    ):
        return "its coverage thresholds are not those of its policy"
    derived = {"pytest": judge_tests(evidence.suite, tests)[0]}
    derived |= {"coverage": judge_coverage(coverage)[0]} if coverage else {}
    for check in evidence.checks:
        if check.outcome != derived.get(check.id, check.outcome):
            return f"it gives {check.id} {check.outcome}, but its evidence {derived[check.id]}"
        if check.id == "coverage" and check.outcome == "PASS" and not coverage:
            return "coverage.json is missing"
    if (decision := decide(evidence, policy)[0]) != evidence.decision:
        return f"it says {evidence.decision}, but its checks give {decision}"
    return None


def packet_schema() -> dict[str, Any]:
    """The JSON Schema of `evidence.json`, with those of the packet's other files in `$defs`."""
    from suffice.packet.folder import Manifest

    (root, *_), definitions = msgspec.json.schema_components([Evidence, Dossier, Manifest])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}
