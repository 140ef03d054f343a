"""Decision contracts against Actseal and MAPIE.

Needs Python 3.12 or later, with: pip install . actseal==1.0.1 mapie==1.6.0 scikit-learn

    python benchmarks/contracts.py speed           10,000 cases, against Actseal
    python benchmarks/contracts.py scale           100,000 and a million cases
    python benchmarks/contracts.py labels          the fewest error-free cases that pass
    python benchmarks/contracts.py errors          false PASS at the limit
    python benchmarks/contracts.py banking FOLDER  automatic thresholds, against MAPIE
"""

import json
import os
import random
import runpy
import statistics
import subprocess
import sys
import time
import warnings
from bisect import bisect_left
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from suffice.contracts.certify import certify
from suffice.contracts.contract import parse_contract
from suffice.contracts.limits import Sample, Scores

LABELS = ("billing", "technical", "sales")
CONTRACT = """\
schema_version = 1
name = "benchmark"
evidence_scope = "demo"
population = "Generated"
[question]
question_id = "team"
instructions = "Which team takes this?"
options = [
  {label = "billing", description = "Money"},
  {label = "technical", description = "Faults"},
  {label = "sales", description = "Orders"},
]
[policy]
allowed_labels = ["billing", "technical", "sales"]
threshold = 0.6
[risk]
max_risk = 0.05
min_coverage = 0.5
alpha = 0.05
"""
AUTO = CONTRACT.replace("0.6", '"auto"')


def generate(scratch, count, contract=CONTRACT, clean=False):
    """Files in Actseal's formats, which both tools read."""
    folder, draw = Path(mkdtemp(dir=scratch)), random.Random(0)
    (folder / "contract.toml").write_text(contract)
    spare = {"case_id": "spare", "state": "A calibration case.", "expected_label": "sales"}
    (folder / "calibration").write_text(json.dumps(spare) + "\n")
    with (folder / "cases").open("w") as cases, (folder / "answers").open("w") as answers:
        for n in range(count):
            score = 0.9 if clean else draw.uniform(0.4, 1)
            is_wrong = not clean and draw.random() < (1 - score) / 6
            label, choice = LABELS[n % 3], LABELS[(n + is_wrong) % 3]
            chances = dict.fromkeys(LABELS, (1 - score) / 2) | {choice: score}
            body = json.dumps({"type": "choice", "choice": choice, "probabilities": chances})
            state = f"Ticket {n}: I wrote last week about {label} and still have had no answer."
            case = {"case_id": f"case-{n}", "state": state, "expected_label": label}
            answer = {"case_id": f"case-{n}", "body_json": body, "failure_code": None}
            print(json.dumps(case), file=cases)
            print(json.dumps({**answer, "warnings": []}), file=answers)
    return folder


def run(folder, line):
    """The exit code, seconds, seconds of CPU and peak megabytes of one command."""
    tool, *args = line.split()
    argv, started = [Path(sys.executable).with_name(tool), *args], time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(argv, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    return process.returncode, time.perf_counter() - started, cpu, megabytes


def ours(folder, out="ours"):
    inputs = "contract.toml --cases cases --answers answers --calibration calibration"
    return run(folder, f"suffice contract verify {inputs} --out {out}")


def theirs(folder, out="theirs"):
    inputs = "--calibration calibration --verification cases --provider fixture --responses answers"
    run(folder, f"actseal lock --contract contract.toml {inputs} --out {out}.json")
    return run(folder, f"actseal verify --lock {out}.json {inputs} --out {out}")


def report(name, runs):
    assert all(code == 0 for code, *_ in runs), f"{name} did not PASS: {runs}"
    _, wall, cpu, memory = map(statistics.median, zip(*runs, strict=True))
    print(f"{name:32}{wall:7.2f} s {cpu:7.2f} s of CPU {memory:6.0f} MB", flush=True)
    return wall


def speed(scratch, rounds="3"):
    folder, names = generate(scratch, 10_000), [f"packet{n}" for n in range(int(rounds))]
    slow = report("actseal verify", [theirs(folder, f"a{name}") for name in names])
    fast = report("suffice verify", [ours(folder, name) for name in names])
    print(f"verify: {slow / fast:.0f} times faster")
    slow = report("actseal replay", [run(folder, f"actseal replay a{name}") for name in names])
    fast = report("suffice replay", [run(folder, f"suffice replay {name}") for name in names])
    print(f"replay: {slow / fast:.0f} times faster")


def scale(scratch):
    for count in (100_000, 1_000_000):
        folder = generate(scratch, count, AUTO)
        report(f"verify {count:,}, automatic", [ours(folder)])
        report(f"replay {count:,}", [run(folder, "suffice replay ours")])


def labels(scratch):
    for name, verify in (("suffice", ours), ("actseal", theirs)):

        def passes(count, verify=verify):
            return verify(generate(scratch, count, clean=True))[0] == 0

        print(f"{name}: {bisect_left(range(200), True, 1, key=passes)} error-free cases pass")


def sample(rows):
    scores = Scores(sorted(s for s, _ in rows), sorted(s for s, wrong in rows if wrong))
    return Sample(len(rows), 0, scores, {})


def errors(_, draws="10000"):
    """Scores are uniform; in each setting no threshold is inside the limits."""
    for name, text, error_at in (
        ("fixed, risk at the limit", CONTRACT.replace("0.6", "0.2"), lambda s: 0.05),
        ("fixed, coverage at the limit", CONTRACT.replace("0.6", "0.5"), lambda s: 0),
        ("automatic, risk at the limit", AUTO, lambda s: 0.05),
        ("automatic, both at the limit", AUTO, lambda s: s < 0.525),
    ):
        contract, draw, passes = parse_contract(text.encode(), name), random.Random(0), 0
        for _ in range(int(draws)):
            rows = [(s := draw.random(), draw.random() < error_at(s)) for _ in range(600)]
            passes += certify(contract, sample(rows)).status == "PASS"
        print(f"{name:32}{passes / int(draws):7.2%} false PASS")


def banking(_, data, draws="1000"):
    import numpy as np

    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/banking77/run.py"))
    model, cases = example["train"](Path(data)), example["read"](Path(data, "test.csv"))
    answers = example["answer"](model, [text for text, _ in cases])
    scores = np.array([answer.score for answer in answers])
    wrong = np.array([a.choice != label for a, (_, label) in zip(answers, cases, strict=True)])
    contract = parse_contract(example["contract_for"](model).encode(), "the example")

    def suffice(at):
        rows = list(zip(scores[at].tolist(), wrong[at].tolist(), strict=True))
        status, threshold = certify(contract, sample(rows))
        return threshold if status == "PASS" else None

    methods = {"suffice": suffice} | {
        f"MAPIE, {name}": lambda at, name=name: mapie(name, scores[at], wrong[at])
        for name in ("bonferroni_holm", "fixed_sequence", "split_fixed_sequence")
    }
    picks = np.random.default_rng(0).integers(len(cases), size=(int(draws), 600))
    print(f"accuracy {1 - wrong.mean():.1%}; the whole test set is the population")
    for name, method in methods.items():
        acts = [scores >= found for found in map(method, picks) if found is not None]
        false = sum(wrong[act].mean() > 0.05 or act.mean() < 0.5 for act in acts)
        coverage = f"{np.mean([act.mean() for act in acts]):.1%}" if acts else "none"
        shares = f"PASS {len(acts) / len(picks):6.1%}  false PASS {false / len(picks):5.1%}"
        print(f"{name:30}{shares}  mean true coverage {coverage}", flush=True)


def mapie(method, scores, wrong):
    """Its lowest valid threshold. An ACT is a predicted positive, so risk is 1 - precision."""
    import numpy as np
    from mapie.risk_control import BinaryClassificationController, BinaryRisk, precision

    coverage = BinaryRisk(lambda _, act: act == 1, lambda truth, _: truth >= 0, True)
    # Its fixed sequence takes one limit only, and needs a start with enough ACTs: we pick 0.9.
    is_single = method == "fixed_sequence"
    controller = BinaryClassificationController(
        lambda rows: np.c_[1 - rows, rows],
        precision if is_single else [precision, coverage],
        0.95 if is_single else [0.95, 0.5],
        list_predict_params=np.arange(91 if is_single else 100) / 100,
        confidence_level=0.95,
        best_predict_param_choice=coverage,
        fwer_method=method,
    )
    rows, right = scores[:, None], (~wrong).astype(int)
    with warnings.catch_warnings(action="ignore"):
        if method == "split_fixed_sequence":
            controller.learn_fixed_sequence_order(rows[:120], right[:120])
            rows, right = rows[120:], right[120:]
        controller.calibrate(rows, right)
    return min(controller.valid_predict_params, default=None)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, scale, labels, errors, banking)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with TemporaryDirectory() as scratch:
        parts[sys.argv[1]](scratch, *sys.argv[2:])
