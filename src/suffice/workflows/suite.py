"""Running the suite as planned, in as many waves as it takes, and advancing the recording."""

import os
import re
import time
from collections.abc import Collection
from pathlib import Path
from threading import Event, Thread
from typing import TextIO

from msgspec.structs import replace

from suffice.model.plan import Reason, Target, count
from suffice.model.suite import Basis, CaseResult, SuiteRun
from suffice.recording.advance import absorb, invalidate
from suffice.recording.executed import RecordedLines
from suffice.recording.ingest import Parsed
from suffice.recording.launch import Orders, drop_old_bytecode, launch
from suffice.recording.model import Recording
from suffice.recording.parts import Parts, Session
from suffice.recording.store import Damaged
from suffice.selection.recorded.choice import (
    FAILED,
    Choice,
    bits_of,
    reached,
    reason_of,
    shards_of,
    with_predecessors,
)
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.program import Program
from suffice.selection.recorded.reach import Ground
from suffice.selection.recorded.waves import surprises, units_of
from suffice.system.errors import UsageError
from suffice.system.git import find_commit
from suffice.workflows.compare import settings_of
from suffice.workflows.observe import Foreign, Void, observe, read_ahead
from suffice.workflows.prepare import Prepared

MAX_WAVES = 4
_NEW = Reason("no-record", ("it has no record, or its fixtures or marks are others",))
_RETRY = Reason("retry", ("it failed, and gets another try",))
_MISSING_IMPORT = re.compile(
    r"AttributeError: module '[\w.]+' has no attribute|ModuleNotFoundError"
)


def execute(prepared: Prepared, *, echo: TextIO | None, export: Path | None = None) -> SuiteRun:
    setting = prepared.setting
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
        self.prepared, self.setting, self.plan, self.echo = (
            prepared,
            prepared.setting,
            prepared.plan,
            echo,
        )
        self.request, self.narrowed = self.setting.request, bool(self.setting.arguments.narrowing)
        self.started, self.commit = time.monotonic(), find_commit(self.setting.project.top, "HEAD")
        self.files, assessed = self.setting.snapshot.files, prepared.assessed
        self.recording: Recording | None = None  # at the head, as far as it is known to hold
        if assessed and not assessed.impact.everything and (self.narrowed or not self.request.full):
            self.recording = invalidate(
                assessed.recording, assessed.impact.units, assessed.changes.edits
            )
            self.recording = _mark_stale(self.recording, files=assessed.impact.collect)
            self.files = assessed.changes.files
        self.salt = self.recording.head.salt if self.recording else os.urandom(16).hex()
        self.reasons = {
            t.id: self.plan.reasons[t.reason] for t in self.plan.targets if t.reason is not None
        }
        self.results: dict[str, CaseResult] = {}
        self.parsed: dict[str, Parsed] = {}
        self.paths: dict[str, str] = {}
        self.errors: dict[str, CaseResult] = {}
        self.logs, self.warnings = list[str](), list[str]()
        self.code: int | None = None
        self.problem: str | None = None
        self.listed = True  # every test of the suite is in the recording or the results
        self.sound = True  # the recording has all that ran
        self.versions = self.recording.head.layout.versions if self.recording else {}

    def run(self) -> None:
        orders = self._first_orders()
        if orders is None:
            return
        self._check_pytest()
        drop_old_bytecode(
            self.setting.project.top, self.plan.changed if self.recording else self.files
        )
        for number in range(1, MAX_WAVES + 2):
            following = self._wave(orders) if orders else None
            if not following:
                break
            orders = (
                self._orders(following.reasons, following.collect)
                if number < MAX_WAVES and self.recording
                else Orders(str(self.setting.project.top))
            )
            self._say(
                f"suffice: one more wave, since {'; '.join(next(iter(following.reasons.values()), _NEW).steps)}"
            )
        for _ in range(self.request.retries):
            self._retry()

    def _say(self, text: str) -> None:
        if self.echo:
            print(ascii(text)[1:-1] if not text.isprintable() else text, file=self.echo, flush=True)

    def _check_pytest(self) -> None:
        setting = self.setting
        if not setting.project.config.pytest.command and not any(
            os.path.isdir(os.path.join(entry, "_pytest")) for entry in setting.python.path
        ):
            raise UsageError(
                f"pytest is not installed for {setting.interpreter.name}",
                "Install pytest there, activate the project's environment, or set `command` under [checks.pytest].",
            )

    def _first_orders(self) -> Orders | None:
        """None where pytest need not start."""
        plan, top = self.plan, str(self.setting.project.top)
        index, shards = self.request.shard or (1, 1)
        placed = shards_of(plan.targets, shards) if shards > 1 and plan.mode != "static" else {}
        leave = [target.id for target in plan.targets if target.action == "leave"]
        if plan.everything or (plan.mode != "static" and not self.recording):
            return Orders(top, shard=(index, shards, placed))
        if plan.mode == "static" or not self.recording:
            needed = {target.path for target in plan.targets if target.action == "run"}.union(
                plan.collect
            )
            ignore = {target.path for target in plan.targets} - needed
            idle = not (needed or plan.incomplete or self.narrowed) and plan.targets
            return None if idle else Orders(top, {}, leave, sorted(ignore), (index, shards, {}))
        mine = {id: why for id, why in self.reasons.items() if placed.get(id, index) == index}
        choice = Choice(mine, {"" if path == "." else path for path in plan.collect})
        if placed:
            choice = with_predecessors(Impact(Ground(Program(self.recording))), choice)
            placed |= dict.fromkeys(choice.reasons, index)
        if not (choice.reasons or choice.collect or self.narrowed) and self.recording.head.complete:
            return None
        orders = self._orders(choice.reasons, choice.collect, self.reasons)
        return replace(orders, leave=leave, shard=(index, shards, placed))

    def _orders(self, run: Collection[str], collect: set[str], due: Collection[str] = ()) -> Orders:
        """Run those tests and any unknown ones, and import no other file that can be left."""
        assert self.recording
        tests = [unit for unit in self.recording.units if unit.kind == "test"]
        needed = collect | {unit.path for unit in tests if unit.id in run}
        known = self.recording.head.complete and not self.narrowed
        ignore = self.recording.test_files - needed if known else set()
        carry = {
            u.id: u.shape
            for u in tests
            if u.id not in run and u.id not in due and u.path not in ignore
        }
        leave = [
            id
            for id, result in self.results.items()
            if result.basis in ("static", "shard") and id not in run
        ]
        return Orders(str(self.setting.project.top), carry, leave, sorted(ignore))

    def _launch(self, orders: Orders) -> tuple[int | None, Parts]:
        setting, stop = self.setting, Event()
        colour = ["--color=yes"] if self.echo and self.echo.isatty() else []
        command = [*setting.interpreter.pytest, "-p", "suffice_probe.plugin", *colour]
        command += [*setting.project.config.pytest.args, *self.request.pytest_args]
        likely = (
            [*self.plan.changed, *self.recording.head.modules] if self.recording else self.files
        )
        skipped = {*orders.ignore, *self.parsed}
        paths = [
            p
            for p in likely
            if p.endswith(".py") and p in setting.snapshot.files and p not in skipped
        ]
        paths.sort(key=lambda path: not path.startswith(setting.project.prefix))
        reader = Thread(target=read_ahead, args=(setting, paths, self.parsed, stop), daemon=True)
        reader.start()
        try:
            finished, parts = launch(
                setting.project, command, orders, self.request.branches, self.echo
            )
        finally:
            stop.set()
            reader.join()
        self.logs.append(finished.output)
        session = parts.session
        if finished.problem:
            self.problem = f"pytest {finished.problem}"
        elif not session or not (session.collected or session.errors):
            self.problem = f"pytest left with exit code {finished.code} before it had finished"
        return finished.code, parts

    def _wave(self, orders: Orders) -> Choice | None:
        """Run pytest once, and return what must run next."""
        code, parts = self._launch(orders)
        session = parts.session
        self.code = code if self.code in (None, 0, 1) else self.code
        if session:
            self._note_results(session, orders)
        before = (
            self.recording
            if orders.carry or orders.ignore or orders.leave or self.narrowed or orders.shard[1] > 1
            else None
        )
        try:
            if self.problem or not session:
                raise Void("pytest did not finish")
            fresh, broken = observe(self.setting, session, parts, self.parsed, self.salt)
            self._advance(before, fresh, session, orders)
            return (
                self._following(before, fresh, broken, session)
                if before and self.plan.mode == "recorded"
                else None
            )
        except (Void, Damaged) as error:
            self.sound = False
            self.warnings.append(f"the recording of this run is void: {error}")
            if isinstance(error, Foreign):
                self.problem = str(error)
            unchecked = (
                (orders.carry or orders.ignore)
                and self.plan.mode == "recorded"
                and not self.problem
            )
            if unchecked and not self._failures() and not self.errors:
                self.recording = None  # what the new code did is unknown, so nothing can be carried
                return Choice({"": Reason("void", (str(error),))}, set())
            return None

    def _failures(self) -> list[str]:
        return [id for id, result in self.results.items() if result.outcome in FAILED]

    def _note_results(self, session: Session, orders: Orders) -> None:
        self.versions = session.versions or self.versions
        self.errors |= {
            id: CaseResult(id, "error", "ran", 0.0, text, f"{path}:1")
            for id, text, path in session.errors
        }
        failed = any(result.outcome in FAILED for result in session.results.values())
        cut: Basis = "narrowed" if failed and self.setting.arguments.stopping else "unfinished"
        for id, item in session.items.items():
            self.paths[id], result = item.path, session.results.get(id)
            if result and (result.done or result.outcome in FAILED):
                retried = result.retried and result.outcome == "passed"
                self.results[id] = CaseResult(
                    id,
                    result.outcome,
                    "ran",
                    round(result.seconds, 4),
                    result.message,
                    result.location,
                    retried,
                )
                self.reasons.setdefault(id, _NEW)
            elif item.fate == "run" and id not in self.results:
                self.results[id] = CaseResult(id, "unknown", cut)
            elif item.fate in ("static", "shard"):
                self.results.setdefault(
                    id, CaseResult(id, "unknown", "static" if item.fate == "static" else "shard")
                )
            elif item.fate == "deselected" and self.narrowed:
                self.results.setdefault(id, CaseResult(id, "unknown", "narrowed"))

    def _advance(
        self, before: Recording | None, fresh: Recording, session: Session, orders: Orders
    ) -> None:
        whole = not (self.narrowed or session.errors)
        fates = {id: item.fate for id, item in session.items.items() if item.fate != "deselected"}
        self.files = self.files | fresh.head.files
        if before:
            ignored = set(orders.ignore)
            dropped = [
                index
                for index, unit in enumerate(before.units)
                if whole
                and unit.path not in ignored
                and (
                    (unit.kind == "test" and unit.id not in fates)
                    or (unit.kind == "collect" and unit.path)
                )
            ]
            unrun = [
                id
                for id, fate in fates.items()
                if fate != "carried" and ("test", id, 0) not in fresh.index
            ]
            fresh = absorb(before, fresh, dropped)
            fresh = _mark_stale(fresh, tests=unrun if self.plan.mode != "static" else ())
        self.listed = whole and (not orders.ignore or bool(before and before.head.complete))
        fresh.head.complete = self.listed and all(("test", id, 0) in fresh.index for id in fates)
        self.recording, self.sound = fresh, True

    def _following(
        self, before: Recording, fresh: Recording, broken: set[str], session: Session
    ) -> Choice | None:
        after = self.recording
        assert after
        reloaded = self.prepared.assessed.impact.reloaded if self.prepared.assessed else {}
        impact = surprises(before, fresh, after, broken & reloaded.keys())
        ran = {id: self.reasons[id] for id, result in session.results.items() if id in self.reasons}
        if impact.everything:
            self.recording = None
            return Choice({"": reason_of(impact.everything)}, set())
        unrun = impact.units & ~units_of(fresh, after)
        readers, collect = reached(impact, unrun), impact.collect - {"", *session.files}
        self.recording = _mark_stale(invalidate(after, unrun, {}), files=collect)
        failed = [id for id in ran if self.results[id].outcome in FAILED]
        if failed and self.setting.arguments.stopping:
            return None
        choice = with_predecessors(impact, Choice(ran | readers, collect), failed)
        if any(_MISSING_IMPORT.search(self.results[id].message) for id in failed):
            choice.collect.update(after.test_files)  # another file's import may have provided it
        more = {id: why for id, why in choice.reasons.items() if id not in ran}
        files = choice.collect - {"", *session.files}
        if self.narrowed:
            more, files = (
                {
                    id: why
                    for id, why in more.items()
                    if session.items.get(id) and session.items[id].fate == "carried"
                },
                set(),
            )
        if session.errors:
            return Choice({}, files) if files and len(self.logs) == 1 else None
        if not more and not files:
            return None
        self.reasons = more | self.reasons
        return Choice(more | ran, choice.collect)

    def _retry(self) -> None:
        failed = self._failures()
        if failed and self.recording and self.sound and not (self.problem or self.errors):
            choice = with_predecessors(
                Impact(Ground(Program(self.recording))),
                Choice(dict.fromkeys(failed, _RETRY), set()),
            )
            self._wave(self._orders(choice.reasons, choice.collect))
            passed = [id for id in failed if self.results[id].outcome not in FAILED]
            self.results |= {id: replace(self.results[id], retried=True) for id in passed}

    def save(self, export: Path | None) -> None:
        setting, recording = self.setting, self.recording
        if not recording or (
            self.code is None
            and not self.problem
            and self.plan.base == self.plan.head
            and not self.request.shard
        ):
            return
        doubtful = [
            id
            for id, result in self.results.items()
            if result.retried or (result.basis == "ran" and not self.sound)
        ]
        saved = _mark_stale(recording, tests=doubtful)
        head = saved.head
        head.snapshot, head.packages = setting.snapshot.id, self.prepared.packages()
        head.ignored = tuple(
            p for p in head.modules if p in self.files and p not in setting.snapshot.files
        )
        head.files = setting.snapshot.files | {path: self.files[path] for path in head.ignored}
        head.modules = {path: module for path, module in head.modules.items() if path in head.files}
        head.settings = settings_of(setting.snapshot, list(head.files))
        try:
            setting.store.save(saved, setting.environment, self.commit)
            if export and self.sound:
                from suffice.workflows.shards import write_part

                ran = [id for id, result in self.results.items() if result.basis == "ran"]
                write_part(
                    export,
                    saved,
                    setting.environment,
                    ran,
                    list(self.results) if self.listed else None,
                )
        except Damaged as error:
            self.warnings.append(f"the recording was not saved, since {error}")

    def _all_results(self) -> dict[str, CaseResult]:
        """Those of this run, over what the plan and the recording say of the tests that it left."""
        found: dict[str, CaseResult] = {}
        static = self.plan.mode == "static"
        for unit in self.recording.units if self.recording and not static else ():
            if unit.kind != "test" or unit.id in self.results:
                continue
            if self.narrowed and unit.id not in self.paths:
                found[unit.id] = CaseResult(unit.id, "unknown", "narrowed")
            elif unit.stale or unit.id in self.reasons:
                found[unit.id] = CaseResult(
                    unit.id,
                    "unknown",
                    "shard" if self.request.shard and not self.problem else "unfinished",
                )
            else:
                found[unit.id] = CaseResult(unit.id, unit.outcome, "carried", unit.seconds)
            self.paths.setdefault(unit.id, unit.path)
        functions = {id.partition("[")[0] for id in self.results}
        for target in self.plan.targets:
            if target.action == "leave" and target.id not in functions:
                found[target.id] = CaseResult(target.id, "unknown", "static")
                self.paths.setdefault(target.id, target.path)
        return found | self.results

    def result(self) -> SuiteRun:
        results, numbers = self._all_results(), dict[Reason, int]()
        everything = Reason("everything", (self.plan.everything or "a later wave ran everything",))
        targets = []
        for id, result in results.items():
            left = result.basis in ("carried", "static", "narrowed")
            function = id.partition("[")[0]
            reason = (
                None
                if left
                else self.reasons.get(function if self.plan.mode == "static" else id, _NEW)
            )
            reason = everything if reason is _NEW and self.plan.everything else reason
            number = numbers.setdefault(reason, len(numbers)) if reason else None
            action = "carry" if result.basis == "carried" else "leave" if left else "run"
            targets.append(Target(id, self.paths[id], action, number, result.seconds))
        plan = replace(
            self.plan, targets=tuple(targets), reasons=tuple(numbers), counts=count(tuple(targets))
        )
        arguments, old = self.setting.arguments, self.prepared.assessed
        stopped = arguments.stopping if any(r.basis == "narrowed" for r in results.values()) else ()
        return SuiteRun(
            plan=plan,
            results=tuple(results.values()),
            collection_errors=tuple(self.errors.values()),
            started=bool(self.logs),
            exit_code=0
            if self.code == 5 and results
            else self.code or (1 if self._failures() else self.code),
            problem=self.problem,
            narrowed=" ".join(arguments.narrowing + stopped) or None,
            previous={u.id: u.outcome for u in old.recording.units if u.kind == "test"}
            if old
            else {},
            warnings=tuple(self.warnings),
            seconds=time.monotonic() - self.started,
            log="".join(self.logs),
            versions=self.versions,
            executed=RecordedLines(self.recording)
            if self.recording and self.sound and self.recording.head.exact
            else None,
        )


def _mark_stale(
    recording: Recording, tests: Collection[str] = (), files: Collection[str] = ()
) -> Recording:
    units = bits_of(recording, tests)
    for path in files:
        if (index := recording.index.get(("collect", path, 0))) is not None:
            units |= 1 << index
    return invalidate(recording, units, {})
