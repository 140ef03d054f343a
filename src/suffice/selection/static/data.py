"""Files that code reads instead of importing, and the settings of the build and the runner."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property
from posixpath import basename, dirname, join, splitext

from suffice.discovery.codebase import End
from suffice.discovery.modules import folders_above
from suffice.selection.static.graph import CONVENTIONAL, Graph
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
_DOCS = r"(.*/)?(docs?|documentation)/"
_PAPERWORK = re.compile(
    rf"{_DOCS}|(.*/)?(\.github|\.circleci|\.devcontainer|\.vscode|changelog\.d|newsfragments)/"
    r"|(changes|news)/|.*\.(md|rst|adoc|pyi|cff|svg|png|jpe?g|gif)$"
    r"|(.*/)?(licen[cs]e|copying|authors|notice|change(s|log)|history|readme|contribut|codeowners"
    r"|news|dockerfile|procfile)[^/.]*(\.txt)?$"
    r"|(.*/)?(py\.typed|tox\.ini|makefile|\.?(mypy\.ini|ruff\.toml|codecov\.ya?ml"
    r"|mkdocs\.ya?ml)|\.(git|editorconfig|pre-commit|readthedocs|flake8|mailmap|pylintrc|travis)[^/]*)$",
    re.IGNORECASE,
)
_ELSEWHERE = re.compile(
    r"(.*/)?(docs?|examples?)/|(.*/)?requirements[-_/](docs?|build|lint|typing|release)\.(txt|in)$"
)
_OPENS = re.compile(r"\b(open|read_text|read_bytes)\b")
_READS = re.compile(
    r"\b(open|read|read_text|read_bytes|readlines|copy\w*|exists|is_?file|getlines?|r?glob|iterdir|listdir|walk)\b"
)


class Files:
    def __init__(
        self,
        graph: Graph,
        base: Snapshot,
        head: Snapshot,
        read_pairs: Callable[[list[str]], dict[str, list[str]]],
    ) -> None:
        """`read_pairs` gives the dotted names in each of some files of the head."""
        self.graph, self.base, self.head = graph, base, head
        self._index = cache(self._index_strings)
        self._used, self._read_pairs = graph.folders, read_pairs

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
        if _ELSEWHERE.match(path) and dirname(path) not in self._used - {""}:
            return False
        files = self.head.files
        if re.search(r"\bdev\b.*\.(txt|in)$", basename(path)):  # the tests have a list of their own
            names = (
                join(dirname(path), basename(path).replace("dev", w)) for w in ("test", "tests")
            )
            return not any(name in files for name in names)
        project = next(
            (
                up
                for up in folders_above(path)
                if any(join(up, n) in files for n in ("pyproject.toml", "setup.py"))
            ),
            "",
        )
        return project in self._used or not project or not path.endswith((".py", ".txt", ".lock"))

    def is_paperwork(self, path: str) -> bool:
        """Documentation, or the settings of another tool; but not in a data folder of the code."""
        home = self._home(path)
        is_data = home not in ("", dirname(path), *self.graph.code.modules.roots) and not re.match(
            _DOCS, path
        )
        is_data |= self.graph.is_test_code(path) and not re.match(r"(?i)readme|\.", basename(path))
        return (
            bool(_PAPERWORK.match(path) and not is_data)
            or basename(path) in RUNNER_FILES
            or not self._is_ours(path)
        )

    def _home(self, path: str) -> str:
        """The nearest folder above it that holds code in use."""
        return next((up for up in folders_above(path) if up in self._used), "")

    def readers(self, path: str) -> list[str] | None:
        """The definitions that can name the file; None if a library may find it by itself."""
        if path.endswith(".py") and self._is_conventional(path):
            return None
        if path.endswith(".py") or self.is_paperwork(path):
            return list(self._naming(path, strictly=True))
        home, paths = self._home(path), self._includers(path)
        if not any(self._index("").get(word) for one in paths for word in self._own_words(one)):
            return None
        found = [key for one in paths for key in self._naming(one, strictly=False)]
        finders = (*self.graph.having(Trait.LOCATES), *self.graph.having(Trait.LISTS))
        return found + [key for key in finders if dirname(key.partition("::")[0]) == home]

    def _own_words(self, path: str) -> list[str]:
        """The parts of its path that tell it from the code and the other files around it."""
        name, folders = basename(path), path[len(self._home(path)) :].split("/")[:-1]
        return [*filter(None, (name, splitext(name)[0], name.partition(".")[0], *folders))]

    def _is_conventional(self, path: str) -> bool:
        """Whether no code imports the module, and a library may, by a usual or a given name."""
        if not (self.graph.uses_libraries and self.graph.is_stray(path)):
            return False
        return bool(CONVENTIONAL.search(path) or self.named(basename(path)[:-3]))

    def spelling(self, module: str, name: str) -> list[str]:
        """The data files that hold `module.name`, as settings and pickles do."""
        return self._pairs.get(f"{module}.{name}", [])

    @cached_property
    def _pairs(self) -> dict[str, list[str]]:
        others = (path for path in self.head.files if not path.endswith(".py"))
        paths = [path for path in others if not (self.is_paperwork(path) or _BUILD.match(path))]
        files = defaultdict(list)
        for path, pairs in self._read_pairs(sorted(paths)).items():
            for pair in pairs if path not in self.graph.code.outlines else ():
                files[pair].append(path)
        return files

    def named(self, name: str) -> list[str]:
        return [key for key, _ in self._index("").get(basename(name), ())]

    def _includers(self, path: str) -> list[str]:
        """The file, and those beside it that name it, as one template includes another."""
        home = self._home(path)
        near = (p for p in self.head.files if p.startswith(home) and not p.endswith(".py"))
        contents, paths = self.head.read(p for p in near if not self.is_paperwork(p)), [path]
        for known in paths:
            name = basename(known).encode()
            paths += (p for p, data in contents.items() if p not in paths and name in data)
        return paths

    def _naming(self, path: str, strictly: bool) -> Iterator[str]:
        """`strictly`, a part of the name counts only in tests and in code that finds files."""
        name, is_code, modules = basename(path), path.endswith(".py"), self.graph.code.modules
        is_used = path in self.graph.loaded
        index = self._index(".py" if is_used else "")
        folders = [up for up in folders_above(path) if up not in modules.roots and not is_used]
        parts = [basename(up) for up in folders if not (strictly and modules.is_package(up))]
        parts += [] if is_code else [splitext(name)[1]]
        if not strictly:
            parts += self._own_words(path)
            parts += (modules.dotted(up, modules.home(up)) for up in folders[:1])
        for word in filter(None, [name, *parts]):
            for key, definition in index.get(word, ()):
                is_near = self.graph.is_test_code(key) or definition.traits & Trait.LOCATES
                opens = definition.kind == "value" or _READS.search(definition.attributes)
                if not strictly or (word == name and not is_code) or (is_near and opens):
                    yield key
        above = set(path.split("/")[:-1])
        for key in filter(self.graph.is_test_code, self.graph.having(Trait.LISTS)):
            for lister in self.graph.code.definitions(End.of(key)):
                if _OPENS.search(lister.attributes) and above & {
                    *re.split("[/\n]", lister.strings)
                }:
                    yield key
        for key, definition in index.get("*", ()):
            is_near = self.graph.is_test_code(key) or definition.traits & Trait.LOCATES
            patterns = {basename(text) for text in definition.strings.split("\n")} - {"", "."}
            patterns -= {"*"} if strictly and not is_near else set()
            if any(fnmatchcase(name, f"*{p}" if p[0] == "." else p) for p in patterns):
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
