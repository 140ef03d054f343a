"""Which files a module's name can mean, without knowing `sys.path`.

Any folder that is not a package may be on the path. The usual roots, and the folders above the
importer, are tried first. A match anywhere else may as well be an installed library.
"""

import sys
from collections.abc import Iterable, Iterator
from posixpath import basename, dirname, join

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def folders_above(path: str) -> Iterator[str]:
    """From the path's own folder up to the top, which is the empty string."""
    while path:
        path = path.rpartition("/")[0]
        yield path


class Modules:
    """A module is named by its file, and a namespace package by its folder and a slash."""

    def __init__(self, paths: Iterable[str], roots: Iterable[str]) -> None:
        paths = set(paths)
        self.files = {path for path in paths if path.endswith(".py")}
        self._folders = {
            up for path in {dirname(p) + "/" for p in self.files} for up in folders_above(path)
        }
        projects = {dirname(path) for path in paths if basename(path) in _PROJECT_FILES}
        homes = {
            home
            for p in projects
            for home in (p, join(p, "src"), join(p, "lib"))
            if not self.is_package(home)
        }
        self.roots = [
            root for root in dict.fromkeys([*roots, *sorted(homes)]) if root in self._folders
        ]
        self._homes: dict[str, list[str]] = {}
        for place in sorted({*self._folders, *(path[:-3] for path in self.files)} - {""}):
            home = dirname(place)
            if home in self.roots or not self.is_package(home):
                self._homes.setdefault(basename(place), []).append(home)

    def is_package(self, folder: str) -> bool:
        return join(folder, "__init__.py") in self.files

    def at(self, folder: str, name: str = "") -> list[str]:
        """The modules of that name in a folder; two only while a file turns into a package."""
        place = join(folder, name) if name else folder
        files = [path for path in (join(place, "__init__.py"), f"{place}.py") if path in self.files]
        return files or [f"{place}/"] * (place in self._folders)

    def top(self, importer: str, name: str) -> tuple[list[str], bool]:
        """The modules that a top-level name can mean, and whether it may be a library's."""
        homes, above = self._homes.get(name, ()), set(folders_above(importer))
        if name in sys.stdlib_module_names:
            homes = [home for home in homes if home in self.roots or home == dirname(importer)]
        near = [
            m for home in homes if home in self.roots or home in above for m in self.at(home, name)
        ]
        if any(m in self.files for m in near):
            return near, name in sys.stdlib_module_names
        return [module for home in homes for module in self.at(home, name)], True

    def child(self, module: str, name: str) -> list[str]:
        return self.at(dirname(module), name) if module.endswith(("/", "__init__.py")) else []

    def below(self, module: str) -> list[str]:
        """The files of a package, at any depth."""
        folder = join(dirname(module), "") if module.endswith(("/", "__init__.py")) else module
        return sorted(path for path in self.files if path.startswith(folder))

    def packages(self, path: str) -> Iterator[str]:
        """The `__init__.py` files that run before the module does."""
        for folder in folders_above(path):
            if self.is_package(folder) and (init := join(folder, "__init__.py")) != path:
                yield init

    def home(self, path: str) -> str:
        """The folder that pytest puts on the path to import the file."""
        return next((up for up in folders_above(path) if not self.is_package(up)), "")

    def dotted(self, path: str, home: str) -> str:
        inside = path[len(join(home, "")) :].removesuffix(".py")
        return inside.replace("/", ".").removesuffix(".__init__")
