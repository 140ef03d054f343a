"""`suffice merge`: the packets of a sharded run, joined into one decision and one recording."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from suffice.checks.coverage import Meter, measure
from suffice.checks.review import Review
from suffice.checks.tools import Bench, Found
from suffice.model.evidence import CheckResult, Coverage, Dossier, Suite, Tests
from suffice.model.plan import Plan, Reason, Target, count
from suffice.model.suite import CaseResult, Request
from suffice.packet import Content, DamagedPacket, Packet, canonical, load_signer, open_packet
from suffice.packet.folder import MANIFEST
from suffice.packet.masking import Scrubber
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot
from suffice.system.interpreter import find_interpreter
from suffice.system.project import Project, find_root, open_project
from suffice.system.words import some
from suffice.workflows.audit_gate import with_shards
from suffice.workflows.dossier import Result, publish, read_dossier, scrubbed
from suffice.workflows.run import (
    EVIDENCE,
    RECORDING_PART,
    forget_packet,
    judge_suite,
    timestamp,
)
from suffice.workflows.shards import join_shards

Shard = tuple[Packet, Dossier]
_WORST = ("error", "failed", "passed", "xpassed", "xfailed", "skipped", "unknown")
_FIRMEST = ("ran", "unfinished", "carried", "static", "narrowed", "shard")


def merge_packets(
    paths: Sequence[Path],
    folder: Path | None = None,
    config: Path | None = None,
    *,
    output_dir: Path | None = None,
    key: Path | None = None,
    sign: Path | None = None,
) -> Result:
    """Raises DamagedPacket where no shard can be read; any lesser gap is in the decision."""
    target = output_dir or find_root((folder or Path.cwd()).resolve()) / EVIDENCE
    if any(path.resolve().is_relative_to(target.resolve()) for path in paths):
        raise UsageError(f"{target} would hold both a shard and the result", "Pass --output-dir.")
    forget_packet(folder, output_dir)
    signer = load_signer(sign) if sign else None
    shards, problems = _read_shards(paths, key)
    dossier = _join([one for _, one in shards], problems)
    files: dict[str, Content] = {
        f"shard-{_number(one)}/{name}" if name == "logs/pytest.log" else name: packet.folder / name
        for packet, one in shards
        for name in packet.files
        if "/" in name
    }
    dossier = _with_checkout(dossier, shards, folder, config)
    dossier = with_shards(dossier, files, [packet for packet, _ in shards], folder)
    return publish(dossier, files, target, signer)


def _read_shards(paths: Sequence[Path], key: Path | None) -> tuple[list[Shard], list[str]]:
    """The shards that belong together, in order, and what is wrong with the set."""
    shards, problems = list[Shard](), []
    for path in _packets(paths):
        try:
            if not path.exists():
                raise DamagedPacket("it does not exist")
            packet = open_packet(path, key=key)
            shards.append((packet, read_dossier(packet).dossier))
        except DamagedPacket as error:
            problems.append(f"the packet {path.name} is no evidence: {error}")
        else:
            if shards[-1][1].evidence.shard is None:
                raise UsageError(f"{path} is not a shard's packet", "Run with `--shard I/N`.")
    if not shards:
        raise DamagedPacket(problems[0])
    shards.sort(key=lambda shard: _number(shard[1]))
    usual = Counter(tuple(_identity(one).items()) for _, one in shards).most_common(1)[0][0]
    kept: dict[int, Shard] = {}
    for packet, one in shards:
        if odd := [name for name, value in usual if _identity(one)[name] != value]:
            problems.append(f"shard {_number(one)} is from another {odd[0]}")
        elif kept.setdefault(_number(one), (packet, one))[0].digest != packet.digest:
            problems.append(f"there are two packets for shard {_number(one)}")
    total = max(one.evidence.shard or (0, 0) for _, one in kept.values())[1]
    if missing := [str(n) for n in range(1, min(total, 10**4) + 1) if n not in kept]:
        problems.append(f"of {total} shards, missing: {some(missing, 10)}")
    return list(kept.values()), problems


def _packets(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder that is no packet stands for the packets in it, as downloaded artifacts lie."""
    for path in paths:
        inside = [] if (path / MANIFEST).exists() else sorted(path.glob(f"*/{MANIFEST}"))
        yield from [manifest.parent for manifest in inside] or [path]


def _number(dossier: Dossier) -> int:
    return (dossier.evidence.shard or (0, 0))[0]


def _identity(dossier: Dossier) -> dict[str, object]:
    evidence = dossier.evidence
    return {
        "snapshot": evidence.change_summary.snapshot,
        "project": evidence.repository,
        "policy": evidence.policy_hash,
        "base": evidence.base_revision,
        "number of shards": (evidence.shard or (0, 0))[1],
        "choice of tests": evidence.suite.narrowed,
    }


def _join(shards: list[Dossier], problems: list[str]) -> Dossier:
    all_of = [shard.evidence for shard in shards]
    tests = Tests(
        _firmest(result for shard in shards for result in shard.tests.results),
        _firmest(error for shard in shards for error in shard.tests.collection_errors),
    )
    if orphans := [result.id for result in tests.results if result.basis == "shard"]:
        problems.append(f"no shard ran {some(orphans)}")
    suite = _join_suites([one.suite for one in all_of], tests)
    checks = {check.id: check for one in all_of for check in one.checks}
    if "pytest" in checks:
        seconds = max(
            check.duration for one in all_of for check in one.checks if check.id == "pytest"
        )
        found = replace(judge_suite(suite, tests), seconds=seconds)
        checks["pytest"] = found.result("pytest", checks["pytest"].required)
    absent = Found("SKIPPED", "its shard is missing")
    warnings = (w for one in all_of for w in one.warnings if not w.startswith("this is shard"))
    evidence = replace(
        all_of[0],
        run_id=os.urandom(16).hex(),
        started_at=min(one.started_at for one in all_of),
        finished_at=timestamp(time.time()),
        invocation_mode="merge",
        shard=None,
        tool_versions={k: v for one in all_of for k, v in one.tool_versions.items()},
        warnings=_distinct(warnings),
        suite=suite,
        checks=tuple(
            checks.get(rule.id) or absent.result(rule.id, rule.required)
            for rule in shards[0].policy.checks
        ),
        problems=_distinct([*problems, *(problem for one in all_of for problem in one.problems)]),
    )
    return Dossier(evidence, shards[0].policy, _join_plans([one.plan for one in shards]), tests)


def _firmest(results: Iterable[CaseResult]) -> tuple[CaseResult, ...]:
    """One result per test: a run over a record, and of two runs the worse."""
    ranked = sorted(results, key=lambda r: (_FIRMEST.index(r.basis), _WORST.index(r.outcome)))
    best = {result.id: result for result in reversed(ranked)}
    return tuple(best[test] for test in sorted(best))


def _join_suites(suites: list[Suite], tests: Tests) -> Suite:
    known = {result.id for result in tests.results}
    return Suite(
        any(suite.started for suite in suites),
        next((suite.exit_code for suite in suites if suite.exit_code), 0),
        next((suite.problem for suite in suites if suite.problem), None),
        suites[0].narrowed,
        round(sum(result.seconds for result in tests.results if result.basis == "carried"), 3),
        tuple(sorted({test for suite in suites for test in suite.removed} - known)),
        tuple(sorted({test for suite in suites for test in suite.newly_skipped})),
        tuple(result.id for result in tests.results if result.retried),
    )


def _join_plans(plans: list[Plan]) -> Plan:
    reasons, targets = dict[Reason, int](), dict[str, Target]()
    for plan in plans:
        numbers = [reasons.setdefault(reason, len(reasons)) for reason in plan.reasons]
        for target in plan.targets:
            if target.action == "run" or target.id not in targets:
                reason = None if target.reason is None else numbers[target.reason]
                targets[target.id] = replace(target, reason=reason)
    joined = tuple(targets.values())
    return replace(plans[0], counts=count(joined), reasons=tuple(reasons), targets=joined)


def _with_checkout(
    dossier: Dossier, shards: list[Shard], folder: Path | None, config: Path | None
) -> Dossier:
    """Join the recordings and judge coverage; both need the source that the shards ran."""
    evidence = dossier.evidence
    try:
        if evidence.problems:
            raise UsageError("the shards are no whole run")
        project = open_project(folder, config)
        found, coverage = _join_recordings(project, dossier, shards, config)
        warnings = evidence.warnings
    except UsageError as error:
        cause = Scrubber(Path.cwd())(str(error))
        found, coverage = Found("SKIPPED", f"not measured: {cause}"), None
        warnings = (*evidence.warnings, f"the recordings were not joined: {cause}")

    def judged(check: CheckResult) -> CheckResult:
        return found.result(check.id, check.required) if check.id == "coverage" else check

    evidence = replace(evidence, checks=tuple(map(judged, evidence.checks)), warnings=warnings)
    return replace(dossier, evidence=evidence, coverage=coverage)


def _join_recordings(
    project: Project, dossier: Dossier, shards: list[Shard], config: Path | None
) -> tuple[Found, Coverage | None]:
    evidence, snapshot, scrub = dossier.evidence, Snapshot(project.top), Scrubber(project.top)
    folders = tuple(f"{_from_top(packet.folder, project.top)}/" for packet, _ in shards)
    snapshot.files = {p: id for p, id in snapshot.files.items() if not p.startswith(folders)}
    if snapshot.id != evidence.change_summary.snapshot:
        raise UsageError("this work tree is not the snapshot that the shards ran")
    parts = [p.folder / RECORDING_PART for p, _ in shards if RECORDING_PART in p.files]
    executed = join_shards(project, parts)
    bench = Bench(project, find_interpreter(project))
    review = Review(bench, snapshot, Request(base=evidence.base_revision), config)
    here, theirs = (
        [canonical(rule) for rule in policy.checks if rule.id == "coverage"]
        for policy in (scrubbed(review.policy, scrub), dossier.policy)
    )
    if not theirs or here != theirs:
        return Found("SKIPPED", "not measured: the shards ran under another configuration"), None
    meter = Meter(bench, snapshot)
    return scrubbed(measure(meter, executed, dossier.tests.results, review.changed_lines()), scrub)


def _from_top(folder: Path, top: Path) -> str:
    return folder.resolve().as_posix().removeprefix(f"{top.as_posix()}/")


def _distinct(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
