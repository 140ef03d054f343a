"""`suffice merge`."""

import argparse
from pathlib import Path

from suffice.cli import flags
from suffice.cli.result import show_damage, show_result
from suffice.packet import DamagedPacket
from suffice.workflows.merge import merge_packets


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("packets", type=Path, nargs="+", metavar="PACKET", help="a shard's, or a folder of them")
    add("--key", type=Path, help="the public key (PEM) that must have signed each shard")
    flags.add_config(parser)
    flags.add_format(parser)
    flags.add_packet(parser)


def execute(args: argparse.Namespace) -> int:
    try:
        result = merge_packets(
            args.packets,
            None,
            args.config,
            output_dir=args.output_dir,
            key=args.key,
            sign=args.sign,
        )
    except DamagedPacket as error:
        return show_damage(error, args.format)
    return show_result(result, args.format)
