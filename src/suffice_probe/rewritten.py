"""Lines on Python 3.11: code is rewritten as it is loaded, and traced if it comes another way."""

import sys
from collections.abc import Callable
from gc import get_referrers
from opcode import opmap
from sys import _getframe
from types import CodeType, FrameType, FunctionType
from typing import Any

from suffice_probe.lines import FUNCTION, LINE_BITS, Code, Lines, Sink, identity, runs_in_place
from suffice_probe.recipes import Recipes

_READ_BYTECODE = frozenset({"numba", "torch", "pony"})


class _Stepper(Sink):
    def __setitem__(self, key: int, _: object) -> None:
        self.step(key, _getframe(1))


class Rewritten(Lines):
    def __init__(self, step: Callable[[int, FrameType], None], arcs: bool) -> None:
        super().__init__(step, arcs)
        self._stepper = _Stepper()
        self._stepper.step = step
        self._traced: dict[int, tuple[int, bool]] = {}
        self._tracer = self._on_call
        self._patience = self._quiet = 1  # units in which nothing was traced, before we try to stop
        self._must_trace = False

    def watch(self, module: CodeType, path: str) -> None:
        self._must_trace |= _reads_bytecode(module)
        super().watch(module, path)

    def rewritten(self, module: CodeType, path: str) -> CodeType:
        if _reads_bytecode(module):
            return module
        recipes = Recipes(module.co_filename)
        code = self._rewrite(module, path, True, recipes)
        recipes.save()
        return code

    def _rewrite(self, code: CodeType, path: str, at_import: bool, recipes: Recipes) -> CodeType:
        consts = [
            self._rewrite(const, path, at_import and runs_in_place(const), recipes)
            if type(const) is CodeType
            else const
            for const in code.co_consts
        ]
        if not consts and code.co_flags & FUNCTION:
            consts.append(None)  # the first constant is the docstring
        stepped, entry = at_import or self._arcs, Code(code, path, at_import)
        self.codes.append(entry)
        last = max(0, len(self.codes) - 64)  # threads import too
        base = self.codes.index(entry, last) << LINE_BITS
        instructions, locations, ranges, offsets = recipes.of(code, len(consts), stepped)
        keys = [base if at is None else base + code.co_firstlineno + at for at in offsets]
        entry.code = code.replace(
            co_code=instructions,
            co_consts=(*consts, self._stepper if stepped else self.hits, *keys),
            co_stacksize=code.co_stacksize + 3,
            co_linetable=locations,
            co_exceptiontable=ranges,
        )
        self.bases[identity(entry.code)] = base
        return entry.code

    def _listen(self, code: CodeType, base: int, stepped: bool) -> None:
        if not self._traced and sys.gettrace() is None:
            self._set_tracer(self._tracer)
        self._traced[identity(code)] = base, stepped
        if sys.gettrace() is not self._tracer:
            self.lost.add(base >> LINE_BITS)

    def displaced(self) -> None:
        """Another trace function takes the slot."""
        self.lost.update(base >> LINE_BITS for base, _ in self._traced.values())

    def _rearm(self, numbers: set[int]) -> None:
        if self._traced and sys.gettrace() is not self._tracer:
            self.displaced()
        elif self._traced and not self._must_trace:
            self._quiet += 1
            if self._quiet > self._patience + 1:
                self._patience *= 2
                self._stop_tracing()

    def _stop_tracing(self) -> None:
        """A trace function slows every call, so give the traced functions rewritten code."""
        entries = {key: self.codes[base >> LINE_BITS] for key, (base, _) in self._traced.items()}
        for frame in sys._current_frames().values():
            while frame.f_back and identity(frame.f_code) not in entries:
                frame = frame.f_back
            if identity(frame.f_code) in entries:
                return
        holders = get_referrers(*(entry.code for entry in entries.values()))
        if any(type(holder).__name__.endswith(("generator", "coroutine")) for holder in holders):
            return
        recipes = Recipes("")
        for function in (holder for holder in holders if type(holder) is FunctionType):
            if entry := entries.get(identity(function.__code__)):
                function.__code__ = self._rewrite(entry.code, entry.path, entry.at_import, recipes)
        for key in entries:
            del self._traced[key], self.bases[key]
        self._set_tracer(None)

    def _set_tracer(self, tracer: Any) -> None:
        import threading

        threading.settrace(tracer)
        sys.settrace(tracer)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        found = self._traced.get(identity(frame.f_code))
        if found is None:
            return None
        (base, stepped), self._quiet = found, 0
        if frame.f_lasti > 0 and frame.f_lineno != frame.f_code.co_firstlineno:
            self.hits[base + frame.f_lineno] = None  # a generator goes on within its statement

        def on_event(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line" and not stepped:
                self.hits[base + frame.f_lineno] = None
            elif event == "line":
                self._step(base + frame.f_lineno, frame)
            elif event == "return" and stepped and _is_returning(frame):
                self._step(base, frame)
            return on_event

        return on_event


def _reads_bytecode(module: CodeType) -> bool:
    return any(name.partition(".")[0] in _READ_BYTECODE for name in module.co_names)


def _is_returning(frame: FrameType) -> bool:
    """A trace function hears `return` for yields and exceptions too."""
    return frame.f_code.co_code[frame.f_lasti] == opmap["RETURN_VALUE"]
