"""`audit validate` and `audit corpus`: changes and seeded faults, tried in a scratch checkout."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from suffice import __version__
from suffice.audit.checkout import Checkout, NotDone, commits_in, open_checkout
from suffice.audit.judge import FAILING, outcomes_of, selector
from suffice.checks.change import find_base
from suffice.checks.roster import find_test_files
from suffice.model.audit import Audit, Miss, Trial
from suffice.model.suite import Request, SuiteRun
from suffice.packet import canonical, digest
from suffice.source.diff import diff
from suffice.source.extract import extract
from suffice.source.facts import IN_FUNCTION
from suffice.source.faults import Fault, draw_faults
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot
from suffice.system.memo import recall, remember
from suffice.system.project import Project
from suffice.workflows.audit import Auditor, shortfall
from suffice.workflows.prepare import Prepared

WHOLE_SUITE = "(the whole suite)"
_ELSEWHERE = "the tests ran none of the checkout's source; if they import a copy, pass --setup"
Progress = Callable[[int, int, Trial], object]
"""Called with each trial's number, the number of trials, and the trial."""


class Options(Struct, frozen=True):
    setup: str | None = None
    coverage: bool = False
    static: bool = False
    pytest_args: tuple[str, ...] = ()


class Lab:
    """A checkout, the snapshot that it holds, and the full run that recorded it."""

    def __init__(self, checkout: Checkout, options: Options) -> None:
        self.checkout, self.options = checkout, options
        self.at: tuple[Snapshot, SuiteRun] | None = None

    def auditor(self, timeout: float | None = None) -> Auditor:
        project, options = self.checkout.project, self.options
        if timeout:
            checks = {"pytest": replace(project.config.pytest, timeout=timeout)}
            config = replace(project.config, checks=project.config.checks | checks)
            project = replace(project, config=config)
        request = Request(pytest_args=options.pytest_args)
        if options.static and self.at:
            request = replace(request, static=True, base=self.checkout.commit_of(self.at[0]))
        return Auditor(project, self.checkout.interpreter(), request, every_change=True)

    def record(self, snapshot: Snapshot) -> SuiteRun:
        if not self.at or self.at[0].id != snapshot.id:
            self.at = None
            self.checkout.switch(snapshot)
            full = self.auditor().run_all()
            if problem := shortfall(full) or ("" if full.results else "it has no tests"):
                for error in full.collection_errors[:1]:
                    last = error.message.strip().rpartition("\n")[2].removeprefix("E").strip()
                    problem = f"{error.id}: {last}; `--setup` can build the files that git ignores"
                raise NotDone(f"the suite does not run at {snapshot.name[:10]}: {problem}")
            self.at = snapshot, full
        return self.at[1]

    def try_change(self, base: Snapshot, head: Snapshot, title: str) -> Trial:
        try:
            audit = self._change(base, head)
        except (NotDone, UsageError) as error:
            self.at, audit = None, Audit(verdict="failed", problem=str(error))
        return Trial("change", f"{base.id[:16]}..{head.id[:16]}", title, audit)

    def _change(self, base: Snapshot, head: Snapshot) -> Audit:
        before = self.record(base)
        auditor = self.auditor()
        self.checkout.switch(head)
        prepared = (auditor := replace(auditor, interpreter=self.checkout.interpreter())).prepare()
        after = auditor.run_all()
        self.at = None if shortfall(after) else (head, after)
        audit = auditor.hold(prepared, after, outcomes_of(before))
        if audit.verdict == "no-miss" and self._sources(head, after, prepared.plan.changed):
            ran = [path for run in (before, after) if run.executed for path in run.executed.lines()]
            if after.executed and not self._sources(head, after, ran):
                raise NotDone(_ELSEWHERE)
        if self.options.coverage and audit.verdict in ("miss", "no-miss"):
            known, runs = {miss.test for miss in audit.misses}, selector(prepared.plan)
            reached = _ran_changes(base, before, head, after).items()
            more = [Miss(test, what) for test, what in reached if not (runs(test) or test in known)]
            audit = replace(audit, verdict="miss", misses=(*audit.misses, *more)) if more else audit
        return audit

    def draw(self, snapshot: Snapshot, count: int, seed: int) -> list[Fault]:
        """Faults in the statements that the suite executes, tests apart."""
        full = self.record(snapshot)
        executed = full.executed.lines() if full.executed else {}
        sources = Snapshot(self.checkout.top).read(self._sources(snapshot, full, executed))
        if not (faults := draw_faults(sources, executed, count, seed)):
            raise NotDone(_ELSEWHERE)
        return faults

    def _sources(self, snapshot: Snapshot, full: SuiteRun, paths: Iterable[str]) -> set[str]:
        """Those of the paths that are Python files of the snapshot, and no tests."""
        paths = [path for path in paths if path.endswith(".py") and path in snapshot.files]
        ids = (case.id for case in full.results)
        return set(paths) - find_test_files(paths, ids, self.checkout.project.prefix)

    def try_faults(self, snapshot: Snapshot, faults: list[Fault]) -> Iterator[Trial]:
        full, checkout = self.record(snapshot), self.checkout
        auditor, saved = self.auditor(patience(full.seconds)), checkout.top.with_name("state")
        checkout.save_state(saved)
        for fault in faults:
            checkout.load_state(saved)
            with checkout.edited(fault.path, fault.apply):
                audit = _try_fault(auditor, auditor.prepare(), full)
            name = f"{snapshot.files[fault.path][:16]} {fault.offset} {fault}"
            yield Trial("fault", name, str(fault), audit)


def patience(seconds: float) -> float:
    """How long a suite that took so many seconds may run before a fault counts as a hang."""
    return 10 + 4 * seconds


def _try_fault(auditor: Auditor, prepared: Prepared, before: SuiteRun) -> Audit:
    """A fault that hangs or crashes the suite is caught if the plan's own run is stopped too."""
    old = outcomes_of(before)
    audit = auditor.hold(prepared, auditor.run_all(), old)
    if audit.verdict != "failed" or audit.misses:
        return audit
    selected = auditor.run_selected(prepared)
    failing = (test for test, now in outcomes_of(selected).items() if now in FAILING)
    audit = replace(audit, new_failures=(WHOLE_SUITE,))
    if shortfall(selected) or any(old.get(test) not in FAILING for test in failing):
        return replace(audit, verdict="caught")
    return replace(audit, verdict="miss", misses=(Miss(WHOLE_SUITE, audit.problem),))


def _ran_changes(
    base: Snapshot, before: SuiteRun, head: Snapshot, after: SuiteRun
) -> dict[str, str]:
    """The tests that executed a statement which the change took from a function, or put in one."""
    if not (before.executed and after.executed):
        raise NotDone("the recording is void, so what each test executed is not known")
    paths = {path for path, _ in base.files.items() ^ head.files.items() if path.endswith(".py")}
    sources, found = (base.read(paths), head.read(paths)), dict[str, str]()
    for path in sorted(paths):
        old, new = (extract(source.get(path, b"")) for source in sources)
        kept = diff(old, new).kept
        sides = (old, set(kept), before.executed), (new, set(kept.values()), after.executed)
        for facts, same, executed in sides:
            for index, statement in enumerate(facts.statements):
                if statement.flags & IN_FUNCTION and index not in same:
                    for test in executed.tests_at(path, statement.first):
                        found.setdefault(test, f"executed the change at {path}:{statement.first}")
    return {case.id: found[case.id] for case in after.results if case.id in found}


@contextmanager
def open_lab(project: Project, options: Options) -> Iterator[Lab]:
    with (
        TemporaryDirectory(prefix="suffice-", ignore_cleanup_errors=True) as scratch,
        open_checkout(project, Path(scratch, "checkout"), options.setup) as checkout,
    ):
        yield Lab(checkout, options)


def validate(
    project: Project,
    options: Options,
    base: str | None,
    head: str,
    mutants: tuple[int, int],
    progress: Progress,
) -> list[Trial]:
    """Try the change from the base to the head, then `count` faults from a `seed`, at the head."""
    start = base or find_base(project.top, project.config.repository.base_revision) or "HEAD"
    old, new = Snapshot(project.top, start), Snapshot(project.top, head)
    if old.id == new.id and not mutants[0]:
        raise NotDone(f"{head} does not differ from {start[:10]}: pass --base or --mutants")
    trials = list[Trial]()
    with open_lab(project, options) as lab:
        if old.id != new.id:
            trials.append(lab.try_change(old, new, f"{start[:10]}..{head}"))
            progress(1, 1, trials[0])
        if mutants[0]:
            faults = lab.draw(new, *mutants)
            for number, trial in enumerate(lab.try_faults(new, faults), 1):
                trials.append(trial)
                progress(number, len(faults), trial)
    return trials


def corpus(
    project: Project, options: Options, span: str, restart: bool, progress: Progress
) -> list[Trial]:
    """Try each commit against its parent. One full run judges a commit and records the next."""
    commits, trials = commits_in(project.top, span), list[Trial]()
    if not commits:
        raise NotDone(f"{span} holds no commit with a parent")
    with open_lab(project, options) as lab:
        about = (__version__, options, project.config, lab.checkout.interpreter().python)
        for number, (commit, parent, subject) in enumerate(commits, 1):
            file = project.state() / "corpus" / digest(canonical((commit, about)))[:32]
            trial = None if restart else recall(file, file.name, Trial)
            if trial is None:
                old, new = Snapshot(project.top, parent), Snapshot(project.top, commit)
                trial = lab.try_change(old, new, f"{commit[:10]} {subject}")
                if trial.audit.verdict != "failed":
                    remember(file, file.name, trial)
            trials.append(trial)
            progress(number, len(commits), trial)
    return trials
