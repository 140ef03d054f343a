"""What a test can leave behind in the process that no slot shows, and that any later one meets."""

import sys
from os import getcwd
from types import ModuleType
from typing import Any


class Strays:
    def __init__(self, modules: dict[str, set[str]]) -> None:
        self._modules, self._folder, self._patches = modules, _folder(), list[Any]()
        self._start, self._kinds = self._folder, set[type]()

    def since_last(self) -> list[str]:
        found: list[str] = []
        if (folder := _folder()) != self._folder:
            self._folder, found = folder, ["another working folder"] * (folder != self._start)
        patcher = getattr(sys.modules.get("unittest.mock"), "_patch", None)
        if (active := getattr(patcher, "_active_patches", [])) != self._patches:
            if any(self._is_foreign(each) for each in active if each not in self._patches):
                found.append("a library patched")
            self._patches = [*active]
        if patcher and (kinds := set(map(type, sys.modules.values()))) != self._kinds:
            if any(kind.__module__ == "unittest.mock" for kind in kinds - self._kinds):
                found.append("a mock in place of a module")
            self._kinds = kinds
        return found

    def _is_foreign(self, patch: object) -> bool:
        target: Any = getattr(patch, "target", None)
        if not issubclass(type(target), (ModuleType, type)):
            return False
        home = target.__module__ if issubclass(type(target), type) else target.__name__
        return not any(home in names for names in self._modules.values())


def _folder() -> str:
    try:
        return getcwd()
    except OSError:  # it has been removed
        return ""
