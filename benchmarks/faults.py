"""Misses, tests run and time from edit to result, for seeded one-token faults.

    python benchmarks/faults.py --work DIR --project CHECKOUT PYTHON [--project ...]

The faults lie in statements that the suite executes, constants and import-time code included.
A plain full run is the truth for each, and is kept. The tools are those of history.py.
`--redo recording` records again and keeps the faults and their truth.
"""

import argparse
import resource
import shutil

import harness
from harness import Ran, Result, hold_plan, hold_run, kept, mirror

from suffice.source.faults import Fault
from suffice.system.git import Snapshot
from suffice.workflows.audit_trials import Lab, Options, patience

TOOLS = ("plan", "static", "suffice", "static-run", "testmon")
DRAWN = 1000
MEMORY = 8 * 2**30  # a fault can loop while it allocates


class Faults:
    def __init__(self, subject, seed, redo):
        self.subject, self.redo, self.folder = subject, redo, subject.folder / "faults"
        self.tip = Snapshot(subject.checkout.origin.top, "HEAD")
        self.folder /= self.tip.commit[:10]
        self.lab = Lab(subject.checkout, Options())
        subject.checkout.switch(self.tip)
        subject.known = kept(
            self.folder / "tests.json", list[str], self.record, "recording" in redo
        )
        self.all = kept(
            self.folder / f"seed-{seed}.json",
            list[Fault],
            lambda: self.lab.draw(self.tip, DRAWN, seed),
        )
        self.before = kept(self.folder / "before.json", Ran, subject.plain)

    def record(self):
        shutil.rmtree(self.subject.checkout.project.state())
        full = self.lab.record(self.tip)
        self.subject.checkout.save_state(self.folder / "recording")
        return [case.id for case in full.results]

    def measure(self, tool, fault, truth):
        subject, before = self.subject, self.before.outcomes
        data, static = self.folder / "testmon", tool.startswith("static")
        if tool == "testmon":
            kept(self.folder / "testmon.json", Ran, lambda: subject.testmon(data))
            mirror(data, data := self.folder / "testmon-copy")
        subject.checkout.load_state(self.folder / "recording")
        with subject.checkout.edited(fault.path, fault.apply):
            if tool in ("plan", "static"):
                auditor = subject.auditor(static=static, base="HEAD" if static else None)
                return hold_plan(auditor.prepare().plan, before, truth)
            if tool == "testmon":
                return hold_run(subject.testmon(data), before, truth)
            return hold_run(subject.gate("--base", "HEAD", *["--static"] * static), before, truth)

    def row(self, fault, tools):
        def full_run():
            with self.subject.checkout.edited(fault.path, fault.apply):
                return self.subject.plain()

        folder = self.folder / f"{fault.path.replace('/', '-')}-{fault.offset}"
        self.subject.timeout = patience(self.before.cost.wall)
        truth = kept(folder / "truth.json", Ran, full_run, "plain" in self.redo)
        self.subject.timeout *= 1.5  # the tools that record are slower
        redo = {"plan", "static", *self.redo}
        results = {
            tool: kept(
                folder / f"{tool}.json",
                Result,
                lambda tool=tool: self.measure(tool, fault, truth),
                tool in redo,
            )
            for tool in tools
        }
        return results | {"plain": hold_run(truth, self.before.outcomes, truth)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    harness.add_arguments(parser)
    parser.add_argument("--faults", type=int, default=30, help="in each project")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", type=int, metavar="NUMBER")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["suffice", "testmon"])
    parser.add_argument("--redo", nargs="+", choices=("recording", "plain", *TOOLS), default=[])
    args, projects = parser.parse_args(), {}
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    for source, python in args.project:
        with harness.open_subject(source, python, args.work) as subject:
            faults, rows = Faults(subject, args.seed, args.redo), []
            for number, fault in enumerate(faults.all[: args.faults], 1):
                if not args.only or number in args.only:
                    rows.append(faults.row(fault, args.tools))
                    broken = len(rows[-1]["plain"].audit.new_failures)
                    when = "import" if fault.at_import else "call"
                    harness.show_row(f"{number:2} {when:6} broke {broken:<4} {fault}", rows[-1])
            projects[subject.name] = rows
    harness.show_causes(projects, "plan")
    harness.show_table(projects)


if __name__ == "__main__":
    main()
