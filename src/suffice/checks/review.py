"""What a reviewer must know besides the checks' outcomes: how this run relates to its base."""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from suffice.checks import policy, roster
from suffice.checks.change import changed_lines, differing, find_base
from suffice.checks.tools import Bench
from suffice.model.evidence import Change
from suffice.model.suite import Request, SuiteRun
from suffice.packet import digest
from suffice.system.config import parse_config
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot, find_commit
from suffice.system.project import MARKERS
from suffice.system.words import some

_SOURCE = (".py", ".pyi", ".pyx", ".pxd", "ruff.toml", ".coveragerc", *MARKERS)


class _Comparison(Struct, frozen=True):
    change: Change
    lines: Mapping[str, Collection[int]] | None
    committed: Collection[str]
    warnings: list[str]


class Review:
    def __init__(self, bench: Bench, head: Snapshot, request: Request, config: Path | None) -> None:
        self.bench, self.project, self.head, self.request = bench, bench.project, head, request
        top, own = head.top, self.project.config
        self.checks = policy.enabled_checks(own, head, bench)
        self.policy = policy.describe(own, self.checks)
        self.commit = find_commit(top, "HEAD")
        named = own.repository.base_revision if request.base is None else request.base
        self.base = self._at(find_base(top, named))
        self._comparing = ThreadPoolExecutor(1).submit(self._compare, config)  # while tests run

    def _compare(self, config: Path | None) -> _Comparison:
        base, head = self.base, self.head
        commit = base if base and base.commit == self.commit else self._at(self.commit)
        uncommitted = differing(commit, head)
        changed = differing(base, head) if base and base is not commit else uncommitted
        weakened = tuple(dict.fromkeys(self._weakenings(config)))
        return _Comparison(
            Change(head.id, len(changed), changed, uncommitted, weakened),
            None if commit and not base else changed_lines(base, head, changed),
            commit.files if commit else (),
            list(self._remarks(config)),
        )

    @property
    def change(self) -> Change:
        return self._comparing.result().change

    @property
    def warnings(self) -> list[str]:
        return self._comparing.result().warnings

    def _at(self, commit: str | None) -> Snapshot | None:
        return Snapshot(self.head.top, commit) if commit else None

    def _remarks(self, config: Path | None) -> Iterator[str]:
        own, prefix = self.project.config, self.project.prefix
        if self.commit and not self.base:
            yield "no merge base with a default branch is here; fetch it, or pass --base"
        if not {"ruff"} & {*own.checks, *self.checks} and policy.wants_ruff(self.head, prefix):
            yield "Ruff is configured but not installed, so it did not run"
        if not config and f"{prefix}suffice.toml" in self.head.files:
            with suppress(UsageError):
                for data in self.head.read([f"{prefix}pyproject.toml"]).values():
                    if parse_config(data, "pyproject.toml") is not None:
                        yield "suffice.toml applies, and [tool.suffice] in pyproject.toml does not"

    def _weakenings(self, config: Path | None) -> Iterator[str]:
        """Against the base; and against the default branch if the change itself moves the base."""
        own, prefix, top = self.project.config, self.project.prefix, self.head.top
        file = config and config.resolve()
        named = file.relative_to(top).as_posix() if file and file.is_relative_to(top) else None
        bases = [self.base]
        if self.request.base is None and own.repository.base_revision:
            bases.append(self._at(find_base(top, None)))
        for base in filter(None, bases):
            try:
                old = policy.config_at(base, prefix, named)
            except UsageError as error:
                yield f"it may be, since the base's cannot be read: {error}"
                continue
            if old and (base is self.base or old.repository != own.repository):
                checks = policy.enabled_checks(old, base, self.bench)
                if old.coverage.threshold is None and own.coverage.threshold is not None:
                    was = replace(old.coverage, threshold=policy.fail_under(base, prefix))
                    checks |= {"coverage": was} if was.enabled else {}
                yield from policy.weakenings(old, checks, own, self.checks)

    def changed_lines(self) -> Mapping[str, Collection[int]] | None:
        """None where there are commits but no base; before the first commit, every line is new."""
        return self._comparing.result().lines

    def lost_tests(self, run: SuiteRun) -> roster.Losses:
        base, config = self.base, self.project.config
        kind = (self.bench.interpreter.pytest, config.pytest.args, self.request.pytest_args)
        key = digest(ascii((base and base.id, kind)).encode())
        before = roster.load_roster(run, base, self.project.state() / "cache" / "rosters" / key)
        losses = roster.compare_outcomes(run, before)
        if base and not before.at_base:
            paths, prefix = self.change.changed, self.project.prefix
            roster.add_from_text(losses, run, base, self.head, paths, prefix)
        return losses

    def edits_since(self, started: float) -> tuple[str, ...]:
        """Why the evidence cannot decide this change. Tests may write other files: that warns."""
        top, before = self.head.top, self.head.files
        moved = differing(self.head, Snapshot(top))
        sources = [path for path in before if path.endswith(_SOURCE)]
        # An edit that was undone, as by `git stash`, shows only in the file's times.
        written = {path for path in sources if _is_written(f"{top}/{path}", started)}
        edited = written.intersection(self._comparing.result().committed)
        edited.update(set(moved).intersection(sources))
        written.update(path for path in moved if path in before or path.endswith(_SOURCE))
        if others := sorted(written - edited):
            self.warnings.append(f"written during the run: {some(others)}")
        problems = [f"edited during the run: {some(sorted(edited))}; run again"] * bool(edited)
        return (*problems, *self._unjudged())

    def _unjudged(self) -> Iterator[str]:
        if self.commit and not self.base:
            for name in sorted({"removed-tests", "skipped-tests"} & {*self.policy.review_on}):
                yield f"the condition {name} needs a base: fetch it, or pass --base"


def _is_written(path: str, since: float) -> bool:
    try:
        status = os.stat(path)
    except OSError:
        return False
    return since < status.st_mtime <= time.time() and (os.name == "nt" or since < status.st_ctime)
