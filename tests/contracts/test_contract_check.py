"""A contract as a check of `suffice run`."""

import json
import subprocess
import sys

from desk import answers, cases, jsonl, toml

from suffice.cli import main
from suffice.model.suite import Request
from suffice.packet import open_packet, write_packet
from suffice.workflows.run import run_gate

CONFIG = """\
checks.pytest.enabled = false
checks.coverage.enabled = false
checks.dependency.enabled = false
[checks.triage]
contract = "desk.toml"
cases = "cases.jsonl"
answers = "answers.jsonl"
"""
FILES = {
    "suffice.toml": CONFIG,
    "desk.toml": toml(),
    "cases.jsonl": jsonl(cases(100)),
    "answers.jsonl": jsonl(answers(100)),
}


def test_verdicts_become_outcomes_and_doubts_ask_for_review(repo):
    repo.commit(FILES)
    reworded, saved_again = toml().replace("Which", "What"), jsonl(answers(100)[::-1])
    for files, decision, reason in [
        ({"answers.jsonl": jsonl(answers(100, 30))}, "FAIL", "30 wrong in 100 ACTs"),
        ({"answers.jsonl": jsonl(answers(100, 4))}, "INSUFFICIENT_EVIDENCE", "INCONCLUSIVE"),
        ({"answers.jsonl": jsonl(answers(99))}, "INSUFFICIENT_EVIDENCE", "no answer for 1 of"),
        ({"desk.toml": toml(scope="demo")}, "REVIEW_REQUIRED", "demo evidence"),
        ({"desk.toml": reworded, "answers.jsonl": saved_again}, "REVIEW_REQUIRED", "the question"),
        ({"desk.toml": toml(rest='[provider]\nmodel = "m2"')}, "REVIEW_REQUIRED", "identity"),
        ({"desk.toml": toml(coverage=0.1)}, "REVIEW_REQUIRED", "`risk.min_coverage` is looser"),
        ({"desk.toml": reworded, "answers.jsonl": jsonl(answers(100, 0, 1))}, "PASS", "passed"),
    ]:
        repo.write(FILES | files)
        result = run_gate(Request(), repo.path)
        assert result.evidence.decision == decision, result.evidence.decision_reasons
        assert reason in result.evidence.decision_reasons[0]
    assert main(["replay", str(result.folder)]) == 0
    assert main(["replay", str(result.folder / "contracts/triage")]) == 0

    packet = open_packet(result.folder)
    files = {name: packet.read(name) for name in packet.files if "contracts/" not in name}
    write_packet(result.folder, "gate", files)
    assert main(["replay", str(result.folder)]) == 3


def test_a_gate_without_contracts_does_not_import_them():
    script = (
        "import sys, json, suffice.cli.run, suffice.cli.replay; print(json.dumps([*sys.modules]))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not [name for name in loaded if "contract" in name]


def test_the_tour_leaves_a_block_and_a_pass(tmp_path, capsys):
    from suffice.workflows.contract_demo import tour_contract

    assert tour_contract(tmp_path, sys.stdout)
    assert [main(["replay", str(tmp_path / name)]) for name in ("bad", "fixed")] == [1, 0]
    assert main(["demo", "--out", str(tmp_path)]) == 4
