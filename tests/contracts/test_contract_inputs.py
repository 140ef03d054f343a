"""Contracts, cases and answers as people save them."""

import json
import random
import struct

import pytest
from desk import Desk, answers, cases, contract, jsonl, toml

from suffice.contracts import Answer, read_answer
from suffice.contracts.inputs import Case, read_answers, read_cases
from suffice.contracts.lock import InvalidEvidence, parse_lock
from suffice.system.errors import UsageError

QUESTION = contract().question
CASES = [Case("1", 'a, "b"; é\nc', "billing"), Case("2", "d", "sales")]
CSV = 'case_id,state,expected_label\n1,"a, ""b""; é\nc",billing\n2,d,sales\n'
ROWS = [{"case_id": c.case_id, "state": c.state, "expected_label": c.expected_label} for c in CASES]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "Export, May\n\nCase ID;Note;State;Expected Label\n"
        '1;x;"a, ""b""; é\nc"; billing\n;;;\n2;;d;sales;',
        'id, text, label\n1, "a, ""b""; é\nc", billing\n2, d, sales',
        'text\tcategory\n"a, ""b""; é\nc"\tbilling\nd\tsales',
        "\ufeff\r\n" + jsonl(ROWS).replace("\n", "\r\n\r\n"),
        jsonl({**row, "case_id": int(row["case_id"]), "label": "other"} for row in ROWS),
    ],
)
def test_cases_as_people_save_them(tmp_path, text):
    (tmp_path / "f").write_bytes(text.encode())
    assert read_cases(tmp_path / "f", QUESTION) == CASES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("case_id,choice,score\n1,billing,0.9", Answer("billing", 0.9)),
        ("ID;Choice;Score;Other\n1;billing;0,9;x\nelsewhere;x;y", Answer("billing", 0.9)),
        ("case_id,choice,score\n1,billing,57%", Answer("billing", 0.57)),
        ("case_id,choice,score\n1,billing,1.0000001", Answer("billing", 1.0)),
        ("case_id,choice,score\n1,billing,", Answer("billing", None, "malformed_response")),
        ("case_id,choice,score,fallback\n1,sales,1,TRUE", Answer("sales", 1.0, None, True)),
        ("case_id,choice,score,failure_code\n1,,,timeout", Answer(None, None, "timeout")),
        ('{"case_id": 1, "probabilities": {"sales": 0.7, "billing": 0.3}}', Answer("sales", 0.7)),
        ('{"id": 1, "choice": "sales", "score": 1, "probabilities": [0, 1]}', Answer("sales", 1.0)),
        ('{"case_id": 1, "body_json": "{"}', Answer(None, None, "malformed_response")),
    ],
)
def test_answers_as_people_save_them(tmp_path, text, expected):
    (tmp_path / "f").write_text(text)
    (found,) = read_answers(tmp_path / "f", QUESTION, CASES[:1])
    assert Answer(found.choice, found.score, found.failure_code, found.fallback) == expected


def test_rounded_probabilities_are_read_and_impossible_ones_are_not():
    draw = random.Random(0)
    for _ in range(300):
        weights = [draw.random() for _ in QUESTION.labels]
        digits = draw.choice([2, 3, 4, 20])
        shares = [struct.unpack("f", struct.pack("f", w / sum(weights)))[0] for w in weights]
        chances = {k: round(p, digits) for k, p in zip(QUESTION.labels, shares, strict=True)}
        body = {"type": "choice", "choice": "sales", "probabilities": chances}
        assert read_answer(body, QUESTION) == Answer("sales", chances["sales"])
    for odd in ([0.9, 0.9, 0.9], [0.5, 0.1, 0.1], [2, -1, 0], [True, 0, 0], [float("nan"), 0, 1]):
        chances = dict(zip(QUESTION.labels, odd, strict=True))
        assert read_answer(chances, QUESTION).failure_code == "malformed_response"


def test_actseal_files_are_read_unchanged(tmp_path):
    options = '[{label = "billing", description = "Money"}, {label = "technical"}, "sales"]'
    text = toml(policy='allowed_labels = ["billing", "technical", "sales"]', risk="alpha = 0.05")
    text = 'schema_version = 1\npopulation = "All"\n' + text.replace(
        json.dumps(QUESTION.labels), options, 1
    )
    rows = []
    for row in answers(100):
        chances = dict.fromkeys(QUESTION.labels, 0.05) | {row["choice"]: 0.9}
        body = json.dumps({"type": "choice", "choice": row["choice"], "probabilities": chances})
        rows.append(
            {"case_id": row["case_id"], "body_json": body, "failure_code": None, "warnings": []}
        )
    rows[0] |= {"body_json": None, "failure_code": "rate_limit", "warnings": ["slow"]}
    result = Desk(tmp_path).write(text, answers=rows).verify()
    assert (result["verdict"], result["causes"]) == ("PASS", {"rate_limit": 1})
    assert result["warnings"] == ["the provider warned on 1 answer: slow"]


@pytest.mark.parametrize(
    ("part", "content", "message"),
    [
        ("cases", cases(2) + cases(1), "cases, line 3: the id 'c0' is repeated"),
        ("cases", CSV.replace("sales", "Sales"), "line 4: the label 'Sales' is no option; the n"),
        ("cases", CSV.replace(",d,", ",d,e,"), "line 4: more cells"),
        ("cases", CSV.replace(",d,", ',"d,'), "line 4: a quote is unclosed"),
        ("cases", CSV.replace(",d,", ",,"), "line 4: `state` is empty"),
        ("cases", "text,label,category\na,sales,sales", "both 'label' and 'category'"),
        ("cases", CSV.encode("utf-16"), "cases is not UTF-8"),
        ("cases", json.dumps(cases(2)), "JSON array"),
        ("cases", "", "has no cases"),
        pytest.param("cases", "x" * 2**21, "past the limit", id="long"),
        pytest.param("cases", '{"a":' + "[" * 10**5, "line 1: not one whole", id="deep"),
        ("answers", answers(100) + answers(1), "answers, line 101: the id 'c0' is repeated"),
        ("answers", answers(100, score=90), "line 1: the score 90 is no probability"),
        ("answers", answers(100, score=float("nan")), "write null for NaN"),
        ("answers", cases(100), "it needs `choice` and `score`"),
        ("contract", toml(risk="max_rsik = 1"), "`risk.max_rsik`; the nearest is `max_risk`"),
        ("contract", toml(90), "`policy.threshold`"),
        ("contract", toml(risk="alpha = nan"), "`risk.alpha`"),
        ("contract", toml(policy='allowed_labels = ["Sales"]'), "the nearest is 'sales'"),
        ("contract", toml().replace('"sales"', '"billing"'), "has 'billing' twice"),
        ("contract", toml().replace('"sales"', '{lable = "x"}'), "the nearest is `label`"),
        ("contract", toml(rest='[provider]\nurl = "https://u:pw@a.invalid"'), "no password"),
        ("contract", '{"contract": {}}', "is not a lock"),
    ],
)
def test_bad_input_names_the_file_the_place_and_the_cause(tmp_path, part, content, message):
    desk = Desk(tmp_path).write(**{part: content})
    assert desk.verify() is None
    assert message in desk.err


def test_missing_answers_and_answers_to_other_texts_are_no_evidence(tmp_path):
    desk = Desk(tmp_path).write(answers=answers(100)[1:])
    assert "no answer for 1 of 100 cases, first 'c0'" in desk.verify()["reasons"][0]
    desk.write(answers=[{**row, "state": "another"} for row in answers(100)])
    assert "another text" in desk.verify()["reasons"][0]


def test_mangled_files_are_read_or_refused_with_a_message(tmp_path):
    desk, draw, file = Desk(tmp_path), random.Random(4), tmp_path / "f"
    desk.verify()
    readers = [
        (CSV.encode(), lambda: read_cases(file, QUESTION)),
        (jsonl(ROWS).encode(), lambda: read_cases(file, QUESTION)),
        (b"case_id,choice,score\n1,sales,0.5\n", lambda: read_answers(file, QUESTION, CASES[:1])),
        ((desk.packet / "lock.json").read_bytes(), lambda: parse_lock(file.read_bytes(), "f")),
    ]
    odd, refused = [b"", b'"', b"\0", b"\xff", b"\r", b",", b"1e999", b"\\ud800", b"{}", b"-"], 0
    for data, read in readers * 300:
        at = draw.randrange(len(data))
        file.write_bytes(data[:at] + draw.choice(odd) + data[at + draw.randrange(4) :])
        try:
            read()
        except (UsageError, InvalidEvidence):
            refused += 1
    assert 600 < refused < 1200
