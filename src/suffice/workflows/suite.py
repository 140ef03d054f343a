"""Running the suite as planned, in as many waves as it takes, and advancing the recording."""

import os
import re
import time
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import TextIO

from msgspec.structs import replace

from suffice.model.plan import Reason, function_of
from suffice.model.suite import SuiteRun
from suffice.recording.advance import absorb, invalidate
from suffice.recording.executed import RecordedLines
from suffice.recording.ingest import Parsed
from suffice.recording.launch import Orders, drop_old_bytecode, launch
from suffice.recording.model import Recording
from suffice.recording.parts import Parts, Session
from suffice.recording.store import Damaged
from suffice.render.escape import one_line
from suffice.selection.recorded.choice import (
    FAILED,
    Choice,
    bits_of,
    reached,
    reason_of,
    unprepared,
    with_predecessors,
)
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.program import Program
from suffice.selection.recorded.traits import ASKS_LOADED
from suffice.selection.recorded.waves import Surprises
from suffice.system.errors import UsageError
from suffice.system.git import find_commit
from suffice.workflows.compare import settings_of
from suffice.workflows.ledger import Ledger
from suffice.workflows.observe import Foreign, Void, observe, read_ahead
from suffice.workflows.orders import first_orders, orders_for
from suffice.workflows.prepare import Prepared

MAX_WAVES = 5  # the last runs everything
_MISSING_IMPORT = re.compile(
    r"AttributeError: module '[\w.]+' has no attribute|ModuleNotFoundError|partially initialized"
)


def execute(prepared: Prepared, *, echo: TextIO | None, export: Path | None = None) -> SuiteRun:
    setting = prepared.setting
    if setting.request.targets:
        from suffice.workflows.static import require_runner

        require_runner(prepared.plan, setting.request)
    if setting.request.runner == "asv":
        from suffice.workflows.asv import run_benchmarks

        return run_benchmarks(
            setting.project, setting.interpreter, prepared.plan, setting.request, echo
        )
    suite = _Suite(prepared, echo)
    suite.run()
    suite.save(export)
    return suite.result()


class _Suite:
    def __init__(self, prepared: Prepared, echo: TextIO | None) -> None:
        self.prepared, self.setting, self.echo = prepared, prepared.setting, echo
        self.plan, self.ledger = prepared.plan, Ledger(prepared.setting, prepared.plan)
        self.request, self.narrowed = self.setting.request, bool(self.setting.arguments.narrowing)
        self.started, self.files = time.monotonic(), self.setting.snapshot.files
        assessed = prepared.assessed
        self.recording: Recording | None = None  # at the head, as far as it is known to hold
        if assessed and not assessed.impact.everything and (self.narrowed or not self.request.full):
            recording = invalidate(
                assessed.recording, assessed.impact.units, assessed.changes.edits
            )
            self.recording = _mark_stale(recording, files=assessed.impact.collect)
            self.files = assessed.changes.files
        self.salt = self.recording.head.salt if self.recording else os.urandom(16).hex()
        self.versions = self.recording.head.layout.versions if self.recording else {}
        self.unproven = set(assessed.impact.reloaded if assessed else ())  # may not import now
        units = self.recording.units if self.recording else ()
        self.failing = {unit.id for unit in units if unit.outcome in FAILED}
        self.parsed: dict[str, Parsed] = {}
        self.logs, self.warnings = list[str](), list[str]()
        self.objection = 0  # an exit code of pytest's that no failure explains
        self.problem: str | None = None
        self.listed = True  # every test of the suite is in the recording or in the ledger
        self.sound = True  # the recording has all that ran

    def run(self) -> None:
        if (orders := first_orders(self.setting, self.plan, self.recording)) is None:
            return
        self._check_pytest()
        drop_old_bytecode(
            self.setting.project.top, self.plan.changed if self.recording else self.files
        )
        while following := self._wave(orders):
            tests = self.recording.of_kind("test").bit_count() if self.recording else 0
            is_most = len(self.logs) > 1 and len(following.reasons) > max(tests / 2, 50)
            if is_most or len(self.logs) + 1 >= MAX_WAVES:
                following = self._everything(Reason("later-wave", ("the waves do not settle",)))
            orders = self._announce(following)
        for _ in range(self.request.retries):
            self._retry()

    def _check_pytest(self) -> None:
        folders = (os.path.join(entry, "_pytest") for entry in self.setting.python.path)
        if not self.setting.project.config.pytest.command and not any(map(os.path.isdir, folders)):
            raise UsageError(
                f"pytest is not installed for {self.setting.interpreter.name}",
                "Install it, activate the project's environment, or set [checks.pytest] command.",
            )

    def _announce(self, choice: Choice) -> Orders:
        if self.echo:
            line = f"suffice: one more wave: {self.ledger.why_more(choice.reasons)}"
            print(one_line(line), file=self.echo, flush=True)
        self.ledger.reasons = choice.reasons | self.ledger.reasons
        if not self.recording:
            return Orders(str(self.setting.project.top))
        return orders_for(
            self.setting, self.recording, choice, self.ledger.with_basis("static", "shard")
        )

    def _everything(self, reason: Reason) -> Choice:
        self.recording, self.ledger.everything = None, reason
        return Choice({}, {""})

    def _launch(self, orders: Orders) -> Parts:
        setting = self.setting
        colour = ["--color=yes"] if self.echo and self.echo.isatty() else []
        command = [*setting.interpreter.pytest, "-p", "suffice_probe.plugin", *colour]
        command += [*setting.project.config.pytest.args, *self.request.pytest_args]
        ahead = partial(read_ahead, setting, self.recording, self.parsed)
        arcs = self.request.branches
        finished, parts = launch(setting.project, command, orders, arcs, self.echo, ahead)
        self.logs.append(finished.output)
        session = parts.session
        if finished.problem:
            self.problem = f"pytest {finished.problem}"
        elif not session or not (session.collected or session.errors):
            self.problem = f"pytest left with exit code {finished.code} before it had finished"
        explained = session and (
            session.errors or any(r.outcome in FAILED for r in session.results.values())
        )
        if not explained and finished.code != 5:
            self.objection = self.objection or finished.code or 0
        return parts

    def _wave(self, orders: Orders) -> Choice | None:
        """Run pytest once, and return what must run next."""
        parts = self._launch(orders)
        if session := parts.session:
            self.ledger.enter(session)
            self.versions = session.versions or self.versions
        is_whole = orders == Orders(orders.top) and not self.narrowed
        before = None if is_whole else self.recording
        try:
            if self.problem or not session:
                raise Void("pytest did not finish")
            fresh = observe(self.setting, session, parts, self.parsed, self.salt)
            after = self._advance(before, fresh, session, orders)
            found = before and Surprises(before, fresh, after, self.unproven)
            self.unproven -= fresh.head.modules.keys()
            following = self._following(found, session) if found else None
            return following if self.plan.mode == "recorded" else None
        except Exception as error:  # an error always widens
            return self._give_up(error, is_whole)

    def _give_up(self, error: Exception, is_whole: bool) -> Choice | None:
        """What the new code did is unknown, so no outcome can be carried past it."""
        cause = str(error) if isinstance(error, (Void, Damaged)) else repr(error)
        self.sound = False
        self.warnings.append(f"the recording of this run is void: {cause}")
        if isinstance(error, Foreign):
            self.problem = cause
        is_red = self.problem or self.ledger.failures() or self.ledger.errors
        if is_whole or is_red or self.plan.mode != "recorded" or not self.recording:
            return None
        return self._everything(Reason("void", (f"the recording is void: {cause}",)))

    def _advance(
        self, before: Recording | None, fresh: Recording, session: Session, orders: Orders
    ) -> Recording:
        whole = not (self.narrowed or session.errors)
        fates = {id: item.fate for id, item in session.items.items() if item.fate != "deselected"}
        after, self.files = fresh, self.files | fresh.head.files
        if before:
            ignored, partly = {"", *orders.ignore}, set(session.skipped.values())
            dropped = [
                index
                for index, unit in enumerate(before.units if whole else ())
                if unit.path not in ignored
                if (unit.kind == "collect" and unit.path not in partly)
                or (
                    unit.kind == "test"
                    and not (unit.id in fates or function_of(unit.id) in session.skipped)
                )
            ]
            due = (id for id, fate in fates.items() if fate in ("run", "shard"))
            unrun = [id for id in due if ("test", id, 0) not in fresh.index]
            after = _mark_stale(absorb(before, fresh, dropped, partly), tests=unrun)
        again = set(session.files).difference(session.skipped.values())
        unchosen = {path: ids for path, ids in after.head.unchosen.items() if path not in again}
        after.head.unchosen = (session.unchosen() if whole else {}) | unchosen
        self.listed = whole and (not orders.ignore or bool(before and before.head.complete))
        after.head.complete = self.listed and all(("test", id, 0) in after.index for id in fates)
        self.recording, self.sound = after, True
        return after

    def _following(self, found: Surprises, session: Session) -> Choice | None:
        impact, ledger = found.impact, self.ledger
        if not ledger.errors:
            found.unfilled()
        collected = {"", *session.files}.difference(session.skipped.values())
        if impact.everything:
            return self._everything(reason_of(impact.everything))
        unrun = impact.units & ~found.ran
        self.recording = _mark_stale(
            invalidate(impact.recording, unrun, {}), files=impact.collect - collected
        )
        ran = {id: ledger.reason(id) for id in session.results if id in session.items}
        failed = [id for id in ran if ledger.results[id].outcome in FAILED]
        # One that failed before, with all that it needs, makes the other failures moot.
        doubted = [] if self.failing.intersection(failed) else failed
        if failed and self.setting.arguments.stopping:
            return None
        reasons = reached(impact, unrun) | unprepared(impact, ran, doubted)
        files = impact.collect - collected
        reasons |= {id: ran[id] for id in found.writers}
        unimported = impact.recording.test_files.difference(session.files)
        asking = impact.recording.readers(ASKS_LOADED)
        lacking = [id for id in doubted if asking & bits_of(impact.recording, [id])]
        lacking += [id for id in failed if _MISSING_IMPORT.search(ledger.results[id].message)]
        if unimported and lacking:
            reasons |= {id: ran[id] for id in lacking}
            files |= unimported  # they may provide it
        if self.narrowed:
            wanted = {id for id, item in session.items.items() if item.fate != "deselected"}
            reasons, files = {id: reasons[id] for id in reasons.keys() & wanted}, set()
        if session.errors:  # no test has run, and none will until all files import
            if any(_MISSING_IMPORT.search(text) for _, text, _ in session.errors):
                files |= unimported  # a file may import only after one of them
            return (
                Choice(ledger.reasons | reasons, files) if files and len(self.logs) == 1 else None
            )
        is_new = files or reasons.keys() - ran.keys()
        if is_new and len(self.logs) > 1:  # tests may be unsettling each other: run them together
            reasons |= {id: ledger.reason(id) for id in ledger.with_basis("ran")}
        return with_predecessors(impact, Choice(reasons, files)) if is_new else None

    def _retry(self) -> None:
        failed, ledger = self.ledger.failures(), self.ledger
        if failed and self.recording and self.sound and not (self.problem or ledger.errors):
            choice = Choice(
                dict.fromkeys(failed, Reason("retry", ("a test failed, and gets another try",))),
                set(),
            )
            following: Choice | None = with_predecessors(
                Impact(Ground(Program(self.recording))), choice
            )
            while following and len(self.logs) < MAX_WAVES + self.request.retries:
                following = self._wave(self._announce(following))
            for id in set(failed).difference(ledger.failures()):
                ledger.results[id] = replace(ledger.results[id], retried=True)

    def save(self, export: Path | None) -> None:
        """After a run that is void, the recording stays as it was but for the tests in doubt."""
        setting, ledger = self.setting, self.ledger
        is_same = self.plan.base == self.plan.head
        if (
            not self.recording
            or not (self.sound or is_same)
            or (is_same and not (self.logs or export))
        ):
            return
        doubtful = [id for id, result in ledger.results.items() if result.retried or not self.sound]
        if self.objection:  # a plugin has failed the suite as a whole
            doubtful = [unit.id for unit in self.recording.units if unit.kind == "test"]
        saved, snapshot = _mark_stale(self.recording, tests=doubtful), setting.snapshot
        head = saved.head
        head.snapshot, head.packages = snapshot.id, self.prepared.packages()
        head.ignored = tuple(p for p in head.modules if p in self.files and p not in snapshot.files)
        head.files = snapshot.files | {path: self.files[path] for path in head.ignored}
        head.modules = {path: module for path, module in head.modules.items() if path in head.files}
        head.settings = settings_of(snapshot, list(head.files))
        try:
            setting.store.save(saved, setting.environment, find_commit(snapshot.top, "HEAD"))
            if export and self.sound:
                from suffice.workflows.shards import write_part

                suite = list(ledger.results) if self.listed else None
                write_part(export, saved, setting.environment, ledger.with_basis("ran"), suite)
        except Damaged as error:
            self.warnings.append(f"the recording was not saved, since {error}")

    def result(self) -> SuiteRun:
        ledger, recording, old = self.ledger, self.recording, self.prepared.assessed
        plan, results = ledger.close(recording, finished=not self.problem)
        arguments = self.setting.arguments
        stopped = arguments.stopping if ledger.failures() and ledger.with_basis("narrowed") else ()
        code = 2 if ledger.errors else 1 if ledger.failures() else self.objection
        return SuiteRun(
            plan=plan,
            results=results,
            collection_errors=tuple(ledger.errors.values()),
            started=bool(self.logs),
            exit_code=(code or (0 if results else 5)) if self.logs else None,
            problem=self.problem,
            narrowed=" ".join(arguments.narrowing + stopped) or None,
            previous={u.id: u.outcome for u in old.recording.units if u.kind == "test"}
            if old
            else {},
            warnings=tuple(self.warnings),
            seconds=time.monotonic() - self.started,
            log="".join(self.logs),
            versions=self.versions,
            executed=RecordedLines(recording)
            if recording and self.sound and recording.head.exact
            else None,
        )


def _mark_stale(
    recording: Recording, tests: Collection[str] = (), files: Collection[str] = ()
) -> Recording:
    units = bits_of(recording, tests) if tests else 0
    for path in files:
        if (index := recording.index.get(("collect", path, 0))) is not None:
            units |= 1 << index
    return invalidate(recording, units, {})
