"""Running a command: its output shown and kept, and its whole tree ended when time is up."""

import codecs
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import IO, TextIO

from msgspec import Struct

LOG_HALF = 2**21
"""A log keeps about this many characters from its start, and as many from its end."""
_TICK, _GRACE = 0.05, 3.0
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")


class Finished(Struct, frozen=True):
    code: int | None  # None where it could not start, or we ended it
    output: str  # standard output and error together
    seconds: float
    problem: str | None = None  # it could not start, timed out, or died of a signal


def split_command(command: str) -> tuple[str, ...]:
    """Words as a shell splits them, backslashes kept on Windows; ValueError for shell syntax."""
    if operator := re.search(r"[|&;<>`\n]+|\$[({\w]", _QUOTED.sub("", command.strip())):
        raise ValueError(f"no shell runs it, so {operator[0]!r} has no meaning; call a script")
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.whitespace += "\N{NO-BREAK SPACE}"  # as pasted from a web page
    if os.name == "nt":
        lexer.escape = ""
    if not (words := tuple(lexer)):
        raise ValueError("it is empty")
    return words


def run_command(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    echo: TextIO | None = None,
    stop: Event | None = None,
    interactive: bool = False,
) -> Finished:
    """Run to the end, the timeout, Ctrl-C (raised again), or until another thread sets `stop`.

    Only an `interactive` command reads our standard input, as a debugger must.
    """
    started = time.monotonic()
    try:
        process = _start(argv, cwd, env, interactive)
    except (OSError, ValueError) as error:
        cause = "was not found" if isinstance(error, FileNotFoundError) else f"failed: {error}"
        return Finished(None, "", 0.0, f"the command `{argv[0]}` {cause}")
    log = _Log(echo)
    reader = Thread(target=log.drain, args=(process.stdout,), daemon=True)
    reader.start()
    try:
        in_time = _wait(process, reader, started + (timeout or float("inf")), stop)
    finally:
        if process.poll() is None:
            _end_tree(process)
        reader.join(0.5)
        if reader.is_alive():  # a child that it left behind holds the pipe
            _end_tree(process)
            reader.join(_GRACE)
    code, problem = process.returncode if in_time else None, None
    if code is None:
        problem = "was stopped" if stop and stop.is_set() else f"timed out after {timeout:g} s"
    elif not 0 <= code < 0xC0000000:  # a signal, or one of Windows' fatal statuses
        problem = f"crashed with {f'signal {-code}' if code < 0 else hex(code)}"
    return Finished(code, log.text(), time.monotonic() - started, problem)


def _start(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None, interactive: bool
) -> "subprocess.Popen[bytes]":
    # Windows looks in neither the child's folder nor its PATH, and finds no `.cmd` by itself.
    name = str(cwd / argv[0]) if os.path.dirname(argv[0]) else argv[0]
    program = shutil.which(name, path=(env or os.environ).get("PATH")) or name
    return subprocess.Popen(
        [program, *argv[1:]],
        cwd=cwd,
        env=env,
        bufsize=0,
        stdin=None if interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def _wait(
    process: "subprocess.Popen[bytes]", reader: Thread, deadline: float, stop: Event | None
) -> bool:
    while process.poll() is None:
        if time.monotonic() > deadline or (stop and stop.is_set()):
            return False
        if reader.is_alive():  # the pipe closes at the exit, which wakes us sooner than polling
            reader.join(_TICK)
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_TICK)
    return True


def _end_tree(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        groups = _groups(process.pid)
        try:  # an interrupt first, so that fixtures are torn down
            _signal(groups, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE)
        finally:
            _signal(groups, signal.SIGKILL)
    process.wait()


if sys.platform != "win32":

    def _signal(groups: set[int], number: int) -> None:
        for group in groups:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)

    def _groups(leader: int) -> set[int]:
        """The leader's process group, and those that its descendants have started."""
        try:
            table = subprocess.run(["ps", "-Ao", "ppid=,pgid=,pid="], capture_output=True).stdout
        except OSError:
            return {leader}
        rows = [tuple(map(int, line.split())) for line in table.splitlines()]
        groups, members = {leader}, set[int]()
        while new := [
            (group, pid)
            for parent, group, pid in rows
            if pid not in members and (parent in members or group in groups)
        ]:
            groups.update(group for group, _ in new)
            members.update(pid for _, pid in new)
        return groups


class _Log:
    def __init__(self, echo: TextIO | None) -> None:
        self.echo, self.head, self.tail = echo, list[str](), deque[str]()
        self.size, self.tail_size, self.cut = 0, 0, False

    def drain(self, pipe: IO[bytes]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with pipe:
            while chunk := pipe.read(2**16):
                self._keep(text := decoder.decode(chunk))
                if self.echo:
                    with suppress(OSError, ValueError):  # a closed stream must not block the child
                        self.echo.write(text)
                        self.echo.flush()

    def _keep(self, text: str) -> None:
        if self.size < LOG_HALF:
            self.head.append(text)
            self.size += len(text)
            return
        self.tail.append(text)
        self.tail_size += len(text)
        while self.tail_size > LOG_HALF:
            self.tail_size -= len(self.tail.popleft())
            self.cut = True

    def text(self) -> str:
        head, tail = "".join(self.head), "".join(self.tail)
        if self.cut:  # at whole lines, since half a secret would escape masking
            head, tail = head.rpartition("\n")[0] + "\n[output cut]\n", tail.partition("\n")[2]
        return (head + tail).replace("\r\n", "\n")
