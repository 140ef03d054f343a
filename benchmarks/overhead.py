"""What recording adds to a plain run, whether it keeps the outcomes, and the time of a plan.

    python benchmarks/overhead.py --work DIR --project CHECKOUT PYTHON [--project ...]

Each figure is of a whole process, and the least of several rounds in which the tools take turns.
The plans follow one edit. diffcone records on Python 3.12 and later only.
"""

import argparse
import shutil
from collections import Counter

import harness
from harness import Cost, kept, mirror

from suffice.audit.judge import outcomes_of
from suffice.model.plan import function_of
from suffice.source.faults import draw_faults
from suffice.system.git import Snapshot


def least(costs):
    return Cost(costs[0].code, min(cost.wall for cost in costs), min(cost.cpu for cost in costs))


def record(subject):
    shutil.rmtree(subject.checkout.project.state())
    return subject.must("suffice", subject.suffice("record"))


def testmon(subject):
    mirror(subject.folder / "none", subject.folder / "overhead-testmon")
    return subject.testmon(subject.folder / "overhead-testmon").cost


def plain(subject):
    return subject.must("plain", subject.plain().cost)


def differences(subject):
    """The tests whose recorded outcome is not the plain run's. It also warms the caches."""
    shutil.rmtree(subject.checkout.project.state())
    recorded = outcomes_of(subject.auditor().run_all())
    subject.known = recorded
    theirs = subject.plain().outcomes
    steady = recorded.keys() & theirs.keys()  # parameters may hold the time of day
    one, other = (
        Counter(
            (test if test in steady else function_of(test), outcome.replace("xpassed", "passed"))
            for test, outcome in outcomes.items()
        )
        for outcomes in (recorded, theirs)
    )
    return len(theirs), sorted({test for test, _ in (one - other) + (other - one)})


def plan(subject, tool, rounds):
    """The first round, which fills the tool's caches, does not count."""
    if tool == "diffcone":
        shutil.rmtree(subject.top / ".diffcone", ignore_errors=True)
        if subject.command(tool, *subject.diffcone("collect")).code not in (0, 1):
            return None
    else:
        record(subject)
    snapshot = Snapshot(subject.top)
    homes = [
        path for path in snapshot.files if path.endswith("/__init__.py") and "test" not in path
    ]
    package = min(homes, key=lambda path: (not path.startswith("src/"), subject.name not in path))
    folder = package.removesuffix("__init__.py")
    sources = snapshot.read(p for p in snapshot.files if p.startswith(folder) and p.endswith(".py"))
    faults = draw_faults(sources, dict.fromkeys(sources, range(10**6)), 100, seed=0)
    fault = next(fault for fault in faults if not fault.at_import)
    argv = subject.diffcone("plan", "--base", "HEAD", "--head", "WORKTREE")
    with subject.checkout.edited(fault.path, fault.apply):
        costs = [
            subject.command(tool, *argv) if tool == "diffcone" else subject.suffice("plan")
            for _ in range(rounds + 1)
        ]
    if any(cost.code not in (0, 3) for cost in costs):
        raise SystemExit(f"{tool} made no plan: see {subject.folder / tool}.log")
    return least(costs[1:])


def measure(subject, args):
    folder, redo = subject.folder / "overhead", args.redo
    subject.switch("HEAD")
    tests, differing = kept(
        folder / "outcomes.json", tuple[int, list[str]], lambda: differences(subject), redo
    )
    costs = {tool: [] for tool in (plain, record, testmon)}
    for number in range(args.rounds):
        for tool, seen in costs.items():
            file = folder / f"{tool.__name__}-{number}.json"
            seen.append(kept(file, Cost, lambda tool=tool: tool(subject), redo))
    base, ours, theirs = map(least, costs.values())
    our_plan = kept(folder / "plan.json", Cost, lambda: plan(subject, "suffice", 5), redo)
    their_plan = kept(folder / "diffcone.json", Cost | None, lambda: plan(subject, "diffcone", 2))
    cells = [
        subject.python.parent.parent.name,
        f"{tests - len(differing):,} of {tests:,}",
        f"{base.wall:.2f} s",
        *(
            f"{c.wall / base.wall:.2f}x ({c.cpu / base.cpu:.2f}x)" if c.code < 2 else "fails"
            for c in (ours, theirs)
        ),
        *(f"{c.wall:.2f} s ({c.cpu:.2f} s)" if c else "" for c in (our_plan, their_plan)),
    ]
    print(f"| {subject.name} | {' | '.join(cells)} |", flush=True)
    for test in differing:
        print(f"    DIFFERS: {test}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    harness.add_arguments(parser)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--redo", action="store_true", help="all but diffcone's plan")
    args = parser.parse_args()
    print(
        "| project | environment | equal outcomes | plain | record (CPU) | testmon (CPU) ", end=""
    )
    print("| plan (CPU) | diffcone's plan (CPU) |\n" + "| --- " * 8 + "|")
    for source, python in args.project:
        with harness.open_subject(source, python, args.work) as subject:
            measure(subject, args)


if __name__ == "__main__":
    main()
