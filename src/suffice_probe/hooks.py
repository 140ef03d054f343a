"""pytest's steps as units: a file's collection, a test, a shared fixture's setup and teardown.

Hooks that run for one test belong to it. All others belong to the session.
"""

import os
import re
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from suffice_probe.contents import may_hold_state
from suffice_probe.outcomes import Outcomes
from suffice_probe.places import PROJECT, TOOL
from suffice_probe.probe import Probe
from suffice_probe.state import Slot
from suffice_probe.units import Unit, Units

_WATCHES_LIFETIMES = frozenset({"weakref", "ref", "gc", "getrefcount", "finalize", "WeakSet"})
_CONFIG = frozenset({"stash", "config", "pytestconfig"})
_CLASS = frozenset({"cls"})
_CHAINED = "always:its `dependency` mark chains it to other tests"
_NOWHERE = ("", 0)


def _own_parameters(item: pytest.Item) -> list[str]:
    marks = (mark for mark in item.own_markers if mark.name == "parametrize")
    return re.findall(r"\w+", str([mark.args[:1] or mark.kwargs.get("argnames") for mark in marks]))


class UnitHooks:
    def __init__(self, probe: Probe, units: Units, outcomes: Outcomes) -> None:
        self._guarded, self._places, self._units = probe.guarded, probe.places, units
        self._outcomes = outcomes
        self._shared: dict[object, tuple[Unit, Slot]] = {}  # by definition, while it is set up
        self._needs: dict[object, list[object]] = {}  # the definitions that one asked for itself
        self._foreign: dict[object, bool] = {}
        self._parameters: dict[Slot, str] = {}  # with the ids of their units
        self._test: Unit | None = None
        self._config_size, self._memoizers = 0, set[int]()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, Any]:
        file = collector.getparent(pytest.File)
        if file is None or file.path.is_dir():
            return (yield)
        unit = self._units.unit("collect", self._outcomes.path_of(file.path))
        self._guarded(self._units.enter, unit)
        try:
            return (yield)
        finally:
            self._guarded(self._units.leave, unit)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        units = self._units
        unit = self._test = units.unit("test", self._outcomes.id_of(item))
        marks = self._guarded(self._begin, unit, item)
        try:
            return (yield)
        finally:
            if marks:
                self._guarded(lambda: units.note_writes(unit, units.watch.take_back(marks)))
            self._guarded(units.leave, unit)

    def _begin(self, unit: Unit, item: pytest.Item) -> dict[Slot, int]:
        self._units.enter(unit)
        self._watch_parameters(unit, item)
        self._config_size = len(item.config.stash) + len(vars(item.config))
        code = getattr(getattr(item, "function", None), "__code__", None)
        watches = bool(code and not _WATCHES_LIFETIMES.isdisjoint(code.co_names))
        return self._units.watch.let_go(watches)

    def _watch_parameters(self, unit: Unit, item: Any) -> None:
        """One that a class, a module or a fixture gives is shared, as a fixture's value is."""
        if not (case := getattr(item, "callspec", None)):
            return
        watch = self._units.watch
        for name, value in case.params.items():
            is_new = may_hold_state(value) and not watch.slots_of(value)
            if is_new and name not in _own_parameters(item):
                id = f"{name}[{case.indices.get(name)}] as a parameter"
                self._parameters[watch.fixture(f"fixture:{id}", value)] = id
            unit.slots += (slots := watch.slots_of(value))
            for id in filter(None, map(self._parameters.get, slots)):
                unit.uses.add(self._units.unit("fixture", id).index)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._guarded(self._note_fixtures, item)
        return (yield)

    def _note_fixtures(self, item: Any) -> None:
        units = self._units
        unit = units.unit("test", self._outcomes.id_of(item))
        used = getattr(getattr(item, "_request", None), "_fixture_defs", {})
        names = {*getattr(item, "fixturenames", ()), *used}
        definitions = {each for one in used.values() for each in (one, *self._needs.get(one, ()))}
        for definition in definitions:
            is_used = True  # a plugin's shared fixture may only be there for the plugin's own sake
            if definition in self._shared:
                shared, slot = self._shared[definition]
                unit.uses |= {shared.index, units.unit("teardown", shared.id).index}
                if is_used := self._is_in_reach(definition, item, definitions):
                    unit.slots += [slot, *units.watch.data_of(type(slot.value))]
            if self._is_foreign(definition) and (is_used or item.get_closest_marker("usefixtures")):
                units.reads["trait:foreign", False, *_NOWHERE].add(unit.index)
            names.add(definition.argname)
        if getattr(getattr(item, "function", None), "is_hypothesis_test", False):
            units.reads["trait:random", False, *_NOWHERE].add(unit.index)
        if item.get_closest_marker("dependency"):  # its plugin skips a test whose chain has a gap
            units.reads[_CHAINED, False, *_NOWHERE].add(unit.index)
        for name in names:
            units.reads[f"fixture:{name}", False, *_NOWHERE].add(unit.index)
        if (kind := getattr(item, "cls", None)) and item.originalname not in vars(kind):
            unit.slots += units.watch.data_of(kind)  # an inherited test does not name its class
        self._note_memos(unit, item.config)

    def _is_in_reach(self, definition: Any, item: Any, others: set[Any]) -> bool:
        """What a plugin's fixture is only used for by the plugin, is its own bookkeeping."""
        if not self._is_foreign(definition):
            return True
        takers = [item._fixtureinfo, *(each for each in others if not self._is_foreign(each))]
        asked = {name for each in takers for name in each.argnames}
        return definition.argname in asked or definition.argname not in item.fixturenames

    def _note_memos(self, unit: Unit, config: pytest.Config) -> None:
        """A test that puts something on pytest's `config` is used by all that look there later."""
        is_grown = len(config.stash) + len(vars(config)) > self._config_size
        if (is_grown or self._memoizers) and self._units.has_named(unit, _CONFIG):
            unit.uses |= self._memoizers
            self._memoizers.update([unit.index] if is_grown else ())

    def _is_foreign(self, definition: Any) -> bool:
        if definition not in self._foreign:
            names = getattr(definition.func, "__globals__", {})
            party = self._places.party_of(
                getattr(definition.func, "__module__", ""), names.get("__file__")
            )
            self._foreign[definition] = party not in ("", PROJECT, TOOL)
        return self._foreign[definition]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        if request.scope == "function":
            return (yield)
        units, value = self._units, None
        case = f"[{request.param_index}]" if hasattr(request, "param") else ""
        unit = units.unit(
            "fixture", f"{fixturedef.argname}{case} {fixturedef.baseid} {request.node.nodeid}"
        )
        self._guarded(units.enter, unit)
        try:
            value = yield
            return value
        finally:
            self._guarded(self._set_up, unit, fixturedef, request, value)

    def _set_up(self, unit: Unit, definition: Any, request: Any, value: object) -> None:
        units = self._units
        if request.scope == "class" and request.cls and units.has_named(unit, _CLASS):
            units.note_writes(unit, units.watch.grow_class(request.cls))
        units.leave(unit)
        declared = request._pyfuncitem._fixtureinfo.name2fixturedefs
        asked = [each for name, each in request._fixture_defs.items() if name not in declared]
        given = [request._fixture_defs.get(name) for name in definition.argnames]
        self._needs[definition] = [e for f in asked for e in (f, *self._needs.get(f, ()))]
        for shared, slot in filter(None, map(self._shared.get, asked + given)):
            unit.uses.add(shared.index)
            units.note_writes(unit, units.watch.changes(set(), [slot]))
        self._shared[definition] = unit, units.watch.fixture(f"fixture:{unit.id}", value)
        if issubclass(type(value), Path):
            units.folders[os.path.join(str(value), "")] = f"fixture:{unit.id}"
        # Finalizers run last in, first out: this one runs just before the fixture's own.
        definition.addfinalizer(partial(self._guarded, self._tear_down, definition))

    def _tear_down(self, definition: object) -> None:
        shared, slot = self._shared[definition]
        unit = self._units.unit("teardown", shared.id)
        outer = self._units.current()
        if slot in outer.slots:
            outer.slots.remove(slot)
            self._units.note_writes(outer, self._units.watch.changes(set(), [slot]))
        if issubclass(type(slot.value), Path):
            self._units.folders.pop(os.path.join(str(slot.value), ""), None)
        self._units.watch.release(slot)
        slot.get = type(None)
        if self._test:  # pytest blames the test after which a teardown runs
            self._test.uses.add(unit.index)
        self._units.enter(unit)

    def pytest_fixture_post_finalizer(self, fixturedef: object) -> None:
        if fixturedef in self._shared:
            shared, _ = self._shared.pop(fixturedef)
            self._guarded(self._units.leave, self._units.unit("teardown", shared.id))
