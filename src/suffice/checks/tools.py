"""What every check is given and hands back, and the check that is just a command."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import msgspec
from msgspec import Struct

from suffice.model.evidence import CheckOutcome, CheckResult, Finding
from suffice.packet import Content
from suffice.system.config import Check, CommandCheck
from suffice.system.errors import UsageError
from suffice.system.interpreter import Interpreter
from suffice.system.process import Finished, run_command, split_command
from suffice.system.project import Project

if TYPE_CHECKING:
    from suffice.recording.environment import Python

T = TypeVar("T")
P = ParamSpec("P")
DEFAULT_TIMEOUT = 1800.0
_TAIL = 5


class Found(Struct, frozen=True):
    """One check's evidence. A check may instead raise UsageError, which makes it ERROR."""

    outcome: CheckOutcome
    summary: str
    findings: tuple[Finding, ...] = ()
    log: str = ""
    versions: dict[str, str] = {}
    files: dict[str, Content] = {}  # more files for the packet, in a folder, taken as they are
    seconds: float = 0.0

    def result(self, name: str, required: bool) -> CheckResult:
        seconds = round(self.seconds, 3)
        return CheckResult(name, required, self.outcome, seconds, self.summary, self.findings)


def attempt(check: Callable[P, Found], *args: P.args, **kwargs: P.kwargs) -> Found:
    """Run and time a check. Input that it cannot use is its own ERROR, not the whole run's."""
    started = time.monotonic()
    try:
        found = check(*args, **kwargs)
    except UsageError as error:
        found = Found("ERROR", str(error), tuple(map(Finding, filter(None, [error.next_step]))))
    return msgspec.structs.replace(found, seconds=time.monotonic() - started)


class Bench(Struct, frozen=True, dict=True):
    """Where checks run. Setting `stop` ends their processes."""

    project: Project
    interpreter: Interpreter
    stop: Event = msgspec.field(default_factory=Event)
    known: "Python | None" = None  # where the plan has asked already

    @cached_property
    def python(self) -> "Python":
        from suffice.recording.environment import ask_python

        return self.known or ask_python(self.interpreter.python, self.project.root)()

    def locate(self, program: str) -> str | None:
        """A bare name in the project's environment, active or not, and then on the PATH."""
        folder = self.interpreter.scripts
        return (folder and shutil.which(program, path=folder)) or shutil.which(program)

    def run(
        self, argv: Sequence[str], check: Check, env: Mapping[str, str] | None = None
    ) -> Finished:
        timeout = check.timeout or DEFAULT_TIMEOUT
        return run_command(argv, cwd=self.project.root, env=env, timeout=timeout, stop=self.stop)

    def ask(self, script: str, question: object, kind: type[T], check: Check) -> T:
        """The answer of one of `checks.scripts`, run in the project's interpreter."""
        path = Path(__file__).with_name("scripts") / f"{script}.py"
        with scratch_file() as exchange:
            exchange.write_text(json.dumps(question), encoding="utf-8")
            done = self.run([*self.interpreter.python, str(path), str(exchange)], check)
            if done.code != 0:
                raise UsageError(done.problem or last_line(done.output).split(": ", 1)[-1])
            try:
                return msgspec.json.decode(exchange.read_bytes(), type=kind)
            except msgspec.DecodeError:
                raise UsageError("the project's interpreter gave no answer") from None


@contextmanager
def scratch_file() -> Iterator[Path]:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        yield Path(folder, "exchange.json")


def command_line(check: CommandCheck, bench: Bench) -> tuple[str, ...]:
    program, *rest = split_command(check.command or "")
    found = None if os.path.dirname(program) else bench.locate(program)
    return (found or program, *rest, *check.args)


def run_tool(check: CommandCheck, bench: Bench) -> Found:
    argv = command_line(check, bench)
    done = bench.run(argv, check)
    if done.code == 0:
        return Found("PASS", "exit 0", log=done.output)
    tail = last_lines(done.output, _TAIL)
    if problem := done.problem or _missing(argv, done):
        return Found("ERROR", problem, tail, done.output)
    return Found("FAIL", f"exit {done.code}", tail, done.output)


def _missing(argv: Sequence[str], done: Finished) -> str | None:
    """A wrapper's word that the tool behind it is not there, which is not the tool's verdict."""
    module = re.search(r": No module named '?([\w.]+)'?$", last_line(done.output))
    if module and "-m" in argv and module[1] in argv:
        return f"the module `{module[1]}` was not found"
    return f"could not start (exit {done.code})" if done.code in (126, 127) else None


def last_lines(output: str, count: int) -> tuple[Finding, ...]:
    """Whole lines: a secret that is cut before it is masked would show in part."""
    lines = output.rstrip().rsplit("\n", count)[-count:]
    return tuple(Finding(line) for line in lines if line.strip())


def last_line(output: str) -> str:
    return "".join(line.message.strip() for line in last_lines(output, 1)) or "no output"
