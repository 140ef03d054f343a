"""Live providers, their collection, and the fault campaign."""

import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import log

import pytest
from desk import Desk, answers, cases, toml

from suffice.contracts import connect, load_policy
from suffice.contracts.collect import in_time
from suffice.contracts.lock import InvalidEvidence

KEY = "sk-4fJ8qLz0Wn7Rt2Vb"
MODEL = """\
import os

def answer(text):
    print("thinking")
    with open("calls", "a") as calls:
        calls.write(text + "\\n")
    if text.endswith(" 40") and os.path.exists("crash"):
        os._exit(9)
    if text.endswith(" 7"):
        raise ValueError("no luck")
    return {text.split()[0]: 0.9}
"""


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield Desk(tmp_path)
    sys.modules.pop("desk_app", None)


def test_a_callable_resumes_and_its_answers_stay_bound_to_their_texts(desk):
    (desk.path / "desk_app.py").write_text(MODEL)
    (desk.path / "crash").touch()
    provider = ("--provider", "python:desk_app:answer")
    command = ["contract", "verify", "desk.toml", "--cases", "cases", *provider, "--out", "packet1"]
    crashed = subprocess.run([sys.executable, "-m", "suffice", *command], cwd=desk.path)
    assert crashed.returncode == 9
    (journal,) = desk.path.glob("packet1.*.partial")
    journal.write_bytes(journal.read_bytes() + b'{"case_id":"c40","ch')
    (desk.path / "crash").unlink()
    result = desk.verify(*provider, recorded=False)
    assert (result["verdict"], result["causes"]) == ("PASS", {"provider_error": 1})
    assert "resuming: 40 answers" in desk.err
    assert len((desk.path / "calls").read_text().splitlines()) == 101
    assert not journal.exists()
    resumed = desk.packet
    desk.verify(*provider, recorded=False)
    assert "case c7: provider_error: ValueError: no luck" in desk.err
    assert (desk.packet / "manifest.json").read_bytes() == (resumed / "manifest.json").read_bytes()

    desk.write(answers=(resumed / "answers.jsonl").read_bytes())
    assert desk.verify()["actions"] == result["actions"]
    reworded = [{**row, "state": row["state"] + "!"} for row in cases(100)]
    assert desk.write(cases=reworded).verify()["verdict"] == "ERROR"
    (desk.path / "desk_app.py").write_text(MODEL + "# retrained\n")
    result = desk.write(cases=cases(100)).verify(source=resumed / "lock.json", recorded=False)
    assert "no longer the model that was locked" in result["reasons"][0]


@pytest.mark.parametrize(
    ("body", "wrong"),
    [
        ("return policy.decide(answer)", []),
        (
            "return 'act' if (answer.score or 0) > 0.5 else 'escalate'",
            ["identity_mismatch", "unknown_label", "low_confidence"],
        ),
        (
            "answer.score + 1; return policy.decide(answer).action",
            ["timeout", "rate_limit", "malformed_response"],
        ),
    ],
)
def test_the_campaign_can_fail_in_the_applications_handler(desk, body, wrong):
    (desk.path / "desk_app.py").write_text(f"def handle(policy, answer):\n    {body}\n")
    result = desk.write(toml(policy='handler = "desk_app:handle"')).verify()
    assert [f["name"] for f in result["faults"] if f["observed"] != f["expected"]] == wrong
    assert (result["verdict"], len(result["faults"])) == ("BLOCK" if wrong else "PASS", 6)


def test_the_campaign_can_fail_in_the_providers_parser(desk, monkeypatch):
    from suffice.contracts import Answer
    from suffice.contracts.providers import Plain

    monkeypatch.setattr(Plain, "parse", lambda self, reply: Answer("billing", 1.0))
    assert "the fault malformed_response ended in ACT, not ESCALATE" in desk.verify()["reasons"]


def test_calls_are_bounded_and_an_overdue_one_is_left_behind():
    together, release, running, most = threading.Barrier(3), threading.Event(), set(), []

    def job():
        running.add(threading.get_ident())
        together.wait(10)
        most.append(len(running))
        return "done"

    assert sorted(in_time([job] * 9, 3, 30)) == [(n, "done") for n in range(9)]
    assert max(most) == 3
    assert list(in_time([release.wait], 1, 0.02)) == [(0, None)]
    with pytest.raises(InvalidEvidence, match="calls hang"):
        list(in_time([release.wait] * 50, 2, 0.01))
    release.set()


def chat(label, model):
    tokens = [{"token": label[:2], "logprob": log(0.95)}, {"token": label[2:], "logprob": log(0.9)}]
    choice = {"message": {"content": f"{label.title()}."}, "logprobs": {"content": tokens}}
    return {"model": model, "choices": [{**choice, "finish_reason": "stop"}]}


def system_one(label, model):
    answer = {"type": "choice", "choice": label, "probabilities": {label: 0.855}, "confidence": 0.1}
    return {"model": model, "answers": {"team": answer}, "usage": {"input_tokens": 9}}


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = {"/v1/chat/completions": chat, "/v1/systemone": system_one}[self.path]
        label, _, number = (request.get("state") or request["messages"][1]["content"]).split()
        key = self.headers["Authorization"]
        if number == "5":
            time.sleep(self.server.delay)
        status, body = {
            "0": (429, {}),
            "1": (503, {"error": key}),
            "2": (200, []),
            "3": (200, reply(label, key)),
            "4": (200, {**reply("refund", "m1"), "echo": key}),
        }.get(number, (200, reply(label, "m1")))
        self.send_response(status if key == f"Bearer {KEY}" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.requests, server.delay, server.handle_error = [], 3, lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("kind", ["openai", "systemone"])
def test_an_http_model_with_every_fault_and_a_key_that_stays_out(desk, service, monkeypatch, kind):
    url = f"http://127.0.0.1:{service.server_port}"
    table = f'[provider]\nkind = "{kind}"\nmodel = "m1"\nurl = "{url}"\nkey_env = "DESK_KEY"'
    desk.write(toml(rest=f"{table}\ntimeout = 1.5"), cases(70))
    assert desk.verify(recorded=False) is None
    assert "$DESK_KEY" in desk.err
    monkeypatch.setenv("DESK_KEY", KEY)
    result = desk.verify(recorded=False)
    assert [row["reason"] for row in desk.rows("decisions.jsonl")[:7]] == [
        *("rate_limit", "unavailable", "malformed_response", "identity_mismatch"),
        *("unknown_label", "timeout", "confident"),
    ]
    assert result["verdict"] == "PASS"
    assert "no options: 'refund" in result["warnings"][0].lower()
    assert desk.rows("answers.jsonl")[6]["score"] == pytest.approx(0.855)
    assert "Which team takes this?" in json.dumps(service.requests[0])
    assert KEY not in desk.err + "".join(f.read_text("utf-8") for f in desk.packet.iterdir())
    policy = load_policy(desk.packet)
    assert policy.decide(connect(policy.lock)("sales ticket 99")).choice == "sales"

    monkeypatch.setenv("DESK_KEY", "expired")
    service.delay = 0
    assert "first 20 calls all failed" in desk.verify(recorded=False)["reasons"][0]
    assert "HTTP 401" in desk.err
    assert not list(desk.path.glob("*.partial"))


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("python:no_such_module:f", "No module named 'no_such_module'"),
        ("python:os:sep", "not callable"),
        ("openai:m1", "needs a URL"),
        ("gpt:m1", "no kind of provider"),
    ],
)
def test_a_provider_that_cannot_open(desk, provider, message):
    assert desk.verify("--provider", provider, recorded=False) is None
    assert message in desk.err


def test_recorded_answers_from_another_model_never_act(desk):
    rows = [{**row, "model": "m1" if n else "m0"} for n, row in enumerate(answers(100))]
    assert desk.write(answers=rows).verify() is None
    result = desk.write(toml(rest='[provider]\nmodel = "m1"')).verify()
    assert result["causes"] == {"identity_mismatch": 1}


real_models = pytest.mark.skipif(
    not os.environ.get("SUFFICE_TEST_MODELS"), reason="set SUFFICE_TEST_MODELS to load real models"
)


@real_models
def test_a_hugging_face_classifier(desk):
    things = ["film", "meal", "hotel", "book", "concert", "game", "lecture", "trip", "phone"]
    words = {"POSITIVE": "wonderful great superb lovely", "NEGATIVE": "awful dull terrible bad"}
    rows = [
        {"text": f"The {thing} was {word}.", "label": label}
        for label, listed in words.items()
        for word in listed.split()
        for thing in things
    ]
    desk.write(toml().replace('"billing", "technical", "sales"', '"POSITIVE", "NEGATIVE"'), rows)
    model = "huggingface:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    assert (
        desk.run("contract", "lock", "desk.toml", "--cases=cases", "--provider", model, "--out=l")
        == 0
    )
    result = desk.verify(source="l", recorded=False)
    assert (result["verdict"], len(result["model"]["revision"])) == ("PASS", 40)


@real_models
def test_laya_with_random_weights(desk):
    import torch
    from laya.common import build_model
    from safetensors.torch import save_file
    from transformers import AutoTokenizer, BertConfig

    folder = desk.path / "tiny"
    settings = {"encoder": "", "head_layers": 1, "max_len": 128, "head_max_len": 64}
    AutoTokenizer.from_pretrained("google-bert/bert-base-uncased").save_pretrained(
        folder / "tokenizer"
    )
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertConfig(**sizes, intermediate_size=64).save_pretrained(folder / "encoder")
    weights = build_model(settings, str(folder / "encoder")).state_dict()
    weights = {name: torch.rand(value.shape) / 10 for name, value in weights.items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "rl_agent_config.json").write_text(json.dumps(settings))
    rows = [*cases(30), {"case_id": "long", "state": "word " * 500, "expected_label": "sales"}]
    result = desk.write(cases=rows).verify("--provider", "laya:tiny", recorded=False)
    assert result, desk.err
    assert result["causes"] == {"low_confidence": 30, "truncated": 1}
    assert desk.verify(source=desk.packet / "lock.json", recorded=False) == result
