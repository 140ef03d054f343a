"""Share selected, misses and time from edit to result, over a project's real commits.

    python benchmarks/history.py --work DIR --project CHECKOUT PYTHON [--project ...]

Each commit that touches Python is held against a recording of its parent. One full recorded run
is the truth for a commit and the recording for the next. The tools:

    plan, static          a recorded plan and one from source; made afresh on every call
    suffice, static-run   `suffice run` from the recording, and with `--static --base`
    testmon, diffcone     the peers, from their own recordings
    plain                 pytest, which the times are compared with

A commit's folder under DIR keeps its parent's recording, so `--tools plan` runs no test.
"""

import argparse
import shutil
import sys

import harness
from harness import Ran, Result, hold_plan, hold_run, kept, mirror

from suffice.audit.judge import outcomes_of
from suffice.system.git import git_line
from suffice.workflows.audit import shortfall
from suffice.workflows.suite import execute

TOOLS = ("plan", "static", "suffice", "static-run", "testmon", "diffcone", "plain")


class History:
    def __init__(self, subject, redo):
        self.subject, self.redo = subject, redo
        self.recorded = None  # the commit that `latest` holds, with its outcomes
        self.latest = subject.folder / "latest"
        self.testmon_at = None

    def truth(self, commit, parent, folder):
        """The outcomes before and after; it leaves the parent's recording in the folder."""
        subject, checkout = self.subject, self.subject.checkout
        if self.recorded:
            checkout.load_state(self.latest)
        else:
            shutil.rmtree(checkout.project.state())
        if not self.recorded or self.recorded[0] != parent:  # only other files lie between
            subject.switch(parent)
            self.recorded = parent, outcomes_of(execute(subject.auditor().prepare(), echo=None))
        before = self.recorded[1]
        checkout.save_state(folder / "recording")
        subject.switch(commit)
        full = subject.auditor().run_all()
        if full.problem:
            sys.exit(f"{commit}: {full.problem}\n{full.log[-3000:]}")
        checkout.save_state(self.latest)
        self.recorded = commit, outcomes_of(full)
        return before, Ran(self.recorded[1], bool(shortfall(full)))

    def edit(self, commit, parent):
        """Go through the parent, so that each tool finds the changed files not yet compiled."""
        self.subject.switch(parent)
        self.subject.switch(commit)

    def run(self, tool, commit, parent, folder):
        subject = self.subject
        if tool == "testmon":
            return self.testmon(commit, parent)
        if tool == "diffcone":
            subject.switch(parent)
            shutil.rmtree(subject.top / ".diffcone", ignore_errors=True)
            subject.must("diffcone", subject.command("diffcone", *subject.diffcone("collect")))
            subject.switch(commit)
            flags = ("--base", parent, "--head", commit, "--allow-incomplete-discovery", "--")
            return subject.pytest("diffcone", *subject.diffcone("run", *flags))
        self.edit(commit, parent)
        subject.checkout.load_state(folder / "recording")
        if tool == "plain":
            return subject.plain()
        return subject.gate("--base", parent, *["--static"] * (tool == "static-run"))

    def testmon(self, commit, parent):
        data = self.subject.folder / "history-testmon"
        if self.testmon_at is None:
            mirror(data / "none", data)
        self.subject.switch(parent)
        if self.testmon_at != parent:
            self.subject.testmon(data)
        self.subject.switch(commit)
        self.testmon_at = commit
        return self.subject.testmon(data)

    def row(self, commit, tools):
        subject, folder = self.subject, self.subject.folder / "history" / commit[:10]
        parent = git_line(subject.checkout.origin.top, "rev-parse", f"{commit}^")
        before, truth = kept(
            folder / "truth.json",
            tuple[dict[str, str], Ran],
            lambda: self.truth(commit, parent, folder),
            "recording" in self.redo,
        )
        subject.known = truth.outcomes

        def measure(tool):
            if tool not in ("plan", "static"):
                return hold_run(self.run(tool, commit, parent, folder), before, truth)
            subject.switch(commit)
            subject.checkout.load_state(folder / "recording")
            request = {"static": True, "base": parent} if tool == "static" else {}
            return hold_plan(subject.auditor(**request).prepare().plan, before, truth)

        redo = {"plan", "static", *self.redo}
        return {
            tool: kept(folder / f"{tool}.json", Result, lambda t=tool: measure(t), tool in redo)
            for tool in tools
        }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    harness.add_arguments(parser)
    parser.add_argument("--commits", type=int, default=20, help="the last so many")
    parser.add_argument("--only", nargs="+", default=[""], metavar="COMMIT")
    usual = ["plan", "static", "suffice", "testmon", "plain"]
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=usual)
    parser.add_argument("--redo", nargs="+", choices=("recording", *TOOLS), default=[])
    args, projects = parser.parse_args(), {}
    for source, python in args.project:
        limits = ("--first-parent", f"-{args.commits}", "--reverse")
        log = git_line(source, "log", *limits, "--format=%H %s", "--", "*.py")
        with harness.open_subject(source, python, args.work) as subject:
            history, rows = History(subject, args.redo), projects.setdefault(subject.name, [])
            for line in log.splitlines():
                if line.startswith(tuple(args.only)):
                    rows.append(history.row(line[:40], args.tools))
                    harness.show_row(f"{subject.name} {line[:10]}{line[40:]}", rows[-1])
    harness.show_causes(projects, "plan")
    harness.show_table(projects)


if __name__ == "__main__":
    main()
