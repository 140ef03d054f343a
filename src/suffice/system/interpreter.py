"""Finding the Python that the project's tests run in, without starting a process."""

import os
import re
import shutil
import sys
from pathlib import Path

from msgspec import Struct

from suffice.system.errors import UsageError
from suffice.system.process import split_command
from suffice.system.project import Project


class Interpreter(Struct, frozen=True):
    pytest: tuple[str, ...]  # starts pytest
    python: tuple[str, ...]  # starts the same interpreter
    name: str  # for the terminal; it may hold an absolute path
    origin: str  # how it was found, with no path

    @property
    def scripts(self) -> Path | None:
        """The folder of its programs, where that is known."""
        return Path(self.python[0]).parent if len(self.python) == 1 else None


def find_interpreter(project: Project) -> Interpreter:
    """The first of: `command`, VIRTUAL_ENV, the project's `.venv`, our own, the PATH's."""
    if (command := project.config.pytest.command) is not None:
        argv = split_command(command)
        python = _python_of(argv, project.root) or (_find(project)[0],)
        return Interpreter(argv, python, f"`{command}`", "command")
    path, origin = _find(project)
    shown = os.path.relpath(path, project.root) if Path(path).is_relative_to(project.top) else path
    return Interpreter((path, "-m", "pytest"), (path,), f"{shown} ({origin})", origin)


def _find(project: Project) -> tuple[str, str]:
    active = os.environ.get("VIRTUAL_ENV")
    if active and (found := _in_environment(Path(active).absolute())):
        return found, "VIRTUAL_ENV"
    for folder in (project.root, *project.root.parents):  # a workspace keeps one at its top
        if folder.is_relative_to(project.top) and (found := _in_environment(folder / ".venv")):
            return found, ".venv"
    other = shutil.which("python") or shutil.which("python3")
    if (
        not other
        or Path(other).parent == Path(sys.executable).parent
        or Path(sys.prefix).is_relative_to(project.top)
        or _fits_here(project.root, Path(other).parent)
    ):
        return sys.executable, "Suffice's own"
    return os.path.abspath(other), "PATH"


def _in_environment(folder: Path) -> str | None:
    # Links stay unresolved: a virtual environment's Python is known by where it is called from.
    paths = (folder / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next((str(path) for path in paths if path.is_file()), None)


def _fits_here(root: Path, rival: Path) -> bool:
    """Whether the project's requirements are installed beside us.

    Where it declares none, that proves nothing, and a rival folder that has pytest is preferred.
    """
    from packaging.utils import canonicalize_name

    from suffice.system.requirements import read_needs

    try:
        wanted = [n.requirement for n in read_needs(root) if n.requirement and not n.constraint]
        names = {one.name for one in wanted if not one.marker or one.marker.evaluate()} - {"python"}
    except (UsageError, ValueError, KeyError):  # the dependency check reports these
        names = set()
    if not names:
        return not shutil.which("pytest", path=rival)
    # The folders' names tell what importlib.metadata would, which takes 20 ms to import.
    folders = (info for place in sys.path for info in Path(place).glob("*-*info"))
    installed = {canonicalize_name(info.stem.partition("-")[0]) for info in folders}
    return {canonicalize_name(name) for name in names} <= installed


def _python_of(argv: tuple[str, ...], root: Path) -> tuple[str, ...] | None:
    """What starts Python in the way that this command starts pytest, where the words tell."""
    names = [Path(word).name.lower().removesuffix(".exe") for word in argv]
    for at, name in enumerate(names[:-1]):
        if re.fullmatch(r"py|(python|pypy)[\d.]*t?", name) and not _is_value(argv, at):
            if at == 0:
                return (_locate(argv[0], root),) if name != "py" else argv[: _module_flag(argv)]
            return argv[: at + 1]
    at = max((at for at, name in enumerate(names) if name in ("pytest", "py.test")), default=-1)
    if at == 0:
        return _behind_script(Path(_locate(argv[0], root)))
    if at > 0 and "coverage" not in names:
        return (*argv[: min(at, _module_flag(argv))], "python")
    return None


def _is_value(argv: tuple[str, ...], at: int) -> bool:
    return at > 0 and argv[at - 1] in ("-p", "--python")


def _module_flag(argv: tuple[str, ...]) -> int:
    return argv.index("-m") if "-m" in argv else len(argv)


def _locate(program: str, root: Path) -> str:
    return str(root / program) if os.path.dirname(program) else shutil.which(program) or program


def _behind_script(script: Path) -> tuple[str, ...] | None:
    if beside := _in_environment(script.resolve().parent.parent):
        return (beside,)
    try:
        with script.open("rb") as file:
            line = re.match(rb"#!(\S*python\S*)\s", file.readline(4096))
    except OSError:
        return None
    return (os.fsdecode(line[1]),) if line else None
