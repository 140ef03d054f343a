"""From what a change reaches to the tests that run, and the plan that says why."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from msgspec import Struct

from suffice.model.plan import Reason, Target
from suffice.recording.bits import from_members, members
from suffice.recording.model import Recording
from suffice.selection.recorded.causes import Cause
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.order import loud_files, predecessors

FAILED = ("failed", "error")
_STILL_FAILING = Reason("failed", ("it failed when it last ran",))
_STALE = Reason("stale", ("an earlier change reached it, and it has not run since",))


class Choice(Struct, frozen=True):
    reasons: dict[str, Reason]  # of the tests that run, by id
    collect: set[str]  # files to collect besides theirs; "" only starts pytest


def reason_of(cause: Cause) -> Reason:
    return Reason(cause.rule, cause.steps())


def reached(impact: Impact, among: int = -1) -> dict[str, Reason]:
    recording, found = impact.recording, {}
    for units, cause in impact.blame:
        if tests := units & among & recording.of_kind("test"):
            reason = reason_of(cause)
            found.update({recording.units[index].id: reason for index in members(tests)})
    return found


def due(recording: Recording) -> Choice:
    """What runs whatever has changed."""
    reasons, collect = {}, set()
    for unit in recording.units:
        if unit.kind == "test" and (unit.stale or unit.outcome in FAILED):
            reasons[unit.id] = _STILL_FAILING if unit.outcome in FAILED else _STALE
        elif unit.kind == "collect" and unit.stale:
            collect.add(unit.path)
    return Choice(reasons, collect)


def bits_of(recording: Recording, ids: Iterable[str]) -> int:
    keys = (("test", id, 0) for id in ids)
    return from_members(recording.index[key] for key in keys if key in recording.index)


def with_predecessors(impact: Impact, choice: Choice) -> Choice:
    if not choice.reasons:
        return choice
    recording = impact.recording
    own = [id for id, reason in choice.reasons.items() if reason.rule != "predecessor"]
    found = predecessors(impact, bits_of(recording, choice.reasons), bits_of(recording, own), 0)
    pulled = {recording.units[test].id: reason_of(cause) for test, (cause, _) in found.items()}
    return Choice(choice.reasons | pulled, choice.collect | loud_files(impact))


def unprepared(impact: Impact, ran: dict[str, Reason], failed: list[str]) -> dict[str, Reason]:
    """Tests that have run without something that they turn out to need, and those that give it."""
    recording, found = impact.recording, {}
    own = [id for id, reason in ran.items() if reason.rule != "predecessor"]
    running, doubted = bits_of(recording, ran), bits_of(recording, failed)
    needs = predecessors(impact, running, bits_of(recording, own) | doubted, doubted)
    if doubted & ~reduce(or_, (readers for _, readers in needs.values()), 0):
        needs = predecessors(impact, running, bits_of(recording, own), 0)  # one failure is sure
    for test, (cause, readers) in needs.items():
        found[recording.units[test].id] = reason_of(cause)
        found |= {(id := recording.units[index].id): ran[id] for index in members(readers)}
    return found


def targets_of(
    recording: Recording, reasons: dict[str, Reason], everything: Reason | None
) -> tuple[tuple[Target, ...], tuple[Reason, ...]]:
    numbers: dict[Reason, int] = {}
    targets = []
    for unit in sorted(
        (u for u in recording.units if u.kind == "test"), key=lambda u: (u.path, u.place)
    ):
        reason = everything or reasons.get(unit.id)
        number = numbers.setdefault(reason, len(numbers)) if reason else None
        targets.append(
            Target(unit.id, unit.path, "run" if reason else "carry", number, unit.seconds)
        )
    return tuple(targets), tuple(numbers)


def shards_of(targets: Iterable[Target], count: int) -> dict[str, int]:
    """The selected tests in order, cut into runs of equal time: neighbours stay together."""
    selected = [target for target in targets if target.action == "run"]
    total, spent, placed = sum(t.seconds + 0.001 for t in selected), 0.0, {}
    for target in selected:
        cost = target.seconds + 0.001
        placed[target.id] = min(count, int((spent + cost / 2) / total * count) + 1)
        spent += cost
    return placed
