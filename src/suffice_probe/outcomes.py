"""What pytest collects, which of it runs, and how that ends. None of it needs the recorder."""

import os
import sys
from collections.abc import Generator
from os.path import realpath, relpath
from pathlib import Path
from typing import Any
from zlib import crc32

import pytest

_WORST_LAST = ("passed", "xpassed", "xfailed", "skipped", "error", "failed")
MAX_MESSAGE = 20_000


def _crc(text: str) -> int:
    return crc32(text.encode("utf-8", "surrogatepass"))


class Outcomes:
    def __init__(self, config: pytest.Config, orders: dict[str, Any]) -> None:
        self._config, self._top = config, orders["top"]
        self._carry: dict[str, int] = orders["carry"]
        self._leave, self._ignore = set(orders["leave"]), set(orders["ignore"])
        self._skip, self._skipped = set(orders["skip"]), dict[str, str]()
        self._shard, self._shards, self._placed = orders["shard"]
        self._paths: dict[Path, str] = {}
        self._ids: dict[pytest.Item, str] = {}  # as collected; xdist may add `@group` later
        self._renamed: dict[str, str] = {}
        self._items: dict[str, list[Any]] = {}  # id: path, shape, fate
        self._results: dict[
            str, list[Any]
        ] = {}  # id: outcome, seconds, message, place, retried, done
        self._errors: list[list[str]] = []
        self._files: set[str] = set()
        self._crashes: list[str] = []
        self._collected = False

    def path_of(self, path: Path) -> str:
        if path not in self._paths:
            try:
                self._paths[path] = relpath(realpath(path), self._top).replace(os.sep, "/")
            except ValueError:  # another drive
                self._paths[path] = path.as_posix()
        return self._paths[path]

    def id_of(self, item: pytest.Item) -> str:
        return self._ids.get(item, item.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path) -> Generator[None, Any, Any]:
        collectors = yield
        if collectors and self.path_of(file_path) in self._ignore:
            return [] if not self._is_named(file_path) else collectors
        if collectors:
            self._files.add(self.path_of(file_path))
        return collectors

    def _is_named(self, path: Path) -> bool:
        """pytest insists on finding something in a file that its arguments name."""
        folder = self._config.invocation_params.dir
        return any(folder / name.partition("::")[0] == path for name in self._config.args)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str) -> list[Any] | None:
        if (id := f"{collector.nodeid}::{name}") not in self._skip:
            return None
        self._skipped[id] = self.path_of(collector.path)
        return []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._ids[item] = item.nodeid
        self._items[item.nodeid] = [self.path_of(item.path), 0, "deselected"]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            path = self.path_of(self._config.rootpath / report.nodeid.partition("::")[0])
            self._errors.append([report.nodeid or path, report.longreprtext[-MAX_MESSAGE:], path])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, Any]:
        result = yield
        kept, others = list[pytest.Item](), list[pytest.Item]()
        for item in items:
            id, shape = self.id_of(item), self._shape(item)
            self._renamed[item.nodeid] = id
            self._items.pop(id, None)  # so that they end up in the order of the run
            self._items[id] = [self.path_of(item.path), shape, fate := self._fate(id, shape)]
            (kept if fate == "run" else others).append(item)
        if others:
            self._config.hook.pytest_deselected(items=others)
            items[:] = kept
        self._collected = True
        cov = self._config.pluginmanager.get_plugin("_cov")
        if cov and (
            others or self._ignore or self._skip
        ):  # pytest-cov's limit is for the whole suite
            cov.options.cov_fail_under = 0
        return result

    def _fate(self, id: str, shape: int) -> str:
        """Whatever the orders do not know, runs."""
        function = id.partition("[")[0]
        if self._carry.get(id) == shape:
            return "carried"
        if id not in self._carry and (id in self._leave or function in self._leave):
            return "static"
        shard = self._placed.get(id) or _crc(function) % self._shards + 1
        return "run" if shard == self._shard else "shard"

    def _shape(self, item: Any) -> int:
        """What pytest has made of the test: a carried one that comes out differently runs."""
        definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
        fixtures = [
            (name, each.baseid, each.scope, getattr(each.func, "__qualname__", ""))
            for name in getattr(item, "fixturenames", ())
            for each in definitions.get(name) or ()
        ]
        marks = sorted({mark.name for mark in item.iter_markers()})
        return _crc(repr([fixtures, marks, getattr(getattr(item, "dtest", None), "docstring", "")]))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "node") and report.when in ("setup", "call", "teardown"):
            return  # an xdist worker's, which writes its own part
        id = self._renamed.get(report.nodeid, report.nodeid)
        result = self._results.setdefault(id, ["passed", 0.0, "", "", False, False])
        result[1] += report.duration
        result[5] = report.when not in ("setup", "call")
        outcome = _outcome(report)
        if outcome == "rerun":
            result[4] = True
        elif _WORST_LAST.index(outcome) > _WORST_LAST.index(result[0]):
            result[0], result[2], result[3] = outcome, _message(report), self._place(report)

    def _place(self, report: pytest.TestReport) -> str:
        crash = getattr(report.longrepr, "reprcrash", None)
        if not report.failed:
            return ""
        if crash and not (path := self.path_of(Path(crash.path))).startswith(".."):
            return f"{path}:{crash.lineno}"
        file, line, _ = report.location
        return f"{self.path_of(self._config.rootpath / file)}:{(line or 0) + 1}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self._crashes.append(str(error))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        result = yield
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and (
            self._carry or self._ignore
        ):
            session.exitstatus = pytest.ExitCode.OK
        return result

    def finish(self) -> dict[str, Any]:
        config = self._config
        modules = [getattr(each, "__file__", None) for each in config.pluginmanager.get_plugins()]
        return {
            "worker": hasattr(config, "workerinput"),
            "items": self._items,
            "results": self._results,
            "errors": self._errors,
            "files": sorted(self._files),
            "crashes": self._crashes,
            "collected": self._collected,
            "skipped": self._skipped,
            "whole": not (self._ignore or self._skip) and config.args_source.name != "ARGS",
            "patterns": self._patterns(),
            "plugins": [self.path_of(Path(file)) for file in modules if isinstance(file, str)],
            "settings": [self.path_of(path) for path in (config.inipath,) if path],
            "roots": [self.path_of(Path(entry).absolute()) for entry in map(str, sys.path)],
            "versions": {"python": sys.version.split()[0], "pytest": pytest.__version__},
        }

    def _patterns(self) -> list[str]:
        """The names of files that could come to hold tests."""
        config = self._config
        hooks = config.pluginmanager.hook.pytest_collect_file.get_hookimpls()
        if any(
            not hook.function.__module__.startswith(("_pytest", "suffice_probe")) for hook in hooks
        ):
            return ["*"]
        patterns = [*config.getini("python_files"), "conftest.py", "__init__.py"]
        patterns += config.getoption("doctestglob", None) or ["test*.txt"]
        return [*patterns, "*.py"] if config.getoption("doctestmodules", False) else patterns


def _outcome(report: pytest.TestReport) -> str:
    if report.failed:
        return "error" if report.when in ("setup", "teardown") else "failed"
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    if hasattr(report, "context") or report.outcome not in ("skipped", "rerun"):
        return "passed"  # a skipped subtest does not skip its test
    return str(report.outcome)


def _message(report: pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    text = report.longreprtext if report.failed else str(getattr(report, "wasxfail", ""))
    return text if len(text) <= MAX_MESSAGE else text[-MAX_MESSAGE:].partition("\n")[2]
