"""`suffice run`."""

import argparse

from suffice.cli import flags
from suffice.cli.audit_flags import add_audit, auditing_from
from suffice.cli.result import show_result
from suffice.workflows.run import run_gate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_selection(parser)
    flags.add_format(parser)
    flags.add_packet(parser)
    add_audit(parser)


def execute(args: argparse.Namespace) -> int:
    result = run_gate(
        flags.request_from(args),
        config=args.config,
        output_dir=args.output_dir,
        sign=args.sign,
        echo=flags.progress(args),
        auditing=auditing_from(args),
    )
    return show_result(result, args.format)
