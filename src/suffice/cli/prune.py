"""`suffice prune`."""

import argparse
import time

import msgspec

from suffice.cli import flags
from suffice.render.escape import code_block
from suffice.system.words import counted
from suffice.workflows.prune import prune


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    text = "drop all but the recordings nearest to REV, which may be WORKTREE; repeatable"
    choice.add_argument("--keep", action="append", default=[], metavar="REV", help=text)
    choice.add_argument("--all", action="store_true", help="drop every recording")
    flags.add_format(parser)


def execute(args: argparse.Namespace) -> int:
    stored = prune(args.keep, args.all)
    if args.format == "json":
        flags.emit(msgspec.json.encode(stored) + b"\n")
        return 0
    lines = [
        f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(entry.saved))}  "
        f"snapshot {entry.snapshot[:10]}  on {(entry.commit or 'no commit')[:10]}  "
        f"{counted(entry.tests, 'test')}  {entry.environment.get('python')}"
        for entry in stored.recordings
    ]
    dropped = f"; dropped {stored.dropped:,}" if args.keep or args.all else ""
    lines.append(f"{counted(len(lines), 'recording')}, {stored.bytes / 1e6:.1f} MB{dropped}")
    print(code_block("\n".join(lines)) if args.format == "markdown" else "\n".join(lines))
    return 0
