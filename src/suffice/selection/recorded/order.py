"""What must run before a selected test, for it to meet the state that a full run would leave."""

from collections.abc import Iterator
from functools import cache

from suffice.recording.bits import from_members, members, unpack
from suffice.recording.model import PROCESS, Recording
from suffice.selection.recorded.causes import Cause, describe
from suffice.selection.recorded.impact import FEW_WRITERS, Impact
from suffice.selection.recorded.traits import LEAVES


def predecessors(
    impact: Impact, running: int, selected: int, failed: int
) -> dict[int, tuple[Cause, int]]:
    """Tests that are not running, and that leave something for selected ones: why, and for which.

    A library's state, and state with many writers, are brought along only for the tests that
    have failed without them; the second only from the test's own file.
    """
    recording, found = impact.recording, dict[int, tuple[Cause, int]]()
    units, tests = recording.units, recording.of_kind("test")

    @cache
    def home(path: str) -> int:
        """The tests that are likely to meet a module's state: its own, unless it is imported."""
        program = impact.program
        if path not in recording.test_files or any(program.importers(program.names_of(path))):
            return -1
        return from_members(recording.tests_in(path))

    for name, writers in _links(recording):
        readers = tests & (selected if len(writers) <= FEW_WRITERS and name != PROCESS else failed)
        if len(writers) > FEW_WRITERS and name in recording.head.tallies:
            readers &= ~from_members(writers)  # each takes a number, whatever the count is
        readers &= failed | home(name.partition(":")[0])
        missing = [
            test for w in writers if readers and (test := _stand_in(recording, w, running)) >= 0
        ]
        if missing and name != PROCESS:
            readers &= (
                impact.subtle.observers(name, readers)
                if name
                else unpack(recording.head.users[writers[0]])
            )
        for test in missing if readers else ():
            near = (
                r
                for r in members(readers)
                if len(writers) <= FEW_WRITERS or units[r].path == units[test].path
            )
            if later := [r for r in near if may_follow(recording, r, test)]:
                what = describe(name) if name else "a file or a thread"
                cause = Cause("predecessor", f"it leaves {what} for {units[later[0]].id}")
                found[test] = cause, from_members(later) | found.get(test, (cause, 0))[1]
    return found


def _links(recording: Recording) -> Iterator[tuple[str, list[int]]]:
    tests = recording.of_kind("test")
    yield from recording.writers.items()
    yield from (("", [index]) for index in recording.head.users if tests >> index & 1)
    yield PROCESS, members(recording.readers(LEAVES) & tests)


def _stand_in(recording: Recording, writer: int, running: int) -> int:
    """The test that makes the writer run; -1 if it runs anyway."""
    kind = recording.units[writer].kind
    users = unpack(recording.head.users.get(writer, [])) if kind == "fixture" else 1 << writer
    users &= recording.of_kind("test")
    return -1 if not users or users & running else members(users)[0]


def may_follow(recording: Recording, reader: int, writer: int) -> bool:
    later, earlier = recording.units[reader], recording.units[writer]
    if later.path == earlier.path:
        return later.place > earlier.place or later.place < 0
    files = (recording.index.get(("collect", unit.path, 0)) for unit in (later, earlier))
    ranks = [-1 if index is None else recording.units[index].place for index in files]
    return min(ranks) < 0 or ranks[0] > ranks[1]


def loud_files(impact: Impact) -> set[str]:
    """The test files whose collection imports a module that changes something outside itself."""
    recording = impact.recording
    loud = (f"load:{path}" for path, module in recording.head.modules.items() if module.loud)
    loads = recording.readers(*loud) & recording.of_kind("collect")
    return {recording.units[index].path for index in members(loads)}
