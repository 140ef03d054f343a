"""An audited run: plan from the recording, run everything, and hold the plan against the result."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from msgspec import Struct
from msgspec.structs import replace

from suffice.audit.judge import Outcomes, causes_of, judge, outcomes_of, selector
from suffice.model.audit import Audit
from suffice.model.suite import Request, SuiteRun
from suffice.recording.store import Store
from suffice.system.interpreter import Interpreter
from suffice.system.project import Project
from suffice.system.words import counted
from suffice.workflows.prepare import Prepared, prepare
from suffice.workflows.suite import execute


class Auditor(Struct, frozen=True):
    project: Project
    interpreter: Interpreter
    request: Request
    echo: TextIO | None = None
    export: Path | None = None
    every_change: bool = False  # any changed outcome counts, not only a new failure
    doubt_caught: bool = False  # run again for a new failure that the plan runs, too
    whole: Prepared | None = None  # one plan for both full runs, so that a shard keeps its tests

    def say(self, news: str) -> None:
        if self.echo:
            print(f"audit: {news}", file=self.echo, flush=True)

    def prepare(self) -> Prepared:
        request = replace(self.request, full=False, shard=None)
        return prepare(self.project, self.interpreter, request)

    def prepare_all(self) -> Prepared:
        request = replace(self.request, full=True, static=False)
        return prepare(self.project, self.interpreter, request)

    def run_all(self) -> SuiteRun:
        return execute(self.whole or self.prepare_all(), echo=self.echo, export=self.export)

    def run_selected(self, prepared: Prepared) -> SuiteRun:
        """What the gate would have done. Its recording is thrown away."""
        with TemporaryDirectory() as scratch:
            setting = replace(prepared.setting, store=Store(Path(scratch, "recordings")))
            return execute(replace(prepared, setting=setting), echo=None)

    def hold(
        self,
        prepared: Prepared,
        full: SuiteRun,
        before: Outcomes,
        on_doubt: Callable[[Audit], object] = lambda audit: None,
    ) -> Audit:
        """The verdict on a plan that was made before the full run.

        A seeming miss costs two more runs. The plan is run, since a later wave may reach the
        test. Then the whole suite runs again: alone, a test that needs another would seem flaky.
        """
        runs = selector(prepared.plan)
        audit = self._judge(runs, full, before)
        if audit.misses:
            on_doubt(replace(audit, verdict="failed", problem="the second run was interrupted"))
            ran = self.run_selected(prepared)
            runs = selector(replace(ran.plan, collect=(*ran.plan.collect, *_unread(ran))))
            audit = self._judge(runs, full, before)
        if audit.misses or (self.doubt_caught and audit.new_failures):
            self.say("running every test again, to tell failures from flakes")
            again = outcomes_of(self.run_all())
            audit = self._judge(runs, full, before, again)
            if audit.misses and not any(miss.test in again for miss in audit.misses):
                audit = replace(audit, verdict="failed", problem="the second run ended early")
        if audit.verdict == "failed" and audit.new_failures and not (audit.misses or full.problem):
            audit = replace(audit, verdict="caught")
        return replace(audit, causes=causes_of(prepared.plan))

    def _judge(
        self,
        runs: Callable[[str], bool],
        full: SuiteRun,
        before: Outcomes,
        again: Outcomes | None = None,
    ) -> Audit:
        return judge(
            runs,
            before,
            outcomes_of(full),
            seconds={case.id: case.seconds for case in full.results if case.basis == "ran"},
            again=again,
            every_change=self.every_change,
            problem=shortfall(full),
        )


def _unread(run: SuiteRun) -> list[str]:
    return [error.location.rpartition(":")[0] for error in run.collection_errors]


def shortfall(run: SuiteRun) -> str:
    """Why a full run is not the whole suite, if it is not."""
    if unfinished := sum(case.basis == "unfinished" for case in run.results):
        return run.problem or f"pytest did not reach {counted(unfinished, 'test')}"
    if narrowed := sum(case.basis == "narrowed" for case in run.results):
        advice = "put arguments that define the suite in `args` under [checks.pytest]"
        return run.problem or f"{run.narrowed} left out {counted(narrowed, 'test')}; {advice}"
    stopped = run.exit_code not in (0, 1, 5)
    return run.problem or (f"pytest stopped with exit code {run.exit_code}" if stopped else "")
