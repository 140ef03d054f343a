"""The whole gate against DiffSeal's, each with pytest, Ruff, coverage and the dependency check.

    python benchmarks/gate.py --work DIR --project CHECKOUT PYTHON [--project ...]

A first run starts with no state; its figure is the least of several rounds. An edit is a seeded
change of one token in a function that the tests run; its figure is the median of the edits.
"""

import argparse
import json
import resource
import shutil
from statistics import median

import harness
import msgspec

from suffice.model.evidence import Coverage
from suffice.source.faults import draw_faults
from suffice.system.git import Snapshot

MEMORY = 4 * 2**30  # an edit may make a loop endless


def suffice(subject, settings="[checks.ruff]\n"):
    (config := subject.folder / "gate.toml").write_text(
        f"repository.base_revision = 'HEAD'\n{settings}\n{harness.NO_TESTMON}"
    )
    cost = subject.command("suffice", *harness.SUFFICE, "run", "--config", config)
    return subject.must("suffice", cost) if cost.code in (4, 5) else cost


def diffseal(subject):
    """It does not pass PYTHONPATH on, so pytest is told where the source is."""
    program, folder = subject.python.with_name("diffseal"), subject.folder / "diffseal"
    args = json.dumps(
        [
            "-q",
            "-p",
            "no:pytest-testmon",
            "-o",
            f"pythonpath={' '.join(harness.source_roots(subject.top))}",
        ]
    )
    config = subject.folder / "diffseal.toml"
    config.write_text(f"[checks.pytest]\nargs = {args}\n[checks.coverage]\nargs = {args}\n")
    return subject.command("diffseal", program, "run", "--config", config, "--output-dir", folder)


def require_whole_runs(subject):
    """A gate that gives up early would only seem fast."""
    for folder in (subject.checkout.project.state() / "evidence", subject.folder / "diffseal"):
        checks = json.loads((folder / "evidence.json").read_bytes())["checks"]
        outcomes = {check["id"]: check["outcome"] for check in checks}
        if outcomes["pytest"] != "PASS" or outcomes["coverage"] not in ("PASS", "FAIL"):
            raise SystemExit(f"no whole run to time: see {folder}")


def first_run(subject, *settings):
    shutil.rmtree(subject.checkout.project.state())
    return subject.must("suffice", suffice(subject, *settings))


def last_coverage(subject):
    file = subject.checkout.project.state() / "evidence" / "coverage.json"
    return msgspec.json.decode(file.read_bytes(), type=Coverage) if file.exists() else None


def draw_edits(subject, count, seed):
    """Edits in functions that ran in the last run."""
    files = last_coverage(subject).files
    sources = Snapshot(subject.top).read(file.path for file in files)
    ran = {f.path: set(range(sources[f.path].count(b"\n") + 2)) - set(f.missing) for f in files}
    return [f for f in draw_faults(sources, ran, count * 10, seed) if not f.at_import][:count]


def measure(subject, args):
    subject.switch("HEAD")
    firsts = [(first_run(subject), diffseal(subject)) for _ in range(args.rounds)]
    require_whole_runs(subject)
    unchanged = [suffice(subject) for _ in range(args.rounds)]
    subject.timeout, edits = 5 * firsts[0][1].wall, []
    for edit in draw_edits(subject, args.edits, args.seed):
        with subject.checkout.edited(edit.path, edit.apply):
            ours, theirs = suffice(subject), diffseal(subject)
        suffice(subject)  # so that the next edit starts from a green recording
        print(f"{subject.name} {edit}: {ours.wall:.2f} s against {theirs.wall:.2f} s", flush=True)
        if max(ours.wall, theirs.wall) < subject.timeout:
            edits.append((ours, theirs))
    nothing = [(ours, theirs) for ours, (_, theirs) in zip(unchanged, firsts, strict=True)]
    for title, pairs, pick in (
        ("first", firsts, min),
        ("after an edit", edits, median),
        ("nothing changed", nothing, min),
    ):
        ours, theirs = (pick(cost.wall for cost in side) for side in zip(*pairs, strict=True))
        our_cpu, their_cpu = (pick(cost.cpu for cost in side) for side in zip(*pairs, strict=True))
        times = f"{ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}x | {their_cpu / our_cpu:.1f}x"
        yield f"| {subject.name} | {title} | {times} |"


def parse(description, **more):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    harness.add_arguments(parser)
    parser.add_argument("--edits", type=int, default=10, help="in each project")
    parser.add_argument("--seed", type=int, default=0)
    for name, options in more.items():
        parser.add_argument(f"--{name}", **options)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    return parser.parse_args()


def main():
    args, rows = parse(__doc__, rounds={"type": int, "default": 3}), []
    for source, python in args.project:
        with harness.open_subject(source, python, args.work) as subject:
            rows += measure(subject, args)
    print("\n| project | run | Suffice | DiffSeal | faster by | in CPU time |")
    print("| --- " * 6 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
