"""The flags that several commands share."""

import argparse
import re
import sys
from pathlib import Path
from typing import TextIO

from suffice.model.suite import Request


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json", "markdown"), default="text")
    parser.add_argument(
        "--json", dest="format", action="store_const", const="json", help="--format json"
    )


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="the configuration to use")


def add_packet(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output-dir", type=Path, metavar="DIR", help="the packet's folder (.suffice/evidence)")
    add("--sign", type=Path, metavar="KEY", help="sign the packet with this private key (PEM)")


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--base", metavar="REV", help="what the change is compared with")
    add("--head", metavar="REV", default="WORKTREE", help="a revision, INDEX or WORKTREE (default)")
    add("--static", action="store_true", help="ignore recordings, and select on the source alone")
    add("--full", action="store_true", help="select everything")
    add("--shard", type=_shard, metavar="I/N", help="take part I of N, for `suffice merge`")
    add("--runner", choices=("pytest", "asv"), default="pytest", help="whose targets to select")
    add("--targets", metavar="FILE", help="a manifest of targets, as `discover` writes")
    add_config(parser)
    parser.epilog = "Arguments after `--` go to pytest."


def request_from(args: argparse.Namespace) -> Request:
    names = ("base", "head", "static", "full", "shard", "runner", "targets", "pytest_args")
    return Request(**{name: getattr(args, name) for name in names})


def progress(args: argparse.Namespace) -> TextIO:
    """Where pytest's output goes: out of the way of a result that a program will read."""
    return sys.stdout if args.format == "text" else sys.stderr


def emit(text: str | bytes) -> None:
    """Write a result for a program or a file, in UTF-8 whatever the terminal's encoding."""
    data = text if isinstance(text, bytes) else text.encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, as in 2/4")
    return int(found[1]), int(found[2])
