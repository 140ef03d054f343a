"""What a run's functions left changed in libraries, which the probe does not watch."""

from collections import defaultdict
from collections.abc import Iterator
from zlib import crc32

from suffice.recording.bits import members
from suffice.recording.ingest import Observed
from suffice.recording.parts import Left
from suffice.selection.recorded.calls import Calls, Place
from suffice.selection.recorded.effects import library_effect, settings_stored
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.impact import FEW_WRITERS
from suffice.selection.recorded.module import Source
from suffice.selection.recorded.traits import LEAVES
from suffice.source.facts import IN_FUNCTION, TAKES, Statement, function_of


def library_stores(
    ground: Ground, calls: Calls, source: Source, reads: dict[str, int]
) -> set[Place]:
    """What goes into the changes that a few tests leave behind for every later one."""
    found: set[Place] = set()
    for at, statement, runners in _stores(source):
        units = runners & ~ground.recording.of_kind("import")
        if (
            0 < units.bit_count() <= FEW_WRITERS
            and library_effect(ground.program, source, statement)
            # A module of its own making is one that other tests do not import.
            and not any(route.startswith("sys.modules") for route in statement.stores)
        ):
            reads[LEAVES] |= units
            found |= _inputs(ground, calls, (source, at), units)
    return found


def library_settings(seen: Observed, ground: Ground, calls: Calls) -> dict[str, set[Place]]:
    """Enter as writes the changes that only a library's users meet; return what goes into them."""
    found = defaultdict[str, set[Place]](set)
    for source in map(ground.program.source, seen.head.modules):
        for at, statement, runners in _stores(source):
            for part in settings_stored(ground.program, source, statement):
                seen.writes[name := f"library:{part}", ()] |= runners
                site = seen.sites.get(source.path, {}).get(at, {})
                for index in members(runners):  # the statement and levels stand for what it sets
                    levels = (k for k in site if k.startswith("level:") and site[k] >> index & 1)
                    value = crc32(" ".join([statement.digest, *sorted(levels)]).encode())
                    left = seen.values.setdefault(index, {}).setdefault(name, [])
                    left.append(Left(0, value, value, 0))
                units = runners & ~ground.recording.of_kind("import")
                if 0 < units.bit_count() <= FEW_WRITERS:
                    found[name] |= _inputs(ground, calls, (source, at), units)
    return found


def _stores(source: Source) -> Iterator[tuple[int, Statement, int]]:
    for at, statement in enumerate(source.statements):
        acts = statement.stores or "asyncio.run" in statement.calls
        if acts and statement.flags & IN_FUNCTION and (runners := source.units(at)):
            yield at, statement, runners


def _inputs(ground: Ground, calls: Calls, store: Place, units: int) -> set[Place]:
    source, at = store
    places, function = [store], function_of(source.facts, at)
    if source.path not in ground.recording.test_files:  # its locals and its arguments
        places += [(source, earlier) for earlier in range(function + 1, at)]
        if source.statements[function].flags & TAKES:
            places += calls.callers((source, function), units)
    return calls.direct(units, places)
