"""Changes to compiled code: by function where Cython told which ran, else by importer."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from suffice.recording.model import Outline, Part, Recording
from suffice.selection.recorded.causes import Cause
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.module import IMPORTED, PASSED, Source

_BINDINGS, _FUNCTIONS = ("constant", "variable"), ("function", "silent")
_DECLARATION = re.compile(r"\w* cdef [^=(:]*")
_COMPUTES_NAMES = frozenset({"globals", "vars", "getattr", "eval"})


def _loaded(recording: Recording) -> dict[str, str]:
    """The name of each of the project's extension modules, by its file."""
    keys = (key.partition(":") for key in recording.keys("module"))
    return {path: name for name, _, path in keys if not path.endswith(".py")}


def _module_names(impact: Impact) -> set[str]:
    loaded = _loaded(impact.recording).items()
    return {each for path, name in loaded for each in (name, *impact.program.names_of(path))}


def extensions(impact: Impact, cause: Cause) -> None:
    """Compiled modules call each other unseen, so a change to one is a change to all."""
    recording = impact.recording
    cause = cause.then("that may change what an extension module does", "compiled")
    impact.importers(cause, _module_names(impact), cascade=False)
    impact.hit(cause, recording.readers(*(f"compiled:{key}" for key in recording.keys("compiled"))))


def read_by_extensions(impact: Impact) -> None:
    """Cython code uses the project's Python names, and no line event shows it."""
    for path, outline in impact.recording.head.outlines.items():
        words = {word for part in outline.parts for word in part.words}
        for name in sorted(words & impact.rebound.keys()):
            return extensions(impact, impact.rebound[name].then(f"{path} uses `{name}`"))


def by_function(impact: Impact, rebuilt: Mapping[str, Outline], paths: list[str]) -> set[str]:
    """Mark the edits to those sources if all have a bound, and return the files that it covers."""
    recording, head = impact.recording, impact.recording.head
    built = {each.binary: each.built for each in head.outlines.values() if each.built}
    covered = {f"{path[:-4]}{end}" for path in rebuilt for end in (".pyx", ".c", ".cpp")}
    covered |= {outline.binary for outline in rebuilt.values()}
    may_be_for_the_build = (
        path
        for path in paths
        if not (path in covered or path in head.modules or path.endswith((".md", ".rst")))
        and not fnmatchcase(f"/{path}", "*/test_*.py")
    )
    if (
        not rebuilt
        or any(may_be_for_the_build)
        or recording.readers("compiled:?")
        or any(outline.source != head.files.get(path) for path, outline in head.outlines.items())
        or any(
            built.get(file) != head.inputs[f"module:{name}:{file}"].partition(" ")[0]
            for file, name in _loaded(recording).items()
        )
    ):
        return set()
    spread = _Spread(impact)
    if not (all(spread.start(*each) for each in rebuilt.items()) and spread.settle()):
        return set()
    spread.mark(Cause("compiled", f"{', '.join(rebuilt)} changed"))
    return covered


class _Spread:
    """State inside an extension cannot be watched, so it is followed by the names in its source."""

    def __init__(self, impact: Impact) -> None:
        self._impact, recording = impact, impact.recording
        outlines = recording.head.outlines
        self._parts = {(p, at): part for p in outlines for at, part in enumerate(outlines[p].parts)}
        self._runs = {(p, at): recording.readers(f"compiled:{p}:{at}") for p, at in self._parts}
        self._loading = recording.readers(
            *(f"module:{name}:{file}" for file, name in _loaded(recording).items())
        )
        self._shared = {part.name for part in self._parts.values() if part.kind == "variable"}
        self._shared.update(*(p.stores for p in self._parts.values() if p.kind == "other"))
        self._dirty, self._names, self._units = set[tuple[str, int]](), set[str](), 0

    def start(self, path: str, new: Outline) -> bool:
        before = self._impact.recording.head.outlines[path]
        old, is_rebuilt = before.parts, new.built not in ("", before.built)
        if not is_rebuilt or [p.shape for p in old] != [p.shape for p in new.parts]:
            return False
        if [p.body for p in old] == [p.body for p in new.parts]:
            return False  # something else has changed the binary
        for at, (was, now) in enumerate(zip(old, new.parts, strict=True)):
            if was.body != now.body:
                if was.kind in _FUNCTIONS and not self._runs[path, at]:
                    return False  # it never ran, or it gives no events
                self._dirty.add((path, at))
                self._names |= self._changes(now)
        return True

    def _changes(self, part: Part) -> set[str]:
        return {part.name} if part.kind in _BINDINGS else {*part.stores, *part.words & self._shared}

    def _uses_a_name(self, part: Part) -> bool:
        return bool(self._names and part.words & (self._names | _COMPUTES_NAMES))

    def settle(self) -> bool:
        size = -1
        while size < (size := len(self._dirty) + len(self._names)):
            for place, part in self._parts.items():
                eager = part.shape if "@" in part.shape else part.shape.partition("=")[2]
                if part.kind in _FUNCTIONS and self._names & {*eager.split()}:
                    return False  # a default or a decorator, which is worked out at import
                declares = part.kind == "other" and _DECLARATION.fullmatch(part.shape)
                if self._uses_a_name(part) and not declares:
                    self._dirty.add(place)
                if place in self._dirty:
                    self._units |= self._runs[place]
            for place, part in self._parts.items():
                unseen = part.kind == "silent" or (part.kind == "other" and "global" in part.words)
                if place in self._dirty or unseen or self._runs[place] & self._units:
                    self._names |= self._changes(part)
        profiled = {path for (path, _), units in self._runs.items() if units}
        return not self._units & self._loading and all(
            self._parts[place].kind not in ("silent", "other") and place[0] in profiled
            for place in self._dirty
        )

    def mark(self, cause: Cause) -> None:
        impact = self._impact
        for place in sorted(self._dirty):
            name = self._parts[place].name
            impact.hit(cause.then(f"the test runs `{name}`"), self._runs[place])
            for use in (u for source in impact.program.having(name) for u in source.uses(name)):
                if use.role == PASSED and use.is_whole:  # it may be wrapped in a cache
                    impact.mention(cause, use, "")
        for name in sorted(self._names):
            impact.hit(cause, impact.recording.readers(f"name:{name}"))
            for source, at in self._python_uses(name):
                if source.executed(at):
                    step = cause.then(f"{impact.ground.where(source, at)} may use `{name}`")
                    impact.touch(step, source, at)

    def _python_uses(self, name: str) -> Iterator[tuple[Source, int]]:
        program, modules = self._impact.program, _module_names(self._impact)
        for source in program.having(name):
            yield from ((source, use.at) for use in source.uses(name) if use.role != IMPORTED)
        aliases = {module.rpartition(".")[2] for module in modules}
        for source, at in program.importers(modules):
            statement = source.statements[at]
            if statement.imported.endswith((f":{name}", ":*")):
                yield source, at
            elif aliases.intersection(re.findall(r"\w+$", statement.imported)):
                aliases.update(statement.binds)
        for alias in aliases:  # the module is taken whole, or through `__dict__`
            for use in (u for source in program.having(alias) for u in source.uses(alias)):
                if use.role != IMPORTED and (use.is_whole or use.words[-1].startswith("__")):
                    yield use.source, use.at
