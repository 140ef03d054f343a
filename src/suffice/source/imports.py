"""What imports name: statements, code inside strings, and the parts of computed names."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from suffice.source.outline import root_of
from suffice.source.syntax import dotted, is_literal, stem, text, texts

_IMPORT = re.compile(r"(?:^|[\s;])(?:from +([\w.]+) +import +([\w, ]*)|import +([\w., ]+))")


def imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
    """For each name that the statement binds: the name, its chain, and the chain it loads."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            yield alias.asname or top, f":{alias.name if alias.asname else top}", f"!{alias.name}"
        else:
            module = "." * node.level + (node.module or "")
            full = f"{module}{'.' * bool(node.module)}{alias.name}"
            full = module if alias.name == "*" else full
            yield alias.asname or alias.name, f":{full}", f"!{full}"


def imports_in(code: str) -> Iterator[str]:
    """What the import statements inside a string name; the whole module where that is unclear."""
    for module, names, modules in _IMPORT.findall(code):
        listed = [item.split()[0] for item in (names or modules).split(",") if item.strip()]
        yield from (f"{module}.{name}" if module else name for name in listed)
        yield from [module] if module and not listed else []


def split_prefix(node: ast.AST) -> tuple[str, ast.AST | None]:
    """A computed module name as its literal start, and the expression after that."""
    parts: list[Any] = [node]
    while isinstance(parts[0], ast.BinOp) and isinstance(parts[0].op, ast.Add):
        parts = [parts[0].left, parts[0].right, *parts[1:]]
    if isinstance(parts[0], ast.JoinedStr):
        parts[:1] = [p.value if isinstance(p, ast.FormattedValue) else p for p in parts[0].values]
    if len(parts) > 1 and dotted(parts[0]) == "__package__":
        del parts[0]
    elif len(parts) > 1 and dotted(parts[0]) == "__name__":
        parts[0] = ast.Constant("")
    prefix = ""
    while parts and (literal := text(parts[0])) is not None:
        prefix += literal
        del parts[0]
    return prefix, (parts[0] if len(parts) == 1 else ast.Tuple(parts) if parts else None)


def tables_of(tree: ast.Module) -> dict[str, list[str]]:
    """The strings of each literal container that the module binds once and never extends."""
    tables, changed = {}, set()
    for node in tree.body:
        targets = getattr(node, "targets", None) or [getattr(node, "target", node)]
        name, value = dotted(targets[0]), getattr(node, "value", None)
        is_first = name and name not in tables and not isinstance(node, ast.AugAssign)
        if value and is_first and is_literal(value):
            tables[name] = texts(value)
        elif value:
            changed.add(root_of(stem(value if isinstance(node, ast.Expr) else targets[0])))
    return {name: rows for name, rows in tables.items() if rows and name not in changed}
