"""`suffice discover`."""

import argparse
import json
import sys
from pathlib import Path

import msgspec

from suffice.cli import flags
from suffice.discovery.manifest import write_manifest
from suffice.system.files import write_atomic
from suffice.system.git import Snapshot
from suffice.system.project import open_project
from suffice.workflows.discover import Source

UNSURE = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--head", metavar="REV", default="WORKTREE", help="a revision, INDEX or WORKTREE (default)")
    add("--runner", choices=("pytest", "asv"), default="pytest", help="whose targets to list")
    add("--format", choices=("json", "text"), default="json", help="a manifest, or one id a line")
    add("--json", dest="format", action="store_const", const="json", help="--format json")
    add("--output", type=Path, metavar="FILE", help="write there, not to standard output")
    flags.add_config(parser)
    parser.epilog = "Arguments after `--` are read as pytest would read them."


def execute(args: argparse.Namespace) -> int:
    project = open_project(config=args.config)
    head = Snapshot(project.top, args.head)
    source = Source(project, head, head, args.pytest_args)
    found = source.benchmarks() if args.runner == "asv" else source.tests()
    if args.format == "text":
        text = "".join(f"{target.id}\n" for target in found.targets)
    else:
        manifest = write_manifest(found, source.both, project.prefix, head.id)
        text = json.dumps(msgspec.to_builtins(manifest), indent=2) + "\n"
    data = text.encode("utf-8", "surrogateescape")
    if args.output:
        write_atomic(args.output, data)
    else:
        flags.emit(data)
    for cause in found.incomplete:
        print(f"suffice: the list may be short: {cause}", file=sys.stderr)
    for cause in found.doubts.values():
        print(f"suffice: the list may be long: {cause}", file=sys.stderr)
    return UNSURE if found.incomplete or found.doubts else 0
