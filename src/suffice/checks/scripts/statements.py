"""coverage.py's view of files under the project's settings: what counts, and which branches ran.

It runs in the project's folder and interpreter, since both change coverage.py's answers, but with
Suffice's copy of coverage.py, since the project need not have one.
"""

from __future__ import annotations

import glob
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

# Unless a test runs them, these are no part of the product.
AUXILIARY = {"doc", "docs", "example", "examples", "benchmarks", "setup.py", "noxfile.py"}
NOT_FOR_PYTHON = {"Cython.Coverage", "django_coverage_plugin"}  # plugins that measure other files


def load_coverage(location: str) -> Any:
    spec = importlib.util.spec_from_file_location("coverage", location)
    assert spec and spec.loader
    module = sys.modules["coverage"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Scope:
    """The files that `source`, `include` and `omit` take in; it imports no package to tell."""

    def __init__(self, config: Any, sources: list[str]) -> None:
        named = sources or [*(config.source or ()), *config.source_dirs, *config.source_pkgs]
        named = [path for name in named for path in glob.glob(name, recursive=True) or [name]]
        self.paths = [Path(os.path.abspath(name)) for name in named if os.path.exists(name)]
        self.packages = [tuple(name.split(".")) for name in named if not os.path.exists(name)]
        includes = (None if named else config.run_include, config.report_include)
        self.includes = [matcher(patterns) for patterns in includes if patterns]
        self.omit = matcher([*(config.run_omit or ()), *(config.report_omit or ())])
        self.is_src_layout = not named and not self.includes and any(Path("src").rglob("*.py"))

    def takes(self, path: Path) -> bool | None:
        """True to count it, False to count it only if it ran, and None to leave it out."""
        if self.omit(str(path)) or not all(include(str(path)) for include in self.includes):
            return None
        homes = [home for home in self.paths if home == path or home in path.parents]
        if self.in_package(path):
            return True
        if not homes and (self.paths or self.packages):
            return None
        first = (path.relative_to(max(homes, default=Path.cwd())).parts or ("",))[0]
        if self.is_src_layout:
            return first == "src"
        return first not in AUXILIARY and not first.startswith(".")

    def in_package(self, path: Path) -> bool:
        parts = path.with_suffix("").relative_to(Path.cwd()).parts
        return any(
            parts[at : at + len(package)] == package
            and not Path(*parts[:at], "__init__.py").exists()
            for package in self.packages
            for at in range(len(parts))
        )


def matcher(patterns: list[str]) -> Any:
    from coverage.files import GlobMatcher, prep_patterns

    return GlobMatcher(prep_patterns(patterns)).match if patterns else lambda path: False


def analyse(cov: Any, path: Path, arcs: list[list[int]] | None) -> dict[str, Any]:
    from coverage import CoverageData
    from coverage.python import PythonFileReporter
    from coverage.results import analysis_from_file_reporter

    reporter = PythonFileReporter(str(path), cov)
    firsts = {line: first for line, first in reporter.multiline_map().items() if line != first}
    facts = {"statements": sorted(reporter.lines()), "firsts": firsts}
    if arcs is None:
        return facts
    data = CoverageData(no_disk=True)
    data.add_arcs({str(path): [(start, end) for start, end in arcs] or [(0, 0)]})
    analysis = analysis_from_file_reporter(data, 0, reporter, str(path))
    exits = {line: total for line, (total, _) in analysis.branch_stats().items()}
    return {**facts, "exits": exits, "untaken": analysis.missing_branch_arcs()}


def answer(question: dict[str, Any]) -> dict[str, Any]:
    coverage = load_coverage(question["coverage"])
    sys.path.append(os.getcwd())  # for the project's own coverage.py plugins
    cov = coverage.Coverage(data_file=None)
    cov.config.plugins = [name for name in cov.config.plugins if name not in NOT_FOR_PYTHON]
    cov.get_exclude_list()  # loads the plugins, which may change the settings
    scope, files = Scope(cov.config, question["sources"]), {}
    for key, (name, arcs) in question["files"].items():
        path = Path(os.path.abspath(name))
        files[key] = facts = dict[str, Any](expected=scope.takes(path))
        try:
            facts.update({} if facts["expected"] is None else analyse(cov, path, arcs))
        except (coverage.CoverageException, SyntaxError, ValueError, RecursionError) as error:
            facts.update({"expected": None} if cov.config.ignore_errors else {"error": str(error)})
    return {"files": files, "fail_under": cov.config.fail_under, "version": coverage.__version__}


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    exchange.write_text(json.dumps(answer(json.loads(exchange.read_bytes()))), encoding="utf-8")
