"""Train an intent classifier on BANKING77, and certify when it may route a question by itself."""

import argparse
import csv
import json
import random
import sys
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from suffice.cli import main as suffice
from suffice.contracts import Answer, load_policy

CONTRACT = """\
name = "banking77-router"
evidence_scope = "iid"
population = "Questions drawn at random, with replacement, from the BANKING77 test set"

[question]
instructions = "What does the customer want?"
options = {labels}

[policy]
threshold = "auto"

[risk]
max_risk = 0.05
min_coverage = 0.5

[provider]
model = "tfidf-logistic"
"""


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def train(folder):
    # scikit-learn 1.10 replaced C with its inverse, alpha.
    penalty = {"alpha": 0.1} if "alpha" in LogisticRegression().get_params() else {"C": 10}
    words = TfidfVectorizer(sublinear_tf=True)
    model = make_pipeline(words, LogisticRegression(max_iter=300, **penalty))
    return model.fit(*zip(*read(folder / "train.csv"), strict=True))


def answer(model, texts):
    chances = model.predict_proba(texts)
    return [Answer(str(model.classes_[row.argmax()]), float(row.max())) for row in chances]


def contract_for(model):
    return CONTRACT.format(labels=json.dumps(model.classes_.tolist(), indent=2))


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("case_id", *header), *((n, *r) for n, r in enumerate(rows))])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train.csv and test.csv")
    parser.add_argument("--out", type=Path, default=Path("banking77-run"), help="a new folder")
    parser.add_argument("--labels", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (args.data / "train.csv").is_file() or args.out.exists():
        parser.error(f"{args.data} must hold train.csv and test.csv, and {args.out} must be new")

    model, population = train(args.data), read(args.data / "test.csv")
    sample = random.Random(args.seed).choices(population, k=args.labels)
    answers = answer(model, [text for text, _ in sample])
    names = ("contract.toml", "cases.csv", "answers.csv", "packet")
    contract, cases, recorded, packet = (args.out / name for name in names)
    args.out.mkdir(parents=True)
    contract.write_text(contract_for(model), encoding="utf-8")
    write(cases, ("state", "expected_label"), sample)
    write(recorded, ("choice", "score"), [(it.choice, it.score) for it in answers])
    flags = [f"--cases={cases}", f"--answers={recorded}", f"--out={packet}"]
    if code := suffice(["contract", "verify", str(contract), *flags]):
        return code

    # This is all that an application does. Here the truth is known, so it can be held against it.
    policy = load_policy(packet)
    decisions = map(policy.decide, answer(model, [text for text, _ in population]))
    pairs = zip(decisions, population, strict=True)
    wrong = [it.choice != label for it, (_, label) in pairs if it.action == "ACT"]
    coverage, risk = len(wrong) / len(population), sum(wrong) / len(wrong)
    print(f"\nOn all {len(population):,} test questions: coverage {coverage:.1%}, risk {risk:.1%}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
