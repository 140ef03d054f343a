"""What a library keeps of the project's making, out of the probe's sight.

A framework imports a module by name, calls a function or a class in it once, and holds on to the
result: a validator, a parsed template's node, a middleware. Later tests use that result and never
run the code that made it.
"""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from suffice.selection.recorded.calls import Place
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.module import Source, words_of
from suffice.source.facts import IN_FUNCTION, RETURNS, qualified_name


def kept_results(
    ground: Ground, handed: set[str], foreign: int, processes: int
) -> Iterator[tuple[str, Place, int, int]]:
    """Each such function, with its name, the tests that ran it, and those that may use its result.

    `handed` has the names of the modules that libraries imported, and `foreign` the units that
    use a library.
    """
    program, tests = ground.program, ground.recording.of_kind("test")
    for path in program.modules if handed else ():
        if handed.isdisjoint(program.names_of(path)):
            continue
        source = program.source(path)
        for at, statement in enumerate(source.statements):
            is_maker = statement.flags & RETURNS or statement.binds == ("__init__",)
            if statement.kind != "def" or statement.flags & IN_FUNCTION or not is_maker:
                continue
            own = (i for i in range(at + 1, statement.end) if source.statements[i].scope == at)
            if not (makers := reduce(or_, map(source.units, own), 0) & tests):
                continue
            users = _borrowers(ground, source, at) & tests & ~makers
            entry = statement.scope if statement.binds == ("__init__",) else at
            once = makers.bit_count() <= processes and source.statements[entry].scope < 0
            if once and not users and not _is_named(ground, source, entry, makers):
                users = foreign & tests & ~makers  # its result may be plain data
            if users:
                yield f"kept:{path}:{qualified_name(source.facts, at)}", (source, at), makers, users


def _is_named(ground: Ground, source: Source, at: int, units: int) -> bool:
    """Whether those units came to the definition through the project's own code."""
    uses = ground.program.global_uses(source.path, source.statements[at].binds[0])
    return any(use.source.units(use.at) & units for use in uses if not use.unsure)


def _borrowers(ground: Ground, source: Source, at: int) -> int:
    """The units that ran a function's closures, or methods of objects which they did not make."""
    found, function = 0, source.statements[at]
    classes = {(source.path, function.scope)} if function.binds == ("__init__",) else set()
    for inner in range(at + 1, function.end):
        statement = source.statements[inner]
        found |= source.runners(inner) if statement.kind in ("def", "class") else 0
        for chain in statement.calls:
            meanings = ground.program.meaning(source, words_of(chain))
            classes.update((m.path, m.at) for m in meanings if m.kind == "class" and not m.rest)
    for place in classes:
        using = making = 0
        for path, start in ground.kin.family(place) if place[1] >= 0 else ():
            owner = ground.program.source(path)
            using |= owner.runners(start)
            for constructor in owner.bindings.get((start, "__init__"), ()):
                making |= owner.runners(constructor)
        found |= using & ~making
    return found
