"""The coverage check: the recorded lines of run and carried tests, under coverage.py's rules.

coverage.py's analysis of a file depends only on its content and the settings, so it is cached,
and for files that changed it is made in another process while the tests run.
"""

import marshal
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from suffice.checks.decision import judge_coverage
from suffice.checks.policy import COVERAGE_SETTINGS, DEFAULT_THRESHOLD
from suffice.checks.roster import find_test_files
from suffice.checks.tools import Bench, Found, attempt
from suffice.model.evidence import ChangedLine, Coverage, FileCoverage, Finding, Tally
from suffice.model.plan import Plan
from suffice.model.suite import CaseResult, Executed
from suffice.packet import digest
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot, content_id
from suffice.system.memo import recall, remember

DATA_FILE = "coverage"
_SHOWN_LINES, _SHOWN_TESTS = 500, 5
Arcs = Mapping[str, Collection[tuple[int, int]]]


class _Facts(Struct, frozen=True):
    expected: bool | None  # counted even if it never ran; None where the settings leave it out
    statements: frozenset[int] = frozenset()
    firsts: dict[int, int] = {}  # a later line of a statement: its first
    exits: dict[int, int] = {}  # a branching line: its number of exits
    untaken: dict[int, list[int]] = {}
    error: str = ""


class _Analysis(Struct):
    files: dict[str, _Facts] = {}
    fail_under: float = 0.0
    version: str = ""


class Meter:
    def __init__(self, bench: Bench, snapshot: Snapshot) -> None:
        self.check, self.bench, self.snapshot = bench.project.config.coverage, bench, snapshot
        self.cache = bench.project.state() / "cache" / "statements"
        self.library = str(getattr(find_spec("coverage"), "origin", ""))

    @cached_property
    def analysis(self) -> _Analysis:
        return recall(self.cache, self.key, _Analysis) or _Analysis()

    def warm(self, plan: Plan) -> None:
        """Do ahead what needs no results. Branches are analysed with the arcs that ran."""
        with suppress(UsageError):  # `measure` meets it again, and reports it
            if not self.check.branch:
                self._analyse(self._sources(target.id for target in plan.targets), None)
        if plan.everything or plan.counts.selected:
            import_module("coverage")

    def measure(
        self,
        executed: Executed,
        test_ids: Iterable[str],
        changed: Mapping[str, Collection[int]] | None,
        exact: bool,
    ) -> Coverage:
        arcs = executed.arcs() if self.check.branch else None
        known = self._analyse(self._sources(test_ids), arcs)
        lines = {p: executed.lines_of(p) for p, one in known.items() if one.expected is not None}
        facts = {path: known[path] for path in lines if known[path].expected or lines[path]}
        if broken := next((one.error for one in facts.values() if one.error), None):
            raise UsageError(broken)
        ran = {path: _statements(one, lines[path]) for path, one in facts.items()}
        new = {p: _statements(facts[p], some) for p, some in (changed or {}).items() if p in facts}
        self._write_data({path: lines[path] for path in facts}, arcs)
        threshold = self.check.threshold
        return Coverage(
            (self.analysis.fail_under or DEFAULT_THRESHOLD) if threshold is None else threshold,
            self.check.changed_threshold,
            exact,
            _tally(facts, {path: one.statements for path, one in facts.items()}, ran),
            None if changed is None else _tally(facts, new, ran),
            tuple(
                _file(path, facts[path], ran[path], new.get(path, frozenset())) for path in facts
            ),
            tuple(self._sample(new, ran, executed)),
        )

    def _sources(self, test_ids: Iterable[str]) -> list[str]:
        prefix, files = self.bench.project.prefix, self.snapshot.files
        paths = [p for p in files if p.endswith(".py") and p.startswith(prefix)]
        tests = find_test_files(paths, test_ids, prefix)
        return sorted(p for p in paths if p not in tests and not files[p].endswith("+link"))

    def _analyse(self, paths: list[str], arcs: Arcs | None) -> dict[str, _Facts]:
        cut, keys, wanted = len(self.bench.project.prefix), {}, {}
        for path in paths:
            taken = None if arcs is None else sorted(arcs.get(path, ()))
            keys[path] = key = _key([path, self.snapshot.files[path], taken])
            if key not in self.analysis.files:
                wanted[key] = (path[cut:], taken)
        if wanted:
            sources = [
                a.removeprefix("--cov=") for a in self.check.args if re.match("--cov=|[^-]", a)
            ]
            question = {"coverage": self.library, "sources": sources, "files": wanted}
            fresh = self.bench.ask("statements", question, _Analysis, self.check)
            fresh.files = {k: fresh.files.get(k) or self.analysis.files[k] for k in keys.values()}
            self.analysis = fresh
            if not _moved(self.snapshot, [p for p in paths if keys[p] in wanted]):
                remember(self.cache, self.key, fresh)
        return {path: self.analysis.files[key] for path, key in keys.items()}

    @cached_property
    def key(self) -> str:
        """What an analysis depends on besides the file. A fresh install, as in CI, keeps it."""
        root, parts = self.bench.project.root, list[object](self.check.args)
        for name in (*COVERAGE_SETTINGS, os.environ.get("COVERAGE_RCFILE", "")):
            with suppress(OSError):
                text = (root / name).read_bytes().decode("latin-1")
                parts += [text, *map(os.environ.get, re.findall(r"\$\{?(\w+)", text))]
        script = Path(__file__).with_name("scripts") / "statements.py"
        parts += map(
            content_id, (script.resolve(), Path(self.library).resolve().parent / "version.py")
        )
        packages = sorted(path for path in self.snapshot.files if path.endswith("/__init__.py"))
        return _key([parts, self.bench.python.version, packages, (root / "src").is_dir()])

    def _sample(
        self, new: dict[str, frozenset[int]], ran: dict[str, frozenset[int]], executed: Executed
    ) -> Iterator[ChangedLine]:
        """The changed statements; of too many, first those that no test ran."""
        ranked = sorted((line in ran[path], path, line) for path in new for line in new[path])
        shown = sorted((path, line, run) for run, path, line in islice(ranked, _SHOWN_LINES))
        texts = {
            p: d.splitlines() for p, d in self.snapshot.read({row[0] for row in shown}).items()
        }
        for path, line, run in shown:
            text = b"".join(texts.get(path, [])[line - 1 : line]).decode("utf-8-sig", "replace")
            tests = sorted(executed.tests_at(path, line)) if run else []
            yield ChangedLine(path, line, text, run, len(tests), tuple(tests[:_SHOWN_TESTS]))

    def _write_data(self, lines: dict[str, set[int]], arcs: Arcs | None) -> None:
        """A data file for coverage.py's reports, unless the one there is the same."""
        top, target = self.bench.project.top, self.bench.project.state() / DATA_FILE
        rows = {
            str(top / path): sorted(lines[path] if arcs is None else arcs.get(path, ()))
            for path in lines
        }
        key, stamp = _key(rows), self.cache.with_name("coverage-data")
        if target.exists() and recall(stamp, key, int) == target.stat().st_mtime_ns:
            return
        from coverage import CoverageData

        draft = target.with_name(f".{DATA_FILE}.{os.urandom(6).hex()}.tmp")
        data = CoverageData(draft)
        try:
            (data.add_lines if arcs is None else data.add_arcs)(rows)  # type: ignore[arg-type]
            data.touch_files(list(rows))
            data.close()
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
        remember(stamp, key, target.stat().st_mtime_ns)


def measure(
    meter: Meter,
    executed: Executed | None,
    results: Collection[CaseResult],
    changed: Mapping[str, Collection[int]] | None,
) -> tuple[Found, Coverage | None]:
    coverage = None

    def check() -> Found:
        nonlocal coverage
        if executed is None:
            return Found("SKIPPED", "no recording of the tests to measure")
        exact = all(result.outcome != "unknown" for result in results)
        coverage = meter.measure(executed, (result.id for result in results), changed, exact)
        findings = tuple(
            Finding("no test ran this changed line", file.path, line)
            for file in coverage.files
            for line in file.missing_changed
        )
        versions = {"coverage": meter.analysis.version}
        return Found(*judge_coverage(coverage), findings, versions=versions)

    return attempt(check), coverage


def _moved(snapshot: Snapshot, paths: list[str]) -> bool:
    """Whether a file was edited since the snapshot, so that its analysis has the wrong key."""
    now = Snapshot(snapshot.top).files
    return any(now.get(path) != snapshot.files[path] for path in paths)


def _key(value: Any) -> str:
    return digest(marshal.dumps(value, 2))


def _statements(facts: _Facts, lines: Collection[int]) -> frozenset[int]:
    """The statements that have one of the lines."""
    if isinstance(lines, range):
        return facts.statements
    return facts.statements.intersection(map(facts.firsts.get, lines, lines))


def _tally(
    facts: dict[str, _Facts], scope: dict[str, frozenset[int]], ran: dict[str, frozenset[int]]
) -> Tally:
    forks = [(facts[p], n) for p, lines in scope.items() for n in facts[p].exits if n in lines]
    branches = sum(one.exits[line] for one, line in forks)
    return Tally(
        sum(map(len, scope.values())),
        sum(len(lines & ran[path]) for path, lines in scope.items()),
        branches,
        branches - sum(len(one.untaken.get(line, ())) for one, line in forks),
    )


def _file(path: str, facts: _Facts, ran: frozenset[int], new: frozenset[int]) -> FileCoverage:
    missing, untaken = facts.statements - ran, facts.untaken.items()
    arcs = tuple(sorted((start, end) for start, ends in untaken for end in ends))
    return FileCoverage(
        path, len(facts.statements), tuple(sorted(missing)), tuple(sorted(missing & new)), arcs
    )
