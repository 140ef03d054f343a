"""Whether a loop over the environment drops every variable that lacks a literal prefix."""

import ast
from io import FileIO
from typing import Any


def sought(filename: str, line: int) -> list[str]:
    """The prefixes of the loop at that line; none if it may look at any other variable."""
    try:
        with FileIO(filename) as file:
            nodes: list[Any] = [*ast.walk(ast.parse(file.readall()))]
    except (OSError, SyntaxError, ValueError):
        return []
    found = [
        _required(test, next(_names(loop.target), ""), nodes)
        for node in nodes
        for loop in ([node] if type(node) is ast.For else getattr(node, "generators", ()))
        if node.lineno <= line <= (loop.iter if loop is node else node).end_lineno
        and "environ" in ast.unparse(loop.iter)
        for test in [_filter(loop)]
    ]
    return [prefix for prefixes in found for prefix in prefixes] if all(found) else []


def _names(target: Any) -> Any:
    return (getattr(each, "id", "") for each in getattr(target, "elts", [target]))


def _filter(loop: Any) -> Any:
    """The condition without which an item has no effect."""
    if type(loop) is ast.comprehension:
        return next(iter(loop.ifs), None)
    match loop.body:
        case [ast.If(ast.UnaryOp(ast.Not(), test), [ast.Continue()]), *_] | [ast.If(test, _, [])]:
            return test
    return None


def _required(test: Any, key: str, nodes: list[Any]) -> list[str]:
    match test:
        case ast.BoolOp(ast.And(), parts):
            return next(filter(None, (_required(part, key, nodes) for part in parts)), [])
        case ast.BoolOp(ast.Or(), parts):
            found = [_required(part, key, nodes) for part in parts]
            return [prefix for prefixes in found for prefix in prefixes] if all(found) else []
        case ast.Call(ast.Attribute(ast.Name(name), "startswith"), [given]) if name == key:
            texts = [_literal(each, nodes) for each in getattr(given, "elts", [given])]
            return texts if all(map(str.isidentifier, texts)) else []
    return []


def _literal(node: Any, nodes: list[Any]) -> str:
    """A string, or a name that the file binds once, to a string."""
    if type(node) is ast.Name:
        stores = [n for n in nodes if type(n) is ast.Name and type(n.ctx) is ast.Store]
        names = [*(n.id for n in stores), *(n.arg for n in nodes if type(n) is ast.arg)]
        assigned = (n for n in nodes if type(n) is ast.Assign and names.count(node.id) == 1)
        node = next((n.value for n in assigned if getattr(n.targets[0], "id", "") == node.id), None)
    return node.value if type(node) is ast.Constant and type(node.value) is str else ""
