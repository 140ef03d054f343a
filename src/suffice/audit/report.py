"""Many runs' packets, added up: shares, misses, and a bound on what selection lets through."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from math import fsum
from statistics import fmean

from msgspec import Struct

from suffice.contracts.bounds import upper_bound
from suffice.model.audit import Audit, Entry, Miss, Trial, Verdict

TELLING = 0.2
"""A sample is too small to tell if even a clean one would not bound the share below this."""
ASSUMPTIONS = (
    "A breaking change makes a passing test fail. It is let through if its plan runs no such test.",
    "Pull requests count if they were drawn for an audit before their tests ran, and planned from "
    "a recording. Each counts once, and as let through if any of its runs was.",
    "Changes are independent, and future ones are like those drawn. No packet was withheld.",
    "Pushes do not count: breakages that the gate caught never reach the default branch.",
    "Seeded faults change one token, so their bound says less about real changes.",
)


class Run(Struct, frozen=True):
    """What the report needs of a gate's packet."""

    entry: Entry
    snapshot: str
    commit: str
    started_at: str
    is_shard: bool
    share: float
    saved: float
    from_source: str | None  # why it was planned from source, if it was


class Push(Struct, frozen=True):
    commit: str
    audit: Audit | None


class Job(Struct, frozen=True):
    name: str
    pull_request_runs: int
    mean_share: float | None
    seconds_saved: float
    from_source: dict[str, int]  # by cause
    pushes: tuple[Push, ...]


class Bound(Struct, frozen=True):
    audited: int
    breaking: int
    let_through: int
    upper: float
    needed: int  # breaking changes, for a bound that tells
    too_few: bool


class Incident(Struct, frozen=True):
    """A change with a miss or a failed audit, in all the jobs that saw it."""

    key: str
    title: str
    verdict: Verdict
    jobs: tuple[str, ...]
    misses: tuple[Miss, ...]
    problem: str


class Report(Struct, frozen=True):
    runs: int  # the gate's packets that were read
    jobs: tuple[Job, ...]
    confidence: float
    pull_requests: Bound
    faults: Bound
    incidents: tuple[Incident, ...]
    unreadable: tuple[str, ...]
    assumptions: tuple[str, ...] = ASSUMPTIONS
    schema_version: int = 1


class Summary(Struct, frozen=True):
    """The result of `audit validate` and `audit corpus`."""

    trials: tuple[Trial, ...]
    misses: int
    failed: int
    mean_share: float
    seconds: float
    seconds_saved: float
    causes: dict[str, tuple[int, int]]  # by rule: the plans that it widened, and the tests
    faults: Bound
    confidence: float = 0.95
    schema_version: int = 1


def bound(changes: Iterable[tuple[str, Audit]], confidence: float) -> Bound:
    """Audits under one key are of one change."""
    groups = defaultdict(list)
    for key, audit in changes:
        if audit.verdict not in ("failed", "unaudited"):
            groups[key].append(audit)
    breaking = sum(any(audit.new_failures for audit in group) for group in groups.values())
    through = sum(any(audit.let_through for audit in group) for group in groups.values())
    needed = next(n for n in count(1) if upper_bound(0, n, 1 - confidence) <= TELLING)
    upper = upper_bound(through, breaking, 1 - confidence)
    return Bound(len(groups), breaking, through, upper, needed, breaking < needed)


def summarise(trials: Sequence[Trial]) -> Summary:
    audits = [trial.audit for trial in trials]
    whole = [audit for audit in audits if audit.total and not audit.problem]
    plans, tests = Counter[str](), Counter[str]()
    for audit in audits:
        plans.update(audit.causes.keys())
        tests.update(audit.causes)
    return Summary(
        tuple(trials),
        sum(audit.verdict == "miss" for audit in audits),
        sum(audit.verdict == "failed" for audit in audits),
        fmean([audit.share for audit in whole] or [0.0]),
        round(fsum(audit.seconds for audit in whole), 3),
        round(fsum(audit.saved for audit in whole), 3),
        {rule: (plans[rule], number) for rule, number in tests.most_common()},
        bound(((trial.id, trial.audit) for trial in trials if trial.kind == "fault"), 0.95),
    )


def add_up(
    runs: Sequence[Run], trials: Sequence[Trial], unreadable: Sequence[str], confidence: float
) -> Report:
    packets, runs = len(runs), _one_each(runs)
    jobs = defaultdict(list)
    for run in runs:
        jobs[run.entry.origin.job].append(run)
    drawn = [(run.entry.origin.change or run.snapshot, run.entry) for run in runs]
    faults = [(trial.id, trial.audit) for trial in trials if trial.kind == "fault"]
    return Report(
        runs=packets,
        jobs=tuple(_job(name, jobs[name]) for name in sorted(jobs)),
        confidence=confidence,
        pull_requests=bound(((k, e.audit) for k, e in drawn if e.sampled and e.audit), confidence),
        faults=bound(faults, confidence),
        incidents=_incidents(runs, trials),
        unreadable=tuple(unreadable),
    )


def _one_each(runs: Sequence[Run]) -> list[Run]:
    """One run per job, event and snapshot: a miss, else a whole and finished audit, else the first.

    So a copy, a re-run or a merged shard adds nothing, and a re-run can mend a failed audit.
    """

    def rank(run: Run) -> tuple[object, ...]:
        verdict = run.entry.audit.verdict if run.entry.audit else "unaudited"
        return verdict != "miss", run.is_shard, verdict == "unaudited", verdict == "failed"

    best = dict[object, Run]()
    for run in sorted(runs, key=lambda run: (rank(run), run.started_at)):
        best.setdefault((run.entry.origin.job, run.entry.origin.event, run.snapshot), run)
    return sorted(best.values(), key=lambda run: run.started_at)


def _job(name: str, runs: list[Run]) -> Job:
    pulls = [run for run in runs if run.entry.origin.event != "push" and not run.is_shard]
    return Job(
        name,
        len(pulls),
        fmean(run.share for run in pulls) if pulls else None,
        round(fsum(run.saved for run in pulls), 3),
        dict(Counter(run.from_source for run in pulls if run.from_source).most_common()),
        tuple(
            Push(run.commit, run.entry.audit) for run in runs if run.entry.origin.event == "push"
        ),
    )


def _incidents(runs: Sequence[Run], trials: Sequence[Trial]) -> tuple[Incident, ...]:
    seen = [(trial.id, trial.title, str(trial.kind), trial.audit) for trial in trials]
    for run in runs:
        origin = run.entry.origin
        is_pull = origin.event == "pull_request" and origin.change
        title = f"pull request {origin.change}" if is_pull else f"commit {run.commit[:10]}"
        if run.entry.audit:
            seen.append((title if is_pull else run.snapshot, title, origin.job, run.entry.audit))
    groups = defaultdict(list)
    for key, title, job, audit in seen:
        if audit.verdict in ("miss", "failed"):
            groups[key, audit.verdict].append((title, job, audit))
    return tuple(
        Incident(
            key,
            group[0][0],
            verdict,
            tuple(dict.fromkeys(job for _, job, _ in group)),
            tuple(dict.fromkeys(miss for *_, audit in group for miss in audit.misses)),
            group[0][2].problem,
        )
        for (key, verdict), group in groups.items()
    )
