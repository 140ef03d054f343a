"""`audit check` and `audit report`: audits of files that earlier runs left. Nothing is run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from suffice.audit.checkout import NotDone
from suffice.audit.judge import absent, causes_of, judge, parents_of, selector, selector_of_run
from suffice.audit.junit import MAX_BYTES, read_junit
from suffice.audit.report import Report, Run, Summary, add_up
from suffice.checks.decision import is_whole
from suffice.model.audit import ENTRY, Checked, Entry, Origin, Trial
from suffice.model.evidence import Evidence
from suffice.model.plan import Counts, Plan
from suffice.packet import DamagedPacket, Packet, open_packet
from suffice.packet.canonical import check_numbers
from suffice.packet.folder import MANIFEST
from suffice.system.errors import UsageError
from suffice.system.inputs import read_limited, to_text
from suffice.system.words import counted, some

TRIALS_KIND, TRIALS = "audit", "trials.json"


def read_plan(path: Path) -> Plan:
    """From `plan --json`, or from a packet, whose plan has the later waves too."""
    file = path / "plan.json" if path.is_dir() else path
    advice = "Write it with `suffice plan --json`, or name a packet's folder."
    try:
        plan = msgspec.json.decode(to_text(read_limited(file, MAX_BYTES), str(file)), type=Plan)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{file} is not a plan: {error}", advice) from None
    if not is_whole(plan):
        raise UsageError(f"{file} is not a whole plan of schema version 1", advice)
    return plan


def check(
    plan_path: Path,
    junit: Sequence[Path],
    baseline: Sequence[Path],
    others: Mapping[str, Sequence[Path]],
    may_be_absent: Sequence[str],
) -> Checked:
    plan = read_plan(plan_path)
    full, before = read_junit(junit, plan), read_junit(baseline, plan).outcomes
    gone = [t for t in absent(plan, full.outcomes) if not any(_fits(t, p) for p in may_be_absent)]
    problem = full.problem
    if gone and full.outcomes:
        problem = f"the full run lacks {counted(len(gone), 'planned test')}: {some(gone)}"
    elif full.outcomes and not any("::" in test for test in full.outcomes):
        problem = "the full run has none of the plan's tests" if plan.targets else problem
    hold = partial(judge, before=before, after=full.outcomes, seconds=full.seconds, problem=problem)
    ours = hold(selector(plan, full.outcomes))
    theirs = {
        name: hold(selector_of_run(read_junit(p, plan).outcomes)) for name, p in others.items()
    }
    return Checked(replace(ours, causes=causes_of(plan)), theirs, bool(baseline))


def _fits(test: str, pattern: str) -> bool:
    return test == pattern or pattern in parents_of(test) or fnmatchcase(test, pattern)


class _Outline(Struct):
    """A plan without its targets, which take most of the time to decode."""

    mode: str
    counts: Counts
    everything: str | None = None
    notes: tuple[str, ...] = ()


def report(folder: Path, confidence: float) -> Report:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", "Name the folder that holds the packets.")
    runs, trials, unreadable = list[Run](), list[Trial](), list[str]()
    for path in _packets(folder):
        try:
            packet = open_packet(path)
            if packet.kind == "gate":
                runs.append(_run(packet))
            elif packet.kind == TRIALS_KIND:
                trials += packet.load(TRIALS, Summary).trials
        except (DamagedPacket, msgspec.DecodeError, RecursionError, OSError) as error:
            unreadable.append(f"{path.relative_to(folder).as_posix()}: {error}")
    if not (runs or trials or unreadable):
        raise NotDone(f"{folder} holds no packet; unpack each artifact into a folder of its own")
    return add_up(runs, trials, unreadable, confidence)


def _packets(folder: Path) -> Iterator[Path]:
    for path, folders, files in os.walk(folder):
        folders.sort()
        if {MANIFEST, "evidence.json", ENTRY}.intersection(files):
            folders.clear()
            yield Path(path)


def _run(packet: Packet) -> Run:
    evidence = packet.load("evidence.json", Evidence)
    check_numbers(data := packet.read("plan.json"), "plan.json")
    plan = msgspec.json.decode(data, type=_Outline)
    entry = packet.load(ENTRY, Entry) if ENTRY in packet.files else Entry(Origin())
    share = plan.counts.selected / plan.counts.total if plan.counts.total else 1.0
    why = plan.notes[0] if plan.notes else "no recording was used"
    return Run(
        entry,
        evidence.change_summary.snapshot,
        evidence.head_revision or evidence.change_summary.snapshot,
        evidence.started_at,
        evidence.shard is not None,
        entry.audit.share if entry.audit and entry.audit.total else share,
        evidence.suite.seconds_saved,
        why if plan.mode == "static" else None,
    )
