"""One file's syntax as plain facts: a flat list of statements, parents before children.

A statement stands for its header alone, so an `if` is its condition and a `def` its decorators
and defaults. Each name of an import is a statement, and so is each `except` and `case`.

What a statement mentions is kept as *chains*: dotted names whose first word tells the receiver.

    lib.Plan.seats   starts at a global, or at a name that the function imported
    @.seats          on `self` or `cls`, or a name of the class body
    ?.seats          on anything else
    $.lib.send       words inside a string, such as the target of a patch
    ^  and  ?        alone, among calls: a parameter, and any other variable
"""

import re
from typing import NamedTuple

SELF, UNKNOWN, TEXT, GIVEN = "@", "?", "$", "^"
IS_LOADED = "sys.modules.__contains__"  # the chain of any way to ask that of a literal name

CHANGING = re.compile(
    r"_*(set|add|append|extend|insert|update|pop|remove|discard|clear|sort$|reverse$|put|push"
    r"|(un)?register|(un)?install|enable|disable|(de)?activate|reset|seed|use$|chdir|umask|tzset"
    r"|signal$|basicConfig|(dict|file)Config|config|(simple)?filter(warnings)?$|load_dotenv|init)"
)
"""Verbs that tell a call which changes its receiver from one which only asks."""

IN_FUNCTION = 1  # runs when a function is called, not when the module is imported
TYPING_ONLY = 2  # under `if TYPE_CHECKING`, or an overload: only type checkers see it
GUARDED = 4  # a call of its function may skip it: it is in a branch, or follows a `return`
UNDONE = 8  # its function has a `finally`, a `with` around it or a `yield`, to undo what it does
RETURNS = 16  # a function that returns a value or yields
CHECKS = 32  # a function that raises or asserts
TAKES = 64  # a function with parameters other than `self`
EVALUATES_HINTS = 128  # its annotations are evaluated when it runs
LAZY = 256  # a generator or coroutine function: calling it runs none of its body
UNTYPED = 512  # a function with a parameter, other than `self`, that has no annotation
CLEANS = 1024  # it follows a `yield` of its function, or is in a `finally`


class Statement(NamedTuple):
    kind: str  # def, class, import, call (a bare one), or the lower-case name of its ast node
    parent: int  # an index; -1 at the top
    block: str  # which of the parent's blocks holds it
    end: int  # the index after its last descendant
    scope: int  # the nearest def or class around it; -1 for the module
    first: int  # the lines of its header
    last: int
    flags: int
    digest: str  # without layout, docstrings and annotations; of a def, its name and decorators
    binds: tuple[str, ...] = ()  # in a module or class; a def, class or import has it anywhere
    calls: tuple[str, ...] = ()  # chains that it calls, decorators included
    values: tuple[str, ...] = ()  # chains whose value it passes on or keeps
    reads: tuple[str, ...] = ()  # other chains: compared, indexed, caught, assigned to
    stores: tuple[str, ...] = ()  # what it may change: `X`, `X.a`, `X[]`, `f().a`, `X.add()`
    lookups: tuple[str, ...] = ()  # computed names: `RECEIVER PREFIX*SUFFIX`; `.` is this module
    imported: str = ""  # `a.b` for `import a.b`; `.a:b` for `from .a import b`
    decorators: tuple[str, ...] = ()
    bases: tuple[str, ...] = ()  # a metaclass too
    hinted: tuple[str, ...] = ()  # chains in its annotations
    hints: str = ""  # digests of its annotations, its docstring, and its parameters
    doc: str = ""
    signature: str = ""

    @property
    def mentions(self) -> tuple[str, ...]:
        return self.calls + self.values + self.reads


class Facts(NamedTuple):
    statements: tuple[Statement, ...] = ()
    doc: str = ""  # a digest of the module's docstring
    error: str = ""  # why the file could not be parsed
    exports: tuple[str, ...] | None = None  # `__all__`, where it is one plain list


def qualified_name(facts: Facts, index: int) -> str:
    """`Class.method` for a def or class; for another statement, that of its scope."""
    names = []
    while index >= 0:
        statement = facts.statements[index]
        if statement.kind in ("def", "class"):
            names.append(statement.binds[0])
        index = statement.scope
    return ".".join(reversed(names))


def function_of(facts: Facts, index: int) -> int:
    """The nearest def around a statement; -1 where it runs at import."""
    index = facts.statements[index].scope
    while index >= 0 and facts.statements[index].kind != "def":
        index = facts.statements[index].scope
    return index


def imported_module(path: str, imported: str) -> str:
    """The dotted module of an import in the file at `path`.

    A relative import gives a name that starts with `/`, followed by the path from the top.
    """
    module = imported.partition(":")[0]
    rest = module.lstrip(".")
    if rest == module:
        return module
    folder = path.split("/")[: len(rest) - len(module)]
    return "/" + "/".join(folder + (rest.split(".") if rest else []))
