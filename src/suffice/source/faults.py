"""Seeded faults: one token of a file, changed so that the file still compiles."""

import ast
import random
import re
import warnings
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate

from msgspec import Struct

_SWAPS = {
    **{"==": "!=", "!=": "==", "<": "<=", "<=": "<", ">": ">=", ">=": ">"},
    **{"is": "is not", "is not": "is", "in": "not in", "not in": "in", "and": "or", "or": "and"},
    **{"+": "-", "-": "+", "*": "+", "/": "*", "//": "*", "|": "&", "&": "|"},
    **{"+=": "-=", "-=": "+=", "|=": "&=", "not": "", "True": "False", "False": "True"},
    **{"break": "continue", "continue": "break"},
}
_OPERATOR = re.compile(rb"[\s()]*(is not|not in|[a-z]+|[-+*/|&<>=!]+)[\s()]*")
_QUOTE = re.compile(rb"[a-zA-Z]*(\"\"\"|'''|\"|')")
_UNREAD = ("annotation", "returns", "type_params")


class Fault(Struct, frozen=True):
    path: str
    line: int
    offset: int  # in bytes, from the start of the file
    old: str
    new: str
    at_import: bool  # outside any function's body

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.old} -> {self.new or '(nothing)'}"

    def apply(self, source: bytes) -> bytes:
        end = self.offset + len(self.old.encode())
        return source[: self.offset] + self.new.encode() + source[end:]


def _parse(source: bytes) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return None


def _nodes(tree: ast.Module) -> Iterator[tuple[ast.AST, int, bool]]:
    """Each node that is evaluated, with its statement's line and whether that runs on import."""
    pending: list[tuple[ast.AST, int, bool]] = [(tree, 0, True)]
    while pending:
        node, line, at_import = pending.pop()
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        line = node.lineno if isinstance(node, ast.stmt) else line
        yield node, line, at_import
        defers = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        for field, value in ast.iter_fields(node):
            if field not in _UNREAD and not isinstance(node, ast.JoinedStr):
                now = at_import and not (defers and field == "body")
                children = value if isinstance(value, list) else [value]
                pending += [(child, line, now) for child in children if isinstance(child, ast.AST)]


def _operands(node: ast.AST) -> tuple[ast.AST, ast.AST] | None:
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right, *_]):
            return left, right
        case ast.BoolOp(_, [left, right, *_]):
            return left, right
        case ast.AugAssign(target, _, value):
            return target, value
    return None


class _Text:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.starts = list(accumulate(map(len, source.splitlines(keepends=True)), initial=0))
        self.starts[0] = len(source) - len(source.removeprefix(b"\xef\xbb\xbf"))

    def span(self, node: ast.AST) -> tuple[int, int]:
        assert isinstance(node, ast.expr | ast.stmt) and node.end_lineno and node.end_col_offset
        start = self.starts[node.lineno - 1] + node.col_offset
        return start, self.starts[node.end_lineno - 1] + node.end_col_offset

    def swap(self, node: ast.AST) -> tuple[int, str, str] | None:
        """The offset of the node's token, the token, and what to put there."""
        if pair := _operands(node):
            found = _OPERATOR.fullmatch(self.source, self.span(pair[0])[1], self.span(pair[1])[0])
            if found and (old := found[1].decode()) in _SWAPS:
                return found.start(1), old, _SWAPS[old]
            return None
        match node:
            case ast.UnaryOp(ast.Not()):
                old = "not"
            case ast.Break() | ast.Continue():
                old = type(node).__name__.lower()
            case ast.Constant(bool(value)):
                old = str(value)
            case ast.Constant(int(number) | float(number)):
                start, end = self.span(node)
                return start, self.source[start:end].decode("ascii", "replace"), repr(number + 1)
            case ast.Constant(str() | bytes()):
                quote = _QUOTE.match(self.source, self.span(node)[0])
                return quote and (quote.start(), quote[0].decode(), quote[0].decode() + "XX")
            case _:
                return None
        return self.span(node)[0], old, _SWAPS[old]


def faults_in(path: str, source: bytes, lines: Collection[int]) -> Iterator[tuple[int, Fault]]:
    """The faults of the statements that start on those lines, each with that line."""
    tree, text = _parse(source), _Text(source)
    for node, line, at_import in _nodes(tree) if tree else ():
        if line in lines and (swap := text.swap(node)):
            offset, old, new = swap
            if source.startswith(old.encode(), offset):
                yield line, Fault(path, bisect(text.starts, offset), offset, old, new, at_import)


def draw_faults(
    sources: Mapping[str, bytes], executed: Mapping[str, Collection[int]], count: int, seed: int
) -> list[Fault]:
    """One fault in each of `count` executed statements, drawn at random.

    Statements are drawn, not tokens, or one table of constants would take most of the sample.
    A larger count extends the sample of a smaller one.
    """
    statements = defaultdict(list)
    for path in sorted(sources):
        for line, fault in faults_in(path, sources[path], executed[path]):
            statements[path, line].append(fault)
    chance, drawn = random.Random(seed), list[Fault]()
    for place in chance.sample(sorted(statements), len(statements)):
        if len(drawn) == count:
            break
        fault = chance.choice(statements[place])
        if _parse(fault.apply(sources[fault.path])):
            drawn.append(fault)
    return drawn
