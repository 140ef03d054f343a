"""What the selection benchmarks share: a scratch checkout, the tools, and their results.

A project is a git checkout and a virtual environment's Python that has its test requirements
and the peers. Its source is found through PYTHONPATH. The benchmarks need Linux or macOS.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from suffice.audit.checkout import open_checkout
from suffice.audit.judge import FAILING, causes_of, judge, selector, selector_of_run
from suffice.audit.junit import read_junit
from suffice.audit.report import summarise
from suffice.model.audit import Audit, Miss, Trial
from suffice.model.evidence import Tests
from suffice.model.plan import Plan, Target, count
from suffice.model.suite import Request
from suffice.packet.masking import Scrubber
from suffice.system.files import write_atomic
from suffice.system.git import Snapshot
from suffice.system.project import open_project
from suffice.workflows.audit import Auditor
from suffice.workflows.audit_trials import WHOLE_SUITE

# With -I, Suffice does not import the project under test, which may be one of its own libraries.
SUFFICE = (sys.executable, "-I", "-m", "suffice")
NO_TESTMON = '[checks.pytest]\nargs = ["-p", "no:pytest-testmon"]\n'  # as in the plain runs
ONLY_PYTEST = NO_TESTMON + "".join(
    f"[checks.{n}]\nenabled = false\n" for n in ("ruff", "coverage", "dependency")
)

# In rich, it races `head` for a pipe, and so passes or fails in plain runs of the same code.
FLAKY = {"tests/test_console.py::test_brokenpipeerror"}

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as users run
signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job could not end a tool


class Cost(Struct):
    code: int = 0
    wall: float = 0.0
    cpu: float = 0.0
    megabytes: float = 0.0  # the peak of its largest process


class Ran(Struct):
    """The tests that a tool ran. It `stopped` on a hang, a crash or a collection error."""

    outcomes: dict[str, str]
    stopped: bool = False
    cost: Cost | None = None
    waves: tuple[str, ...] = ()  # why pytest was started again


class Result(Struct):
    audit: Audit
    cost: Cost | None = None
    alarms: tuple[str, ...] = ()  # failed here, and not in the full run
    waves: tuple[str, ...] = ()


def timed(argv, cwd, log, timeout=None, env=None):
    """Run a command as a user would, with its output in a file."""
    started = time.monotonic()
    with open(log, "wb") as output:
        child = subprocess.Popen(
            [str(word) for word in argv],
            cwd=cwd,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def end(number):
        with suppress(ProcessLookupError):
            os.killpg(child.pid, number)

    limits = [(timeout, signal.SIGINT), (timeout + 10, signal.SIGKILL)] if timeout else []
    timers = [threading.Timer(seconds, end, [number]) for seconds, number in limits]
    try:
        for timer in timers:
            timer.start()
        _, status, usage = os.wait4(child.pid, 0)
    except KeyboardInterrupt:
        end(signal.SIGINT)
        raise
    finally:
        for timer in timers:
            timer.cancel()
    child.returncode = os.waitstatus_to_exitcode(status)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(child.returncode, time.monotonic() - started, cpu, megabytes)


def kept(file, kind, compute, redo=False):
    """The value in the file; computed and stored if it is not there."""
    if redo or not file.exists():
        write_atomic(file, msgspec.json.encode(compute()))
    return msgspec.json.decode(file.read_bytes(), type=kind)


def mirror(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target) if source.exists() else target.mkdir(parents=True)


class Subject:
    """One project, and each tool as a whole process in its scratch checkout."""

    def __init__(self, name, checkout, python, folder):
        self.name, self.checkout, self.python, self.folder = name, checkout, python, folder
        self.top, self.timeout = checkout.top, None
        self.known = ()  # node ids, to read JUnit by

    def switch(self, revision):
        self.checkout.switch(Snapshot(self.checkout.origin.top, revision))

    def command(self, tool, *argv, env=None):
        return timed(argv, self.top, self.folder / f"{tool}.log", self.timeout, env)

    def must(self, tool, cost):
        if cost.code not in (0, 1):
            sys.exit(f"{tool} exited with {cost.code}: see {self.folder / tool}.log")
        return cost

    def auditor(self, **request):
        return Auditor(self.checkout.project, self.checkout.interpreter(), Request(**request))

    def suffice(self, command, *args):
        return self.command("suffice", *SUFFICE, command, "--config", self.folder / "c.toml", *args)

    def gate(self, *args):
        """`suffice run`, with the pytest check alone."""
        cost = self.suffice("run", *args)
        if cost.code in (4, 5):
            self.must("suffice", cost)
        tests = self.last_tests() if cost.code in (0, 1, 3) else Tests()
        scrub, unmasked = Scrubber(self.top), defaultdict(list)  # the packet masks ids too
        for test in self.known:
            unmasked[scrub(test)].append(test)
        cases = sorted(tests.results, key=lambda case: case.outcome in FAILING)
        ran = {t: c.outcome for c in cases if c.basis == "ran" for t in unmasked[c.id] or [c.id]}
        log = (self.folder / "suffice.log").read_text(errors="replace")
        waves = tuple(re.findall("^suffice: one more wave: (.*)", log, re.MULTILINE))
        is_short = tests.collection_errors or any(c.basis == "unfinished" for c in cases)
        return Ran(ran, cost.code not in (0, 1) or bool(is_short), cost, waves)

    def last_tests(self):
        file = self.checkout.project.state() / "evidence" / "tests.json"
        return msgspec.json.decode(file.read_bytes(), type=Tests)

    def pytest(self, tool, *argv, env=None):
        junit = self.folder / "junit.xml"
        junit.unlink(missing_ok=True)
        cost = self.command(tool, *argv, f"--junitxml={junit}", env=env)
        targets = tuple(Target(test, test.partition("::")[0], "run") for test in self.known)
        names = Plan(mode="full", base=None, head="", counts=count(targets), targets=targets)
        outcomes = read_junit([junit], names).outcomes if junit.exists() else {}
        return Ran(outcomes, cost.code not in (0, 1, 5), cost)

    def plain(self):
        return self.pytest("plain", self.python, "-m", "pytest", "-p", "no:pytest-testmon")

    def testmon(self, data):
        """It advances the data in that folder. Under a project's own `-m` it must be forced."""
        data.mkdir(parents=True, exist_ok=True)
        argv = (self.python, "-m", "pytest", "--testmon", "--testmon-forceselect")
        return self.pytest("testmon", *argv, env={"TESTMON_DATAFILE": str(data / "data")})

    def diffcone(self, command, *args):
        """The arguments for one of its commands."""
        roots = [word for root in source_roots(self.top) for word in ("--source-root", root)]
        found = () if command == "collect" else ("--discover", "pytest", "--evidence", "auto")
        return (self.python.with_name("diffcone"), command, *roots, *found, *args)


def source_roots(top):
    return ["src", "."] if (top / "src").is_dir() else ["."]


def add_arguments(parser):
    add = parser.add_argument
    add(
        "--project",
        nargs=2,
        action="append",
        required=True,
        type=Path,
        metavar=("CHECKOUT", "PYTHON"),
    )
    add("--work", type=Path, required=True, help="results are kept here, and a rerun resumes")


@contextmanager
def open_subject(source, python, work):
    source, python = source.resolve(), python.absolute()
    folder = work.resolve() / python.parent.parent.name / source.name
    write_atomic(folder / "c.toml", ONLY_PYTEST.encode())
    saved, top = dict(os.environ), folder / "checkout"
    os.environ["VIRTUAL_ENV"] = str(python.parent.parent)
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = os.pathsep.join(str(top / root) for root in source_roots(source))
    try:
        with open_checkout(open_project(source, folder / "c.toml"), top) as checkout:
            yield Subject(source.name, checkout, python, folder)
    finally:
        os.environ.clear()
        os.environ.update(saved)


def _steady(outcomes):
    return {test: "passed" if test in FLAKY else outcome for test, outcome in outcomes.items()}


def hold_plan(plan, before, truth):
    """A plan alone has no later wave, so what it misses a run may still catch."""
    runs, before, truth = (
        selector(plan),
        _steady(before),
        replace(truth, outcomes=_steady(truth.outcomes)),
    )
    audit = judge(runs, before, truth.outcomes, every_change=not truth.stopped)
    if truth.stopped:
        audit = replace(audit, selected=sum(map(runs, before)), total=len(before))
    if truth.stopped and not audit.new_failures:
        planned = plan.everything or plan.counts.selected or plan.collect
        audit = _whole_suite(audit, bool(planned))
    return Result(replace(audit, causes=causes_of(plan)))


def hold_run(ran, before, truth):
    """A test that ran but passed, though it fails in the full run, is a miss too."""
    before, (ran, truth) = (
        _steady(before),
        (replace(r, outcomes=_steady(r.outcomes)) for r in (ran, truth)),
    )
    failing = {test for test, outcome in ran.outcomes.items() if outcome in FAILING}
    audit = judge(selector_of_run(ran.outcomes), before, truth.outcomes)
    audit = replace(audit, selected=len(ran.outcomes), total=max(audit.total, len(ran.outcomes)))
    if truth.stopped or ran.stopped:
        caught = ran.stopped or any(before.get(test) not in FAILING for test in failing)
        alarms = () if truth.stopped or audit.new_failures else (WHOLE_SUITE,)
        audit = replace(audit, total=len(before))
        return Result(audit if alarms else _whole_suite(audit, caught), ran.cost, alarms, ran.waves)
    hidden = [test for test in audit.new_failures if test in ran.outcomes and test not in failing]
    misses = (*audit.misses, *(Miss(test, "ran, and passed") for test in hidden))
    alarms = tuple(sorted(test for test in failing if truth.outcomes.get(test) == "passed"))
    return Result(replace(audit, misses=misses), ran.cost, alarms, ran.waves)


def _whole_suite(audit, caught):
    misses = () if caught else (Miss(WHOLE_SUITE, "stops"),)
    return replace(audit, new_failures=(WHOLE_SUITE,), misses=misses)


def show_row(title, results):
    cells = []
    for tool, result in results.items():
        seconds = f" {result.cost.wall:4.1f}s ({result.cost.cpu:.1f})" if result.cost else ""
        cells.append(f"{tool} {result.audit.share:4.0%}{seconds}")
    print(f"{title[:64]:64}  {'  '.join(cells)}", flush=True)
    for tool, result in results.items():
        if misses := result.audit.misses:
            print(f"    MISS by {tool}: {len(misses)}, such as {misses[0].test}: {misses[0].what}")
        if result.alarms:
            print(f"    ALARM by {tool}: {len(result.alarms)}, such as {result.alarms[0]}")
        for why in result.waves:
            print(f"    one more wave: {why[:300]}")


def show_table(projects):
    """For each project's rows, and for all together. Times are against the plain runs."""
    print("\n| project | tool | changes | breaking | with a miss | let through | alarms ", end="")
    print("| mean share | tests run | wall | CPU | worst wall |\n" + "| --- " * 12 + "|")
    everything = [row for rows in projects.values() for row in rows]
    for name, rows in (projects | ({"all": everything} if len(projects) > 1 else {})).items():
        for tool in rows[0] if rows else ():
            audits = [row[tool].audit for row in rows]
            whole = [row[tool].audit for row in rows if _finished(row)] or audits
            cells = [
                len(rows),
                sum(bool(audit.new_failures) for audit in audits),
                sum(bool(audit.misses) for audit in audits),
                sum(audit.let_through for audit in audits),
                sum(bool(row[tool].alarms) for row in rows),
                f"{fmean(audit.share for audit in whole):.1%}",
                f"{sum(audit.selected for audit in whole):,}",
                *_ratios(rows, tool),
            ]
            print(f"| {name} | {tool} | {' | '.join(map(str, cells))} |")


def _finished(row):
    """Where the plain run hangs or cannot collect, shares and times only show who stopped first."""
    return "plain" not in row or row["plain"].cost.code in (0, 1)


def _ratios(rows, tool):
    timed_rows = [row for row in rows if "plain" in row and row[tool].cost and _finished(row)]
    pairs = [(row[tool].cost, row["plain"].cost) for row in timed_rows]
    if not pairs:
        return "", "", ""
    wall = sum(ours.wall for ours, _ in pairs) / sum(plain.wall for _, plain in pairs)
    cpu = sum(ours.cpu for ours, _ in pairs) / sum(plain.cpu for _, plain in pairs)
    return f"{wall:.2f}x", f"{cpu:.2f}x", f"{max(a.wall / b.wall for a, b in pairs):.2f}x"


def show_causes(projects, tool):
    rows = [row for rows in projects.values() for row in rows if tool in row]
    causes = summarise([Trial("change", "", "", row[tool].audit) for row in rows]).causes
    for rule, (plans, tests) in causes.items():
        print(f"{tool}: {rule} selected {tests:,} tests in {plans} plans")
