"""Spares pytest from parsing a whole file again for each frame of each failure that it shows.

With many failures that is most of a run. The report stays the same, character for character.
"""

import ast
import sys
from functools import lru_cache
from typing import Any

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def remember_statements() -> None:
    module = sys.modules.get("_pytest._code.code")
    find = getattr(module, "getstatementrange_ast", None)
    if not (module and find):
        return

    @lru_cache(maxsize=12)
    def known(text: str) -> dict[object, Any]:
        return {}

    def remembered(lineno: int, source: Any, *more: Any, **options: Any) -> Any:
        if more or options.keys() != {"astnode"}:  # a release that asks in another way
            return find(lineno, source, *more, **options)
        found = known(str(source))
        if lineno not in found:
            found[lineno] = find(lineno, source, astnode=found.get("tree"))
            found["tree"] = found.get("tree") or _statements_only(found[lineno][0])
        return found[lineno]

    vars(module)["getstatementrange_ast"] = remembered


def _statements_only(node: ast.AST) -> ast.AST:
    """pytest walks the whole tree for each line, and looks at no expression but decorators."""
    for name, value in ast.iter_fields(node):
        if name in _BLOCKS:
            for child in value:
                _statements_only(child)
        elif name != "decorator_list":
            setattr(node, name, None)
    return node
