"""Which environment variables the project's code reads.

Going over the whole environment reads them all, with two exceptions. A search for a literal prefix
reads those that have it. A copy for a child process, which records what it reads itself, counts
for the variables that the project's code names.
"""

import os
from collections.abc import Callable
from functools import cache
from opcode import opmap
from os import fsdecode
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from suffice_probe.places import PROJECT, TOOL, module_of, past

COPY, BOUNDED = "copy:", "bounded:"  # keys: a variable among all; the unit starts such a child
_LOOP, _SETS = opmap["FOR_ITER"], ("__setitem__", "__delitem__")
_KEEPS_BOOKS = ("unittest.mock", "subprocess", "wsgiref.handlers")  # they copy, and use none of it


def watch_variables(
    party_of: Callable[[FrameType | None], str],
    note: Callable[[str, FrameType | None, str], None],
    guarded: Callable[..., Any],
) -> None:
    copying: list[object] = [None, 0, ""]  # the code and instruction that last went over it; how

    def read(name: Any, inner: FrameType) -> None:
        if inner.f_code.co_name in _SETS and type(name) is str and not name.startswith("PYTEST_"):
            note(f"set:{name}", None, PROJECT)
        frame = past(inner, "os", "collections.abc", "_collections_abc")
        party = TOOL if module_of(frame) in _KEEPS_BOOKS else party_of(frame)
        if party == TOOL or not frame or not isinstance(name, (str, bytes)):
            return
        code, at = frame.f_code, frame.f_lasti
        if name == "*" and party == PROJECT:
            is_copy = inner.f_code.co_qualname == "KeysView.__iter__" and code.co_code[at] != _LOOP
            prefixes = [] if is_copy else _prefixes(code, frame.f_lineno)
            for prefix in prefixes:
                note(f"env:{prefix}*", frame, party)
            copying[:] = code, at, COPY if is_copy else "" if prefixes else "env:"
        if kind := copying[2] if copying[0] is code and copying[1] == at else "env:":
            note(f"{kind}{fsdecode(name)}", frame, party)

    def noting(encode: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def encodekey(name: Any) -> Any:
            guarded(read, name, _getframe(1))
            return encode(name)

        return encodekey

    def every(environ: Any) -> Any:
        guarded(read, "*", _getframe(1))
        return iterate(environ)

    for environ in (os.environ, getattr(os, "environb", None)):
        if environ is not None:
            environ.encodekey = noting(environ.encodekey)
    iterate = type(os.environ).__iter__
    type(os.environ).__iter__ = every  # type: ignore[method-assign]


@cache
def _prefixes(code: CodeType, line: int) -> list[str]:
    inner = (each for each in code.co_consts if type(each) is CodeType)
    if all("startswith" not in each.co_names for each in (code, *inner)):
        return []
    from suffice_probe.prefixes import sought

    return sought(code.co_filename, line)


def named_variables(code: CodeType) -> set[str]:
    """The strings in that code which could be a variable's name, or its prefix."""
    constants = [*code.co_consts]
    constants += [
        each for const in constants if type(const) in (tuple, frozenset) for each in const
    ]
    names = {text for text in constants if type(text) is str and _is_name(text)}
    return names | {f"{name.rstrip('_')}_*" for name in names}


def _is_name(text: str) -> bool:
    return text.isidentifier() and text.isascii() and (text.isupper() or text.endswith("_proxy"))
