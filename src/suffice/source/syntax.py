"""Parsing a file, and reading names from its syntax tree."""

import ast
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from suffice.source.facts import UNKNOWN
from suffice.source.newer import Parsed

T = TypeVar("T")
MAX_BYTES = 50_000_000
MAX_NESTING = 20_000
_LITERALS = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Load, ast.UnaryOp, ast.USub)


def read_tree(source: bytes, read: Callable[[ast.Module], T], failed: Callable[..., T]) -> T:
    """`read` of the file's tree, or else `failed(error=why)`."""
    if len(source) > MAX_BYTES:
        return failed(error=f"it is larger than {MAX_BYTES:,} bytes")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_NESTING))
    try:
        with warnings.catch_warnings(action="ignore"):
            return read(source.tree() if isinstance(source, Parsed) else ast.parse(source))
    except SyntaxError as error:
        return failed(error=f"line {error.lineno}: {error.msg}")
    except (ValueError, RecursionError, MemoryError) as error:
        return failed(error=str(error) or "it is nested too deeply")


def only_parses(source: bytes) -> bool:
    """Some faults, such as a stray `nonlocal`, pass the parser and still stop every import."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return read_tree(source, bool, lambda error: False)
    return False


def text(node: Any) -> str | None:
    return node.value if type(node) is ast.Constant and type(node.value) is str else None


def texts(node: ast.AST) -> list[str]:
    return [found for inner in ast.walk(node) if (found := text(inner)) is not None]


def is_literal(node: ast.AST) -> bool:
    return all(isinstance(inner, _LITERALS) for inner in ast.walk(node))


def dotted(node: Any) -> str:
    """`a.b.c` for exactly that; empty for any other expression."""
    chain = chain_of(node)
    return "" if chain[0] == UNKNOWN else chain


def chain_of(node: Any) -> str:
    """`a.b.c`, or `?.c` where the receiver is no plain name."""
    if type(node) is ast.Name:
        return node.id
    return f"{chain_of(node.value)}.{node.attr}" if type(node) is ast.Attribute else UNKNOWN


def route_of(node: Any) -> str:
    """A chain that goes on through calls and subscripts: `a.b().c[]`."""
    kind = type(node)
    if kind is ast.Attribute:
        return f"{route_of(node.value)}.{node.attr}"
    if kind is ast.Subscript:
        return route_of(node.value) + "[]"
    if kind is ast.Call and getattr(node.func, "id", "") == "getattr" and len(node.args) > 1:
        name = getattr(node.args[1], "value", None)
        if type(name) is str and name.isidentifier():
            return f"{route_of(node.args[0])}.{name}"
    if kind is ast.Call:
        return route_of(node.func) + "()"
    return node.id if kind is ast.Name else UNKNOWN


def stems(node: ast.AST) -> list[str]:
    """The stem of each expression that may be its value."""
    if isinstance(node, ast.IfExp):
        return stems(node.body) + stems(node.orelse)
    if isinstance(node, ast.BoolOp):
        return [found for value in node.values for found in stems(value)]
    return [stem(node)]


def stem(node: ast.AST) -> str:
    """The dotted name that an expression starts with, and `()` if that is called."""
    called = False
    while not (chain := dotted(node)):
        if isinstance(node, ast.Call):
            if dotted(node.func) in ("getattr", "vars", "type") and node.args:
                inner = stem(node.args[0])
                return "cls" if (dotted(node.func), inner) == ("type", "self") else inner
            node, called = node.func, True
        elif isinstance(node, ast.Attribute | ast.Subscript | ast.Starred | ast.Await):
            if isinstance(node, ast.Subscript) and dotted(node.slice) == "__name__":
                return "globals()"  # `sys.modules[__name__]`
            node, called = node.value, False
        else:
            return ""
    return chain + "()" * called
