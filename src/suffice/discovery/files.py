"""Which files pytest would collect, and which conftests and plugins it would load."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cache
from posixpath import basename, dirname, join

from suffice.discovery.codebase import Codebase
from suffice.discovery.modules import folders_above
from suffice.discovery.options import Options, inside
from suffice.discovery.targets import Discovery
from suffice.source.outline import Trait

_COLLECTING_HOOKS = (
    "pytest_collect_file",
    "pytest_collect_directory",
    "pytest_ignore_collect",
    "pytest_pycollect_makeitem",
    "pytest_pycollect_makemodule",
    "pytest_collection",
    "pytest_load_initial_conftests",
)
_COLLECTING_FLAGS = re.compile(
    r"--(doctest-(plus|rst|cython)|xdoctest|nbval|nbmake|mypy|flake8|ruff|pylint|black|isort)$"
)


def path_matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """pytest's rule: a pattern with no slash is for the last name, any other for the path's end."""
    parts = [
        ("(?=.*/)" + translate(f"*/{p}")) if "/" in p else f".*/(?![^/]*/){translate(p)}"
        for p in patterns
    ]
    match = re.compile("|".join(parts) or "(?!)", re.DOTALL).match
    return lambda path: match(f"/{path}")


class Walk:
    def __init__(
        self, code: Codebase, paths: Iterable[str], options: Options, found: Discovery
    ) -> None:
        self.code, self.paths, self.options, self.found = code, sorted(paths), options, found
        self._skipped = path_matcher(options.words("norecursedirs"))
        self.is_test_file = path_matcher(options.words("python_files"))
        self._is_doctest = path_matcher(options.flags.get("--doctest-glob", ["test*.txt"]))
        self._ignored = cache(self._is_ignored)
        self._lists = cache(self._ignore_list)
        self._environments = {dirname(p) for p in self.paths if p.endswith("/pyvenv.cfg")}
        self.starts = self._starts()

    def files(self) -> list[str]:
        """Modules and doctest files, in the order of the arguments."""
        files: dict[str, None] = {}
        for start in self.starts:
            below, depth = join(start, ""), start.count("/") + bool(start)
            for path in self.paths:
                if path == start and path.endswith((".py", ".txt", ".rst")):
                    files[path] = None
                elif path.startswith(below) and self._is_wanted(path):
                    steps = [path, *folders_above(path)][: -depth - 1]
                    if not any(self._ignored(step, step != path) for step in steps):
                        files[path] = None
        return list(files)

    def _is_wanted(self, path: str) -> object:
        if not path.endswith(".py"):
            return self._is_doctest(path)
        return "--doctest-modules" in self.options.flags or self.is_test_file(path)

    def _starts(self) -> list[str]:
        options = self.options
        names = [path.partition("::")[0] for path in options.paths]
        testpaths = options.words("testpaths") if options.folder == options.rootdir else []
        if "--pyargs" in options.flags:
            return [start for name in names or testpaths or ["."] for start in self._package(name)]
        folders = {dirname(path) + "/" for path in self.paths}
        places = {*self.paths, *(up for folder in folders for up in folders_above(folder))}
        patterns = [_glob(inside(options.rootdir, pattern)) for pattern in testpaths]
        matches = [place for match in patterns for place in sorted(filter(match, places))]
        return [name for name in names if name in places] or matches or [options.folder]

    def _package(self, name: str) -> list[str]:
        ends = self.code.resolve(join(self.options.folder, "_"), f":{name}").ends
        modules = [end.path.removesuffix("__init__.py").rstrip("/") for end in ends if not end.name]
        return modules or [inside(self.options.folder, name)]

    def _is_ignored(self, path: str, is_folder: bool) -> bool:
        if is_folder and (self._skipped(path) or path in self._environments):
            return True
        exact, globs = self._lists(dirname(path))
        return path in exact or bool(globs(path))

    def _ignore_list(self, folder: str) -> tuple[set[str], Callable[[str], object]]:
        exact = self.options.located("--ignore") + self._listed(folder, "collect_ignore")
        globs = self.options.located("--ignore-glob") + self._listed(folder, "collect_ignore_glob")
        return set(exact), re.compile("|".join(map(translate, globs)) or "(?!)").match

    def _listed(self, folder: str, name: str) -> list[str]:
        """As pytest does, take the list of the nearest conftest that has one."""
        for conftest in self.conftests(join(folder, "_")):
            if name in self.code.scope(conftest):
                entries = self._literal(conftest, name)
                return [inside(dirname(conftest), entry) for entry in entries]
        return []

    def _literal(self, path: str, name: str) -> list[str]:
        """The strings that the variable surely holds; reports it where there may be others."""
        definitions = self.code.scope(path).get(name, [])
        sure = [
            d for d in definitions if d.traits & Trait.LITERAL and not d.traits & Trait.CONDITIONAL
        ]
        changers = (
            d for d in self.code.outlines[path].definitions if f"{name}." in d.effects + d.stores
        )
        for unsure in [*(d for d in definitions if d not in sure), *changers][:1]:
            self.found.report(path, f"`{name}` is computed", unsure.line)
        return list(sure[-1].options) if sure else []

    def conftests(self, path: str) -> list[str]:
        """Those that apply to a file, nearest first."""
        if "--noconftest" in self.options.flags:
            return []
        cut = (self.options.located("--confcutdir") or [self.options.rootdir])[-1]
        outside = set(folders_above(cut))
        names = (join(up, "conftest.py") for up in folders_above(path) if up not in outside)
        return [name for name in names if name in self.code.outlines]

    def loaded_conftests(self, files: list[str]) -> list[str]:
        """Also those in folders with no test, which pytest loads as it passes through."""
        loaded = {
            c for path in {join(dirname(f), "_") for f in files} for c in self.conftests(path)
        }
        for start in self.starts:
            loaded.update(self.conftests(join(start, "_")))
            for path in self.code.outlines:
                if basename(path) == "conftest.py" and path.startswith(join(start, "")):
                    steps = [up for up in folders_above(path) if len(up) > len(start)]
                    if not any(self._ignored(step, True) for step in steps):
                        loaded.update(self.conftests(path))
        return sorted(loaded)

    def plugins(self, declared: list[tuple[str, str]], holders: list[str]) -> list[str]:
        """The project's modules named by `-p`, entry points and `pytest_plugins`, at any depth."""
        here = join(self.options.folder, "_")
        wanted = [*declared, *((here, name) for name in self.options.flags.get("-p", ()))]
        wanted += [(path, name) for path in holders for name in self._plugin_names(path)]
        plugins: list[str] = []
        for importer, name in wanted:
            for end in self.code.resolve(importer, f":{name}").ends:
                if not end.name and end.path in self.code.outlines and end.path not in plugins:
                    plugins.append(end.path)
                    wanted += [(end.path, more) for more in self._plugin_names(end.path)]
        return plugins

    def _plugin_names(self, path: str) -> list[str]:
        definitions = self.code.scope(path).get("pytest_plugins", [])
        if definitions:
            self._literal(path, "pytest_plugins")
        return [name.strip() for d in definitions for name in ",".join(d.options).split(",")]

    def report_collectors(self, plugins: list[str]) -> None:
        for flag in filter(_COLLECTING_FLAGS.match, self.options.flags):
            self.found.report("pytest", f"`{flag}` has a plugin collect tests of its own")
        for path in plugins:
            scope = self.code.scope(path)
            if error := self.code.outlines[path].error:
                self.found.report(path, f"it cannot be parsed: {error}")
            for name in sorted(scope.keys() & {"collect_ignore", "collect_ignore_glob"}):
                self._literal(path, name)
            for hook in _COLLECTING_HOOKS:
                if hook in scope:
                    self.found.report(
                        path, f"`{hook}` decides what is collected", scope[hook][0].line
                    )
            for edit in scope.get("pytest_collection_modifyitems", ()):
                if re.search(
                    r"\$items\.(<item>|append|extend|insert|remove|pop|clear)", edit.stores
                ):
                    self.found.report(path, "a hook changes the list of tests", edit.line)


def _glob(pattern: str) -> Callable[[str], object]:
    parts = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/?|[*?]|\[\w+\])", pattern)
    return re.compile(
        "".join(
            parts.get(p) or (p if re.fullmatch(r"\[\w+\]", p) else re.escape(p)) for p in pieces
        )
    ).fullmatch
