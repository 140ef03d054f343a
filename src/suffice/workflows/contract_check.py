"""A contract as a check of `suffice run`. Its packet lies inside the gate's, and replays alone.

The model runs in a process of its own, so that the check's timeout can end it.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from suffice.checks.tools import Bench, Found, last_line
from suffice.contracts.contract import Contract
from suffice.contracts.evidence import ANSWERS, CASES, LOCK, VERDICT, replay
from suffice.contracts.inputs import Recorded, read_answers, read_cases
from suffice.contracts.lock import InvalidEvidence, parse_lock, read_contract_or_lock
from suffice.contracts.verdict import Verdict
from suffice.model.evidence import REVIEW, CheckOutcome, CheckResult, Finding
from suffice.packet import DamagedPacket, Packet, open_packet
from suffice.packet.folder import MANIFEST
from suffice.render.contract import headline
from suffice.system.config import ContractCheck
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot

OUTCOMES: dict[str, CheckOutcome] = {"PASS": "PASS", "BLOCK": "FAIL", "INCONCLUSIVE": "ERROR"}
_DEMO = "it passed on demo evidence, which says nothing about real traffic"


def run_contract(name: str, check: ContractCheck, bench: Bench, base: Snapshot | None) -> Found:
    keys = ("cases", "answers", "provider", "calibration")
    flags = [f"--{key}={value}" for key in keys if (value := getattr(check, key))]
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "packet")
        command = ["-m", "suffice", "contract", "verify", check.contract, *flags, *check.args]
        done = bench.run([*_python(check, bench), *command, f"--out={out}"], check)
        log = done.output.replace(str(out), f"contracts/{name}")
        if done.problem or not out.exists():
            told = [line for line in log.splitlines() if line.startswith("suffice: ")]
            cause = told[-1].removeprefix("suffice: ") if told else last_line(log)
            return Found("ERROR", done.problem or cause, log=log)
        packet = open_packet(out)
        verdict = packet.load(VERDICT, Verdict)
        passed = verdict.verdict == "PASS"
        doubts = [_DEMO] * (passed and verdict.evidence_scope == "demo")
        if passed and base:
            doubts += _since(base, packet, check, bench, Path(scratch))
        files = {f"contracts/{name}/{file.name}": file.read_bytes() for file in out.iterdir()}
    remarks = (*(() if passed else verdict.reasons), *verdict.warnings)
    findings = (*(Finding(doubt, code=REVIEW) for doubt in doubts), *map(Finding, remarks))
    return Found(OUTCOMES[verdict.verdict], headline(verdict), findings, log, files={**files})


def replay_check(packet: Packet, check: CheckResult) -> None:
    """Raise DamagedPacket unless the check's result follows from the contract's own packet."""
    home = f"contracts/{check.id}"
    if f"{home}/{MANIFEST}" not in packet.files:
        raise DamagedPacket(f"{home} is missing")
    verdict = replay(open_packet(packet.folder / home))[1]
    if check.outcome != OUTCOMES[verdict.verdict]:
        raise DamagedPacket(f"it gives {check.id} {check.outcome}, but {home} {verdict.verdict}")
    is_demo = verdict.verdict == "PASS" and verdict.evidence_scope == "demo"
    if is_demo and not any(finding.code == REVIEW for finding in check.findings):
        raise DamagedPacket(f"it does not say that {check.id} passed on demo evidence")


def _python(check: ContractCheck, bench: Bench) -> tuple[str, ...]:
    """The project's, which has its model and its handler, if Suffice is installed there too."""
    python = tuple(bench.interpreter.python)
    if python != (sys.executable,):
        probe = bench.run([*python, "-c", "import suffice.contracts"], check)
        return python if probe.code == 0 else (sys.executable,)
    return python


def _since(
    base: Snapshot, packet: Packet, check: ContractCheck, bench: Bench, scratch: Path
) -> Iterator[str]:
    """What a reviewer must know about how the contract changed."""

    def at_base(name: str | None) -> Path:
        path, top = (bench.project.root / (name or "")).resolve(), bench.project.top
        inside = [path.relative_to(top).as_posix()] if name and path.is_relative_to(top) else []
        copy = scratch / "base"
        copy.write_bytes(b"".join(base.read(inside).values()))  # empty where the base has none
        return copy

    lock = parse_lock(packet.read(LOCK), LOCK)
    with suppress(UsageError, InvalidEvidence):  # the base had no such contract, or other cases
        old, _ = read_contract_or_lock(at_base(check.contract))
        yield from _loosened(old, lock.contract)
        if lock.answers:
            cases = read_cases(packet.folder / CASES, lock.contract.question)
            now = read_answers(packet.folder / ANSWERS, lock.contract.question, cases)
            was = read_answers(at_base(check.answers), old.question, cases, partly=True)
            if was and _choices(was) <= _choices(now):
                stale = "changed since the base, but the recorded answers did not"
                if old.question != lock.contract.question:
                    yield f"the question {stale}"
                if _model(old, was) != _model(lock.contract, now):
                    yield f"the model's identity {stale}"


def _choices(answers: list[Recorded]) -> set[object]:
    return {(answer.case_id, answer.choice, answer.score) for answer in answers}


def _model(contract: Contract, answers: list[Recorded]) -> object:
    source = contract.provider
    return source.kind, source.model or {answer.model for answer in answers}, source.revision


def _loosened(old: Contract, new: Contract) -> Iterator[str]:
    def ceilings(contract: Contract) -> dict[str, float | None]:
        table = msgspec.structs.asdict(contract.risk)
        by_label = {f"max_label_risk.{k}": v for k, v in table.pop("max_label_risk").items()}
        return table | by_label | {"min_coverage": -contract.risk.min_coverage}

    now = ceilings(new)
    for key, was in ceilings(old).items():
        if was is not None and ((value := now.get(key)) is None or value > was):
            yield f"`risk.{key}` is looser than at the base"
    if old.policy.handler and not new.policy.handler:
        yield "`policy.handler` was removed since the base"
