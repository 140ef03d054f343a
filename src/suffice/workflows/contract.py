"""`suffice contract lock` and `verify`."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from msgspec import Struct

from suffice.contracts.collect import collect
from suffice.contracts.contract import Contract, with_provider
from suffice.contracts.evidence import KIND, packet_files
from suffice.contracts.faults import run_campaign
from suffice.contracts.inputs import Case, Recorded, read_answers, read_cases
from suffice.contracts.lock import (
    Identity,
    InvalidEvidence,
    Lock,
    digest_rows,
    encode_lock,
    read_contract_or_lock,
)
from suffice.contracts.providers import Plain, Provider, open_locked, open_provider
from suffice.contracts.providers.local import load_callable
from suffice.contracts.verdict import Trial, Verdict, judge
from suffice.packet import load_signer, write_packet
from suffice.render.contract import contract_markdown
from suffice.render.contract_html import contract_html
from suffice.render.escape import one_line
from suffice.system.errors import UsageError
from suffice.system.files import write_atomic
from suffice.system.words import some


class Inputs(Struct, frozen=True):
    contract: Path  # or a lock
    cases: Path
    answers: Path | None = None
    provider: str | None = None
    calibration: Path | None = None


class _Frozen(Struct, frozen=True):
    lock: Lock
    provider: Provider
    cases: list[Case]
    answers: list[Recorded]  # none where they are still to be collected
    calibration: list[Case]


def lock_contract(inputs: Inputs, out: Path) -> Lock:
    _refuse_existing(out)
    with redirect_stdout(sys.stderr):
        lock = _freeze(inputs).lock
    write_atomic(out, encode_lock(lock))
    return lock


def verify_contract(inputs: Inputs, out: Path, sign: Path | None = None) -> tuple[Verdict, str]:
    """The verdict and the packet's digest. InvalidEvidence is the verdict ERROR."""
    _refuse_existing(out)
    signer = load_signer(sign) if sign else None
    with redirect_stdout(sys.stderr):  # what a model prints is no part of the result
        frozen = _freeze(inputs)
        lock, provider = frozen.lock, frozen.provider
        named = lock.contract.policy.handler
        handler = load_callable(named, inputs.contract.parent) if named else None
        journal = out.with_name(f"{out.name}.{lock.digest[:16]}.partial")
        answers = frozen.answers or collect(provider, lock, frozen.cases, journal, _say)
        trial = Trial(lock, frozen.cases, answers, frozen.calibration)
        verdict = judge(trial, run_campaign(provider, trial.policy, handler))
    files = packet_files(trial, verdict)
    files["evidence.md"] = contract_markdown(verdict).encode()
    files["evidence.html"] = contract_html(trial, verdict)
    _refuse_existing(out)
    digest = write_packet(out, KIND, files, signer)
    if not frozen.answers:
        journal.unlink(missing_ok=True)
    return verdict, digest


def _freeze(inputs: Inputs) -> _Frozen:
    """Read the inputs and lock them; where they start from a lock, they must be the same."""
    contract, old = read_contract_or_lock(inputs.contract)
    if inputs.provider and (inputs.answers or old):
        cause = "recorded answers need none" if inputs.answers else "a lock has its own"
        raise UsageError(f"a provider is named, but {cause}", "Leave it out.")
    contract = with_provider(contract, inputs.provider) if inputs.provider else contract
    if not inputs.answers and (old.identity if old else contract.provider).kind == "recorded":
        raise UsageError("nothing gives answers", "Name a file of answers, or a provider.")
    question, folder = contract.question, inputs.contract.parent
    cases = read_cases(inputs.cases, question)
    calibration = read_cases(inputs.calibration, question) if inputs.calibration else []
    answers = read_answers(inputs.answers, question, cases) if inputs.answers else []
    hashes = {
        "calibration": digest_rows(calibration) if calibration else None,
        "answers": digest_rows(answers) if answers else None,
    }
    sealed = digest_rows(cases)
    for name, now in {"cases": sealed, **hashes}.items() if old else ():
        if (was := getattr(old, name)) != now:
            how = "are missing" if now is None else "differ" if was else "were not locked"
            raise InvalidEvidence(f"against {inputs.contract}, the rows of {name} {how}")
    if old:
        provider = open_locked(old, folder)
    elif answers:
        provider = Plain(contract, _recorded_identity(contract, answers))
    else:
        provider = open_provider(contract, folder)
    lock = Lock("suffice-lock-1", contract, provider.identity, sealed, **hashes)
    return _Frozen(lock, provider, cases, answers, calibration)


def _recorded_identity(contract: Contract, answers: Sequence[Recorded]) -> Identity:
    source = contract.provider
    named = [source.model] if source.model else sorted({a.model for a in answers if a.model})
    if len(named) > 1:
        raise UsageError(
            f"the answers come from several models: {one_line(some(named))}",
            "Name the one to verify as `model` under [provider].",
        )
    return Identity("recorded", named[0] if named else "recorded", source.revision)


def _refuse_existing(out: Path) -> None:
    if os.path.lexists(out):
        raise UsageError(f"{out} already exists", "Name a new destination.")


def _say(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)
