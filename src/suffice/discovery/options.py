"""What pytest's configuration files and arguments say about collection."""

import configparser
import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from suffice.discovery.modules import folders_above
from suffice.system.git import Snapshot

_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_FILES = (*_OWN_FILES, "pyproject.toml", "tox.ini", "setup.cfg")
_PACKAGE_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_DEFAULTS = {
    "python_files": "test_*.py *_test.py",
    "python_classes": "Test",
    "python_functions": "test",
    "norecursedirs": "*.egg .* _darcs build CVS dist node_modules venv {arch}",
}
_ALIASES = {"--config-file": "-c", "--override-ini": "-o"}
_TAKES_VALUE = re.compile(
    r"-[copkmnrW]$|--(ignore|ignore-glob|deselect|rootdir|confcutdir|basetemp|doctest-glob|tb|ds"
    r"|import-mode|maxfail|durations|color|capture|junit-?xml|cov|cov-config|cov-report|dist"
    r"|timeout|log-file|log-level)$"
)


class Options(Struct, frozen=True, kw_only=True):
    """Paths come from the repository's top."""

    folder: str  # where pytest starts
    rootdir: str  # what node ids are relative to
    settings: dict[str, Any]
    flags: dict[str, list[str]]
    paths: tuple[str, ...]  # as given, node ids included
    problems: tuple[str, ...]

    def words(self, key: str) -> list[str]:
        return _words(self.settings.get(key, _DEFAULTS.get(key, "")))

    def located(self, flag: str) -> list[str]:
        return [inside(self.folder, path) for path in self.flags.get(flag, ())]


def inside(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
    return "" if joined == "." else joined


def read_options(snapshot: Snapshot, folder: str, arguments: Sequence[str]) -> Options:
    flags, paths = _split(arguments)
    known = {
        *snapshot.files,
        *(up for path in paths and snapshot.files for up in folders_above(path)),
    }
    given = [
        p for path in paths if (p := _locate(snapshot, folder, path).partition("::")[0]) in known
    ]
    start = posixpath.commonpath(given) if given else folder
    if named := flags.get("-c"):
        candidates = [_locate(snapshot, folder, named[-1])]
    else:
        folders = folders_above(posixpath.join(start, "_"))
        candidates = [posixpath.join(up, name) for up in folders for name in _FILES]
    file, settings, problems = _first_settings(snapshot, candidates)
    flags, paths = _split([*_words(settings.get("addopts", "")), *arguments])
    settings |= dict(override.partition("=")[::2] for override in flags.get("-o", ()))
    rootdir = posixpath.dirname(file) if file else folder
    if "--rootdir" in flags:
        rootdir = _locate(snapshot, folder, flags["--rootdir"][-1])
    if "--pyargs" not in flags:
        paths = [_locate(snapshot, folder, path) for path in paths]
    return Options(
        folder=folder,
        rootdir=rootdir,
        settings=settings,
        flags=flags,
        paths=tuple(paths),
        problems=problems,
    )


class EntryPoint(Struct, frozen=True):
    path: str  # the file that declares it
    group: str
    name: str
    module: str


def entry_points(snapshot: Snapshot) -> list[EntryPoint]:
    """Those of every package in the repository."""
    files = snapshot.read(sorted(p for p in snapshot.files if p.endswith(_PACKAGE_FILES)))
    return [
        EntryPoint(path, group, name, str(value).partition(":")[0].strip())
        for path, data in files.items()
        if re.search(rb"entry.points|scripts|plugins", data)
        for group, table in _declared(path, data.decode("utf-8-sig", "replace"))
        for name, value in table.items()
    ]


def _declared(path: str, text: str) -> list[tuple[str, dict[str, object]]]:
    if not path.endswith(".toml"):  # setup.cfg and setup.py both list `name = module` in groups
        listing = text.partition("entry_points")[2]
        groups = re.split(r"""(?m)([\w.]+)(?:["']\s*:\s*\[| *= *$|\]\s*$)""", listing)
        tables = (dict(re.findall(r"([\w.-]+) *= *([\w.]+)", part)) for part in groups[2::2])
        return list(zip(groups[1::2], tables, strict=True))
    try:
        table = tomllib.loads(text)
        project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
        found = [*project.get("entry-points", {}).items(), *poetry.get("plugins", {}).items()]
        found += (("scripts", holder.get("scripts", {})) for holder in (project, poetry))
        return [(group, dict(entries)) for group, entries in found]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return []  # the package cannot be installed either


def _locate(snapshot: Snapshot, folder: str, path: str) -> str:
    path, colons, names = path.partition("::")
    absolute = os.path.normpath(snapshot.top / folder / path)
    return inside("", os.path.relpath(absolute, snapshot.top)) + colons + names


def _first_settings(
    snapshot: Snapshot, candidates: list[str]
) -> tuple[str | None, dict[str, Any], tuple[str, ...]]:
    contents = snapshot.read(path for path in candidates if path in snapshot.files)
    for path, data in contents.items():
        try:
            settings = _settings(posixpath.basename(path), data.decode("utf-8-sig"))
            if settings is not None:
                for key in (*_DEFAULTS, "addopts", "testpaths", "usefixtures", "pythonpath"):
                    _words(settings.get(key, ""))
                return path, settings, ()
        except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error) as error:
            return path, {}, (f"{path} cannot be read: {' '.join(str(error).split())}",)
    return next((path for path in contents if path.endswith("pyproject.toml")), None), {}, ()


def _settings(name: str, text: str) -> dict[str, Any] | None:
    """None where the file does not configure pytest."""
    settings: dict[str, Any] | None
    if name.endswith(".toml"):
        table = tomllib.loads(text)
        settings = table.get("tool", {}).get("pytest") or table.get("pytest")
        settings = settings and settings.get("ini_options", settings)
    else:
        settings = _sections(text).get("tool:pytest" if name.endswith(".cfg") else "pytest")
    return settings or {} if name in _OWN_FILES else settings


def _sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _words(value: object) -> list[str]:
    return [str(word) for word in value] if isinstance(value, list) else shlex.split(str(value))


def _split(arguments: Iterable[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Flags with their values, and the other words."""
    flags: dict[str, list[str]] = {}
    paths, words = [], list(arguments)
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            paths.append(word)
            continue
        flag, _, value = word.partition("=") if word[:2] == "--" else (word[:2], "", word[2:])
        flag = _ALIASES.get(flag, flag)
        if not value and _TAKES_VALUE.match(flag) and words and not words[0].startswith("-"):
            value = words.pop(0)
        flags.setdefault(flag, []).append(value)
    return flags, paths
