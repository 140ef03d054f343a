"""What must run before a selected test, for it to meet the state that a full run would leave."""

from suffice.recording.bits import from_members, members, unpack
from suffice.recording.model import PROCESS
from suffice.selection.recorded.impact import FEW_WRITERS, Impact
from suffice.selection.recorded.reach import Cause, describe
from suffice.selection.recorded.traits import EFFECT


def predecessors(impact: Impact, selected: int, failed: int = 0) -> list[tuple[int, int, Cause]]:
    """Tests outside the selection, each with the selected tests that need it, and why.

    A library's state, and state with many writers, are brought along only for tests that have failed without it.
    """
    recording, found = impact.recording, []
    tests, units, users = recording.of_kind("test"), recording.units, recording.head.users
    links = [
        (name, writers)
        for name, writers in recording.writers.items()
        if from_members(writers) & ~recording.of_kind("import")
    ]
    links += [("", [index]) for index in users if tests >> index & 1]
    links += [(PROCESS, members(recording.readers(EFFECT) & tests))] if failed else []
    grown = selected
    while grown:
        before, grown = selected, 0
        for name, writers in links:
            missing = [
                w for w in writers if units[w].kind in ("test", "fixture") and not selected >> w & 1
            ]
            readers = selected if len(writers) <= FEW_WRITERS and name != PROCESS else failed
            if not (missing and readers):
                continue
            if name != PROCESS:
                readers &= impact.subtle.observers(name) if name else unpack(users[writers[0]])
            readers &= tests
            for writer in missing if readers else ():
                test, waiting = _stand_in(impact, writer, readers, selected)
                if waiting:
                    what = describe(name) if name else "a file or a thread"
                    text = f"it leaves {what} for {units[members(waiting)[0]].id}"
                    found.append((test, waiting, Cause("predecessor", text)))
                    selected |= 1 << test
        grown = selected & ~before
    return found


def _stand_in(impact: Impact, writer: int, readers: int, selected: int) -> tuple[int, int]:
    """The test that makes the writer run, and the readers that may come after it."""
    recording = impact.recording
    if recording.units[writer].kind == "fixture":
        users = unpack(recording.head.users.get(writer, [])) & recording.of_kind("test")
        if not users or users & selected:
            return writer, 0
        writer = members(users)[0]
    unit = recording.units[writer]
    earlier = (i for i in recording.tests_in(unit.path) if recording.units[i].place <= unit.place)
    return writer, readers & ~from_members(earlier)


def loud_files(impact: Impact) -> set[str]:
    """The test files whose collection imports a module that changes something outside itself."""
    recording = impact.recording
    loads = recording.readers(
        *(f"load:{path}" for path, module in recording.head.modules.items() if module.loud)
    )
    return {recording.units[index].path for index in members(loads & recording.of_kind("collect"))}
