"""Spares the garbage collector the work of going over pytest itself, again and again.

That is a third of a short run. All that is loaded before the project's first line lives to the
end, so it is set aside. The project's own objects are collected as they always are.
"""

import gc
import sys
from os.path import basename

_paused: list[int] = []  # the collector's usual thresholds


def pause() -> None:
    """In a process that is about to load pytest and our plugin."""
    words = sys.orig_argv[1:]
    is_pytest = words[:2] == ["-m", "pytest"] or [*map(basename, words[:1])] == ["pytest"]
    if is_pytest and "suffice_probe.plugin" in words:
        _paused.extend(gc.get_threshold())
        gc.set_threshold(0)


def resume() -> None:
    if _paused and not gc.get_threshold()[0]:
        gc.freeze()
        gc.set_threshold(*_paused)
    _paused.clear()


def sweep_once(stash: dict[object, int]) -> None:
    """pytest 8.4 ends with five collections; later releases know that CPython needs one."""
    module = sys.modules.get("_pytest.unraisableexception")
    if key := getattr(module, "gc_collect_iterations_key", None):
        stash.setdefault(key, 1)
