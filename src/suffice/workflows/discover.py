"""`suffice discover`, and the reading of source that static plans share with it."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, join

from msgspec.structs import replace

from suffice.discovery.codebase import Codebase
from suffice.discovery.files import Walk
from suffice.discovery.modules import Modules
from suffice.discovery.options import entry_points, inside, read_options
from suffice.discovery.pytest_tests import Collector
from suffice.discovery.targets import Discovery
from suffice.source.cache import Cache
from suffice.source.outline import Outline
from suffice.source.settings import dotted_pairs
from suffice.system.config import Config
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot, git
from suffice.system.interpreter import find_interpreter
from suffice.system.process import split_command
from suffice.system.project import Project


def _of_module(data: bytes) -> Outline:
    from suffice.source.outliner import outline_module

    return outline_module(data)


def _of_text(data: bytes) -> Outline:
    from suffice.source.outliner import outline_text

    return outline_text(data)


class Source:
    """A project's code at the head, at the base, and at both together."""

    def __init__(
        self,
        project: Project,
        head: Snapshot,
        base: Snapshot,
        arguments: Iterable[str] = (),
        roots: Iterable[str] = (),
    ) -> None:
        self.project, self.head, self.base = project, head, base
        self.entry_points = entry_points(head)
        self.cache = Cache(project.state(), _parser(project))
        self.options = read_options(
            head, project.prefix.rstrip("/"), _arguments(project, arguments)
        )
        self.paths = (
            sorted(head.files.keys() | base.files.keys())
            if base is not head
            else sorted(head.files)
        )
        self.changed = [path for path in self.paths if head.files.get(path) != base.files.get(path)]
        new = self.outlines(head, (path for path in head.files if path.endswith(".py")))
        old = self.outlines(
            base, (p for p in self.changed if p.endswith(".py") and p in base.files)
        )
        self.old = {path: _renamed(outline) for path, outline in old.items()}
        both = new | {path: _together(outline, new.get(path)) for path, outline in self.old.items()}
        before = {path: outline for path, outline in (new | self.old).items() if path in base.files}
        roots = self._roots([*roots, *project.config.selection.source_roots], both)
        modules = Modules(self.paths, roots)
        same = both.keys() == new.keys() == before.keys()
        self.both = Codebase(both, modules)
        self.after = (
            Codebase(new, modules if same else Modules(head.files, roots)) if old else self.both
        )
        self.before = Codebase(before, modules if same else Modules(base.files, roots))

    def outlines(
        self, snapshot: Snapshot, paths: Iterable[str], as_text: bool = False
    ) -> dict[str, Outline]:
        found = self.cache.values(
            Outline, _of_text if as_text else _of_module, snapshot, sorted(paths)
        )
        link = Outline(error="it is a symbolic link")
        return {p: link if snapshot.files[p].endswith("+link") else found[p] for p in found}

    def dotted_pairs(self, paths: list[str]) -> dict[str, list[str]]:
        return self.cache.values(list[str], dotted_pairs, self.head, paths)

    def _roots(self, given: list[str], outlines: dict[str, Outline]) -> list[str]:
        options = self.options
        roots = [inside(options.folder, root) for root in given]
        for root, name in zip(roots, given, strict=True):
            if root and not any(path.startswith(f"{root}/") for path in self.paths):
                raise UsageError(
                    f"the source root {name!r} holds no file", "Correct `source_roots`."
                )
        roots += [inside(options.rootdir, root) for root in options.words("pythonpath")]
        for path, outline in outlines.items():  # folders that code puts on the path itself
            for definition in outline.definitions:
                if "sys.path." in definition.effects:
                    roots += (
                        inside(dirname(path), name) for name in definition.strings.split() or "."
                    )
        return [*roots, join(options.folder, "src"), options.folder]

    @cached_property
    def programs(self) -> set[str]:
        """The names of the project's scripts and commands."""
        modules, names = self.both.modules, set[str]()
        for path, id in self.head.files.items():
            is_script = path.endswith(".py") and not modules.is_package(dirname(path))
            if is_script or id.endswith("+x") or path.endswith((".sh", ".bat", ".ps1", ".js")):
                names.add(basename(path))
        ours = (e for e in self.entry_points if not re.search(r"\bexamples?/", e.path))
        return names | {entry.name for entry in ours if entry.group.endswith("scripts")}

    def add_texts(self, files: list[str]) -> None:
        """Outline those of the collected files that are doctests in plain text."""
        texts = self.outlines(self.head, (path for path in files if not path.endswith(".py")), True)
        for code in (self.after, self.both):
            code.outlines.update(texts)

    def tests(self) -> Discovery:
        found = Discovery()
        for problem in self.options.problems:
            found.unseen.setdefault("pytest", []).append(problem)
        walk = Walk(self.after, self.head.files, self.options, found)
        found.files = walk.files()
        self.add_texts(found.files)
        both = (
            Walk(self.both, self.paths, self.options, found)
            if self.both is not self.after
            else walk
        )
        Collector(
            walk, both, [(e.path, e.module) for e in self.entry_points if e.group == "pytest11"]
        ).collect()
        found.conventions = self._uses_django(found.plugins)
        return found

    def _uses_django(self, plugins: list[str]) -> bool:
        setups = (d for path in plugins for d in self.both.outlines[path].definitions)
        return (
            "DJANGO_SETTINGS_MODULE" in repr(self.options.settings).upper()
            or "--ds" in self.options.flags
            or any("django" in d.attributes.split() or d.name == "django" for d in setups)
            or any(
                re.fullmatch(r"(?!doc|example)(\w+/){0,2}manage\.py", p)
                for p in self.paths
                if p.endswith("manage.py")
            )
        )

    def benchmarks(self) -> Discovery:
        from suffice.discovery import asv

        configuration = asv.find_configuration(self.head, self.project.prefix)
        folder = asv.read_configuration(self.head, configuration)["benchmark_dir"]
        found = asv.discover_benchmarks(
            self.after, self.both, inside(dirname(configuration), folder)
        )
        if not found.files:
            raise UsageError(
                f"{configuration}: {folder!r} holds no Python file", "Correct `benchmark_dir`."
            )
        return found


def _parser(project: Project) -> tuple[str, ...]:
    """The project's Python, unless starting it could run something that the branch brought."""
    python = find_interpreter(project).python
    if len(python) > 1:  # a launcher, such as `uv run`, may build the project
        python = find_interpreter(replace(project, config=Config())).python
    program = Path(python[0]).resolve()
    if program.is_relative_to(project.top) and not git(project.top, "check-ignore", str(program)):
        return ()
    is_other = program != Path(sys.executable).resolve()
    return (str(program),) if is_other and program.name.startswith(("python", "pypy")) else ()


def _arguments(project: Project, given: Iterable[str]) -> list[str]:
    check = project.config.pytest
    command = split_command(check.command) if check.command else ()
    ends = [at for at, word in enumerate(command) if Path(word).stem in ("pytest", "py")]
    try:
        added = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    except ValueError as error:
        raise UsageError(f"PYTEST_ADDOPTS cannot be read: {error}", "Correct it.") from None
    added += (f"-p{name}" for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name)
    return [*added, *(command[ends[-1] + 1 :] if ends else ()), *check.args, *given]


def _renamed(outline: Outline) -> Outline:
    """A statement is named by its line, which means another one at the head."""
    definitions = (
        replace(d, name=f"{d.name} of the base") if d.name.startswith("line ") else d
        for d in outline.definitions
    )
    return replace(outline, definitions=tuple(definitions))


def _together(old: Outline, new: Outline | None) -> Outline:
    if new is None:
        return old
    shape = new.shape if old.shape == new.shape else f"{old.shape} {new.shape}"
    return Outline(old.definitions + new.definitions, new.error or old.error, shape)
