"""`suffice init`."""

import argparse
from pathlib import Path

from suffice.workflows.init import init_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="the file to write")


def execute(args: argparse.Namespace) -> int:
    file, sources = init_project(target=args.config)
    origin = f", with the settings of {' and '.join(sources)}" if sources else ""
    print(f"wrote {file}{origin}\nNext: `suffice plan` shows the checks, `suffice run` runs them.")
    return 0
