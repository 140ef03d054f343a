"""The contract half of `suffice demo`: authored answers that BLOCK, and a fixed set that PASS."""

from itertools import product
from pathlib import Path
from typing import TextIO

from suffice.contracts.evidence import replay
from suffice.contracts.lock import encode_rows
from suffice.packet import open_packet
from suffice.render.contract import contract_text
from suffice.system.files import write_atomic
from suffice.workflows.contract import Inputs, lock_contract, verify_contract

CONTRACT = """\
name = "parcel-desk"
evidence_scope = "demo"
population = "Messages and answers written for this tour; no model was called"

[question]
instructions = "What does the customer want done with the order?"
options = ["track", "refund", "cancel"]

[policy]
threshold = 0.8

[risk]
max_risk = 0.05
min_coverage = 0.5
"""
_ASKS = {
    "track": "where has my {} got to?",
    "refund": "my {} came broken, so I want my money back.",
    "cancel": "please do not send the {} after all.",
}
_OPENINGS = ("Hello,", "Good morning,", "Quick one:", "Sorry to bother you, but", "Hi again,")
_GOODS = ("kettle", "lamp", "tent", "radio", "chair", "mirror", "clock", "guitar", "vase", "fan")
_STEPS = (
    ("bad", "BLOCK", "A model's answers confidently mistake some cancellations for refunds."),
    ("fixed", "PASS", "The fixed answers are unsure about those, so the policy abstains."),
)


def tour_contract(folder: Path, echo: TextIO) -> bool:
    """Lock, verify and replay both sets; False if one did not end as told."""
    contract, cases = folder / "contract.toml", folder / "cases.jsonl"
    rows = [
        {"case_id": str(number), "state": f"{hello} {ask.format(good)}", "expected_label": label}
        for number, (good, hello, (label, ask)) in enumerate(
            product(_GOODS, _OPENINGS, _ASKS.items())
        )
    ]
    write_atomic(contract, CONTRACT.encode())
    write_atomic(cases, b"".join(encode_rows(rows)))
    for name, expected, story in _STEPS:
        answers, lock = folder / f"{name}-answers.jsonl", folder / f"{name}-lock.json"
        write_atomic(answers, b"".join(encode_rows(_answer(row, name == "bad") for row in rows)))
        sealed = lock_contract(Inputs(contract, cases, answers), lock).digest
        verdict = verify_contract(Inputs(lock, cases, answers), folder / name)[0]
        again = replay(open_packet(folder / name), sealed)[1]
        command = f"{lock.name} --cases {cases.name} --answers {answers.name} --out {name}"
        print(f"\n== {story}\n\n$ suffice contract verify {command}", file=echo)
        print(f"{contract_text(verdict)}$ suffice replay {name}", file=echo)
        print(f"verdict: {again.verdict}", file=echo)
        if not verdict.verdict == again.verdict == expected:
            return False
    print(f"\nThe report: {(folder / 'bad/evidence.html').as_uri()}", file=echo)
    return True


def _answer(case: dict[str, str], is_bad: bool) -> dict[str, object]:
    number, label = int(case["case_id"]), case["expected_label"]
    is_hard = label == "cancel" and number % 5 < 2
    percent = 55 + number % 20 if is_hard and not is_bad else 82 + number % 17
    choice = "refund" if is_hard else label
    return {"case_id": case["case_id"], "choice": choice, "score": percent / 100}
