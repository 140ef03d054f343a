"""A pytest process's record as plain data. Sets of units are listed once, and named by number."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from suffice_probe.lines import LINE_BITS, LINE_MASK
from suffice_probe.outside import Observer
from suffice_probe.units import Units
from suffice_probe.variables import BOUNDED, COPY, named_variables


def observations(units: Units, observer: Observer) -> dict[str, Any]:
    units.finish()
    _settle_copies(units)
    codes, sets = units.lines.codes, dict[tuple[int, ...], int]()
    files: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))

    def named(members: Iterable[int]) -> int:
        return sets.setdefault(tuple(members), len(sets))

    def file_of(key: int) -> dict[str, list[Any]]:
        return files[codes[key >> LINE_BITS].path]

    tables = {"runs": units.runs, "loads": units.loads, "scripts": units.scripts}
    for name, lines in tables.items():
        for key, members in list(lines.items()):  # type: ignore[attr-defined]
            file_of(key)[name].append((key & LINE_MASK, named(members)))
    for (start, end), members_ in list(units.arcs.items()):
        exit = -codes[end >> LINE_BITS].code.co_firstlineno
        file_of(start)["arcs"].append((start & LINE_MASK, end & LINE_MASK or exit, named(members_)))
    for name, table in (("modules", units.modules), ("parents", units.parents)):
        for path, words in table.items():
            files[path][name] = sorted(words)
    return {
        "units": [
            (unit.kind, unit.id, sorted(unit.uses - {unit.index})) for unit in units.units.values()
        ],
        "files": files,
        "reads": [(*read, named(members)) for read, members in list(units.reads.items())],
        "writes": [(*write, named(members)) for write, members in list(units.writes.items())],
        "sets": list(sets),
        "launches": units.launches,
        "children": {token: sorted(members) for token, members in units.children.beside.items()},
        "importers": {package: sorted(who) for package, who in list(observer.importers.items())},
        "broken": sorted(units.broken),
        "exact": not units.lines.lost,
    }


def _settle_copies(units: Units) -> None:
    reads, codes = units.reads, units.lines.codes
    bounded = reads.pop((BOUNDED, False, "", 0), set())
    copiers: defaultdict[str, set[int]] = defaultdict(set)  # by the modules whose code they ran
    for read in [read for read in list(reads) if read[0].startswith(COPY)]:
        members = reads.pop(read)
        copiers[read[2]] |= members & bounded
        if members - bounded:
            reads[(read[0].replace(COPY, "env:", 1), *read[1:])] |= members - bounded
    if every := set[int]().union(*copiers.values()):
        for key, members_ in list(units.runs.items()):
            copiers[codes[key >> LINE_BITS].path] |= every.intersection(members_)
    for each in codes if every else ():
        for name in named_variables(each.code) if copiers[each.path] else ():
            reads[f"env:{name}", False, "", 0] |= copiers[each.path]
