"""A file as its definitions, each with what it mentions: small enough to load for every file.

`uses.py` explains the chains. Words that few plans look at are joined into one string, which
loads many times faster than a tuple of them.
"""

import re
from collections.abc import Iterable
from functools import cache
from hashlib import blake2b
from typing import Literal

from msgspec import Struct

from suffice.source.facts import CHANGING

Kind = Literal["def", "class", "value", "import", "statement", "doctest"]
SETS = re.compile(
    r"(?i:_*(set|un|de)?(register|install|patch|seed|enable|disable|configure)(?![a-z])"
    r"|_*(set|reset|add|push|pop)(?!tings|ter|ress|en)|(append|extend|insert|update|clear|remove|discard"
    r"|chdir|umask|putenv|unsetenv|use|load_dotenv|receiver|listens_for|connect_via|reload)$"
    r"|.*(filterwarnings|simplefilter|[a-z]config|_seed|_all|cache_clear)$)"
)
"""Calls that may change their library's state, whatever they return."""
_ROOT = re.compile(r"[^.(!]*")
_SUBMITS = re.compile(r"(post|delete|execute|save|create|commit|write)(?![a-z])|executemany")


@cache
def changes(verb: str) -> bool:
    """Whether a method of that name may change its receiver."""
    return any(pattern.match(verb) for pattern in (CHANGING, SETS, _SUBMITS))


def root_of(chain: str) -> str:
    return _ROOT.match(chain)[0]  # type: ignore[index]


class Trait:
    """Bits of `Definition.traits`."""

    CONDITIONAL = 1 << 0  # bound inside a branch or a loop
    UNREACHED = 1 << 1  # not run by an import: under `TYPE_CHECKING` or `__name__ == "__main__"`
    GUARDED = 1 << 2  # inside `try` or `with`, which may absorb its failure
    CONSTANT = 1 << 3  # a value that nothing can change in place
    LITERAL = 1 << 4  # a value made of constants alone, whose strings are in `options`
    CALLABLE = 1 << 5  # a lambda, or a function that returns an inner function
    GLOBALS = 1 << 6  # looks into its module's names
    ENUMERATES = 1 << 7
    READS_DOCS = 1 << 8
    READS_HINTS = 1 << 9
    READS_SOURCE = 1 << 10
    LISTS = 1 << 11  # lists a folder
    LOCATES = 1 << 12  # finds files from its own place, or the project's
    WRITES = 1 << 13  # writes a file
    SUBCLASSES = 1 << 14
    RESTORES = 1 << 15  # has a teardown: `yield`, `finally` or a finalizer
    ITEM = 1 << 16  # a loop's variable, which stands for what the loop goes over
    REMEMBERS = 1 << 17  # an inner function rebinds one of its variables


class Definition(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    name: str  # `f`, `C.method`, `*module` for a star import, `>>>f` for a doctest, or `line 7`
    kind: Kind
    line: int
    end: int
    traits: int = 0
    uses: tuple[str, ...] = ()  # all that it mentions, outside annotations
    value: tuple[str, ...] = ()  # what it imports, is assigned from, returns, or derives from
    params: tuple[str, ...] = ()  # those with no default; for a class, its members' names
    decorators: tuple[str, ...] = ()  # a metaclass counts as one
    eager: tuple[str, ...] = ()  # what importing its module evaluates; for an import, what it loads
    hints: tuple[str, ...] = ()
    stores: str = ""  # when it is called; a final `?` marks a cache of its own result
    unsure: str = ""  # those of them that only a branch makes
    effects: str = ""  # the stores that importing its module makes
    attributes: str = ""  # every name and attribute
    values: str = ""  # the chains that it passes on instead of calling, each between two spaces
    strings: str = ""  # short string constants, each between two newlines
    holds: tuple[str, ...] = ()  # `x=chain` for each `self.x = chain`
    asks: tuple[str, ...] = ()  # fixtures asked for by name; `*` for a computed one
    options: tuple[str, ...] = ()  # `key=value` of decorators' keywords, or a literal's strings


class Outline(Struct, frozen=True, array_like=True, gc=False):
    definitions: tuple[Definition, ...] = ()
    error: str | None = None  # why the file could not be read as Python
    shape: str = ""  # a digest of all that discovery and the linking of *other* files look at


def shape_of(definitions: Iterable[Definition]) -> str:
    rows = []
    for d in definitions:
        name = "" if d.name.startswith("line ") else d.name
        head = name, d.kind, d.traits, d.params, d.decorators, d.eager, d.effects, d.options
        words = "fixture" in d.attributes.split(), "autouse" in d.attributes, "<item>" in d.stores
        rows.append((head, words, d.asks, d.asks and d.strings, d.kind != "def" and d.value))
    return blake2b(ascii(rows).encode(), digest_size=8).hexdigest()
