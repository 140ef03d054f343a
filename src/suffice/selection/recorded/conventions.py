"""What pytest reads by convention: hooks, fixtures, marks and the names of tests."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from suffice.recording.bits import from_members, members, unpack
from suffice.selection.recorded.causes import Cause
from suffice.selection.recorded.effects import library_effect
from suffice.selection.recorded.kin import Class
from suffice.selection.recorded.module import IMPORTED, Source, Use, words_of
from suffice.source.facts import IN_FUNCTION, TEXT, TYPING_ONLY, UNKNOWN, Statement

if TYPE_CHECKING:
    from suffice.selection.recorded.impact import Impact

FOR_ALL_TESTS = ("pytest", "setup", "setUp", "teardown", "tearDown", "__test__", "load_tests")
_SESSION = 1


class Conventions:
    def __init__(self, impact: "Impact") -> None:
        self._impact, self._ground = impact, impact.ground
        self._program, self._recording = impact.program, impact.recording
        self._testing: dict[Class, list[tuple[str, int]]] = {}

    def reads(self, path: str) -> bool:
        known = path in self._recording.test_files or path in self._recording.head.layout.plugins
        return known or path.endswith("conftest.py")

    def name(self, cause: Cause, path: str, name: str) -> None:
        """pytest reads test modules and plugins by name."""
        recording = self._recording
        if path in recording.head.layout.plugins and name.startswith(("pytest_", "collect_ignore")):
            self._impact.widen(cause.then(f"pytest reads `{name}` in {path}", "hook"))
        elif path in recording.test_files or (
            path.endswith("__init__.py") and name.startswith(FOR_ALL_TESTS)
        ):
            if name.startswith(FOR_ALL_TESTS) and name != "pytest":
                self._hit_below(cause.then(f"pytest reads `{name}` for every test there"), path, -1)
            self.tests_named(cause, path, name)
            self._through_request(cause, path, name)
        if self.reads(path) and (users := recording.readers(f"fixture:{name}")):
            self._hit_below(
                cause.then(f"the test asks for the fixture `{name}`", "fixture"), path, users
            )

    def tests_named(self, cause: Cause, path: str, name: str) -> None:
        self._impact.hit(cause, found := self._ground.tests_by_name(path).get(name, 0))
        if found or "test" in name.lower():
            self._impact.collect.add(path)

    def _hit_below(self, cause: Cause, path: str, users: int) -> None:
        tests = (
            index for file in self._files_below(path) for index in self._recording.tests_in(file)
        )
        self._impact.hit(cause, users and users & from_members(tests))

    def _files_below(self, path: str) -> list[str]:
        """The test files for which a file's fixtures count: itself, its folder's, or all."""
        file, files = path.rpartition("/")[2], self._recording.test_files
        if file in ("conftest.py", "__init__.py"):
            return [each for each in files if each.startswith(path.removesuffix(file))]
        return (
            [path]
            if path in files and path not in self._recording.head.layout.plugins
            else [*files]
        )

    def new_conftest(self, cause: Cause, source: Source) -> None:
        self._impact.collect.add("")
        for statement in source.statements:
            if statement.flags & (IN_FUNCTION | TYPING_ONLY):
                continue
            hooks = any(
                name.startswith(("pytest_", "collect_ignore", "*")) for name in statement.binds
            )
            if hooks or library_effect(self._program, source, statement):
                self._impact.widen(
                    cause.then("it has a hook, or changes a library's state", "hook")
                )
            self.fixture(cause, source, statement)
        self.may_gain_fixtures(source.path)

    def may_gain_fixtures(self, path: str) -> None:
        """Only pytest can tell, so it collects, and runs each test that comes out differently."""
        if self.reads(path):
            self._impact.collect.update(self._files_below(path))

    def fixture(
        self, cause: Cause, source: Source, statement: Statement, scope: int | None = None
    ) -> None:
        """A fixture may be named otherwise than its function, or be used by tests unasked."""
        recording, cause = self._recording, cause.then("that is a fixture of the test", "fixture")
        options = {words_of(chain)[-1] for chain in statement.reads if chain.startswith(TEXT)}
        users = -1 if "autouse" in options else 0
        users |= recording.readers(*(f"fixture:{name}" for name in {*options, *statement.binds}))
        paths = {source.path}
        for name in statement.binds if statement.scope < 0 else ():
            paths.update(use.source.path for use in self._program.global_uses(source.path, name))
        if statement.scope >= 0:
            classes = () if scope is None else self._ground.kin.descendants((source.path, scope))
            tests = reduce(or_, (t for each in classes for t in self.tests_of(each).values()), 0)
            self._impact.hit(cause, users & tests)
            is_plugin = source.path not in recording.test_files and not tests
            paths = set(recording.test_files) if is_plugin else set()
        for path in filter(self.reads, paths):
            self._hit_below(cause, path, users)

    def tests_of(self, place: Class) -> dict[str, int]:
        """A class's tests by file: its own, and those that import it."""
        statement = self._program.source(place[0]).statements[place[1]]
        names = {(place[0], statement.binds[0])}
        if statement.scope < 0:
            uses = self._program.global_uses(place[0], statement.binds[0])
            names.update((use.source.path, use.words[0]) for use in uses if use.role == IMPORTED)
        return {
            path: tests
            for path, name in sorted(names)
            if path in self._recording.test_files
            and (tests := self._ground.tests_by_name(path).get(name, 0))
        }

    def _through_request(self, cause: Cause, path: str, name: str) -> None:
        """A test file's global, as `request.module` gives it to fixtures and hooks."""
        for source in self._program.having(name):
            if source.uses("module"):
                for use in source.uses(name):
                    if use.place and use.words[0] == UNKNOWN:
                        self._served(cause, use, path, from_members(self._recording.tests_in(path)))

    def attribute(self, cause: Cause, place: Class, use: Use) -> None:
        """The same for a test class's, which `setup_class` and `request.cls` can reach."""
        if place not in self._testing:
            classes = self._ground.kin.descendants(place)
            self._testing[place] = [row for each in classes for row in self.tests_of(each).items()]
        for path, tests in self._testing[place]:
            self._served(cause, use, path, tests)

    def _served(self, cause: Cause, use: Use, path: str, tests: int) -> None:
        """Whatever ran the mention on behalf of those tests of one file."""
        recording, ran = self._recording, use.source.units(use.at)
        shared = ran & (recording.of_kind("fixture") | recording.of_kind("teardown"))
        serving = from_members(
            index
            for index in members(shared)
            if path in recording.units[index].id
            and unpack(recording.head.users.get(index, [])) & tests
        )
        if (collection := recording.index.get(("collect", path, 0))) is not None:
            serving |= 1 << collection
        if use.words[use.place - 1] in ("module", "cls"):
            serving |= _SESSION
        text = f"{self._ground.where(use.source, use.at)} uses `.{use.words[use.place]}`"
        self._impact.hit(cause.then(text), ran & (tests | serving))
