"""A contract's packet: the files that go in, and the verdict derived from them again."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from suffice.contracts.faults import Fault, is_whole
from suffice.contracts.inputs import Case, Recorded, collected
from suffice.contracts.lock import (
    UNREADABLE,
    InvalidEvidence,
    Lock,
    digest_rows,
    encode_lock,
    encode_rows,
    parse_lock,
)
from suffice.contracts.policy import Action, Policy
from suffice.contracts.tables import MAX_LINES
from suffice.contracts.verdict import Trial, Verdict, judge
from suffice.packet import Content, DamagedPacket, Packet, canonical, open_packet
from suffice.packet.folder import check_digest
from suffice.system.errors import UsageError

T = TypeVar("T")
KIND = "contract"
LOCK, VERDICT, DECISIONS = "lock.json", "verdict.json", "decisions.jsonl"
CASES, ANSWERS, CALIBRATION = "cases.jsonl", "answers.jsonl", "calibration.jsonl"


class _Decided(Struct, gc=False):
    case_id: str
    action: Action
    reason: str


class _Claim(Struct):
    """What replay holds a packet to. Wording and estimates may differ between releases."""

    verdict: str
    threshold: float | None
    figures_at: float
    lock_digest: str
    evidence_scope: str
    cases: int
    actions: dict[str, int]
    faults: tuple[Fault, ...]
    limits: tuple["_Counted", ...]


class _Counted(Struct):
    events: int
    trials: int
    limit: float
    state: str


def packet_files(trial: Trial, verdict: Verdict) -> dict[str, Content]:
    rows = {CASES: trial.cases, ANSWERS: trial.answers, CALIBRATION: trial.calibration}
    return {
        LOCK: encode_lock(trial.lock),
        **{name: encode_rows(content) for name, content in rows.items() if content},
        DECISIONS: encode_rows(_decisions(trial)),
        VERDICT: canonical(verdict),
    }


def replay(packet: Packet, expect: str | None = None) -> tuple[Trial, Verdict]:
    """Decide every case and the verdict again. `expect` is the packet's digest, or its lock's."""
    if packet.kind != KIND:
        raise DamagedPacket(f"it is a {packet.kind!r} packet, not a contract's")
    try:
        lock = parse_lock(packet.read(LOCK), LOCK)
        check_digest(expect, packet.digest, lock.digest)
        trial = _read_trial(packet, lock)
        claim = msgspec.json.decode(packet.read(VERDICT), type=_Claim)
    except (UsageError, InvalidEvidence) as error:
        raise DamagedPacket(str(error)) from None
    except UNREADABLE as error:
        raise DamagedPacket(f"{VERDICT} cannot be read: {error}") from None
    if not is_whole(claim.faults, trial.policy):
        raise DamagedPacket("its fault campaign is not the contract's")
    verdict = judge(trial, claim.faults)
    if claim.verdict != verdict.verdict:
        raise DamagedPacket(f"it says {claim.verdict}, but its evidence gives {verdict.verdict}")
    if claim != msgspec.json.decode(canonical(verdict), type=_Claim):
        raise DamagedPacket(f"the figures in {VERDICT} are not those of its evidence")
    if digest_rows(_decisions(trial)) != packet.files.get(DECISIONS):
        raise DamagedPacket(f"{DECISIONS} is not what the policy decides")
    return trial, verdict


def load_policy(packet: Path | str, expect: str | None = None, key: Path | None = None) -> Policy:
    """The policy that a packet certifies. It is replayed first, and only a PASS loads."""
    trial, verdict = replay(open_packet(Path(packet), key=key and Path(key)), expect)
    if verdict.verdict != "PASS":
        raise UsageError(f"the verdict of {packet} is {verdict.verdict}, so it certifies nothing")
    return trial.policy


def _read_trial(packet: Packet, lock: Lock) -> Trial:
    cases = _rows(packet, CASES, Case, lock.cases)
    answers = _rows(packet, ANSWERS, Recorded, lock.answers or packet.files.get(ANSWERS, ""))
    calibration = _rows(packet, CALIBRATION, Case, lock.calibration)
    if not cases or len({case.case_id for case in cases}) != len(cases):
        raise DamagedPacket(f"{CASES} is empty, or repeats an id")
    if len(answers) != len(cases) or not all(
        answer.case_id == case.case_id and (lock.answers or answer == collected(case, answer))
        for case, answer in zip(cases, answers, strict=True)
    ):
        raise DamagedPacket(f"{ANSWERS} does not answer its cases")
    return Trial(lock, cases, answers, calibration)


def _rows(packet: Packet, name: str, kind: type[T], locked: str | None) -> list[T]:
    if packet.files.get(name) != locked:
        raise DamagedPacket(f"{name} is not what was locked")
    if locked is None:
        return []
    try:
        with (packet.folder / name).open("rb") as file:
            rows = list(map(msgspec.json.Decoder(kind).decode, islice(file, MAX_LINES)))
    except UNREADABLE as error:
        raise DamagedPacket(f"{name} cannot be read: {error}") from None
    if digest_rows(rows) != locked:
        raise DamagedPacket(f"{name} is not in canonical form")
    return rows


def _decisions(trial: Trial) -> Iterator[_Decided]:
    for answer in trial.answers:
        decision = trial.policy.decide(answer)
        yield _Decided(answer.case_id, decision.action, decision.reason)
