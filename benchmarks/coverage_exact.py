"""Carried coverage against coverage.py on a full run, line for line, after each of some edits.

    python benchmarks/coverage_exact.py --work DIR --project CHECKOUT PYTHON [--project ...]

Each edit changes one token, and moves every line of its file down by one; it replaces the edit
before it, and one recording is advanced through them all. A line that differs is looked up in a
second plain run: if the plain runs disagree, it varies by itself. The project's environment
needs coverage.py 7.13 or later.
"""

import json
import sys

import gate
import harness


def plain_run(subject, branch):
    """What coverage.py misses in a full run, for each file; None if the run does not finish."""
    data, report = subject.folder / "coverage.data", subject.folder / "coverage.json"
    for old in (report, *subject.folder.glob("coverage.data*")):
        old.unlink(missing_ok=True)
    coverage, env = (subject.python, "-m", "coverage"), {"COVERAGE_FILE": str(data)}
    settings = subject.folder / "coveragerc"  # through its .pth file, so that children count too
    settings.write_text(f"[run]\nparallel = true\nbranch = {branch}\nsource = {subject.top}\n")
    start = {**env, "COVERAGE_PROCESS_START": str(settings)}
    if subject.command("plain", subject.python, "-m", "pytest", env=start).code not in (0, 1):
        return None
    subject.command("report", *coverage, "combine", env=env)
    paths = [file.path for file in gate.last_coverage(subject).files]
    subject.command("report", *coverage, "json", "-o", report, *paths, env=env)
    return {
        path: (
            file["summary"]["num_statements"],
            {*file["missing_lines"], *map(tuple, file["missing_branches"] if branch else ())},
        )
        for path, file in json.loads(report.read_bytes())["files"].items()
    }


def compare(subject, title, branch):
    """The number of statements compared, of those that vary, and of those that are wrong."""
    coverage = gate.last_coverage(subject)
    if not coverage or not (theirs := plain_run(subject, branch)):
        print(f"{subject.name} {title}: not compared, since the suite did not finish")
        return None
    ours = {f.path: (f.statements, {*f.missing, *f.missing_branches}) for f in coverage.files}
    wrong = differences(ours, theirs)
    varying = wrong & differences(theirs, plain_run(subject, branch)) if wrong else set()
    ran = sum(case.basis == "ran" for case in subject.last_tests().results)
    print(f"{subject.name} {title}: ran {ran:,} tests, {len(wrong - varying)} differ", flush=True)
    for path, line in sorted(wrong, key=str):
        cause = "varies" if (path, line) in varying else "DIFFERS"
        print(f"    {path}:{line} {cause}; {'we miss' if line in ours[path][1] else 'we ran'} it")
    return coverage.total.lines, len(varying), len(wrong - varying)


def differences(ours, theirs):
    found = set()
    for path, (statements, missing) in ours.items():
        count, others = theirs.get(path, (0, set()))
        found |= {(path, line) for line in missing ^ others}
        found |= {(path, "the count of statements")} if statements != count else set()
    return found


def measure(subject, args):
    settings = f"checks.ruff.enabled = false\nchecks.coverage.branch = {json.dumps(args.branch)}"
    subject.switch("HEAD")
    subject.timeout = 10 * gate.first_run(subject, settings).wall
    rows = [compare(subject, "first run", args.branch)]
    for edit in gate.draw_edits(subject, 2 * args.edits, args.seed):
        if sum(map(bool, rows)) > args.edits:
            break
        with subject.checkout.edited(edit.path, lambda old, edit=edit: b"\n" + edit.apply(old)):
            gate.suffice(subject, settings)
            rows.append(compare(subject, edit, args.branch))
    statements, varying, wrong = zip(*filter(None, rows), strict=True)
    return subject.name, len(wrong) - 1, statements[0], sum(varying), sum(wrong)


def main():
    args, rows = gate.parse(__doc__, branch={"action": "store_true"}), []
    for source, python in args.project:
        with harness.open_subject(source, python, args.work) as subject:
            rows.append(measure(subject, args))
    print("\n| project | edits | statements | vary by themselves | differ |\n" + "| --- " * 5 + "|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")
    return any(row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
