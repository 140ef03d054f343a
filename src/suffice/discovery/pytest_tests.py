"""The tests that pytest would collect, by its own rules, read from outlines."""

import builtins
import re
from collections.abc import Callable, Iterator
from fnmatch import translate
from posixpath import basename, relpath
from typing import NamedTuple

from suffice.discovery.codebase import End
from suffice.discovery.files import Walk
from suffice.discovery.fixtures import Fixture, Fixtures
from suffice.discovery.targets import Runnable
from suffice.source.outline import Definition, Trait

_NO_CONSTRUCTOR = ("object", "ABC", "Generic", "Protocol")
_GENERATES = re.compile(r"parameterized|\bddt\b|testscenarios|parametrize_class")


class _Test(NamedTuple):
    names: tuple[str, ...]  # its id, after the file
    end: End
    classes: tuple[End, ...]  # innermost first
    via: tuple[str, ...]


def _name_matcher(patterns: list[str]) -> Callable[[str], object]:
    parts = [*map(re.escape, patterns), *(translate(p) for p in patterns if set(p) & {*"*?["})]
    return re.compile("|".join(parts) or "(?!)").match


class Collector:
    """Lists the tests in `walk.code`, and what they need in `both`, which has the base too."""

    def __init__(self, walk: Walk, both: Walk, entry_points: list[tuple[str, str]]) -> None:
        self.walk, self.both, self.code, self.found = walk, both, walk.code, walk.found
        self.options = options = walk.options
        self._is_function = _name_matcher(options.words("python_functions"))
        self._is_class = _name_matcher(options.words("python_classes"))
        files = self.found.files
        conftests = both.loaded_conftests(files)
        self._plugins = both.plugins(entry_points, [*conftests, *filter(walk.is_test_file, files)])
        self.found.plugins = [*conftests, *self._plugins]
        walk.report_collectors([path for path in self.found.plugins if path in self.code.outlines])
        self.fixtures = Fixtures(both.code, self.found.plugins, options.words("usefixtures"))

    def collect(self) -> None:
        lasting: dict[str, None] = {}
        for path in self.found.files:
            tests = [*self._doctests(path), *self._module(path)]
            self._add(path, list(filter(self._is_asked_for(path), tests)), lasting)
        if lasting:  # pytest blames a teardown's failure on whichever test ran last
            widened = {id(t.context): (*t.context, *lasting) for t in self.found.targets}
            for target in self.found.targets:
                target.context = widened[id(target.context)]

    def _add(self, path: str, tests: list[_Test], lasting: dict[str, None]) -> None:
        code, prefix = self.both.code, relpath(path, self.options.rootdir or ".")
        files = [End(file, "") for file in (path, *self.both.conftests(path), *self._plugins)]
        outer = (*files, *(End(file, "", "package") for file in code.modules.packages(path)))
        closing, fixtures = dict[str, None](), self.fixtures
        owners = dict.fromkeys(test.classes for test in tests)
        holders = {classes: fixtures.with_fixtures((*classes, *outer)) for classes in owners}
        needs = []
        for test in tests:
            self._doubt(path, (test.end, *test.classes))
            asked = (fixtures.asked_by(*found) for found in code.located(test.end))
            asks = [name for names in asked for name in names if name != "self"]
            used = fixtures.closure(holders[test.classes], tuple(asks)) if asks else []
            needs.append((*test.via, *_keys_of(used, closing, lasting)) if used else test.via)
        contexts = {classes: fixtures.context((*classes, *outer)) for classes in holders}
        keys = {c: (*own, *_keys_of(used, closing, lasting)) for c, (own, used) in contexts.items()}
        shared = {classes: (*found, *closing) for classes, found in keys.items()}
        self.found.targets += (
            Runnable(
                "::".join((prefix, *test.names)), path, test.end.key, need, shared[test.classes]
            )
            for test, need in zip(tests, needs, strict=True)
        )

    def _doubt(self, path: str, ends: tuple[End, ...]) -> None:
        for end in ends:
            found = self.code.definitions(end)
            if len(found) == 1 and found[0].traits & Trait.CONDITIONAL:
                place = f"{path}:{found[0].line}" if end.path == path else end.path
                doubt = f"{place}: {end.name} exists only if a condition holds"
                self.found.doubts.setdefault(path, doubt)

    def _is_asked_for(self, path: str) -> Callable[[_Test], bool]:
        """With node ids among the arguments, only those tests are."""
        if not self.options.paths:
            return bool
        given = [argument.partition("[")[0].split("::") for argument in self.options.paths]
        wanted = [
            tuple(names)
            for start, *names in given
            if f"{path}/".startswith(f"{start}/") or not start
        ]
        return lambda test: not wanted or any(test.names[: len(w)] == w for w in wanted)

    def _doctests(self, path: str) -> Iterator[_Test]:
        scope, modules = self.code.scope(path), self.code.modules
        name = basename(path)
        if path.endswith(".py"):
            is_setup = name == "setup.py" and re.search("setuptools|distutils", repr(scope))
            if "--doctest-modules" not in self.options.flags or is_setup or name == "__main__.py":
                return
            name = modules.dotted(path, modules.home(path))
            if (
                self.options.flags.get("--import-mode", [""])[-1] == "importlib"
                and "." not in name
                and basename(path) != "__init__.py"
            ):
                name = modules.dotted(path, self.options.rootdir)
            if "__test__" in scope and not scope["__test__"][-1].traits & Trait.CONSTANT:
                self.found.report(path, "`__test__` holds more doctests", scope["__test__"][0].line)
        for key in sorted(scope):
            owner = scope.get(key[3:])
            if key.startswith(">>>") and not (owner and owner[-1].traits & Trait.UNREACHED):
                yield _Test((f"{name}.{key[3:]}" if key[3:] else name,), End(path, key), (), ())

    def _module(self, path: str) -> Iterator[_Test]:
        if error := self.code.outlines[path].error:
            self.found.report(path, f"it cannot be parsed: {error}")
        if not (self.walk.is_test_file(path) or path in self.walk.starts):
            return
        if self._flag([End(path, "__test__")]) is False:
            return
        self._report_computed(path)
        own_only = str(self.options.settings.get("collect_imported_tests")).lower() == "false"
        for name in self.code.names(path):
            last = self.code.scope(path).get(name, [])[-1:]
            if last and (last[0].traits & Trait.UNREACHED or last[0].options == ("del",)):
                continue
            is_own = last and last[0].kind in ("def", "class")
            ends = [End(path, name)] if is_own else self.code.follow(path, name)
            for end in [e for e in ends if self.code.definitions(e)][-1:] or ends[-1:]:
                if end.path == path or not own_only:
                    via = self.both.code.resolve(path, name).via
                    yield from self._item(path, _Test((name,), end, (), via))

    def _item(self, path: str, test: _Test) -> Iterator[_Test]:
        name, end = test.names[-1], test.end
        definitions = self.code.definitions(end)
        if not end.name:
            return
        if not definitions or end.rest:
            if not test.classes and (self._is_class(name) or self._is_function(name)):
                self._report_foreign(path, name, end)
        elif definitions[-1].kind == "class":
            yield from self._class(path, test) if end not in test.classes else ()
        elif self._is_function(name) and self._is_test(path, end, definitions[-1]):
            yield test
        elif self._is_class(name) and definitions[-1].kind == "value":
            self._report_made(path, end, definitions[-1])

    def _class(self, path: str, test: _Test) -> Iterator[_Test]:
        ancestry, members = self.code.ancestry(test.end), self.code.members(test.end)
        foreign = [base for base in ancestry if not self.code.ancestry(base)]
        is_case = any((base.name + base.rest).endswith("TestCase") for base in foreign)
        flag = self._flag([members["__test__"]] if "__test__" in members else [])
        is_built = "__init__" in members or "__new__" in members
        named = (self._is_class(test.names[-1]) or flag) and not is_built
        unknown = [base.name for base in foreign if not _is_standard(base) and not is_case]
        if unknown and (named or any(name.startswith("test") for name in members)):
            line = self.code.definitions(test.end)[-1].line * (test.end.path == path)
            self.found.report(path, f"{test.names[-1]} may inherit tests from {unknown[0]}", line)
        if flag is False or not (is_case or (named and not self._is_built(ancestry))):
            return
        if not self._is_abstract(members):
            self._report_decorated(path, ancestry)
            yield from self._cases(path, test) if is_case else self._methods(path, test)

    def _methods(self, path: str, test: _Test) -> Iterator[_Test]:
        for name in self.code.members(test.end):
            yield from self._item(path, self._member(test, name))

    def _cases(self, path: str, test: _Test) -> list[_Test]:
        """unittest's rule: the callables named `test*`, or else `runTest`."""
        members = self.code.members(test.end)
        named = (self._member(test, name) for name in sorted(members) if name.startswith("test"))
        cases = [
            t
            for t in named
            for d in self.code.definitions(t.end)[-1:]
            if self._is_test(path, t.end, d)
        ]
        return cases or [self._member(test, name) for name in members.keys() & {"runTest"}]

    def _member(self, owner: _Test, name: str) -> _Test:
        end = member = self.code.members(owner.end)[name]
        if self.code.definitions(member)[-1].kind != "def":
            end = [member, *self.code.follow(member.path, member.name)][-1]
        classes = (owner.end, *owner.classes)
        return _Test((*owner.names, name), end, classes, (*owner.via, member.key))

    def _is_test(self, path: str, end: End, definition: Definition) -> bool:
        """Whether the definition is a function, and no fixture."""
        if any(chain.endswith("property") for chain in definition.decorators):
            return False
        if (definition.decorators or definition.kind != "def") and self.fixtures.is_fixture(end):
            return False
        if definition.kind != "value" or definition.traits & Trait.CALLABLE:
            if any(_GENERATES.search(self._full(end.path, c)) for c in definition.decorators):
                self.found.report(path, f"a decorator multiplies {end.name}")
            return True
        if not definition.value or not definition.value[0].endswith("()"):
            return False
        chains = (definition.value[0][:-2], *definition.value[1:])
        made, *handed = ([d for _, d in self.code.behind(end.path, chain)] for chain in chains)
        wraps = any(d.kind == "def" for found in handed for d in found)
        if wraps or any(d.traits & Trait.CALLABLE for d in made):
            return True
        self._report_made(path, end, definition)
        return False

    def _flag(self, ends: list[End]) -> bool | None:
        """The value of a `__test__`."""
        options = [d.options for end in ends for d in self.code.definitions(end)]
        return {"True": True, "False": False}.get("".join(options[-1])) if options else None

    def _is_abstract(self, members: dict[str, End]) -> bool:
        last = (self.code.definitions(end)[-1] for end in members.values())
        return any(chain.endswith("abstractmethod") for d in last for chain in d.decorators)

    def _is_built(self, ancestry: list[End]) -> bool:
        """Whether a standard base or a decorator gives the class an `__init__`."""
        foreign = (base for base in ancestry if not self.code.ancestry(base))
        if any(_is_standard(base) and not base.name.endswith(_NO_CONSTRUCTOR) for base in foreign):
            return True
        chains = (
            self._full(e.path, c)
            for e in ancestry
            for d in self.code.definitions(e)
            for c in d.decorators
        )
        return any(re.match(r"(pydantic\.)?dataclasses\.|attrs?\.", chain) for chain in chains)

    def _full(self, path: str, chain: str) -> str:
        return " ".join(end.name for end in self.code.resolve(path, chain).ends if not end.path)

    def _report_made(self, path: str, end: End, definition: Definition) -> None:
        callee = "".join(definition.value[:1]).rpartition("()")[0] or "?"
        if callee == "type" or any(d.kind == "def" for _, d in self.code.behind(end.path, callee)):
            self.found.report(path, f"{end.name} is the result of a call")

    def _report_foreign(self, path: str, name: str, end: End) -> None:
        """A library's `TestClient` is imported to be used; a name that nothing uses, to be run."""
        definitions = self.code.outlines[path].definitions
        if not _is_standard(end) and not any(
            name in d.attributes.split() or name in d.hints for d in definitions if d.name != name
        ):
            self.found.report(path, f"{name} comes from {end.name}{end.rest}, which may be a test")

    def _report_decorated(self, path: str, ancestry: list[End]) -> None:
        for owner in ancestry:
            for chain in (c for d in self.code.definitions(owner) for c in d.decorators):
                ends = self.code.follow(owner.path, chain)
                parts = (part for end in ends for part in (end, *self.code.members(end).values()))
                sets = any("<item>" in d.stores for p in parts for d in self.code.definitions(p))
                if sets or _GENERATES.search(self._full(owner.path, chain)):
                    self.found.report(path, f"`{chain}` may add tests to {owner.name}")

    def _report_computed(self, path: str) -> None:
        for module in self.code.library_stars(path):
            if not End("", module).is_standard:
                self.found.report(path, f"`from {module} import *` may bring tests")
        for definition in self.code.outlines[path].definitions:
            if definition.kind in ("def", "import") and "globals()" not in definition.stores:
                continue
            handed = re.findall(r"(\w+)\.<(?:item|handed)>", definition.effects)
            onto_class = definition.kind == "statement" and any(
                self.code.ancestry(End(path, n)) for n in handed
            )
            words = f" {definition.attributes} "
            by_name = (
                re.search(r"(^| )(locals|vars|exec)( |$)", words)
                or definition.traits & Trait.GLOBALS
            )
            assigned = re.search(r"\w\.(test\w*|__test__)( |$)", definition.effects)
            if onto_class or assigned or (by_name and definition.kind != "value"):
                self.found.report(path, "this statement may add or remove tests", definition.line)


def _is_standard(base: End) -> bool:
    return hasattr(builtins, base.name) if base.path else base.is_standard


def _keys_of(
    fixtures: list[Fixture], closing: dict[str, None], lasting: dict[str, None]
) -> list[str]:
    """Also notes the teardowns that run when the file ends, and those that run later still."""
    for fixture in fixtures:
        if fixture.restores and fixture.scope:
            is_local = fixture.scope in ("scope=class", "scope=module")
            (closing if is_local else lasting)[fixture.end.key] = None
    return [key for fixture in fixtures for key in fixture.via]
