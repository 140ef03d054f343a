"""One pass over a statement's expressions: tokens for its digest, and what it mentions."""

import ast
import re
from collections.abc import Container
from typing import Any

from suffice.source.facts import CHANGING, IS_LOADED, TEXT, UNKNOWN
from suffice.source.syntax import chain_of, route_of, text, texts

CALL, VALUE, READ = range(3)
LOCALS = "<locals>"  # as the receiver of a lookup

_DOTTED = re.compile(r"[A-Za-z_]\w{0,60}(?:(?:[.:][A-Za-z_]\w{0,60})+\.?|\.)")
_FIELD = re.compile(r"\{\w*((?:\.[A-Za-z_]\w*)+)")
_TAIL = re.compile(r"(?:\.[A-Za-z_]\w{0,60}){1,4}$")
_WORDS = re.compile(r"[A-Za-z_][\w.]*")
_TAKES_NAMES = re.compile(r"attr|patch|object|spy|caller|fixture|import|find_spec")
_ONLY_COMPARES = frozenset({"isinstance", "issubclass", "raises", "warns", "super", "len"})
_BY_NAME = frozenset({"getattr", "hasattr", "setattr", "delattr", "getattr_static"})
_WHOLE = frozenset({"dir", "vars", "getmembers", "getmembers_static"})
_SKIPPED_FIELDS = ("ctx", "kind", "type_comment")
_FIELDS: dict[type, tuple[str, ...]] = {}


def fields_of(kind: Any) -> tuple[str, ...]:
    if kind not in _FIELDS:
        _FIELDS[kind] = tuple(name for name in kind._fields if name not in _SKIPPED_FIELDS)
    return _FIELDS[kind]


def _pattern(node: Any) -> str:
    """The literal start and end of a computed name, around a `*`."""
    ends: list[Any]
    if type(node) is ast.JoinedStr and node.values:
        ends = [node.values[0], node.values[-1]]
    elif type(node) is ast.BinOp and type(node.op) is ast.Add:
        ends = [node.left, node.right]
    elif type(node) is ast.BinOp and type(node.op) is ast.Mod:
        ends = [node.left, None]
    else:
        return "*"
    start, end = (text(part) or "" for part in ends)
    return re.split(r"\W", start)[0] + "*" + re.split(r"\W", end)[-1]


class Scan:
    """The findings for one statement. Chains still start with the name as it was written."""

    __slots__ = ("bound", "chains", "lookups", "stores", "tokens", "typing", "yields")

    def __init__(self) -> None:
        self.tokens: list[object] = []
        self.chains: tuple[list[str], list[str], list[str]] = ([], [], [])  # by role
        self.bound: list[str] = []
        self.stores: list[str] = []
        self.lookups: list[str] = []
        self.yields = False
        self.typing: Container[str] = ()  # the names that the file has imported from `typing`

    def visit(self, node: Any, role: int = VALUE) -> None:
        kind = type(node)
        if kind is list:
            self.tokens.append(len(node))
            for item in node:
                self.visit(item, role)
        elif kind in _SPECIAL:
            _SPECIAL[kind](self, node, role)
        elif isinstance(node, ast.AST):
            self.fields(node, role)
        else:
            self.tokens.append(node)

    def fields(self, node: Any, role: int) -> None:
        self.tokens.append(type(node).__name__)
        for name in fields_of(type(node)):
            self.visit(getattr(node, name, None), role)

    def hint(self, node: ast.AST) -> None:
        """An annotation, in which strings are names too."""
        self.visit(node)
        for part in texts(node):
            self.chains[VALUE].extend(_WORDS.findall(part))

    def _name(self, node: ast.Name, role: int) -> None:
        self.tokens.append(node.id)
        if type(node.ctx) is ast.Load:
            self.chains[role].append(node.id)
        else:
            self.bound.append(node.id)

    def _constant(self, node: ast.Constant, role: int) -> None:
        value = node.value
        self.tokens.append((hex(value), 0) if type(value) is int else (value,))
        if type(value) is str and ("." in value or ":" in value):
            if _DOTTED.fullmatch(value):
                self.chains[VALUE].append(f"{TEXT}.{value.replace(':', '.')}")
            elif "{" in value:
                self.chains[READ].extend(TEXT + field for field in _FIELD.findall(value))

    def _attribute(self, node: ast.Attribute, role: int) -> None:
        chain = chain_of(node)
        self.tokens.append(chain)
        if type(node.ctx) is not ast.Load:
            self.stores.append(route_of(node))
            role = READ
        self.chains[role].append(chain)
        if ".__dict__" in chain:
            self.lookups.append(chain.partition(".__dict__")[0] + " *")
        if chain[0] == UNKNOWN:
            root: ast.expr = node
            while type(root) is ast.Attribute:
                root = root.value
            self.visit(root)

    def _subscript(self, node: ast.Subscript, role: int) -> None:
        self.tokens.append("[]")
        if type(node.ctx) is not ast.Load:
            self.stores.append(route_of(node))
        self.visit(node.value, READ)
        self.visit(node.slice)

    def _call(self, node: ast.Call, role: int) -> None:
        callee = chain_of(node.func)
        verb, args = callee.rpartition(".")[2], node.args
        if verb == "cast" and len(args) == 2 and callee.partition(".")[0] in self.typing:
            start = len(self.tokens)  # it returns its value; its names are mentioned all the same
            self.visit([node.func, args[0]], READ)
            del self.tokens[start:]
            self.visit(args[1], role)
            return
        self.tokens.append("()")
        self.visit(node.func, CALL)
        if callee == "sys.modules.get" and args and text(args[0]):
            self.chains[READ].append(IS_LOADED)
        if callee == UNKNOWN:
            self.chains[CALL].append(callee)
        if CHANGING.match(verb) and (callee != verb or verb not in _BY_NAME):
            self.stores.append(route_of(node))
        named = len(args) > 1 and text(args[1]) is not None and verb != "attrgetter"
        named = named and bool(_TAKES_NAMES.search(verb))
        self.visit(args[:1], READ if named or verb in _ONLY_COMPARES else VALUE)
        self.visit(args[1:], READ if verb in _ONLY_COMPARES else VALUE)
        self.visit(node.keywords)
        if _TAKES_NAMES.search(verb):
            receiver = chain_of(args[0]) if named else TEXT
            for name in map(text, args if verb == "attrgetter" else args[:2]):
                if name and name.isidentifier():
                    self.chains[VALUE].append(f"{receiver}.{name}")
            if args and type(args[0]) in (ast.JoinedStr, ast.BinOp):  # f"{MODULE}.send"
                tails = (_TAIL.search(text(part) or "") for part in ast.walk(args[0]))
                self.chains[VALUE].extend(TEXT + tail[0] for tail in tails if tail)
        for keyword in node.keywords if "fixture" in verb else ():
            if keyword.arg == "autouse" and getattr(keyword.value, "value", True):
                self.chains[READ].append(f"{TEXT}.autouse")
            elif keyword.arg == "name" and (name := text(keyword.value)) is not None:
                self.chains[READ].append(f"{TEXT}.{name}")
        self._lookup(callee, verb, args)

    def _lookup(self, callee: str, verb: str, args: list[ast.expr]) -> None:
        if verb in _BY_NAME and len(args) > 1:
            name = text(args[1])
            if verb in ("setattr", "delattr") and callee == verb:
                self.stores.append(route_of(args[0]) + ("[]" if name is None else f".{name}"))
            elif name is None:
                self.lookups.append(f"{chain_of(args[0])} {_pattern(args[1])}")
        elif verb in _WHOLE or callee in ("globals", "locals"):
            own = "." if callee == "globals" else LOCALS
            self.lookups.append(f"{chain_of(args[0]) if args else own} *")
        elif verb in ("attrgetter", "methodcaller", "__getattribute__") and None in map(
            text, args[:1]
        ):
            self.lookups.append(f"{UNKNOWN} *")

    def _compare(self, node: ast.Compare, role: int) -> None:
        if text(node.left) and chain_of(node.comparators[0]) == "sys.modules":
            self.chains[READ].append(IS_LOADED)
        self.fields(node, READ)

    def _yield(self, node: ast.expr, role: int) -> None:
        self.yields = True
        self.fields(node, VALUE)

    def _comprehension(self, node: ast.comprehension, role: int) -> None:
        outside = len(self.bound)
        self.visit(node.target)
        del self.bound[outside:]  # its variables are its own
        self.visit([node.iter, node.ifs, node.is_async])

    def _capture(self, node: Any, role: int) -> None:
        if name := getattr(node, "name", None) or getattr(node, "rest", None):
            self.bound.append(name)
        self.chains[READ].extend(f"{UNKNOWN}.{name}" for name in getattr(node, "kwd_attrs", ()))
        self.fields(node, READ)


_SPECIAL: dict[type, Any] = {
    ast.Name: Scan._name,
    ast.Constant: Scan._constant,
    ast.Attribute: Scan._attribute,
    ast.Subscript: Scan._subscript,
    ast.Call: Scan._call,
    ast.Compare: Scan._compare,
    ast.Yield: Scan._yield,
    ast.YieldFrom: Scan._yield,
    ast.comprehension: Scan._comprehension,
    **dict.fromkeys((ast.MatchAs, ast.MatchStar, ast.MatchMapping, ast.MatchClass), Scan._capture),
}
