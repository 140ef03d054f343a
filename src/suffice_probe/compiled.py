"""Which Cython functions start. A `profile=True` build says so on Python 3.13 and later.

Its events cannot be had per code object, so they are asked for only once such a build is loaded.
"""

import sys
from collections.abc import Callable
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

_TOOL = "suffice-compiled"
_UNSEEN = "compiled:?"  # the functions that this process ran are not known


def _fires_events(file: str) -> bool:
    try:
        with open(file, "rb") as binary:
            return b"PyMonitoring_FirePyStartEvent" in binary.read()
    except OSError:  # the import is about to fail
        return False


def listen(file: str, note: Callable[[str, FrameType | None], None]) -> None:
    """Called just before an extension module of the project is loaded."""
    monitoring: Any = getattr(sys, "monitoring", None)
    if sys.version_info < (3, 13) or _TOOL in map(monitoring.get_tool, range(6)):
        return
    if not _fires_events(file):
        return
    free = [tool for tool in (4, 3) if monitoring.get_tool(tool) is None]
    if not free:
        return note(_UNSEEN, None)

    def on_start(code: CodeType, offset: int) -> object:
        if not code.co_filename.endswith(".pyx"):
            return monitoring.DISABLE
        note(f"compiled:{code.co_filename}:{code.co_firstlineno}", _getframe().f_back)
        return None

    events = monitoring.events
    monitoring.use_tool_id(free[0], _TOOL)
    monitoring.register_callback(free[0], events.PY_START, on_start)
    monitoring.register_callback(free[0], events.PY_RESUME, on_start)
    monitoring.set_events(free[0], events.PY_START | events.PY_RESUME)
