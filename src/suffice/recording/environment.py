"""The interpreter that runs the tests, and the packages installed for it. No project code runs."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from suffice.recording.model import Package, digest
from suffice.system.errors import UsageError

_FACTS = """[
    "%s %d.%d.%d" % (sys.implementation.name, *sys.version_info[:3]) + getattr(sys, "abiflags", ""),
    "%s %s" % (sys.platform, os.uname()[4] if hasattr(os, "uname") else sys.maxsize.bit_length()),
    *sys.path[not getattr(sys.flags, "safe_path", False):],
]"""
_QUERY = f"import os, sys; sys.stdout.buffer.write(os.fsencode(chr(0).join(['', *{_FACTS}])))"
_DEVELOPMENT = re.compile(r"""extra\s*==\s*["'](dev|test|doc|lint|typ|bench|check|cover)""")


class Python(Struct, frozen=True):
    version: str
    platform: str
    path: list[str]


def ask_python(command: tuple[str, ...], root: Path) -> Callable[[], Python]:
    """Put the question, and return what waits for the answer."""
    if command == (sys.executable,):
        version, platform, *path = eval(_FACTS)  # the very text that another one is given
        return lambda: Python(version, platform, path)
    try:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*command, "-c", _QUERY], cwd=root, **pipes)  # type: ignore[call-overload]
    except OSError as error:
        raise _cannot_start(command, error.strerror) from None

    def answer() -> Python:
        output, errors = map(os.fsdecode, process.communicate())
        if output.count("\0") < 2:
            raise _cannot_start(command, errors.strip().rpartition("\n")[2])
        _, version, platform, *path = output.split("\0")
        return Python(version, platform, path)

    return answer


def _cannot_start(command: tuple[str, ...], cause: str | None) -> UsageError:
    return UsageError(
        f"the project's interpreter `{' '.join(command)}` does not start: {cause}",
        "Repair its environment, or set `command` under [checks.pytest].",
    )


def installed(path: list[str], known: dict[str, Package]) -> dict[str, Package]:
    """The distributions on that path; of those that `known` has untouched, nothing is read."""
    found: dict[str, Package] = {}
    for folder in path:
        try:
            names = [name for name in os.listdir(folder or ".") if name.endswith("-info")]
        except OSError:
            continue
        for name in sorted(names):
            key, info = normal(name.rpartition(".")[0].partition("-")[0]), Path(folder, name)
            stamp = f"{name} {_stamp(info / 'RECORD')}{_stamp(info / 'PKG-INFO')}"
            if key not in found:
                same = key in known and known[key].stamp == stamp
                found[key] = known[key] if same else _read(key, stamp, info)
    return found


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_ctime_ns} {status.st_mtime_ns}"


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _read(name: str, stamp: str, info: Path) -> Package:
    headers = (_text(info / "METADATA") or _text(info / "PKG-INFO")).partition("\n\n")[0]
    version = "".join(re.findall(r"^Version: *(.*)", headers, re.MULTILINE)[:1])
    needs = re.findall(r"^Requires-Dist: *([\w.-]+)(.*)", headers, re.MULTILINE)
    # Scripts, bytecode and editable hooks hold paths of this machine, and no behaviour.
    rows = [
        row
        for row in _text(info / "RECORD").splitlines()
        if not re.match(r"\.\./|[^/,]*(-info/|\.pth,)|__editable__|.*\.pyc,", row)
    ]
    modules = {re.split(r"[/.,]", row, maxsplit=1)[0] for row in rows}
    modules.update(_text(info / "top_level.txt").split())
    entry_points = _text(info / "entry_points.txt")
    return Package(
        name,
        version,
        stamp,
        digest("\n".join([version, entry_points, *sorted(rows)]).encode()),
        tuple(sorted(filter(str.isidentifier, modules))),
        tuple(sorted({normal(need) for need, rest in needs if not _DEVELOPMENT.search(rest)})),
        "[pytest11]" in entry_points,
    )


def changed_packages(old: dict[str, Package], new: dict[str, Package]) -> Iterable[tuple[str, str]]:
    """Each name that differs, with a sentence that says how."""
    for name in sorted(old.keys() | new.keys()):
        was, now = old.get(name), new.get(name)
        if not (was and now):
            yield name, f"the package {name} was {'installed' if now else 'removed'}"
        elif was.content != now.content:
            yield name, f"the package {name} changed ({was.version} to {now.version})"
