"""`suffice why`."""

import argparse

import msgspec

from suffice.cli import flags
from suffice.render.escape import code_block, one_line
from suffice.system.words import counted
from suffice.workflows.why import Explanation, explain

MAX_SHOWN = 40
_DOES = {"run": "runs", "carry": "is carried", "leave": "is left out"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="TEST|FILE[:LINE]")
    flags.add_selection(parser)
    flags.add_format(parser)


def execute(args: argparse.Namespace) -> int:
    found = explain(args.subject, flags.request_from(args), args.config)
    if args.format == "json":
        flags.emit(msgspec.json.encode(found) + b"\n")
        return 0
    text = "\n".join(map(one_line, _lines(found)))
    print(code_block(text) if args.format == "markdown" else text)
    return 0


def _lines(found: Explanation) -> list[str]:
    lines = [f"{found.subject}: {counted(len(found.tests), 'test')}"] if found.about_code else []
    for test in found.tests[:MAX_SHOWN]:
        lines.append(f"{test.id} {_DOES[test.action]}")
        lines += [] if found.about_code else [f"  - {step}" for step in test.steps]
    if len(found.tests) > MAX_SHOWN:
        lines.append(f"and {len(found.tests) - MAX_SHOWN:,} more; `--json` lists them all")
    return [*lines, *found.notes]
