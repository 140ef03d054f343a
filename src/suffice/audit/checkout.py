"""A scratch checkout, in which any snapshot's suite runs apart from the user's files."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from suffice.system.errors import UsageError
from suffice.system.files import write_atomic
from suffice.system.git import INDEX, Snapshot, find_commit, git, git_line, resolve
from suffice.system.interpreter import Interpreter, find_interpreter
from suffice.system.process import run_command
from suffice.system.project import Project

# Imports nothing of the project: `find_spec` only looks for a top-level name.
_HOMES = """
import importlib.util, os, sys
homes = list(sys.path)
for name in sys.stdin.read().split():
    spec = name not in sys.modules and importlib.util.find_spec(name)
    if spec:
        homes += map(os.path.dirname, spec.submodule_search_locations or [spec.origin or ""])
print("", *(os.fsencode(home).hex() for home in homes if home), sep="\\nhome ")
"""


class NotDone(Exception):
    """An audit could not be carried out; the message says why."""


class Checkout:
    """It borrows the repository's objects, and writes nothing there."""

    def __init__(self, origin: Project, folder: Path, setup: str | None = None) -> None:
        self.origin, self.top, self.setup = origin, folder.resolve(), setup
        self.theirs = find_interpreter(origin)
        self.project = Project(self.top, self.top / origin.prefix, origin.config)
        self.top.mkdir(parents=True, exist_ok=True)
        self._git("init", "-q")
        shared = origin.top / (git_line(origin.top, "rev-parse", "--git-common-dir") or ".git")
        ours = self.top / ".git"
        write_atomic(ours / "objects/info/alternates", os.fsencode(shared / "objects") + b"\n")
        write_atomic(ours / "packed-refs", git(origin.top, "show-ref", "--tags") or b"")
        for name in ("shallow", "info/exclude"):
            if (shared / name).exists():
                write_atomic(ours / name, (shared / name).read_bytes())

    def _git(self, *args: str) -> bytes:
        output = git(self.top, "-c", f"core.hooksPath={os.devnull}", *args)
        if output is None:
            raise NotDone(f"`git {' '.join(args)}` failed in the scratch checkout")
        return output

    def switch(self, snapshot: Snapshot) -> None:
        """Hold that snapshot's files, and run the set-up command. Ignored files stay."""
        old = Snapshot(self.top).files
        if commit := snapshot.commit or find_commit(self.origin.top, "HEAD"):
            self._git("checkout", "-qf", "--detach", commit)
        self._git("clean", "-qfd", "-e", ".suffice", "-e", ".venv")
        if not snapshot.commit:
            self._overlay(snapshot)
        for path, _ in old.items() - snapshot.files.items():
            self._drop_bytecode(path)
        if not self.project.root.is_dir():
            raise NotDone(f"{self.origin.prefix} does not exist at {snapshot.name}")
        if self.setup:
            self._set_up(self.setup, snapshot)
        self._redirect_imports()

    def _set_up(self, command: str, snapshot: Snapshot) -> None:
        script = self.top / ".git" / "set-up.cmd"  # cmd.exe misreads quotes in an argument
        write_atomic(script, os.fsencode(f"{command}\n"))
        shell = ("cmd", "/q", "/c") if os.name == "nt" else ("sh", "-e")
        done = run_command((*shell, str(script)), cwd=self.project.root)
        if done.code != 0:
            last = done.output.strip().rpartition("\n")[2] or done.problem or f"exit {done.code}"
            raise NotDone(f"the set-up command failed at {snapshot.name[:10]}: {last}")

    def commit_of(self, snapshot: Snapshot) -> str:
        """The commit of the snapshot that is held; one is made here for uncommitted files."""
        if not snapshot.commit:
            self._git("add", "-A")
            who = ("-c", "user.name=Suffice", "-c", "user.email=suffice@example.invalid")
            self._git(*who, "commit", "-qm", snapshot.name, "--allow-empty", "--no-gpg-sign")
        return snapshot.commit or resolve(self.top, "HEAD")

    def _overlay(self, snapshot: Snapshot) -> None:
        here = Snapshot(self.top).files
        for path, _ in here.items() - snapshot.files.items():
            (self.top / path).unlink()
        paths = [path for path, _ in snapshot.files.items() - here.items()]
        if snapshot.name == INDEX:
            names = b"".join(os.fsencode(path) + b"\0" for path in paths)
            args = ("checkout-index", "-fz", "--stdin", f"--prefix={self.top.as_posix()}/")
            if git(self.origin.top, *args, stdin=names) is None:
                raise NotDone("git cannot copy the staged files")
            return
        for path in paths:
            (self.top / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.origin.top / path, self.top / path, follow_symlinks=False)

    def _drop_bytecode(self, path: str) -> None:
        """Python trusts bytecode of the same size and second, which a one-token edit can keep."""
        file = self.top / path
        for stale in file.parent.glob(f"__pycache__/{escape(file.stem)}.*.pyc"):
            stale.unlink()

    @contextmanager
    def edited(self, path: str, edit: Callable[[bytes], bytes]) -> Iterator[None]:
        original = (self.top / path).read_bytes()
        try:
            (self.top / path).write_bytes(edit(original))
            self._drop_bytecode(path)
            yield
        finally:
            (self.top / path).write_bytes(original)
            self._drop_bytecode(path)

    def interpreter(self) -> Interpreter:
        """The one that the set-up command made here, or else the user's own."""
        if (self.project.root / ".venv").is_dir() or (self.top / ".venv").is_dir():
            os.environ.pop("VIRTUAL_ENV", None)
            return find_interpreter(self.project)
        program, *args = self.theirs.pytest
        if os.path.dirname(program) and not (self.project.root / program).exists():
            return replace(self.theirs, pytest=(str(self.origin.root / program), *args))
        return self.theirs

    def _redirect_imports(self) -> None:
        """Put our folders ahead of the user's, which an editable install would import."""
        sources = [PurePosixPath(p) for p in Snapshot(self.top).files if p.endswith(".py")]
        names = {part for path in sources for part in path.with_suffix("").parts}
        asked = " ".join(name for name in names if name.isascii() and name.isidentifier())
        argv = (*self.interpreter().python, "-c", _HOMES)
        try:
            done = subprocess.run(
                argv, cwd=self.top / ".git", input=asked.encode(), capture_output=True, check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            raise NotDone(f"the project's Python does not start: {type(error).__name__}") from None
        rows = (row[5:] for row in done.stdout.splitlines() if row.startswith(b"home "))
        homes = (Path(os.fsdecode(bytes.fromhex(row.decode()))).resolve() for row in rows)
        folders = {self.origin.top / folder for path in sources for folder in path.parents}
        ours = [str(self.top / h.relative_to(self.origin.top)) for h in homes if h in folders]
        paths = dict.fromkeys([*ours, *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
        if ours:  # `open_checkout` undoes it
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def save_state(self, folder: Path) -> None:
        _mirror(self.project.state(), folder)

    def load_state(self, folder: Path) -> None:
        _mirror(folder, self.project.state())


def _mirror(source: Path, target: Path) -> None:
    if target.exists():
        shutil.rmtree(target)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("evidence"))


@contextmanager
def open_checkout(origin: Project, folder: Path, setup: str | None = None) -> Iterator[Checkout]:
    """Inside a git hook, git's variables would aim our commands at the user's repository."""
    saved = dict(os.environ)
    try:
        for name in (git_line(origin.top, "rev-parse", "--local-env-vars") or "").split():
            if not name.startswith("GIT_CONFIG"):
                os.environ.pop(name, None)
        yield Checkout(origin, folder, setup)
    finally:
        os.environ.clear()
        os.environ.update(saved)


def commits_in(top: Path, span: str) -> list[tuple[str, str, str]]:
    """The first-parent commits of `A..B`, oldest first, each with its parent and subject."""
    start, dots, end = span.partition("..")
    if not dots or not start or end.startswith("."):
        raise UsageError(f"{span!r} is not a range", "Write it as A..B, such as HEAD~20..HEAD.")
    ends = f"{resolve(top, start)}..{resolve(top, end or 'HEAD')}"
    log = git(top, "rev-list", "--first-parent", "--reverse", "--format=%P%n%s", ends) or b""
    rows = log.decode(sys.getfilesystemencoding(), "replace").removesuffix("\n").split("\ncommit ")
    parts = ((row.removeprefix("commit ") + "\n\n").split("\n") for row in rows)
    return [(commit, parents[:40], subject) for commit, parents, subject, *_ in parts if parents]
