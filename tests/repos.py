"""Scratch git repositories, driven through real processes."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

INHERITED = ("PYTEST_", "SUFFICE_", "GIT_", "GITHUB_", "COV_", "COVERAGE_", "VIRTUAL_ENV")
INHERITED += ("PYTHONDONTWRITEBYTECODE",)  # compiling afresh doubles every start-up


class Repo:
    def __init__(self, path, branch="main"):
        self.path = Path(path).resolve()
        self.path.mkdir(parents=True, exist_ok=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED)}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # a third of pytest's start-up
        self.git("init", "-q", "-b", branch)
        self.write(
            {
                "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
                ".gitignore": "__pycache__/\n.pytest_cache/\n",
            }
        )

    def write(self, files):
        """Write text (dedented) or bytes; None deletes."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
                continue
            # Bytecode is checked by size and whole seconds, so move the clock on.
            later = path.stat().st_mtime + 2 if path.exists() else None
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).encode() if is_text else content)
            if later:
                os.utime(path, (later, later))

    def edit(self, name, old, new):
        text = (self.path / name).read_text(encoding="utf-8")
        assert old in text
        self.write({name: text.replace(old, new).encode()})

    def run(self, *command, cwd="."):
        return subprocess.run(
            [str(part) for part in command],
            cwd=self.path / cwd,
            env=self.env,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )

    def git(self, *args):
        done = self.run("git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *args)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-qm", "change", "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def suffice(self, *args, cwd="."):
        return self.run(sys.executable, "-m", "suffice", *args, cwd=cwd)
