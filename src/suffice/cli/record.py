"""`suffice record`: the suite under the recorder, with no gate; and `pytest --suffice`."""

import argparse
import sys
from collections import Counter

from suffice.cli import USAGE_ERROR
from suffice.cli.flags import add_config
from suffice.model.suite import Request, SuiteRun
from suffice.render.escape import one_line
from suffice.system.errors import UsageError
from suffice.system.interpreter import Interpreter
from suffice.system.words import counted
from suffice.workflows.record import exit_code, run_tests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.epilog = "Arguments after `--` go to pytest, and the exit code is pytest's."


def execute(args: argparse.Namespace) -> int:
    run = run_tests(Request(full=True, pytest_args=args.pytest_args), args.config, sys.stdout)
    return _report(run) or (3 if run.warnings else 0)


def from_pytest(words: list[str]) -> int:
    """What `pytest --suffice` does with pytest's command line."""
    python = sys.executable
    interpreter = Interpreter((python, "-m", "pytest"), (python,), python, "pytest's own")
    try:
        arguments = tuple(word for word in words if word != "--suffice")
        return _report(run_tests(Request(pytest_args=arguments), None, sys.stdout, interpreter))
    except UsageError as error:
        print(f"suffice: {error}\n{error.next_step}".rstrip(), file=sys.stderr)
        return USAGE_ERROR


def _report(run: SuiteRun) -> int:
    for warning in filter(None, (run.problem, *run.warnings)):
        print(one_line(f"suffice: {warning}"), file=sys.stderr)
    bases = Counter(result.basis for result in run.results)
    carried = f", carried {bases['carried']:,}" if bases["carried"] else ""
    print(f"suffice: ran {bases['ran']:,} of {counted(len(run.results), 'test')}{carried}")
    return exit_code(run)
