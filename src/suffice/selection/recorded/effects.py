"""What a statement may change outside itself, as far as its text shows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from suffice.selection.recorded.module import Meaning, Source, Use, last_word, words_of
from suffice.selection.recorded.program import Program, is_third_party
from suffice.source.facts import (
    CHANGING,
    CHECKS,
    CLEANS,
    IN_FUNCTION,
    RETURNS,
    UNDONE,
    Statement,
    function_of,
    qualified_name,
)

_RESET_OR_SEEN = ("os.environ", "os.remove", "warnings.", "pytest.", "flask.g.", "flask.session")
"""After a test, these are put back or the probe sees them."""
SEEN_IN_USE = ("logging", "atexit", "sys.displayhook", "sys.excepthook", "sys.breakpointhook")
"""Whoever uses one of these reads the key `library:NAME`, so it is ordinary shared state."""
_CHANGE_ARGUMENTS = (
    "builtins.",
    "functools.",
    "operator.",
    "bisect.",
    "heapq.",
    "typing.",
    "collections.abc.",
    "numbers.",
)


_SETTING = ("set", "register", "signal", "install", "umask")  # even where the result is kept
_SETS_UP_A_LOGGER = re.compile(  # however the statement has come by it
    r"\.((setLevel|(add|remove)(Handler|Filter))\(\)|propagate)$"
    r"|(\?|(?i:log|logger)(\(\))?)\.(disabled|handlers(\.clear\(\))?)$"
)
_COPYING = re.compile(r"copy|clone|replace")
_ADDING = ("append", "add", "extend", "update", "insert")


class Store(NamedTuple):
    path: str
    name: str  # a global
    member: str  # its attribute, where the global is a class
    rebinds: bool  # it gives the name another object


def is_inert(statement: Statement) -> bool:
    """All it can do at import is bind a name."""
    simple = statement.kind in ("def", "class", "assign", "annassign", "pass", "expr")
    may_fail = any(chain.endswith("environ") for chain in statement.reads)  # in some process
    return simple and not (statement.calls or statement.stores or statement.bases or may_fail)


def is_main_guard(statement: Statement) -> bool:
    return statement.kind == "if" and statement.mentions == ("__name__",)


def _routes(statement: Statement) -> tuple[str, ...]:
    """A decorator such as `@app.route(...)` is a call on its receiver."""
    return statement.stores + tuple(f"{route}()" for route in statement.decorators if "." in route)


def own_stores(program: Program, source: Source, statement: Statement) -> Iterator[Store]:
    """The project's globals and class attributes that it stores into, or calls a method of."""
    for part in settings_stored(program, source, statement):
        yield Store("library", part, "", False)
    for route in _routes(statement):
        *holder, last = words = words_of(route)
        is_call, rebinds = route.endswith("()"), route.replace(".", "").isidentifier()
        if statement.scope >= 0 and (statement.scope, words[0]) in source.bindings:
            yield Store(source.path, qualified_name(source.facts, statement.scope), words[0], False)
        for meaning in program.meaning(source, words):
            if meaning.kind == "unknown" and holder and not is_call:  # a name new to its module
                modules = program.meaning(source, tuple(holder))
                yield from (Store(m.path, last, "", rebinds) for m in modules if m.kind == "module")
            elif meaning.kind == "class" and len(meaning.rest) > is_call:
                name = meaning.binder[1].binds[0]
                yield Store(meaning.path, name, meaning.rest[0], rebinds and len(meaning.rest) == 1)
            elif meaning.source and (meaning.rest or not is_call):
                replaces = rebinds and not meaning.rest
                for each in [meaning] if replaces else _holding_it(program, meaning):
                    yield from (Store(each.path, n, "", replaces) for n in each.binder[1].binds)


def _holding_it(program: Program, meaning: Meaning, depth: int = 4) -> Iterator[Meaning]:
    """A global, those that it was assigned from, and those whose methods gave or decorated it."""
    yield meaning
    source, statement = meaning.binder
    is_alias = meaning.kind == "value" and not statement.calls
    makers = statement.calls if meaning.kind == "value" else statement.decorators
    for chain in () if not depth else statement.mentions if is_alias else makers:
        for other in program.meaning(source, words_of(chain)):
            is_part = other.kind in ("value", "def") and other.rest and not _COPYING.search(chain)
            if other.kind == "value" if is_alias else is_part:
                yield from _holding_it(program, other, depth - 1)


def binds_computed_names(statement: Statement) -> bool:
    """As `globals()[name] = value` and `exec(text)` do."""
    starts = ("globals()", "vars()", "locals()", "exec()", "sys.modules[]")
    return any(route.startswith(starts) for route in statement.stores)


def only_stores(use: Use) -> bool:
    """Whether a mention puts something into an object, and cannot show what else is in there."""
    statements, word = use.source.statements, use.words[use.place]

    def stores(statement: Statement) -> list[str]:
        return [route for route in _routes(statement) if word in words_of(route)]

    statement = statements[use.at]
    if not statement.flags & IN_FUNCTION:
        return bool(stores(statement)) and not (statement.kind == "assign" and statement.binds)
    function = function_of(use.source.facts, use.at)
    adds = any(
        not route.endswith("()") or last_word(route) in _ADDING for route in stores(statement)
    )
    if adds and statement.kind in ("assign", "call") and len(statement.mentions) == 1:
        return True
    body = statements[function : statements[function].end]
    is_test = body[0].binds[0].startswith("test")  # which checks that its calls do not raise
    silent = not (is_test or body[0].flags & (RETURNS | CHECKS))
    return (
        silent
        and any(map(stores, body))
        and all(each.stores == tuple(stores(each)) for each in body)
    )


def library_effect(program: Program, source: Source, statement: Statement) -> str | None:
    """The route by which it changes a library's state, which any test may then meet."""
    for route, library in _library_stores(program, source, statement):
        if not library.startswith(SEEN_IN_USE):
            return route
    return None if statement.flags & IN_FUNCTION else _subscribes(program, source, statement)


def settings_stored(program: Program, source: Source, statement: Statement) -> set[str]:
    """The parts of libraries that it changes, and that only their own users meet."""
    stores = _library_stores(program, source, statement, even_undone=True)
    found = {part for _, library in stores for part in SEEN_IN_USE if library.startswith(part)}
    found.update("logging" for route in statement.stores if _SETS_UP_A_LOGGER.search(route))
    found.update("asyncio" for call in statement.calls if call == "asyncio.run")  # it ends the loop
    return set() if found and _is_undone(source, statement, by_with=False) else found


def _is_undone(source: Source, statement: Statement, by_with: bool = True) -> bool:
    """Whether its function may put back what it changes, or it is what does so."""
    if not (statement.flags & IN_FUNCTION and statement.flags & UNDONE):
        return False
    statements, outer = source.statements, statement
    while by_with and outer.parent >= 0:
        if (outer := statements[outer.parent]).kind in ("with", "asyncwith"):
            return True
    body = statements[statement.scope + 1 : statements[statement.scope].end]
    return any(each.flags & CLEANS and each.stores for each in body)


def _library_stores(
    program: Program, source: Source, statement: Statement, even_undone: bool = False
) -> Iterator[tuple[str, str]]:
    """Each route by which it changes a library's object, with that object's dotted name."""
    in_function = statement.flags & IN_FUNCTION
    for route in _routes(statement):
        verb = last_word(route)
        bare = statement.kind == "call" and not in_function and route in statement.stores[-1:]
        uses_result = statement.kind != "call" and not verb.startswith(_SETTING)
        asks = uses_result or (in_function and verb == "seed")
        changing = not route.endswith("()") or (CHANGING.match(verb) and not asks)
        if not (bare or changing):
            continue
        for meaning in program.meaning(source, words_of(route)):
            library = _library_behind(program, meaning, route, bool(changing))
            exempt = _RESET_OR_SEEN if in_function else ("pytest.importorskip", "pytest.skip")
            is_shelved = route.count(".") == 1 and library == f"pytest.{verb}" and "(" not in route
            if not library or (
                library.startswith((*_CHANGE_ARGUMENTS, *exempt)) and not is_shelved
            ):
                continue
            if even_undone or not _is_undone(source, statement):
                yield route, library


def _library_behind(program: Program, meaning: Meaning, route: str, changing: bool) -> str | None:
    """The library whose own object this is: one that it holds, or that a `get...` call returned."""
    if meaning.kind == "library":
        steps = [step.rpartition(".")[2] for step in route.removesuffix("()").split("()")[:-1]]
        return meaning.path if all(step.startswith("get") for step in steps) else None
    if meaning.kind == "value" and meaning.rest and changing:
        source, statement = meaning.binder
        for chain in statement.calls:
            for maker in program.meaning(source, words_of(chain)):
                if maker.kind == "library" and last_word(chain).startswith("get"):
                    return maker.path
    return None


def _subscribes(program: Program, source: Source, statement: Statement) -> str | None:
    """A third party's decorator that subscribes a function, as `@receiver(started)` does."""

    def packages(chains: tuple[str, ...]) -> set[str]:
        meanings = (m for chain in chains for m in program.meaning(source, words_of(chain)))
        return {
            m.path.partition(".")[0]
            for m in meanings
            if m.kind == "library" and is_third_party(m.path)
        }

    listening = tuple(
        r for r in statement.decorators if last_word(r).startswith(("receiv", "listen", "connect"))
    )
    return listening[0] if packages(listening) else None
