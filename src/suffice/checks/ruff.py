"""The Ruff check: the project's own Ruff, told to change nothing, read through its JSON."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from suffice.checks.tools import Bench, Found, command_line, scratch_file
from suffice.model.evidence import Finding
from suffice.system.config import CommandCheck
from suffice.system.errors import UsageError
from suffice.system.words import counted

SETTINGS = ("ruff.toml", ".ruff.toml", "pyproject.toml")
_TABLE = re.compile(rb"^(\xef\xbb\xbf)?[ \t]*(\[+[ \t]*tool\.|tool\.)?ruff[ \t]*[].=]", re.M)
_DROPPED = ("--fix", "--fix-only", "--diff", "--statistics", "--exit-zero", "-e", "--watch", "-w")
_REPLACED = ("--output-format", "--output-file", "-o")


class _Location(Struct):
    row: int


class _Violation(Struct):
    message: str
    filename: str | None = None
    code: str | None = None
    location: _Location | None = None


def is_configured(settings: dict[str, bytes]) -> bool:
    """Whether any of these files, each named in SETTINGS, configures Ruff."""
    return any(
        not path.endswith("pyproject.toml") or _TABLE.search(data)
        for path, data in settings.items()
    )


def ruff_line(check: CommandCheck, bench: Bench) -> tuple[str, ...]:
    if check.command:
        words = command_line(check, bench)
        cut = words.index("check") if "check" in words else len(words) - len(check.args)
        program, args = words[:cut], words[cut:]
    else:
        found = bench.locate("ruff") if bench.interpreter.scripts else None
        program, args = (found,) if found else (*bench.interpreter.python, "-m", "ruff"), check.args
    kept = _harmless(args[1:] if args[:1] == ("check",) else args)
    return (*program, "check", "--no-fix", "--no-fix-only", *kept)


def _harmless(args: Sequence[str]) -> Iterator[str]:
    """The arguments, less those that write to files or change what Ruff reports."""
    words = iter(args)
    for word in words:
        flag = word.partition("=")[0]
        if word in _REPLACED:
            next(words, None)
        elif flag not in (*_DROPPED, *_REPLACED) and not flag.startswith("--add-"):
            yield word


def run_ruff(check: CommandCheck, bench: Bench) -> Found:
    argv = ruff_line(check, bench)
    if any(word.startswith("@") for word in check.args):
        raise UsageError("a file of arguments could make Ruff rewrite files; list them in `args`")
    cut = argv.index("--no-fix")
    env = {"RUFF_CACHE_DIR": str(bench.project.state() / "cache" / "ruff"), **os.environ}
    with scratch_file() as report:
        flags = ("--output-format=json", f"--output-file={report}")
        done = bench.run([*argv[:cut], *flags, *argv[cut:]], check, env)
        findings = _read(report, bench.project.top)
    if findings is None or done.code not in (0, 1) or (done.code and not findings):
        cause = done.problem or " ".join(done.output.split()[:50]) or "Ruff gave no report"
        return Found("ERROR", cause, log=done.output)
    version = bench.run([*argv[: cut - 1], "--version"], check).output.strip().rpartition(" ")[2]
    summary = counted(len(findings), "violation") if findings else "no violations"
    return Found("FAIL" if done.code else "PASS", summary, findings, done.output, {"ruff": version})


def _read(report: Path, top: Path) -> tuple[Finding, ...] | None:
    try:
        violations = msgspec.json.decode(report.read_bytes(), type=list[_Violation])
    except (OSError, msgspec.DecodeError):
        return None
    return tuple(
        Finding(
            one.message,
            Path(one.filename or "").as_posix().removeprefix(f"{top.as_posix()}/"),
            one.location.row if one.location else 0,
            one.code or "",
        )
        for one in violations
    )
