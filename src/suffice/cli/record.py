"""`suffice record`: run the whole suite under the recorder, with no gate."""

import argparse
import sys

from suffice.cli.flags import add_config
from suffice.model.suite import Request
from suffice.system.words import counted
from suffice.workflows.record import exit_code, run_tests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.epilog = "Arguments after `--` go to pytest, and the exit code is pytest's."


def execute(args: argparse.Namespace) -> int:
    run = run_tests(Request(full=True, pytest_args=args.pytest_args), args.config, sys.stdout)
    for warning in filter(None, (run.problem, *run.warnings)):
        print(f"suffice: {warning}", file=sys.stderr)
    if not (run.problem or run.warnings):
        print(f"recorded {counted(sum(result.basis == 'ran' for result in run.results), 'test')}")
    return exit_code(run) or (3 if run.warnings else 0)
