"""`suffice replay`: check a packet and derive its decision again. Nothing in it is run."""

import argparse
from pathlib import Path

from suffice.cli import flags
from suffice.cli.result import show_damage, show_result
from suffice.packet import DamagedPacket, Packet, open_packet
from suffice.packet.folder import check_digest
from suffice.workflows.dossier import read_dossier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("packet", type=Path, metavar="PACKET", help="its folder, or a file in it")
    add("--expect", metavar="DIGEST", help="the digest that it, or its lock, must have")
    add("--key", type=Path, help="the public key (PEM) that must have signed it")
    flags.add_format(parser)


def execute(args: argparse.Namespace) -> int:
    try:
        packet = open_packet(args.packet, key=args.key)
        code = _replay(packet, args)
    except DamagedPacket as error:
        return show_damage(error, args.format)
    if packet.signed:
        state = "valid" if args.key else "not checked; pass --key"
        print(f"signature: {state}", file=flags.progress(args))
    return code


def _replay(packet: Packet, args: argparse.Namespace) -> int:
    """Each kind of packet derives its own decision or verdict, and gives the exit code."""
    if packet.kind == "contract":
        from suffice.cli.contract import replay_contract

        return replay_contract(packet, args)
    check_digest(args.expect, packet.digest)
    return show_result(read_dossier(packet), args.format, is_new=False)
