"""A run checks its own work: what did the new code do that the old record could not tell?"""

from collections.abc import Collection

from suffice.recording.bits import from_members, members
from suffice.recording.model import PROCESS, Recording
from suffice.selection.recorded.effects import library_effect
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.program import Program
from suffice.selection.recorded.reach import Cause, Ground, describe
from suffice.selection.recorded.traits import EFFECT
from suffice.source.facts import IN_FUNCTION


def surprises(
    before: Recording, fresh: Recording, after: Recording, broken: Collection[str]
) -> Impact:
    """`before` has the changed units stale or gone, and `after` has the `fresh` run too."""
    impact, ran = Impact(Ground(Program(after))), units_of(fresh, after)
    for index in members(ran):
        _new_writes(impact, before, index)
    for path in after.head.modules:
        was, now = (recording.readers(f"load:{path}") for recording in (before, after))
        if path in broken:
            impact.later(impact.broken, Cause("broken-import", f"importing {path} failed"), path)
        elif was and not now:
            impact.importers(
                Cause("import", f"{path} is no longer imported where it was"),
                impact.program.names_of(path),
                True,
            )
        elif now and not was and after.head.modules[path].loud:
            _new_module(impact, path)
    _new_library_stores(impact, before, ran, fresh.head.modules)
    return impact.settle()


def units_of(fresh: Recording, after: Recording) -> int:
    return from_members(after.index[unit.key] for unit in fresh.units if unit.key in after.index)


def _new_writes(impact: Impact, before: Recording, index: int) -> None:
    unit, recording = impact.recording.units[index], impact.recording
    known = before.index.get(unit.key)
    old = None if known is None else before.units[known]
    if unit.kind == "store" or (old and not old.stale and old.outcome not in ("failed", "error")):
        return
    who = unit.id.partition(" ")[0] if unit.kind != "import" else f"importing {unit.path}"
    for name in set(unit.writes).difference(old.writes if old else ()):
        cause = Cause("second-wave", f"{who or 'a hook'} now leaves {describe(name)} changed")
        if unit.kind != "import":
            impact.later(impact.left, cause, name)
        elif unit.place >= 0 or not name.startswith(f"{unit.path}:"):
            impact.later(impact.state, cause, name)
    has_effect = recording.readers(EFFECT) >> index & 1
    had_effect = known is not None and before.readers(EFFECT) >> known & 1
    if has_effect and not had_effect and (old or unit.kind == "import"):
        impact.widen(Cause("second-wave", f"{who} now changes a library's state"))


def _new_module(impact: Impact, path: str) -> None:
    source, cause = impact.program.source(path), Cause("second-wave", f"{path} is now imported")
    for at, statement in enumerate(source.statements):
        if source.executed(at) and not statement.flags & IN_FUNCTION:
            impact.produce(cause, source, statement, None, True)


def _new_library_stores(
    impact: Impact, before: Recording, ran: int, touched: Collection[str]
) -> None:
    """A statement that leaves a library changed, and that no unit had executed."""
    recording, earlier = impact.recording, Program(before)
    store = recording.index.get(("store", PROCESS, 0))
    if store is None or not ran & recording.readers(EFFECT):
        return
    for source in map(impact.program.source, touched):
        old = earlier.source(source.path) if source.path in earlier.modules else None
        for at, statement in enumerate(source.statements):
            is_new = source.units(at) >> store & 1 and not (old and old.executed(at))
            if is_new and (route := library_effect(impact.program, source, statement)):
                impact.widen(
                    Cause(
                        "second-wave",
                        f"{source.path}:{statement.first}: `{route}` changes a library's state",
                    )
                )
