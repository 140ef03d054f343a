"""Where a project is, how it is configured, and where its state lives."""

from pathlib import Path

from msgspec import Struct

from suffice.system.config import Config, load_config
from suffice.system.files import write_atomic
from suffice.system.git import find_top

MARKERS = ("suffice.toml", "pyproject.toml", "pytest.toml", "pytest.ini", "setup.cfg", "tox.ini")


class Project(Struct, frozen=True):
    top: Path  # the repository; paths in snapshots, facts and recordings are relative to it
    root: Path  # the project, at or below `top`; checks run here
    config: Config

    @property
    def prefix(self) -> str:
        """The root's path from the top: empty, or ending in a slash."""
        return "".join(f"{part}/" for part in self.root.relative_to(self.top).parts)

    def state(self) -> Path:
        """The state folder, which ignores itself in git; made on first use."""
        folder = self.root / ".suffice"
        if not (folder / ".gitignore").exists():
            write_atomic(folder / ".gitignore", b"*\n")
        return folder


def open_project(folder: Path | None = None, config: Path | None = None) -> Project:
    """The nearest project at or above the folder; the repository itself if none is marked."""
    folder = (folder or Path.cwd()).resolve()
    top = find_top(folder)
    root = find_root(folder)
    root = root if root.is_relative_to(top) else top
    return Project(top, root, load_config(root, config))


def find_root(folder: Path) -> Path:
    """The project's folder, told by its files alone: it needs neither git nor valid settings."""
    marks = (*MARKERS, ".git")
    return next(
        (p for p in (folder, *folder.parents) if any((p / m).exists() for m in marks)), folder
    )
