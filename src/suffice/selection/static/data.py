"""Files that code reads instead of importing, and the settings of the build and the runner."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from posixpath import basename, dirname, join, splitext

from suffice.discovery.modules import folders_above
from suffice.selection.static.graph import Graph
from suffice.source.outline import Definition, Trait
from suffice.source.settings import (
    RUNNER_FILES,
    build_settings,
    installed_settings,
    runner_settings,
)
from suffice.system.git import Snapshot

_BUILD = re.compile(
    r"(.*/)?(setup\.py|meson\.\w+|CMakeLists\.txt|Cargo\.\w+|MANIFEST\.in|Pipfile|[^/]*\.lock|pylock\.[^/]*"
    r"|(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)|[^/]*requirements\.txt|environment\.ya?ml"
    r"|\.python-version|\.env|suffice\.toml|asv\.conf\.jsonc?|(site|user)customize\.py"
    r"|[^/]*\.(pyx|pxd|pxi|c|cc|cpp|h|hpp|rs|f|f90|so|pyd|pth)(\.in|\.tp)?)$"
)
_PAPERWORK = re.compile(
    r"(.*/)?(docs?|documentation|\.github|\.circleci|\.devcontainer|\.vscode|changelog\.d|changes|news\w*)/"
    r"|.*\.(md|rst|adoc|pyi|cff)$|(.*/)?(licen[cs]e|copying|authors|notice|change(s|log)|history|readme"
    r"|contribut|codeowners|news)[^/]*$|(.*/)?(py\.typed|tox\.ini|makefile|\.?(mypy\.ini|ruff\.toml|codecov\.ya?ml"
    r"|mkdocs\.ya?ml)|\.(git|editorconfig|pre-commit|readthedocs|flake8|mailmap|pylintrc|travis)[^/]*)$",
    re.IGNORECASE,
)
_READS = re.compile(
    r"\b(open|read|read_text|read_bytes|readlines|copy\w*|exists|is_?file|getlines?)\b"
)
_MAX_SIBLING = 2**20


class Files:
    def __init__(self, graph: Graph, base: Snapshot, head: Snapshot) -> None:
        self.graph, self.base, self.head = graph, base, head
        self._index = cache(self._index_strings)
        self._used = {
            up
            for folder in {join(dirname(p), "_") for p in graph.loaded}
            for up in folders_above(folder)
        }

    def setting(self, path: str) -> str | None:
        """Why a change to the file concerns every target, if it does."""
        name, folder = basename(path), dirname(path)
        if name in RUNNER_FILES and folder in self._used:
            old, new = (side.read([path]).get(path, b"") for side in (self.base, self.head))
            is_new = "pytest" in name and (path in self.base.files) != (path in self.head.files)
            if is_new or runner_settings(name, old) != runner_settings(name, new):
                return f"pytest's settings in {path} changed"
            if any(
                read(name, old) != read(name, new) for read in (build_settings, installed_settings)
            ):
                return f"the build settings or requirements in {path} changed"
        elif _BUILD.match(path) and self._is_ours(path):
            return f"{path} changed, which decides what is built, installed or run"
        return None

    def _is_ours(self, path: str) -> bool:
        """Not the documentation's, nor part of another project here that no target uses."""
        if re.match(r"(.*/)?(docs?|examples?)/", path) and dirname(path) not in self._used:
            return False
        files = self.head.files
        project = next(
            (
                up
                for up in folders_above(path)
                if any(join(up, n) in files for n in ("pyproject.toml", "setup.py"))
            ),
            "",
        )
        return project in self._used or not project or not path.endswith((".py", ".txt", ".lock"))

    def readers(self, path: str) -> list[str] | None:
        """The definitions that can name the file; None if a library may find it by itself."""
        if path.endswith(".py"):
            return list(self._naming(path))
        paths = self._includers(path)
        found = [key for one in paths for key in self._naming(one)]
        home = next((up for up in folders_above(path) if up in self._used), "")
        is_inside = home != "" and home not in self.graph.code.modules.roots
        is_paper = _PAPERWORK.match(path) and not (
            is_inside and dirname(path) != home and "doc" not in path
        )
        if is_paper or basename(path) in RUNNER_FILES or not self._is_ours(path):
            return found
        nearby = (
            f"{file}::{d.name}"
            for file, d in self.graph.definitions()
            if d.traits & (Trait.LOCATES | Trait.LISTS) and dirname(file) == home
        )
        return [*found, *nearby] if found else None

    def named(self, name: str) -> list[str]:
        return [key for key, _ in self._index("").get(basename(name), ())]

    def _includers(self, path: str) -> list[str]:
        """The file, and those like it that name it, as one template includes another."""
        suffix, home = (
            splitext(path)[1],
            next((up for up in folders_above(path) if up in self._used), ""),
        )
        alike = (
            p for p in self.head.files if p.endswith(suffix) and p.startswith(home) and p != path
        )
        contents = self.head.read(alike if suffix and not _PAPERWORK.match(path) else ())
        paths = [path]
        for known in paths:
            name = basename(known).encode()
            paths += (
                p for p, data in contents.items() if p not in paths and name in data[:_MAX_SIBLING]
            )
        return paths

    def _naming(self, path: str) -> Iterator[str]:
        name, is_code = basename(path), path.endswith(".py")
        stem, suffix = splitext(name)
        index, modules = self._index(".py" if is_code else ""), self.graph.code.modules
        words = [name] if is_code else [name, name.partition(".")[0], stem, suffix]
        if not is_code:
            plain = (up for up in folders_above(path) if up not in modules.roots)
            words += (basename(up) for up in plain if not modules.is_package(up))
        for word in filter(None, words):
            for key, definition in index.get(word, ()):
                if (
                    not is_code
                    or definition.kind == "value"
                    or _READS.search(definition.attributes)
                ):
                    yield key
        for key, definition in index.get("*", ()):
            patterns = (basename(text) for text in definition.strings.split("\n") if text)
            if any(
                fnmatchcase(name, f"*{p}" if p.startswith(".") else p)
                for p in patterns
                if p.strip(".")
            ):
                yield key

    def _index_strings(self, needed: str) -> dict[str, list[tuple[str, Definition]]]:
        """Definitions by the last part of each string; under `*`, those that list a folder."""
        index = defaultdict(list)
        for path, definition in self.graph.definitions():
            if definition.strings and needed in definition.strings:
                entry = f"{path}::{definition.name}", definition
                for text in definition.strings.replace("\\", "/").split("\n"):
                    parts = [part for part in text.split("/") if part and not set(part) & {*"*{%"}]
                    for word in {parts[-1], parts[-1].rpartition(" ")[2]} if parts else ():
                        index[word].append(entry)
                    if text[:1] in ("%", "{") and "." in text:  # a name with a computed stem
                        index[splitext(text)[1]].append(entry)
                if definition.traits & Trait.LISTS:
                    index["*"].append(entry)
        return index
