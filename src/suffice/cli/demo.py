"""`suffice demo`."""

import argparse
import sys
from pathlib import Path

from suffice.workflows.contract_demo import tour_contract
from suffice.workflows.demo import demo_folder, tour_repository


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", "--output-dir", type=Path, metavar="DIR", help="where to keep the tour's files"
    )


def execute(args: argparse.Namespace) -> int:
    folder = demo_folder(args.out)
    print(f"The tour's files are in {folder}")
    tours = ((tour_repository, "shop"), (tour_contract, "contract"))
    if not all(tour(folder / name, sys.stdout) for tour, name in tours):
        print("suffice: the tour went wrong\nPlease report the lines above.", file=sys.stderr)
        return 5
    return 0
