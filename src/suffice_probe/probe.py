"""The probe of this process: its line events, its hooks, and the book that they write into."""

import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from suffice_probe.journal import Journal
from suffice_probe.lines import Lines, Sink
from suffice_probe.places import OWNER, Places

if _REWRITES := sys.version_info < (3, 12):
    from suffice_probe.rewritten import Rewritten as Recorder
else:
    from suffice_probe.lines import Monitored as Recorder  # type: ignore[assignment]

if TYPE_CHECKING:
    from suffice_probe.units import Units


class Probe:
    book: "Journal | Units"

    def __init__(self, folder: str) -> None:
        with open(
            os.path.join(folder, "setup"), encoding="utf-8", errors="surrogateescape"
        ) as file:
            arcs, _, top = file.read().partition(" ")
        self.folder, self.places, self._arcs = folder, Places(top), arcs == "arcs"
        self.lines: Lines = Recorder(self._step, self._arcs)
        self.owner = os.environ.get(OWNER, "")
        if self.owner:
            self.book = Journal(self.lines, folder, self.owner, sys.orig_argv)
        else:
            self.divide()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        if _REWRITES:
            self._rewrite_imports()

    def divide(self) -> "Units":
        """From now on this is a pytest process, whose record is divided into units."""
        from suffice_probe.units import Units

        book = getattr(self, "book", None)
        if not isinstance(book, Units):
            self.lines.hits.__class__ = Sink
            self.lines.take()
            book = self.book = Units(self.lines, self.folder, self._arcs)
        self.owner = book.token
        return book

    def guarded(self, action: Callable[..., Any], *args: Any) -> Any:
        """A fault of ours voids the recording, and never reaches the suite."""
        try:
            return action(*args)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        if isinstance(error, RecursionError):  # the suite is at its limit, and we are one past it
            return
        import traceback

        place = traceback.extract_tb(error.__traceback__)[-1]
        self.book.fail(f"{error!r} at {os.path.basename(place.filename)}:{place.lineno}")

    def _step(self, key: int, frame: FrameType) -> None:
        try:
            self.book.step(key, frame)
        except Exception as error:
            self.fail(error)

    def _forked(self) -> None:
        try:
            self.book = Journal(self.lines, self.folder, self.owner, [])
        except OSError:  # the run is over, or this process may not write there
            self.lines.hits.step = lambda key, _: None

    def _rewrite_imports(self) -> None:
        load = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            __tracebackhide__ = True
            return self._rewritten(load(loader, name))

        SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]

    def rewrite_tests(self) -> None:
        """pytest compiles test modules by itself, and runs them with `exec`."""
        module = sys.modules.get("_pytest.assertion.rewrite")

        def run(code: CodeType, names: dict[str, Any]) -> None:
            __tracebackhide__ = True
            exec(self._rewritten(code), names)  # type: ignore[arg-type]

        if module and _REWRITES:
            vars(module).setdefault("exec", run)

    def _rewritten(self, code: CodeType | None) -> CodeType | None:
        path = code and self.places.source(code.co_filename)
        return (path and self.guarded(self.lines.rewritten, code, path)) or code
