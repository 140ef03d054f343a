"""Which lines of the project run.

Each code object gets a number, and a line's key is that number above `LINE_BITS` plus the line.
Function code only drops its keys into `hits`. Code that runs at import, and all code when arcs
are wanted, is *stepped*: it reports each line with its frame, and line 0 when it returns.
"""

import sys
from _thread import _count as other_threads
from collections import deque
from collections.abc import Callable
from opcode import opmap
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

LINE_BITS = 24
LINE_MASK = (1 << LINE_BITS) - 1
identity = object.__hash__  # `id` raises an audit event, which costs more than all the rest
FUNCTION = 1  # CO_OPTIMIZED
_LONG = 4096  # bytes; in some releases a line event takes time in proportion to its code's length


class Sink(dict[int, Any]):
    """It can be a constant of a code object, which is hashed, compared and sometimes pickled."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    step: Callable[[int, Any], None]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()


class Code:
    __slots__ = ("at_import", "code", "path")

    def __init__(self, code: CodeType, path: str, at_import: bool) -> None:
        self.code, self.path, self.at_import = code, path, at_import


class Lines:
    def __init__(self, step: Callable[[int, FrameType], None], arcs: bool) -> None:
        self.hits, self.codes = Sink(), list[Code]()
        self.bases: dict[int, int] = {}  # by a code object's identity
        self.lost: set[int] = set()  # code objects whose lines could not be seen
        self._step, self._arcs = step, arcs

    def watch(self, module: CodeType, path: str) -> None:
        """Called just before a module's code runs."""
        if identity(module) not in self.bases:
            self._watch(module, path, True)

    def _watch(self, code: CodeType, path: str, at_import: bool) -> None:
        self._listen(code, self._add(code, path, at_import), at_import or self._arcs)
        for inner in code.co_consts:
            if type(inner) is CodeType:
                self._watch(inner, path, at_import and runs_in_place(inner))

    def _add(self, code: CodeType, path: str, at_import: bool) -> int:
        base = self.bases[identity(code)] = len(self.codes) << LINE_BITS
        self.codes.append(Code(code, path, at_import))
        return base

    def _listen(self, code: CodeType, base: int, stepped: bool) -> None:
        raise NotImplementedError

    def take(self) -> tuple[list[int], set[int]]:
        """The keys since the last call, and the numbers of their code objects."""
        keys = list(self.hits)
        if other_threads():
            deque(map(self.hits.pop, keys), 0)
        else:
            self.hits.clear()
        numbers = {key >> LINE_BITS for key in keys}
        self._rearm(numbers)
        return keys, numbers

    def _rearm(self, numbers: set[int]) -> None:
        raise NotImplementedError

    def rewritten(self, module: CodeType, path: str) -> CodeType:
        """What to run in place of a module's code."""
        return module

    def displaced(self) -> None:
        """Another trace function takes the slot."""

    def all_keys(self, number: int) -> set[int]:
        lines = self.codes[number].code.co_lines()
        return {(number << LINE_BITS) + line for _, _, line in lines if line}


def runs_in_place(code: CodeType) -> bool:
    """A class body, or the scope that holds a generic class's parameters."""
    return not code.co_flags & FUNCTION or code.co_name.startswith("<generic parameters")


class Monitored(Lines):
    """Python 3.12 and later: local events, switched off per line and on again per unit."""

    def __init__(self, step: Callable[[int, FrameType], None], arcs: bool) -> None:
        super().__init__(step, arcs)
        monitoring: Any = sys.monitoring  # type: ignore[attr-defined,unused-ignore]
        free = [tool for tool in (4, 3, 5, 2) if monitoring.get_tool(tool) is None]
        if not free:
            raise RuntimeError("sys.monitoring has no free tool id")
        self._tool, events = free[0], monitoring.events
        self._set, self._owner = monitoring.set_local_events, monitoring.get_tool
        self._events, self._armed = events, dict[int, tuple[CodeType, int]]()
        hits, bases, disable = self.hits, self.bases, monitoring.DISABLE
        stepped = self._stepped = dict[int, int]()
        plain = self._unstepped = dict[int, int]()
        tables = self._tables = dict[int, list[int]]()  # of long code: each instruction's line
        last = [0, 0, 0]  # a frame, a line and an offset

        def on_line(code: CodeType, line: int) -> object:
            base = plain.get(identity(code))
            if base is None:
                step(stepped[identity(code)] + line, _getframe(1))
                return None
            hits[base + line] = None
            return disable

        def on_instruction(code: CodeType, offset: int) -> None:
            line, frame = tables[identity(code)][offset >> 1], _getframe(1)
            is_new = line != last[1] or offset <= last[2] or identity(frame) != last[0]
            last[:] = identity(frame), line, offset
            if line and is_new:
                step(bases[identity(code)] + line, frame)

        def on_resume(code: CodeType, offset: int) -> object:
            hits[bases[identity(code)] + (_getframe(1).f_lineno or 0)] = None
            return None if arcs else disable

        def on_start(code: CodeType, offset: int) -> object:
            if arcs:
                step(bases[identity(code)] + code.co_firstlineno, _getframe(1))
                return None
            hits[bases[identity(code)] + code.co_firstlineno] = None
            return disable

        def on_return(code: CodeType, offset: int, value: object) -> None:
            step(bases[identity(code)], _getframe(1))

        monitoring.use_tool_id(self._tool, "suffice")
        monitoring.register_callback(self._tool, events.LINE, on_line)
        monitoring.register_callback(self._tool, events.INSTRUCTION, on_instruction)
        monitoring.register_callback(self._tool, events.PY_START, on_start)
        monitoring.register_callback(self._tool, events.PY_RESUME, on_resume)
        monitoring.register_callback(self._tool, events.PY_RETURN, on_return)

    def _listen(self, code: CodeType, base: int, stepped: bool) -> None:
        (self._stepped if stepped else self._unstepped)[identity(code)] = base
        events = self._events.LINE | self._events.PY_RESUME
        if code.co_flags & FUNCTION and _starts_on_its_first_line(code):
            events |= self._events.PY_START  # some releases give that line no event
        if not code.co_flags & FUNCTION and len(code.co_code) > _LONG and self._is_alone():
            lines = (
                line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)
            )
            self._tables[identity(code)] = list(lines)
            events ^= self._events.LINE | self._events.INSTRUCTION
        if stepped:
            events |= self._events.PY_RETURN
        else:
            self._armed[base >> LINE_BITS] = code, events
        self._set(self._tool, code, events)

    def _is_alone(self) -> bool:
        """An instruction can lose its event to another tool's line event."""
        return sum(map(bool, map(self._owner, range(6)))) == 1 and not sys.gettrace()

    def _rearm(self, numbers: set[int]) -> None:
        tool, switch = self._tool, self._set
        if self._owner(tool) != "suffice":
            raise RuntimeError("the suite took away the recorder's sys.monitoring tool id")
        for code, events in filter(None, map(self._armed.get, numbers)):
            switch(tool, code, 0)
            switch(tool, code, events)


def _starts_on_its_first_line(code: CodeType) -> bool:
    """A lambda, a generator expression, or a function that is all on one line."""
    after = 2 * code.co_code[::2].index(opmap["RESUME"]) + 2
    return next(line for _, end, line in code.co_lines() if end > after) in (
        code.co_firstlineno,
        None,
    )
