"""Syntax newer than ours: the project's interpreter parses it, and hands the tree back."""

import marshal
import subprocess
from collections.abc import Mapping
from functools import cache
from typing import Any

_SCRIPT = """\
import ast, marshal, sys

def plain(node):
    if isinstance(node, list):
        return [plain(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    values = {name: plain(value) for name, value in vars(node).items()}
    return type(node).__name__, type(node).__base__.__name__, node._fields, values

trees = {}
for path, source in marshal.load(sys.stdin.buffer).items():
    try:
        compile(source, "", "exec")
        trees[path] = marshal.dumps(plain(ast.parse(source)), 4)
    except Exception:
        pass
marshal.dump(trees, sys.stdout.buffer, 4)
"""


class Parsed(bytes):
    """A packed tree, which stands in for the source that it came from."""

    def tree(self) -> Any:
        return _unpack(marshal.loads(self))


def parse_with(python: tuple[str, ...], sources: Mapping[str, bytes]) -> dict[str, bytes]:
    """Those files that compile there. The flags keep the project's own start-up code out."""
    command, given = [*python, "-I", "-S", "-c", _SCRIPT], marshal.dumps(dict(sources), 4)
    try:
        trees = marshal.loads(subprocess.run(command, input=given, capture_output=True).stdout)
        return {path: Parsed(tree) for path, tree in trees.items()}
    except (OSError, EOFError, ValueError, TypeError, AttributeError):
        return {}


def _unpack(value: Any) -> Any:
    if type(value) is list:
        return [_unpack(item) for item in value]
    if type(value) is not tuple:
        return value
    kind = _kind(*value[:3])
    node = kind.__new__(kind)
    vars(node).update({name: _unpack(inner) for name, inner in value[3].items()})
    return node


@cache
def _kind(name: str, base: str, fields: tuple[str, ...]) -> Any:
    import ast

    return getattr(ast, name, None) or type(
        name, (getattr(ast, base, ast.AST),), {"_fields": fields}
    )
