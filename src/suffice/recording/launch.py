"""Starting the project's pytest with the probe inside it."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import TextIO

import msgspec
from msgspec import Struct

from suffice.recording.parts import Parts, read_parts
from suffice.system.process import Finished, run_command
from suffice.system.project import Project


class Orders(Struct, frozen=True):
    """What the plugin leaves out. It runs every test that is not named here."""

    top: str
    carry: dict[str, int] = {}  # id: the shape with which it may be carried
    leave: list[str] = []  # ids of tests or test functions, left out on the source alone
    ignore: list[str] = []  # files not to import
    shard: tuple[int, int, dict[str, int]] = (1, 1, {})  # I, N, and the shard of each known test
    skip: list[str] = []  # test functions whose cases need not even be made


def launch(
    project: Project,
    command: list[str],
    orders: Orders,
    arcs: bool,
    echo: TextIO | None,
    on_load: Callable[[list[str]], None],
) -> tuple[Finished, Parts]:
    """`on_load` hears, in another thread, of the project's modules as they are imported."""
    spec = find_spec("suffice_probe")
    assert spec and spec.origin
    boot = str(Path(spec.origin).with_name("boot"))
    with TemporaryDirectory(prefix="suffice-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch).resolve()
        (folder / "setup").write_bytes(os.fsencode(f"{'arcs' if arcs else 'lines'} {project.top}"))
        (folder / "orders.json").write_bytes(msgspec.json.encode(orders))
        env = {name: value for name, value in os.environ.items() if name != "SUFFICE_OWNER"}
        env["SUFFICE_PROBE"] = str(folder)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (boot, env.get("PYTHONPATH"))))
        _activate(Path(command[0]).parent, env)
        timeout, stop = project.config.pytest.timeout, Event()
        follower = Thread(target=_follow, args=(folder / "loaded", on_load, stop), daemon=True)
        follower.start()
        try:
            finished = run_command(
                command, cwd=project.root, env=env, timeout=timeout, echo=echo, interactive=True
            )
        finally:
            stop.set()
            follower.join()
        return finished, read_parts(folder)


def _follow(path: Path, on_load: Callable[[list[str]], None], stop: Event) -> None:
    rest = b""
    with suppress(Exception), path.open("a+b") as file:  # what goes wrong here is met again later
        file.seek(0)
        while not stop.wait(0.05):
            *names, rest = (rest + file.read()).split(b"\0")
            for start in range(0, len(names), 8):
                if not stop.is_set():
                    on_load([name.decode() for name in names[start : start + 8]])


def _activate(scripts: Path, env: dict[str, str]) -> None:
    """A test that starts one of the project's commands must get its environment's, not another."""
    path = env.get("PATH", os.defpath).split(os.pathsep)
    is_virtual = scripts.is_absolute() and (scripts.parent / "pyvenv.cfg").is_file()
    if is_virtual and str(scripts) not in path:
        env["PATH"] = os.pathsep.join([str(scripts), *path])


def drop_old_bytecode(top: Path, paths: Iterable[str]) -> None:
    """Python trusts bytecode by size and whole seconds, so a quick edit can go unseen."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        if name.endswith(".py"):
            folders.setdefault(folder, []).append(name[:-3])
    for folder, stems in folders.items():
        wanted = set(stems)
        with suppress(OSError):
            for compiled in list(os.scandir(top / folder / "__pycache__")):
                if (stem := compiled.name.partition(".")[0]) in wanted:
                    with suppress(OSError):
                        source = (top / folder / f"{stem}.py").stat()
                        if compiled.stat().st_mtime_ns <= max(
                            source.st_ctime_ns, source.st_mtime_ns
                        ):
                            os.unlink(compiled)
