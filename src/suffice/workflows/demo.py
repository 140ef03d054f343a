"""`suffice demo`: a small repository, and the real commands run on it."""

import os
import sys
import tempfile
from pathlib import Path
from typing import TextIO

from suffice.system.errors import UsageError
from suffice.system.git import git
from suffice.system.process import run_command

PROJECT = {
    ".gitignore": "__pycache__/\n",
    "pyproject.toml": """\
[project]
name = "shop"
version = "1.0"
dependencies = ["pytest"]

[tool.pytest.ini_options]
addopts = "-q --tb=short"
pythonpath = ["."]

[tool.suffice.checks.coverage]
required = true
changed_threshold = 100
""",
    "shop.py": """\
FREE_FROM = 5000


def subtotal(prices):
    return sum(prices)


def discounted(cents, code):
    if code == "TEN":
        return cents * 90 // 100
    return cents


def shipping(cents):
    if cents >= FREE_FROM:
        return 0
    return 495
""",
    "tests/test_shop.py": """\
import pytest

from shop import discounted, shipping, subtotal


@pytest.mark.parametrize(("prices", "total"), [([], 0), ([250], 250), ([250, 199], 449)])
def test_subtotal(prices, total):
    assert subtotal(prices) == total


@pytest.mark.parametrize("code", ["", "ELEVEN"])
def test_other_codes_change_nothing(code):
    assert discounted(1000, code) == 1000


def test_ten_percent_off():
    assert discounted(1000, "TEN") == 900


def test_nothing_off_nothing():
    assert discounted(0, "TEN") == 0


@pytest.mark.parametrize(("cents", "fee"), [(0, 495), (4999, 495), (5000, 0)])
def test_shipping(cents, fee):
    assert shipping(cents) == fee
""",
}
ORIGINAL, BROKEN, FIXED = "cents * 90 // 100", "cents // 10", "cents - cents // 10"


def demo_folder(out: Path | None) -> Path:
    if out is None:
        return Path(tempfile.mkdtemp(prefix="suffice-demo-"))
    if out.exists():
        raise UsageError(f"{out} already exists", "Name a new one.")
    return out.absolute()


def tour_repository(folder: Path, echo: TextIO) -> bool:
    """Make the repository and walk through it; False if a step did not end as told."""
    _make_repository(folder)
    steps = (
        ("The first run has no recording, so it runs every test.", ORIGINAL, "run", 0),
        ("A wrong edit runs only the tests that reach it, and fails.", BROKEN, "run", 1),
        ("The fix runs those again. The other outcomes are carried.", FIXED, "run", 0),
        ("Anyone can check the packet, offline.", FIXED, "replay .suffice/evidence", 0),
    )
    last = ORIGINAL
    for number, (story, code, command, expected) in enumerate(steps, 1):
        print(f"\n== {number}. {story}\n", file=echo)
        if code != last:
            _write(folder / "shop.py", PROJECT["shop.py"].replace(ORIGINAL, code))
            print(f"shop.py:10\n-  return {last}\n+  return {code}\n", file=echo)
        print(f"$ suffice {command}", file=echo, flush=True)
        argv, last = [sys.executable, "-m", "suffice", *command.split()], code
        if run_command(argv, cwd=folder, env=_environment(), echo=echo).code != expected:
            return False
    print(f"\nThe report: {(folder / '.suffice/evidence/evidence.html').as_uri()}", file=echo)
    return True


def _make_repository(folder: Path) -> None:
    for name, text in PROJECT.items():
        _write(folder / name, text)
    settings = ("user.name=Demo", "user.email=demo@example.invalid", "commit.gpgsign=false")
    flags = [word for setting in settings for word in ("-c", setting)]
    for command in ("init -q", "add --all --force", "commit -q --no-verify -m Start"):
        if git(folder, *flags, "--git-dir=.git", "--work-tree=.", *command.split()) is None:
            raise UsageError(f"`git {command}` failed in {folder}", "Run it there to see why.")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")


def _environment() -> dict[str, str]:
    """Our own Python, whatever project the user's shell is set up for."""
    foreign = ("VIRTUAL_ENV", "PYTEST_ADDOPTS", "GIT_", "GITHUB_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    path = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", "")])
    return {**env, "PATH": path, "PYTHONUTF8": "1"}
