"""Moving a recording on: over an edit, and then over what a run has seen.

What comes out selects no less than a fresh recording would. A test or collection that ran again
is replaced. A shared unit that the edit left clean only grows, since it may have met a warm
cache this time; one that the edit reached is dropped, and all its users are stale.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from suffice.recording.bits import Packed, from_members, members, pack, unpack
from suffice.recording.ingest import words_of
from suffice.recording.model import Head, OpenTrace, Recording, Unit
from suffice.source.diff import Diff
from suffice.source.facts import Facts

_GONE = Unit("gone")
_REPLACED = ("test", "collect")


class Edit(Struct, frozen=True):
    old: Facts
    new: Facts  # empty for a file that is gone or does not parse
    diff: Diff


def _copy(head: Head) -> Head:
    tables = {name: dict(getattr(head, name)) for name in ("users", "reads", "inputs", "modules")}
    return replace(head, units=list(head.units), **tables)


def invalidate(recording: Recording, dirty: int, edits: Mapping[str, Edit]) -> Recording:
    """The recording with its dirty units stale or gone, over the edited files' new statements."""
    head, blobs = _copy(recording.head), recording.blobs
    for index in members(dirty):
        unit = head.units[index]
        if unit.kind != "session":
            head.units[index] = replace(unit, stale=True) if unit.kind in _REPLACED else _GONE
    for path, edit in edits.items():
        kept = edit.diff.kept
        for index in recording.by_path.get(("import", path), ()):
            unit = head.units[index]
            if unit.kind == "import" and unit.place >= 0:
                head.units[index] = (
                    replace(unit, place=kept[unit.place]) if unit.place in kept else _GONE
                )
        trace = _carried(recording.trace(path).expand(), edit)
        blobs.known_facts[key := blobs.put(edit.new)] = edit.new
        head.modules[path] = replace(
            head.modules[path],
            facts=key,
            trace=blobs.put(trace.close()),
            words=words_of(edit.new),
            fails=False,
        )
    return Recording(head, blobs)


def _carried(old: OpenTrace, edit: Edit) -> OpenTrace:
    new, lines = OpenTrace.empty(len(edit.new.statements)), {}
    for index, twin in edit.diff.kept.items():
        for was, now in zip(old.tables, new.tables, strict=True):
            now[twin] = was[index]
        before, after = edit.old.statements[index], edit.new.statements[twin]
        for line in range(before.first, before.last + 1) if old.arcs else ():
            lines[line] = min(after.last, after.first + line - before.first)
    lines |= {-line: -moved for line, moved in lines.items()}
    for (start, end), bits in old.arcs.items():
        if start in lines and end in lines:
            arc = lines[start], lines[end]
            new.arcs[arc] = new.arcs.get(arc, 0) | bits
    return new


def absorb(
    base: Recording, fresh: Recording, dropped: Collection[int] = (), partly: Collection[str] = ()
) -> Recording:
    """Both as one, at the same snapshot. Where both have a test, the fresh one counts if sound.

    The record of a file that was only `partly` collected grows.
    """
    head = _copy(base.head)
    for index in dropped:
        head.units[index] = _GONE
    numbers = [_place(head, base, unit, partly) for unit in fresh.units]
    result = Recording(head, base.blobs)
    alive, moved = result.alive, _renumbering(numbers)

    def join(ours: Packed | None, theirs: Packed) -> Packed:
        return pack((unpack(ours) & alive if ours else 0) | moved(unpack(theirs)))

    for key, packed in fresh.head.reads.items():
        head.reads[key] = join(head.reads.get(key), packed)
    for used, packed in fresh.head.users.items():
        if (number := numbers[used]) is not None:
            head.users[number] = join(head.users.get(number), packed)
    for path in fresh.head.modules:
        _absorb_module(result, fresh, path, moved)
    head.inputs |= fresh.head.inputs
    head.tallies = tuple(sorted({*head.tallies} - fresh.writers.keys() | {*fresh.head.tallies}))
    head.outlines = head.outlines | fresh.head.outlines
    head.importers = head.importers | {
        name: tuple(sorted({*who, *head.importers.get(name, ())}))
        for name, who in fresh.head.importers.items()
    }
    was, now = head.layout, fresh.head.layout
    joined = {
        f: tuple(sorted({*getattr(was, f), *getattr(now, f)}))
        for f in ("patterns", "plugins", "roots")
    }
    head.layout, head.exact = replace(now, **joined), head.exact and fresh.head.exact
    _forget_unread(head, alive)
    gone = len(head.units) - alive.bit_count()
    return (
        absorb(Recording(_bare(head), base.blobs), result)
        if gone > max(1000, alive.bit_count())
        else result
    )


def _place(head: Head, base: Recording, unit: Unit, partly: Collection[str]) -> int | None:
    """Enter a fresh unit, and return its number."""
    old = base.index.get(unit.key)
    if unit.kind == "gone" or (unit.stale and old is not None):
        return None
    if old is not None and (unit.kind not in _REPLACED or unit.id in partly):
        was = head.units[old]
        writes = tuple(sorted({*unit.writes, *was.writes}))
        head.units[old] = replace(unit, writes=writes, place=max(unit.place, was.place))
        return old
    if old is not None:
        head.units[old] = _GONE
        unit = unit if unit.place >= 0 else replace(unit, place=base.units[old].place)
        if old in head.users:
            head.users[len(head.units)] = head.users.pop(old)
    head.units.append(unit)
    return len(head.units) - 1


def _renumbering(numbers: list[int | None]) -> Callable[[int], int]:
    @cache
    def moved(bits: int) -> int:
        return from_members(n for index in members(bits) if (n := numbers[index]) is not None)

    return moved


def _absorb_module(
    result: Recording, fresh: Recording, path: str, moved: Callable[[int], int]
) -> None:
    theirs, ours, blobs = fresh.head.modules[path], result.head.modules.get(path), result.blobs
    trace = fresh.trace(path).expand().close(moved)
    if ours and ours.facts == theirs.facts:
        new, old, alive = trace.expand(), result.trace(path).expand(), result.alive
        for was, now in zip(old.tables, new.tables, strict=True):
            now[:] = [a | b if a and b else a or b for a, b in zip(was, now, strict=True)]
        for arc, bits in old.arcs.items():
            new.arcs[arc] = new.arcs.get(arc, 0) | bits
        trace = new.close(alive.__and__)
        names, parents = ({*getattr(ours, f), *getattr(theirs, f)} for f in ("names", "parents"))
        loud = ours.loud or theirs.loud
        theirs = replace(
            theirs, names=tuple(sorted(names)), parents=tuple(sorted(parents)), loud=loud
        )
    if fresh.blobs is not blobs:
        blobs.put_bytes(fresh.blobs.get_bytes(theirs.facts))
    result.head.modules[path] = replace(theirs, trace=blobs.put(trace))


def _forget_unread(head: Head, alive: int) -> None:
    head.reads = {key: packed for key, packed in head.reads.items() if unpack(packed) & alive}
    head.inputs = {key: state for key, state in head.inputs.items() if key in head.reads}
    head.users = {unit: packed for unit, packed in head.users.items() if alive >> unit & 1}


def _bare(head: Head) -> Head:
    """With no units, so that absorbing into it numbers them afresh."""
    return replace(head, units=[], users={}, reads={}, modules={})
