"""Hashes, publication and signing of folders of evidence."""

from suffice.packet.canonical import DamagedPacket, canonical, decode_canonical, digest
from suffice.packet.folder import Content, Packet, Signer, clear_packet, open_packet, write_packet
from suffice.packet.signing import load_signer

__all__ = [
    "Content",
    "DamagedPacket",
    "Packet",
    "Signer",
    "canonical",
    "clear_packet",
    "decode_canonical",
    "digest",
    "load_signer",
    "open_packet",
    "write_packet",
]
