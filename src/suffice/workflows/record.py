"""The test suite alone, with no gate: `suffice record` and `pytest --suffice`."""

from pathlib import Path
from typing import TextIO

from suffice.model.suite import Request, SuiteRun
from suffice.system.interpreter import Interpreter, find_interpreter
from suffice.system.project import open_project
from suffice.workflows.plan import configured
from suffice.workflows.prepare import prepare
from suffice.workflows.suite import execute


def run_tests(
    request: Request, config: Path | None, echo: TextIO, interpreter: Interpreter | None = None
) -> SuiteRun:
    project = open_project(config=config)
    request = configured(request, project.config)
    return execute(prepare(project, interpreter or find_interpreter(project), request), echo=echo)


def exit_code(run: SuiteRun) -> int:
    """As pytest's; 3, its internal error, where the run is no evidence."""
    unfinished = any(result.basis == "unfinished" for result in run.results)
    return run.exit_code or (3 if run.problem or unfinished else 0 if run.results else 5)
