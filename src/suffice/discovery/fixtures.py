"""What pytest runs around a test: fixtures, setup methods, marks and hooks."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from suffice.discovery.codebase import Codebase, End
from suffice.source.outline import Definition, Trait

_THEIRS = re.compile(
    r"(cache|cap(fd|sys|teesys)(binary)?|caplog|doctest_namespace|monkeypatch|pytestconfig|recwarn"
    r"|pytester|testdir|tmp(_path|dir)(_factory)?|base_url|loop)$"
    r"|_?(django_|celery_|event_loop|anyio_|vcr|browser|aiohttp_)"
)
"""Fixtures that pytest or a well-known plugin defines, and may itself request."""
_SETUP = re.compile(r"(set_?up|tear_?down)(_?module|_function)?$", re.IGNORECASE)
_LOCAL_HOOK = re.compile(r"pytest_(generate_tests|runtest_(setup|call|teardown|makereport))$")
_NODES = {"request", "item", "items", "metafunc", "pyfuncitem"}
_SHARED = ("scope=class", "scope=module", "scope=package", "scope=session", "scope=?")


class Fixture(NamedTuple):
    end: End
    via: tuple[str, ...]  # its own key, and those of the imports that bring it here
    asks: tuple[str, ...]
    autouse: bool
    scope: str  # as in `_SHARED`; empty for a function's
    restores: bool
    sure: bool  # whether it always hides those further out


class Fixtures:
    """A *holder* is a conftest, plugin, test module or class; a test sees a tuple of them."""

    def __init__(self, code: Codebase, plugins: list[str], always: list[str]) -> None:
        self.code = code
        self.of, self.chain = cache(self._of), cache(self._chain)
        self.context, self._marks = cache(self._context), cache(self._asked_by_marks)
        self._fixture, self._makers = cache(self._as_fixture), cache(self._find_makers)
        self.closure, self._given = cache(self._closure), cache(self._given_by)
        everything = [d for outline in code.outlines.values() for d in outline.definitions]
        self._mentioned = {name for d in everything if d.kind == "def" for name in d.params}
        self._mentioned.update(name for d in everything for name in d.asks)
        helpers = (d for d in everything if d.asks and d.kind == "def" and not d.decorators)
        asked = {name for d in helpers if not re.search(r"(^|\.)test", d.name) for name in d.asks}
        self._always = sorted({*always, *asked})
        self._plugins = set(plugins)
        self._sought = {name for path in plugins for name in self._sought_by(path)}
        self._hooks = [key for path in plugins for key in self._special(path, local=False)]

    def _sought_by(self, path: str) -> list[str]:
        """What the file's fixtures and hooks may look up in `request.module` and the like."""
        found = (d for d in self.code.outlines[path].definitions if "module" in d.attributes)
        words = (d.attributes.split() for d in found if not _NODES.isdisjoint(d.params))
        return [name for names in words if "module" in names for name in names]

    def _special(self, path: str, local: bool) -> list[str]:
        """The module's hooks and settings: those for the tests below it, or those for all."""
        names = (name for name in self.code.names(path) if name.startswith(("pytest_", "collect_")))
        chosen = [name for name in names if bool(_LOCAL_HOOK.match(name)) == local]
        return [key for name in chosen for key in self.code.resolve(path, name).via]

    def _of(self, holder: End) -> dict[str, list[Fixture]]:
        fixtures: dict[str, list[Fixture]] = {}
        scope = self.code.scope(holder.path)
        named: list[tuple[str, tuple[str, ...], tuple[End, ...]]]
        if holder.name:
            members = self.code.members(holder).items()
            named = [(name, (end.key,), (end,)) for name, end in members if self.is_fixture(end)]
        else:  # a package's `__init__.py` gives setup functions only, unless it is a plugin
            names = self.code.names(holder.path) if not holder.rest else []
            plain = {
                n
                for n, found in scope.items()
                if found[-1].kind == "def" and not found[-1].decorators and len(found) == 1
            }
            named = [(n, *self.code.resolve(holder.path, n)) for n in names if n not in plain]
        for name, via, ends in named:
            for end in ends:
                for alias, fixture in self._fixture(end) if end.path and end.name else ():
                    fixtures.setdefault(alias or name, []).append(fixture._replace(via=via))
        return fixtures

    def is_fixture(self, end: End) -> bool:
        return bool(self._fixture(end))

    def _as_fixture(self, end: End) -> list[tuple[str, Fixture]]:
        """The fixtures defined there, each with the name that it was given, if any."""
        found = []
        for definition in self.code.definitions(end):
            if not (definition.decorators or definition.kind == "value"):
                continue
            is_value = definition.kind == "value"
            makers = definition.value[:1] if is_value else definition.decorators
            sources = [s for m in makers for s in self._makers(end.path, m.removesuffix("()"))]
            if is_value and makers and makers[0][-1] not in "?)":  # `alias = fixture`
                others = [e for e in self.code.follow(end.path, makers[0]) if e != end and e.name]
                found += [
                    pair for e in others if e.path and not e.rest for pair in self._fixture(e)
                ]
            elif sources and definition.kind != "class":
                found.append(self._describe(end, definition, sources))
        return found

    def _find_makers(self, path: str, chain: str) -> list[tuple[str, ...]]:
        """The options of each way in which calling the chain makes a fixture."""
        options: list[tuple[str, ...]] = []
        for end in self.code.resolve(path, chain).ends if chain not in ("", "?") else ():
            if not end.path and end.name.endswith(("fixture", "fixture_plus")):
                options.append(())
            for maker in self.code.definitions(end) if not end.rest else ():
                if maker.name == "fixture" or "fixture" in maker.attributes.split():
                    is_sure = maker.kind == "value" or maker.name == "fixture"
                    options.append(
                        maker.options
                        if is_sure
                        else ("autouse=?",) * ("autouse" in maker.attributes or maker.kind == "def")
                    )
        return options

    def _describe(
        self, end: End, definition: Definition, makers: list[tuple[str, ...]]
    ) -> tuple[str, Fixture]:
        options = [*definition.options, *(option for maker in makers for option in maker)]
        name = next((option[5:] for option in options if option.startswith("name=")), "")
        parts = [(end.path, definition)]
        for chain in definition.value if definition.kind == "value" else ():
            parts += self.code.behind(end.path, chain.removesuffix("()"))
        asks = [name for path, part in parts for name in self.asked_by(path, part)]
        if len(parts) > 1 and any(part.traits & Trait.CALLABLE for _, part in parts):
            asks.append("*")  # a factory made it, with parameters that we do not see
        return name.strip("?"), Fixture(
            end,
            (),
            tuple(asks),
            name == "?" or any(o.startswith("autouse=") and o != "autouse=False" for o in options),
            next((option for option in options if option in _SHARED), ""),
            any(part.traits & Trait.RESTORES for _, part in parts),
            not definition.traits & Trait.CONDITIONAL,
        )

    def asked_by(self, path: str, definition: Definition) -> list[str]:
        """The names that a function, class or variable requests, through its marks too."""
        asks = [*definition.asks, *(definition.params if definition.kind == "def" else ())]
        for chain in definition.eager:
            if not chain.startswith("pytest."):
                asks += self._marks(path, chain, 3)
        if "*" in asks:
            asks += definition.strings.split("\n")
        return asks

    def _asked_by_marks(self, path: str, chain: str, depth: int) -> list[str]:
        asks: list[str] = []
        for end in self.code.resolve(path, chain).ends if chain[0] not in '*."!' and depth else ():
            for held in self.code.definitions(end):
                if held.kind == "value":
                    asks += held.asks
                    asks += (n for c in held.eager for n in self._marks(end.path, c, depth - 1))
        return asks

    def _chain(self, holders: tuple[End, ...], name: str) -> list[Fixture]:
        """The nearest fixture of that name, and those that it overrides and still requests."""
        if name == "*":
            return [f for holder in holders for found in self.of(holder).values() for f in found]
        chain: list[Fixture] = []
        for holder in holders:
            found = self.of(holder).get(name, [])
            chain += found
            if found and all(fixture.sure and name not in fixture.asks for fixture in found):
                break
        return chain

    def _closure(self, holders: tuple[End, ...], names: tuple[str, ...]) -> list[Fixture]:
        wanted, found = list(names), dict[Fixture, None]()
        seen = set(wanted)
        for name in wanted:
            for fixture in self.chain(holders, name):
                found[fixture] = None
                wanted += (more for more in fixture.asks if more not in seen)
                seen.update(fixture.asks)
        return list(found)

    def _context(self, holders: tuple[End, ...]) -> tuple[tuple[str, ...], list[Fixture]]:
        """The keys and the fixtures that every test with these holders depends on."""
        given = [self._given(holder) for holder in holders]
        keys = (*self._hooks, *(key for keys, _ in given for key in keys))
        names = dict.fromkeys(name for _, names in given for name in names)
        return keys, self.closure(self.with_fixtures(holders), (*self._always, *names))

    def with_fixtures(self, holders: tuple[End, ...]) -> tuple[End, ...]:
        """Without the others, most test files share their holders, and so the work on them."""
        return tuple(filter(self.of, holders))

    def _given_by(self, holder: End) -> tuple[list[str], list[str]]:
        names = list(self._marked(holder))
        for name, fixtures in self.of(holder).items():
            # What pytest or a plugin defines, it may request; so too what we never request.
            theirs = _THEIRS.match(name) or name not in self._mentioned
            if theirs or any(fixture.autouse for fixture in fixtures):
                names.append(name)
        return self._own_keys(holder), names

    def _own_keys(self, holder: End) -> list[str]:
        if holder.name:
            return [holder.key]
        names = ["pytestmark", *filter(_SETUP.match, self.code.names(holder.path))]
        if holder.path not in self._plugins and not holder.rest:
            sought = self._sought.union(self._sought_by(holder.path))
            names += (name for name in self.code.names(holder.path) if name in sought)
        keys = [key for name in names for key in self.code.resolve(holder.path, name).via]
        return [holder.key, *keys, *self._special(holder.path, local=True)]

    def _marked(self, holder: End) -> Iterable[str]:
        if not holder.name:
            return self._marks(holder.path, "pytestmark", 4)
        classes = [owner for owner in self.code.ancestry(holder) if owner.path]
        ends = [*classes, *(End(c.path, f"{c.name}.pytestmark") for c in classes)]
        return [n for e in ends for d in self.code.definitions(e) for n in self.asked_by(e.path, d)]
