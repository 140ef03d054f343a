"""Whose file is this, and whose code is asking?"""

import os
import sys
from os import fsdecode, getcwd, lstat, sep
from os.path import isabs, join, normcase, normpath, realpath, split
from stat import S_ISLNK
from types import FrameType
from typing import Any

FOLDER = "SUFFICE_PROBE"  # variables: where the orders are, and where the parts go
OWNER = "SUFFICE_OWNER"  # the pytest process that a child reports to
PROJECT, TOOL, METADATA = "<project>", "<tool>", "<metadata>"

_TOOLS = {"_pytest", "pytest", "pluggy", "iniconfig", "xdist", "execnet", "coverage", "pytest_cov"}
_TOOLS |= {"hypothesis", "_hypothesis_pytestplugin", "debugpy", "pydevd"}
_ERRANDS = ("_pytest._py", "_pytest.pytester", "_pytest.legacypath")  # pytest, working for a test
_OWN_ERRANDS = {f"suffice_probe.{name}" for name in ("places", "compiled", "recipes", "prefixes")}
_PASSES_ON = (sys.stdlib_module_names | {"suffice_probe"}) - {"gettext", "mimetypes", "zoneinfo"}
_SCRATCH = {"__pycache__", ".pytest_cache", ".hypothesis", ".suffice", ".ruff_cache", ".mypy_cache"}


class Places:
    def __init__(self, top: str) -> None:
        self._top = normcase(join(top, ""))
        self._home = normcase(join(os.path.expanduser("~"), ""))
        library = os.path.dirname(os.__file__)
        prefixes = {sys.prefix, sys.base_prefix, library, os.path.dirname(__file__)}
        installed = [join(realpath(folder), "") for folder in prefixes]
        self._installed = tuple(
            normcase(p) for p in installed if not self._top.startswith(normcase(p))
        )
        scratch = [os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP", FOLDER)]
        scratch += ["/tmp", "/var/tmp", "/dev", "/proc", "/sys", "/run"]
        self._passing = tuple(normcase(join(realpath(p), "")) for p in scratch if p)
        self._folders: dict[str, str] = {}
        # Looking a file up calls `realpath`, whose own file is then looked up, and so on.
        self._sources: dict[object, str | None] = {getattr(os.path, "__file__", None): None}
        self._parties: dict[tuple[object, object], str] = {}

    def absolute(self, path: str | bytes | os.PathLike[str]) -> str:
        text = fsdecode(path)
        return normpath(text if isabs(text) else join(getcwd(), text))

    def name(self, path: str) -> str | None:
        """An input's name: from the repository's top, from `~`, or absolute.

        None for what is installed, which counts by package, and for scratch files.
        """
        folded = normcase(join(path, ""))
        if self.is_installed(folded):
            return None
        if folded.startswith(self._top):
            path = path[len(self._top) :].replace(sep, "/")
        elif folded.startswith(self._passing):
            return None
        elif folded.startswith(self._home):
            path = f"~/{path[len(self._home) :]}"
        return None if _SCRATCH.intersection(path.replace(sep, "/").split("/")) else path

    def is_installed(self, path: str) -> bool:
        inside = f"{sep}site-packages{sep}" in path or f"{sep}dist-packages{sep}" in path
        return inside or normcase(path).startswith(self._installed)

    def source(self, filename: object) -> str | None:
        """The path from the top, for a file of the project's code."""
        if filename not in self._sources:
            is_python = type(filename) is str and filename.endswith(".py")
            name = self._name_of_source(str(filename)) if is_python else None
            self._sources[filename] = (
                name if name and not isabs(name) and name[:2] != "~/" else None
            )
        return self._sources[filename]

    def _name_of_source(self, filename: str) -> str | None:
        try:
            folder, file = split(self.absolute(filename))
            if S_ISLNK(lstat(filename).st_mode):
                return self.name(realpath(filename))
        except (OSError, ValueError):
            return None
        if folder not in self._folders:
            self._folders[folder] = realpath(folder)
        return self.name(join(self._folders[folder], file))

    def party(self, frame: FrameType | None, through: str = "") -> str:
        """Who asks, looking through the standard library: a package's name, or one of ours."""
        while frame:
            names = frame.f_globals
            key = (names.get("__name__"), names.get("__file__"))
            party = self._parties.get(key)
            if party is None:
                party = self._parties[key] = self.party_of(*key)
            if party and party != through:
                return party
            frame = frame.f_back
        return TOOL

    def party_of(self, module: object, file: object) -> str:
        if type(module) is not str:
            return PROJECT
        package = module.partition(".")[0]
        if module in _OWN_ERRANDS:
            return TOOL
        if package == "suffice_probe" or module.startswith(_ERRANDS):
            return ""
        if self.source(file) or module in ("__main__", "__mp_main__", "unittest.mock"):
            return PROJECT
        if module.startswith(("importlib.metadata", "importlib_metadata", "pkg_resources")):
            return METADATA
        if package in _PASSES_ON:
            return ""
        return TOOL if package in _TOOLS else package if file else PROJECT

    def site(self, frame: FrameType | None) -> tuple[str, int]:
        """The nearest line of the project on the stack."""
        while frame:
            if path := self.source(frame.f_globals.get("__file__")):
                return path, frame.f_lineno or 0
            frame = frame.f_back
        return "", 0


def module_of(frame: FrameType | None) -> Any:
    return frame and frame.f_globals.get("__name__")


def past(frame: FrameType | None, *modules: str) -> FrameType | None:
    while frame and module_of(frame) in modules:
        frame = frame.f_back
    return frame
