"""Which files are tests, and which tests a change removed or newly skips.

Each run advances the recording, so a second run would no longer see what the first one listed.
The earliest outcomes seen for a base are therefore kept. Unless they were recorded at the base
itself, the text of the changed test files is consulted too.
"""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from suffice.model.suite import Outcome, SuiteRun
from suffice.system.git import Snapshot
from suffice.system.memo import recall, remember_among

_TEST_NAME = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests|conftest)\.py$")
_TEST_ID = re.compile(r"([^:]*)::(?:\w+::)*test\w*(?:\[|$)")  # a doctest's name has dots
_DEFINITION = re.compile(rb"^[ \t]*(?:async +)?def +(test\w*)", re.M)
_SKIP = re.compile(rb"skip|xfail", re.I)
_QUIET, _KEPT = ("skipped", "xfailed"), 8
Losses = tuple[set[str], set[str]]
"""The removed tests, and the newly skipped ones."""


class Roster(Struct, frozen=True):
    outcomes: dict[str, Outcome]
    at_base: bool


def find_test_files(paths: list[str], test_ids: Iterable[str], prefix: str) -> set[str]:
    """Files that are named as tests, hold tests, or lie in a folder of tests."""
    one_each = {test.partition("::")[0]: test for test in test_ids}.values()
    holders = {match[1] for test in one_each if (match := _TEST_ID.match(test))}
    cut = len(prefix)
    files = {p for p in paths if _TEST_NAME.search(p) or p in holders or p[cut:] in holders}
    homes = (re.match(r"(.*/)?(tests?|testing)/", path[cut:]) for path in files)
    folders = tuple({prefix + home[0] for home in homes if home})
    return files | {path for path in paths if path.startswith(folders)}


def load_roster(run: SuiteRun, base: Snapshot | None, file: Path) -> Roster:
    """The outcomes to compare with; `file` keeps them for this base and this kind of run."""
    previous = Roster(run.previous, base is not None and run.plan.base == base.id)
    if base is None:
        return previous
    kept = recall(file, file.name, Roster)
    if run.plan.head == base.id:  # no change is under review: this run is the roster
        now = Roster({result.id: result.outcome for result in run.results}, True)
        is_whole = not (run.problem or run.collection_errors or "unknown" in now.outcomes.values())
        if is_whole and now != kept:
            remember_among(file, now, _KEPT)
        return previous
    if kept is None:
        remember_among(file, previous, _KEPT)
    return kept or previous


def compare_outcomes(run: SuiteRun, roster: Roster) -> Losses:
    now, before = {result.id: result.outcome for result in run.results}, roster.outcomes
    unread = {error.id.partition("::")[0] for error in run.collection_errors}
    removed = {
        test
        for test in (() if run.problem else before.keys() - now.keys())
        if test.partition("::")[0] not in unread and now.get(test.partition("[")[0]) != "unknown"
    }
    quiet = (test for test, outcome in now.items() if outcome in _QUIET)
    return removed, {test for test in quiet if before.get(test, "skipped") not in _QUIET}


def add_from_text(
    losses: Losses, run: SuiteRun, base: Snapshot, head: Snapshot, paths: Iterable[str], prefix: str
) -> None:
    """Add test functions that lost their `def`, and skipped tests whose file gained a skip."""
    removed, skipped = losses
    paths = [path for path in paths if path.startswith(prefix) and _TEST_NAME.search(path)]
    old, new = base.read(paths), head.read(paths)
    listed = {re.sub(r"::.*::", "::", test.partition("[")[0]) for test in removed}
    marked = set()
    for path, was in old.items():
        now, file = new.get(path, b""), path.removeprefix(prefix)
        lost = Counter(_DEFINITION.findall(was)) - Counter(_DEFINITION.findall(now))
        removed |= {f"{file}::{name.decode()}" for name in lost} - listed
        if len(_SKIP.findall(now)) > len(_SKIP.findall(was)):
            marked.add(file)
    marked -= {test.partition("::")[0] for test in skipped}
    quiet = (result.id for result in run.results if result.outcome in _QUIET)
    skipped.update(test for test in quiet if test.partition("::")[0] in marked)
