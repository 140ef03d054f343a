"""Which environment variables the project's code reads.

Going over the whole environment reads them all, with two exceptions: a search for a literal
prefix, and a copy for a child process, which records what it reads itself. Those count for the
variables that the project's code names.
"""

import os
from collections.abc import Callable
from opcode import opmap
from os import fsdecode
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from suffice_probe.places import PROJECT, TOOL, module_of, past

COPY, BOUNDED = "copy:", "bounded:"  # keys: a variable among all; the unit is such an exception
_LOOP, _COMPREHENSIONS = opmap["FOR_ITER"], ("comp>", "genexpr>")
_KEEPS_BOOKS = ("unittest.mock", "subprocess", "wsgiref.handlers")  # they copy, and use none of it


def watch_variables(
    party_of: Callable[[FrameType | None], str],
    note: Callable[[str, FrameType | None, str], None],
    guarded: Callable[..., Any],
) -> None:
    copying: list[object] = [None, 0]  # the code and the instruction that last took a copy

    def read(name: Any, inner: FrameType) -> None:
        frame = past(inner, "os", "collections.abc", "_collections_abc")
        party = TOOL if module_of(frame) in _KEEPS_BOOKS else party_of(frame)
        if party == TOOL or not frame or not isinstance(name, (str, bytes)):
            return
        code, at = frame.f_code, frame.f_lasti
        if name == "*" and party == PROJECT:
            is_copy = inner.f_code.co_qualname == "KeysView.__iter__" and code.co_code[at] != _LOOP
            if is_search := not is_copy and _seeks_a_prefix(frame):
                note(BOUNDED, None, PROJECT)
            copying[:] = code, at if is_copy or is_search else -1
        kind = COPY if copying[0] is code and copying[1] == at else "env:"
        note(kind + fsdecode(name), frame, party)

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


def _seeks_a_prefix(frame: FrameType) -> bool:
    """Python 3.11 runs a comprehension as a function of its own."""
    is_inner = frame.f_code.co_name.endswith(_COMPREHENSIONS)
    outer = (frame.f_back if is_inner and frame.f_back else frame).f_code
    inner = (each for each in outer.co_consts if type(each) is CodeType)
    codes = [outer, frame.f_code, *(c for c in inner if c.co_name.endswith(_COMPREHENSIONS))]
    constants = (const for code in codes for const in code.co_consts if type(const) is str)
    prefixes = (text for text in constants if _is_name(text) and text.endswith("_"))
    return any("startswith" in code.co_names for code in codes) and any(prefixes)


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
