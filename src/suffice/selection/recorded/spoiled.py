"""Values that outlive the patch under which they were made.

A test that is the first to fill a cache, or to import a module, while it has a variable or a name
patched leaves a result that no other test would have got. It reads `spoils:PATCH NAME`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from suffice.recording.bits import members
from suffice.recording.ingest import Observed
from suffice.selection.recorded.calls import Place
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.module import last_word, words_of

_PATCHERS = frozenset({"patch", "setattr", "setitem"})


def note_spoils(
    seen: Observed, ground: Ground, charged: Mapping[str, set[Place]], fillers: Mapping[str, int]
) -> None:
    reads, tests = seen.reads, ground.recording.of_kind("test")
    patches = _patches(ground) if any(fillers[name] & tests for name in charged) else {}
    for name, places in charged.items():
        found = defaultdict[str, int](int)
        for source, at in places if fillers[name] & tests else ():
            for key, units in seen.sites.get(source.path, {}).get(at, {}).items():
                if key.startswith("env:"):
                    found[f"set:{key[4:]}"] |= units & reads.get(f"set:{key[4:]}", 0)
            mentions = source.statements[at].mentions if patches else ()
            for word in patches.keys() & {word for c in mentions for word in words_of(c)}:
                reads[f"patch:{word}"] = patches[word]
                found[f"patch:{word}"] |= patches[word] & source.units(at)
        for patch, units in found.items():
            for index in members(units & fillers[name] & tests):
                if any(left.whole for left in seen.values.get(index, {}).get(name, ())):
                    reads[f"spoils:{patch} {name}"] |= 1 << index
    for patch in [key for key in reads if key.startswith("set:") and reads[key] & tests]:
        for index in members(reads.get(f"env:{patch[4:]}", 0) & ground.recording.of_kind("import")):
            unit = ground.recording.units[index]
            if units := reads.get(f"load:{unit.path}", 0) & reads[patch] & tests:
                for name in {*unit.writes, *_bound(ground, unit.path, unit.place)}:
                    reads[f"spoils:{patch} {name}"] |= units


def _patches(ground: Ground) -> dict[str, int]:
    """By its last word, the units that patch a name."""
    found, program = defaultdict[str, int](int), ground.program
    for source in {source for word in _PATCHERS for source in program.having(word)}:
        for at in {use.at for word in _PATCHERS for use in source.uses(word)}:
            statement = source.statements[at]
            if any(call != "setattr" and _PATCHERS & {*words_of(call)} for call in statement.calls):
                units = source.runners(at) if statement.decorators else source.units(at)
                for chain in statement.values:
                    if "." in chain and units:
                        found[last_word(chain)] |= units
    return found


def _bound(ground: Ground, path: str, at: int) -> Iterator[str]:
    """The globals that the outermost statement around that one binds."""
    statements = ground.program.source(path).statements
    while at >= 0 and statements[at].parent >= 0:
        at = statements[at].parent
    for each in statements[at : statements[at].end] if at >= 0 else ():
        yield from (f"{path}:{name}" for name in each.binds if each.scope < 0)
