"""Telling a project's files apart: settings that concern every test, paperwork, and data."""

import re
from posixpath import basename, dirname, join

from suffice.discovery.modules import folders_above
from suffice.selection.static.graph import Graph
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
_PROJECT_FILES = ("pyproject.toml", "setup.py")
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
_BULK = re.compile(
    r".*\.([ct]sv|parquet|np[yz]|h5|zip|[gx]z|bz2|xlsx?|pdf|onnx|safetensors|mp[34])$"
)


class Layout:
    def __init__(self, graph: Graph, base: Snapshot, head: Snapshot) -> None:
        self.graph, self.base, self.head, self._used = graph, base, head, graph.folders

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
        marked = (up for up in folders_above(path) for n in _PROJECT_FILES if join(up, n) in files)
        project = next(marked, "")
        return project in self._used or not project or not path.endswith((".py", ".txt", ".lock"))

    def is_paperwork(self, path: str) -> bool:
        """Documentation, or the settings of another tool; but not in a data folder of the code."""
        if basename(path) in RUNNER_FILES:
            return True
        if self.graph.is_test_code(path):
            return bool(re.match(r"(?i)readme|\.git", basename(path)))
        is_inside = self.home(path) not in ("", dirname(path), *self.graph.code.modules.roots)
        is_data = is_inside and not re.match(_DOCS, path)
        return bool(_PAPERWORK.match(path) and not is_data) or not self._is_ours(path)

    def home(self, path: str) -> str:
        """The nearest folder above it that holds code in use."""
        return next((up for up in folders_above(path) if up in self._used), "")

    def may_name_code(self, path: str) -> bool:
        """Whether it is data that may spell a class or a function, as settings and pickles do."""
        is_other = path.endswith(".py") or _BULK.match(path) or _BUILD.match(path)
        return not (is_other or path in self.graph.code.outlines or self.is_paperwork(path))
