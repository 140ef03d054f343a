"""A folder with a contract, cases and answers, and the real commands run on it."""

import json
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import BytesIO, StringIO, TextIOWrapper

from suffice.cli import main
from suffice.contracts.contract import parse_contract

LABELS = ("billing", "technical", "sales")


def toml(threshold=0.8, policy="", risk="", rest="", scope="iid", coverage=0.5):
    return f"""\
name = "desk"
evidence_scope = "{scope}"
[question]
question_id = "team"
instructions = "Which team takes this?"
options = {json.dumps(LABELS)}
[policy]
threshold = {json.dumps(threshold)}
{policy}
[risk]
max_risk = 0.05
min_coverage = {coverage}
{risk}
{rest}
"""


def contract(*args, **settings):
    return parse_contract(toml(*args, **settings).encode(), "desk.toml")


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def cases(count):
    return [
        {
            "case_id": f"c{n}",
            "state": f"{LABELS[n % 3]} ticket {n}",
            "expected_label": LABELS[n % 3],
        }
        for n in range(count)
    ]


def answers(count, wrong=0, score=0.9):
    return [
        {"case_id": f"c{n}", "choice": LABELS[(n + (n < wrong)) % 3], "score": score}
        for n in range(count)
    ]


class Desk:
    def __init__(self, path, count=100):
        self.path, self.runs = path, 0
        self.write(toml(), cases(count), answers(count))

    def write(self, contract=None, cases=None, answers=None):
        for name, content in (("desk.toml", contract), ("cases", cases), ("answers", answers)):
            if content is not None:
                text = jsonl(content) if isinstance(content, list) else content
                (self.path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self

    def run(self, *args):
        """The exit code; what was printed is in `out` and `err`."""
        out, err = TextIOWrapper(BytesIO(), "utf-8", write_through=True), StringIO()
        with chdir(self.path), redirect_stdout(out), redirect_stderr(err):
            self.code = main([str(arg) for arg in args])
        self.out, self.err = out.buffer.getvalue().decode(), err.getvalue()
        assert "Traceback" not in self.err, self.err
        return self.code

    def verify(self, *args, source="desk.toml", recorded=True):
        """The JSON result, once a packet has replayed to the same; None for wrong usage."""
        self.runs += 1
        self.packet = self.path / f"packet{self.runs}"
        args = (*args, *(("--answers", "answers") if recorded else ()), "--out", self.packet)
        code = self.run("contract", "verify", source, "--cases", "cases", "--json", *args)
        out, err = self.out, self.err
        assert self.packet.exists() == (code < 3), err
        if code < 3:
            assert (self.run("replay", self.packet, "--json"), self.out) == (code, out), self.err
        self.err = err
        if code == 4:
            return None
        assert json.loads(out)["verdict"] == ("PASS", "BLOCK", "INCONCLUSIVE", "ERROR")[code]
        return json.loads(out)

    def rows(self, name):
        return [json.loads(line) for line in (self.packet / name).read_bytes().splitlines()]
