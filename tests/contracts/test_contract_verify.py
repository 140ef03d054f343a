"""Locks, verdicts, packets and the application's policy, through the commands."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from desk import Desk, answers, cases, toml

from suffice.contracts import Action, Answer, load_policy
from suffice.packet import DamagedPacket, canonical, open_packet, write_packet
from suffice.system.errors import UsageError

RECORDED = ("--cases", "cases", "--answers", "answers")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_policy_takes_the_first_match(desk):
    allowed = 'allowed_labels = ["billing", "technical"]'
    desk.write(toml(policy=allowed, rest='[provider]\nmodel = "m1"')).verify()
    policy = load_policy(desk.packet)
    for answer, action, reason in [
        (Answer("refund", 1.0, "timeout", True), "DENY", "unknown_label"),
        (Answer("sales", 1.0, "timeout"), "ESCALATE", "timeout"),
        (Answer("billing", 1.0, fallback=True), "ESCALATE", "fallback"),
        (Answer("billing", 1.0, model="m2"), "ESCALATE", "identity_mismatch"),
        *(
            (Answer("billing", odd), "ESCALATE", "malformed_response")
            for odd in (None, float("nan"), 95, -1, True, "0.9")
        ),
        (Answer("sales", 0.1), "DENY", "label_not_allowed"),
        (Answer("billing", 0.7999), "ABSTAIN", "low_confidence"),
        (Answer("billing", 0.8, model="m1"), "ACT", "confident"),
        (Answer(numpy.str_("billing"), numpy.float32(0.9)), "ACT", "confident"),
    ]:
        decision = policy.decide(answer)
        assert (decision.action, decision.reason) == (action, reason), answer
        assert decision.choice == ("billing" if action == "ACT" else None)


def test_an_application_gets_the_certified_threshold_and_only_from_a_pass(desk):
    rows = answers(400, wrong=100)
    for number, row in enumerate(rows):
        row["score"] = 0.3 if number < 100 else 0.6
    result = desk.write(toml("auto"), cases(400), rows).verify()
    policy = load_policy(str(desk.packet), result["lock_digest"])
    assert result["threshold"] == policy.threshold == 0.6
    assert policy.decide(Answer("sales", 0.59)).action is Action.ABSTAIN
    with pytest.raises(DamagedPacket):
        load_policy(desk.packet, "0" * 64)
    result = desk.write(answers=answers(400, wrong=100)).verify()
    assert (result["verdict"], result["threshold"]) == ("BLOCK", None)
    with pytest.raises(UsageError, match="BLOCK"):
        load_policy(desk.packet)


def test_failures_count_against_coverage_and_no_acts_bound_nothing(desk):
    rows = [{"case_id": f"c{n}", "failure_code": "timeout"} for n in range(100)]
    result = desk.write(answers=rows).verify()
    risk, coverage = result["limits"]
    assert (result["verdict"], risk["lower"], risk["upper"]) == ("BLOCK", 0, 1)
    assert (coverage["events"], coverage["trials"]) == (0, 100)


def test_limits_on_a_label_and_on_failures(desk):
    rows = answers(3000)
    for row in rows[:300:3]:
        row["choice"] = "sales"
    result = desk.write(cases=cases(3000), answers=rows).verify()
    assert (result["verdict"], result["risky_labels"]) == ("PASS", ["sales"])
    for limit, verdict in [
        ("max_label_risk.sales = 0.05", "BLOCK"),
        ("max_label_risk.sales = 0.2", "PASS"),
        ("max_label_risk.billing = 0.001", "INCONCLUSIVE"),
        ("max_failure_rate = 0.01", "PASS"),
    ]:
        assert desk.write(toml(risk=limit)).verify()["verdict"] == verdict, limit
    for row in rows[-90:]:
        row["fallback_used"] = True
    assert desk.write(answers=rows).verify()["reasons"] == [
        "failure rate is shown to be over its limit"
    ]


@pytest.mark.parametrize("threshold", [0.8, "auto"])
def test_repeats_are_reported_and_cannot_make_a_pass(desk, threshold):
    rows = cases(300)
    for number, row in enumerate(rows):
        row["state"] = f"Ticket {' ' * (number // 30)}{number % 30}"
    result = desk.write(toml(threshold), rows, answers(300)).verify("--calibration", "cases")
    assert (result["verdict"], result["repeats"]) == ("INCONCLUSIVE", 270)
    assert (result["calibration_overlap"], result["limits"][0]["trials"]) == (300, 300)
    assert 29 <= result["labels_needed"] < 40
    for number, row in enumerate(rows):
        row["state"] = f"ticket {number % 100}".upper() if number % 2 else f"ticket{number % 100}"
    assert desk.write(cases=rows).verify()["verdict"] == "PASS"


def test_a_lock_binds_everything_and_the_same_inputs_give_the_same_bytes(desk):
    assert desk.run("contract", "lock", "desk.toml", *RECORDED, "--out", "lock.json") == 0
    digest = desk.out.split()[-1]
    assert desk.run("contract", "lock", "desk.toml", *RECORDED, "--out", "lock.json") == 4
    desk.verify()
    first = contents(desk.packet)
    assert desk.verify(source="lock.json")["lock_digest"] == digest
    assert contents(desk.packet) == first
    assert desk.run("replay", desk.packet, "--expect", digest) == 0
    assert desk.run("replay", desk.packet, "--expect", "0" * 64, "--json") == 3
    assert json.loads(desk.out)["verdict"] == "ERROR"
    assert desk.run("contract", "verify", "desk.toml", *RECORDED, "--out", desk.packet) == 4
    assert contents(desk.packet) == first

    assert desk.verify("--calibration", "cases", source="lock.json")["verdict"] == "ERROR"
    assert desk.write(answers=answers(100, 1)).verify(source="lock.json")["verdict"] == "ERROR"
    assert (
        desk.write(None, cases(99), answers(100)).verify(source="lock.json")["verdict"] == "ERROR"
    )
    lock = desk.path / "lock.json"
    lock.write_text(lock.read_text().replace('"max_risk":0.05', '"max_risk":0.5'))
    assert "changed after" in desk.write(cases=cases(100)).verify(source=lock)["reasons"][0]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("verdict.json", b'"verdict":"BLOCK"', b'"verdict":"PASS"'),
        ("verdict.json", b'"threshold":0.8', b'"threshold":0.1'),
        ("verdict.json", b'"events":30', b'"events":3'),
        ("verdict.json", b'"failure_code":"timeout"', b'"choice":"sales","score":1.0'),
        ("answers.jsonl", b"0.9", b"0.1"),
        ("cases.jsonl", b"ticket", b"letter"),
        ("decisions.jsonl", b"ACT", b"DENY"),
        ("lock.json", b'"max_risk":0.05', b'"max_risk":0.5'),
    ],
)
def test_replay_derives_rather_than_trusts(desk, name, old, new):
    desk.write(answers=answers(100, wrong=30)).verify()
    files = {name: open_packet(desk.packet).read(name) for name in open_packet(desk.packet).files}
    assert old in files[name]
    write_packet(desk.packet, "contract", {**files, name: files[name].replace(old, new, 1)})
    assert desk.run("replay", desk.packet) == 3


def test_a_resealed_packet_with_odd_values_is_refused_or_gives_the_same(desk):
    desk.write(cases=cases(3), answers=answers(3)).verify()
    files = {name: open_packet(desk.packet).read(name) for name in open_packet(desk.packet).files}
    draw = random.Random(2)
    for _ in range(60):
        name = draw.choice(sorted(name for name in files if ".json" in name))
        at, odd = draw.randrange(len(files[name])), [b"", b"\xff", b"null", b"[" * 10**5, b"9"]
        changed = files[name][:at] + draw.choice(odd) + files[name][at + draw.randrange(9) :]
        write_packet(desk.packet, "contract", {**files, name: changed})
        assert desk.run("replay", desk.packet) in (2, 3)


def test_a_stored_packet_replays_with_no_provider_or_model_library(tmp_path):
    """The packet is of the first format, and must open in every later release."""
    packet = shutil.copytree(Path(__file__).with_name("first-format"), tmp_path / "packet")
    script = (
        "import sys; from suffice.cli import main; code = main(['replay', sys.argv[1]]);"
        "assert not {'numpy', 'torch', 'httpx', 'scipy', 'laya'} & set(sys.modules); sys.exit(code)"
    )
    done = subprocess.run([sys.executable, "-c", script, packet], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "verdict: PASS" in done.stdout


def test_a_signed_packet(desk):
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    for name in ("ours", "other"):
        key, form = Ed25519PrivateKey.generate(), pem.Encoding.PEM
        private = key.private_bytes(form, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        public = key.public_key().public_bytes(form, pem.PublicFormat.SubjectPublicKeyInfo)
        (desk.path / f"{name}.pem").write_bytes(private)
        (desk.path / f"{name}.pub").write_bytes(public)
    desk.verify("--sign", "ours.pem")
    assert desk.run("replay", desk.packet, "--key", "ours.pub") == 0
    assert desk.run("replay", desk.packet, "--key", "other.pub") == 3


def test_reports_show_the_scope_and_keep_text_as_text(desk):
    nasty, rows = "<img src=x> | **b** \x1b[0m", cases(100)
    rows[0]["state"] = nasty
    named = toml(scope="demo").replace('"desk"', canonical(nasty).decode())
    desk.write(named, rows, answers(100, wrong=1)).verify()
    desk.run("replay", desk.packet)
    page, summary = ((desk.packet / f"evidence.{end}").read_text("utf-8") for end in ("html", "md"))
    for report in (desk.out, page, summary):
        assert "says nothing about real traffic" in report
        assert "\x1b" not in report
    assert (page.count("&lt;img src=x&gt;"), page.count("<img"), page.count("<svg")) == (3, 0, 1)
    assert r"\<img src=x\> \| \*\*b\*\*" in summary


@pytest.mark.parametrize("threshold", [0, "auto"])
def test_limits_at_the_ends_of_their_range(desk, threshold):
    for risk, coverage, verdict in [(1, 0, "PASS"), (0, 0.5, "BLOCK"), (1, 1, "INCONCLUSIVE")]:
        text = toml(threshold, coverage=coverage).replace("0.05", str(risk))
        assert desk.write(text, answers=answers(100, wrong=9)).verify()["verdict"] == verdict
        assert desk.run("contract", "size", "desk.toml") == 0


def test_size(desk):
    assert desk.run("contract", "size", "desk.toml", "--json") == 0
    assert json.loads(desk.out)["error_free_acts"] == 59
    assert desk.run("contract", "size", "--max-risk", "0.01") == 0
    assert desk.out.startswith("299 ACTs")
    assert desk.run("contract", "size", "--max-risk", "5") == 4
    assert desk.run("contract", "size", "--alpha", "0.95") == 4
