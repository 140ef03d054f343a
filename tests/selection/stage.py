"""Scratch repositories whose suite is planned in this process and run by a real pytest."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from repos import Repo

from suffice.model.suite import Request
from suffice.system.interpreter import Interpreter
from suffice.system.project import open_project
from suffice.workflows.prepare import prepare
from suffice.workflows.suite import execute


class Stage(Repo):
    def __init__(self, home):
        super().__init__(home / "repo")
        self.site = home.resolve() / "site"
        self.site.mkdir()
        self.env["PYTHONPATH"] = str(self.site)
        self.python = sys.executable

    def prepare(self, *args, folder=".", **request):
        # With a flag, the interpreter is asked for its path even where it is our own.
        interpreter = Interpreter((self.python, "-m", "pytest"), (self.python, "-B"), "", "")
        with mock.patch.dict(os.environ, self.env, clear=True):
            project = open_project(self.path / folder)
            return prepare(project, interpreter, Request(pytest_args=args, **request))

    def planned(self, *args, **request):
        plan = self.prepare(*args, **request).plan
        return {short(target.id) for target in plan.targets if target.action == "run"}

    def test(self, *args, export=None, **request):
        prepared = self.prepare(*args, **request)
        with mock.patch.dict(os.environ, self.env, clear=True):
            return execute(prepared, echo=None, export=export)


def short(id):
    return id.rpartition("::")[2]


def ran(run):
    return {short(result.id) for result in run.results if result.basis == "ran"}


def failed(run):
    return {short(result.id) for result in run.results if result.outcome in ("failed", "error")}


@dataclass
class Scenario:
    """`=== name: about` starts one and `--- path` a file; lines are marked as in a diff."""

    name: str
    group: str
    needs_recording: bool
    files: dict = field(default_factory=dict)

    def lay(self, stage, absent):
        """Write the side that lacks the lines marked `absent`."""
        for header, lines in self.files.items():
            text = "".join(f"{line[1:]}\n" for line in lines if line[0] != absent)
            name, _, encoding = header.rstrip(")").partition(" (")
            path, data = (
                stage.path / name.replace("$SITE", str(stage.site)),
                text.encode(encoding or "utf-8"),
            )
            if header == "$ENV":
                stage.env.update(line.split("=", 1) for line in text.splitlines())
            elif text and not (path.exists() and path.read_bytes() == data):
                stage.write({path: data})
            elif not text and path.exists():
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()


def read_scenarios(pattern):
    scenarios = []
    for path in sorted(Path(__file__).with_name("scenarios").glob(pattern)):
        for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
            if line.startswith("=== "):
                name, _, note = line[4:].partition(":")[0].partition(" ")
                scenarios.append(Scenario(name, path.stem, needs_recording=bool(note)))
            elif line.startswith("--- "):
                lines = scenarios[-1].files[line[4:]] = []
            else:
                lines.append(line)
    return scenarios
