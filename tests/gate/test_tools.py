"""Processes, the project's interpreter, and the checks that need no test results."""

import io
import os
import shlex
import socket
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from suffice.checks.dependency import run_dependency
from suffice.checks.ruff import run_ruff
from suffice.checks.tools import Bench, attempt, run_tool
from suffice.system import process
from suffice.system.config import CommandCheck, Config, DependencyCheck, PytestCheck
from suffice.system.interpreter import Interpreter, find_interpreter
from suffice.system.process import run_command, split_command
from suffice.system.project import Project
from suffice.system.requirements import read_needs

PYTHON = shlex.quote(Path(sys.executable).as_posix())


@pytest.fixture
def bench(tmp_path):
    python = (sys.executable,)
    return Bench(Project(tmp_path, tmp_path, Config()), Interpreter(python, python, "", ""))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_output_is_shown_whole_and_kept_within_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "LOG_HALF", 2**17)
    echo, code = io.StringIO(), "print(*range(200_000), sep='\\n')"
    done = run_command([sys.executable, "-c", code], cwd=tmp_path, echo=echo)
    assert echo.getvalue().split() == [str(n) for n in range(200_000)]
    head, tail = done.output.split("[output cut]\n")
    assert head.split() == [str(n) for n in range(len(head.split()))]
    assert tail.split() == [str(n) for n in range(200_000 - len(tail.split()), 200_000)]


def test_a_timeout_ends_the_whole_tree(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        child = (
            "import signal, socket, time; signal.signal(signal.SIGINT, signal.SIG_IGN);"
            f"s = socket.create_connection({server.getsockname()}); time.sleep(100)"
        )
        parent = (
            "import subprocess, sys, time;"
            f"subprocess.Popen([sys.executable, '-c', {child!r}], start_new_session=True);"
            "time.sleep(100)"
        )
        done = run_command([sys.executable, "-c", parent], cwd=tmp_path, timeout=2)
        assert (done.code, done.problem) == (None, "timed out after 2 s")
        with server.accept()[0] as line:
            line.settimeout(30)
            try:
                assert line.recv(1) == b""  # it closes only when the grandchild dies
            except ConnectionResetError:
                assert os.name == "nt"


def test_commands_split_at_quotes():
    assert split_command("""a "b c" 'd|e' #f""") == ("a", "b c", "d|e", "#f")


@pytest.mark.parametrize(
    ("command", "outcome", "summary"),
    [
        (f"{PYTHON} -c 'import os; os.environ[\"MINE\"]'", "PASS", "exit 0"),
        (f"{PYTHON} -c 'exit(3)'", "FAIL", "exit 3"),
        (f"{PYTHON} -m no_such_tool", "ERROR", "the module `no_such_tool` was not found"),
        ("no-such-tool", "ERROR", "the command `no-such-tool` was not found"),
        (f"{PYTHON} -c 'import ctypes; ctypes.CFUNCTYPE(None)(1)()'", "ERROR", "crashed"),
    ][: 4 if os.name == "nt" else 5],
)
def test_a_command_is_a_check(bench, monkeypatch, command, outcome, summary):
    monkeypatch.setenv("MINE", "1")
    found = run_tool(CommandCheck(command=command), bench)
    assert (found.outcome, found.summary[: len(summary)]) == (outcome, summary)


@pytest.mark.parametrize(
    "args", [(), ("check", ".", "--fix"), ("--add-noqa", "--exit-zero", "--output-format", "full")]
)
def test_ruff_counts_and_never_rewrites(bench, tmp_path, args):
    source = "".join(f"import m{n}\n" for n in range(120))
    write(
        tmp_path, {"a b.py": source, "ruff.toml": "fix = true\nfix-only = true\nlint.select=['F']"}
    )
    found = run_ruff(CommandCheck(args=args), bench)
    assert (found.outcome, found.summary) == ("FAIL", "120 violations")
    assert (found.findings[1].path, found.findings[1].line) == ("a b.py", 2)
    assert (tmp_path / "a b.py").read_text() == source


def test_broken_ruff_settings_are_an_error(bench, tmp_path):
    write(tmp_path, {"a.py": "", "ruff.toml": "line-length = 'long'"})
    assert run_ruff(CommandCheck(), bench).outcome == "ERROR"


REQUIREMENTS = """\
# pinned
--index-url https://example.invalid/simple
-r more/base.txt
-c limits.txt
-e .[cli]
-e git+https://example.invalid/a.git@v1#egg=from-egg
-e ./sibling
./wheels/built-1.2-py3-none-any.whl
https://example.invalid/nameless.zip
direct @ https://example.invalid/d.zip#sha256=00 ; python_version > "3"
Hashed[x] == 1.0 \\
    --hash=sha256:00 \\
    --hash=sha256:11  # via other
old ; python_version < "3"
"""


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_requirements_are_read_as_people_write_them(tmp_path, encoding, end):
    write(
        tmp_path,
        {
            "requirements.txt": REQUIREMENTS.replace("\n", end).encode(encoding),
            "more/base.txt": "-r../requirements.txt\nbase>=1",
            "limits.txt": "limited<2",
            "sibling/pyproject.toml": "project.name = 'sib'",
            "pyproject.toml": "[project]\nname = 'me'\noptional-dependencies.cli = ['click']",
        },
    )
    needs = read_needs(tmp_path)
    assert [n.requirement and n.requirement.name + str(n.requirement.specifier) for n in needs] == [
        *("base>=1", "limited<2", "click", "from-egg", "sib", "built==1.2", None),
        *("direct", "Hashed==1.0", "old"),
    ]
    assert [need.place for need in needs if need.constraint] == ["limits.txt, line 1"]
    assert needs[-2].place == "requirements.txt, line 11"


PYPROJECT = """
[project]
name = "Me"
requires-python = ">=3"
dependencies = ["PyTest>=7", "absent; python_version < '3'"]
optional-dependencies = {all = ["me[new]"], new = ["msgspec>999"]}
[dependency-groups]
dev = [{include-group = "lint"}, "pytest-xdist[setproctitle]"]
lint = ["no-such-linter", {include-group = "dev"}]
"""


def test_requirements_are_held_against_the_interpreter(bench, tmp_path):
    write(tmp_path, {"pyproject.toml": PYPROJECT})
    found = run_dependency(DependencyCheck(), bench)
    assert (found.outcome, found.summary) == ("PASS", "1 requirement met")
    write(tmp_path, {"requirements.txt": "-c c.txt", "c.txt": "absent==1\njinja2<1"})
    found = run_dependency(DependencyCheck(extras=("all",), groups=("dev",)), bench)
    assert found.outcome == "FAIL"
    assert [finding.message.rpartition(": ")[2] for finding in found.findings] == [
        f"msgspec {version('msgspec')} is installed, not >999",
        "no-such-linter is not installed",
        f"jinja2 {version('jinja2')} is installed, not <1",
        "setproctitle is not installed",
    ]


def test_a_kept_answer_never_outlives_a_file_or_a_package(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    metadata = "site/mine-1.dist-info/METADATA"
    for files, outcome in [
        ({}, "SKIPPED"),
        ({"requirements.txt": "-r more.txt", "more.txt": "mine<2"}, "FAIL"),
        ({metadata: "Name: mine\nVersion: 1"}, "PASS"),
        ({}, "PASS"),
        ({"more.txt": "mine<1"}, "FAIL"),
        ({metadata: "Name: mine\nVersion: 0.9"}, "PASS"),
    ]:
        write(tmp_path, files)
        assert run_dependency(DependencyCheck(), bench).outcome == outcome


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        (b"a\nb=1", "requirements.txt, line 2: not a requirement"),
        (b"-r gone.txt", "requirements.txt, line 1: there is no file 'gone.txt'"),
        (b"--requirment x", "pip has no option --requirment"),
        ("a".encode("utf-16"), "requirements.txt, line 1: not UTF-8"),
    ],
)
def test_unreadable_requirements_are_an_error(bench, tmp_path, text, summary):
    write(tmp_path, {"requirements.txt": text})
    found = attempt(run_dependency, DependencyCheck(), bench)
    assert found.outcome == "ERROR"
    assert summary in found.summary


@pytest.mark.parametrize(
    ("command", "python"),
    [
        ("uv run pytest", ("uv", "run", "python")),
        ("uv run --with pytest -p python3.12 -m pytest -q", None),
        ("poetry run python -m pytest", ("poetry", "run", "python")),
    ],
)
def test_a_command_tells_its_python(tmp_path, command, python):
    config = Config({"pytest": PytestCheck(command=command)})
    found = find_interpreter(Project(tmp_path, tmp_path, config))
    assert found.python == (python or (*command.split()[:6], "python"))


def test_the_interpreter_is_the_first_that_fits(tmp_path, monkeypatch):
    def origin():
        return find_interpreter(Project(tmp_path, tmp_path, Config())).origin

    other = tmp_path / "other" / ("python.exe" if os.name == "nt" else "python")
    write(tmp_path, {other: "", "requirements.txt": "no-such-package"})
    other.chmod(0o755)
    monkeypatch.setenv("PATH", str(other.parent))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    assert origin() == "PATH"
    write(tmp_path, {"requirements.txt": "msgspec"})
    assert origin() == "Suffice's own"
    write(tmp_path, {".venv/bin/python": "", "active/bin/python": ""})
    assert origin() == ".venv"
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    assert origin() == "VIRTUAL_ENV"
