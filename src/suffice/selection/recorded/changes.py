"""Everything that differs from a recording, and the units that it reaches."""

import sys
from collections.abc import Mapping
from fnmatch import fnmatch

from msgspec import Struct

from suffice.recording.advance import Edit
from suffice.recording.environment import changed_packages, normal
from suffice.recording.model import Outline, Package, Recording
from suffice.selection.recorded.causes import Cause
from suffice.selection.recorded.compiled import by_function, extensions, read_by_extensions
from suffice.selection.recorded.edits import Marker
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.module import Source
from suffice.selection.recorded.program import Program
from suffice.selection.rules import Rules
from suffice.source.facts import Facts

_READ = "the test reads it, or uses a library that has"
_COMPILED = (
    ".pyx",
    ".pxd",
    ".pxi",
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hpp",
    ".rs",
    ".f",
    ".f90",
    ".cu",
)


class Changes(Struct, frozen=True):
    files: dict[str, str]  # as they are now
    paths: list[str]  # those that differ
    edits: Mapping[str, Edit]  # of the recorded modules among them
    conftests: Mapping[str, Facts]  # the new ones
    inputs: list[str]  # the keys whose state differs
    settings: list[str]  # files whose part for pytest differs
    packages: dict[str, Package]  # as they are now
    outlines: Mapping[str, Outline]  # of the Cython sources that differ, as they are now


def assess(recording: Recording, changes: Changes, rules: Rules) -> Impact:
    impact = Impact(Ground(Program(recording)))
    for path in changes.settings:
        impact.widen(Cause("settings", f"pytest's settings in {path} changed"))
    paths = [path for path in changes.paths if not rules.excludes(path)]
    markers = [
        Marker(impact, path, changes.edits[path], changes.files)
        for path in paths
        if path in changes.edits
    ]
    for marker in markers:
        marker.mark()
    same_tools = changes.outlines and not any(
        changed_packages(recording.head.packages, changes.packages)
    )
    rebuilt = by_function(impact, changes.outlines, paths) if same_tools else set()
    for path in paths:
        _file(impact, changes, path, path in rebuilt)
    for key in changes.inputs:
        is_rebuilt = key.startswith("module:") and key.split(":", 2)[2] in rebuilt
        if not (is_rebuilt or rules.excludes(key.partition(":")[2])):
            _input(impact, key)
    _packages(impact, changes.packages)
    read_by_extensions(impact.settle())
    impact.settle()
    for why in recording.keys("always"):
        impact.unrecorded(Cause("unrecorded", why), recording.readers(f"always:{why}"))
    for path, reason in rules.dependent_files(recording.head.modules, changes.paths).items():
        impact.later(impact.broken, Cause(reason.rule, "; ".join(reason.steps)), path)
    return impact.settle()


def _file(impact: Impact, changes: Changes, path: str, rebuilt: bool) -> None:
    recording, head = impact.recording, impact.recording.head
    was, now, name = head.files.get(path), changes.files.get(path), path.rpartition("/")[2]
    cause = Cause(
        "changed-file", f"{path} {'changed' if was and now else 'is new' if now else 'is gone'}"
    )
    impact.hit(cause.then(_READ), recording.readers(f"file:{path}"))
    if not (was and now):
        folder = path.rpartition("/")[0]
        impact.hit(
            cause.then("the test looks for it"),
            recording.readers(f"exists:{path}", f"dir:{folder}"),
        )
    if (
        any(id and id.endswith("+link") for id in (was, now))
        and "." not in name.removesuffix(".py")[1:]
    ):
        impact.widen(cause.then("a link can lead imports elsewhere", "link"))
    if name == "conftest.py" and not now:  # its hooks and fixtures go as statements do
        impact.pytest.may_gain_fixtures(path)
        impact.importers(
            cause, {f"/{path.removesuffix('.py')}", *impact.program.names_of(path)}, True
        )
    elif path in changes.edits and (not now or changes.edits[path].new.error):
        error = changes.edits[path].new.error
        impact.later(
            impact.broken, cause.then(f"it does not parse ({error})") if error else cause, path
        )
    elif name.endswith((".py", ".so", ".pyd")) and not was:
        _new_module(impact, cause, path, changes.conftests.get(path))
    elif name.endswith(_COMPILED) and not rebuilt:
        extensions(impact, cause)
    may_have_tests = any(fnmatch(f"/{path}", f"*/{pattern}") for pattern in head.layout.patterns)
    if (path in recording.test_files and not now) or (may_have_tests and not was):
        impact.collect.update([path], _namesakes(recording, [path] if now else []))
    if name == "__init__.py" and not (was and now):  # the tests below it get other module names
        below = [each for each in recording.test_files if each.startswith(path.removesuffix(name))]
        impact.collect.update(_namesakes(recording, below))
        for each in below:
            impact.later(impact.broken, cause, each)


def _namesakes(recording: Recording, paths: list[str]) -> list[str]:
    """Test files that may have the same module name, which pytest refuses if it collects both."""
    names = {path.rpartition("/")[2] for path in paths} - {"__init__.py", "conftest.py"}
    return [each for each in recording.test_files if each.rpartition("/")[2] in names]


def _new_module(impact: Impact, cause: Cause, path: str, conftest: Facts | None) -> None:
    """It may answer an import that went elsewhere, or that failed."""
    recording, program = impact.recording, impact.program
    if conftest:
        impact.pytest.new_conftest(cause, Source(path, conftest, None))
        return
    names = program.names_of(path)
    for module in names:
        others = set(recording.head.importers.get(module, ())) - {"<project>"}
        if (others and not program.resolve(module)) or module in sys.stdlib_module_names:
            impact.widen(
                cause.then(f"it may hide the module `{module}` from libraries", "shadowing")
            )
    impact.importers(cause, names, cascade=True)


def _input(impact: Impact, key: str) -> None:
    kind, _, name = key.partition(":")
    texts = {
        "env": "the set of environment variables changed"
        if name == "*"
        else f"the variable {name} changed",
        "file": f"{name} changed",
        "exists": f"{name} came or went",
        "dir": f"the folder {name or '.'} holds other names",
        "module": f"the module {name.partition(':')[0]} changed",
    }
    cause = Cause("environment" if kind == "env" else "changed-file", texts[kind])
    impact.hit(cause.then(_READ), impact.recording.readers(key))
    if kind == "module" and not name.endswith(".py"):
        extensions(impact, cause)
    elif kind == "module":
        _libraries(impact, cause, {name.partition(":")[0].partition(".")[0]}, set())


def _packages(impact: Impact, packages: dict[str, Package]) -> None:
    recording, old = impact.recording, impact.recording.head.packages
    for name, text in changed_packages(old, packages):
        cause, versions = (
            Cause("package", text),
            [p for p in (old.get(name), packages.get(name)) if p],
        )
        readers = [f"package:{key}" for key in recording.keys("package") if normal(key) == name]
        impact.hit(cause, recording.readers("entry-points:", *readers))
        if name == "pytest" or any(version.plugin for version in versions):
            impact.widen(cause.then("pytest loads it"))
        _libraries(
            impact, cause, {module for version in versions for module in version.modules}, {name}
        )


def _libraries(impact: Impact, cause: Cause, modules: set[str], names: set[str]) -> None:
    """Those modules changed, and so may all that were declared or seen to depend on them."""
    head = impact.recording.head
    modules = modules & (head.importers.keys() | {*impact.recording.keys("name")}) | {
        module for module in modules if impact.program.having(module)
    }
    while modules:
        found = {who for module in modules for who in head.importers.get(module, ())} - {
            "<project>"
        }
        names = names | {
            name for name, package in head.packages.items() if modules.intersection(package.modules)
        }
        for package in head.packages.values():
            if names.intersection(package.requires):
                found.update(module for module in package.modules if module in head.importers)
        if "<tool>" in found or "_pytest" in found:
            impact.widen(cause.then("pytest or one of its plugins depends on it"))
            return
        if found <= modules:
            break
        modules = modules | found
    impact.importers(cause, modules, cascade=False)
