"""A packet's signature: an in-toto statement about its manifest, in a DSSE envelope."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from suffice.packet.canonical import DamagedPacket, canonical, decode_canonical
from suffice.system.errors import UsageError
from suffice.system.inputs import read_limited

PAYLOAD_TYPE = "application/vnd.in-toto+json"


class _Signature(Struct):
    keyid: str
    sig: bytes


class _Envelope(Struct, rename="camel"):
    payload: bytes
    payload_type: str
    signatures: tuple[_Signature]


def load_signer(key: Path) -> Callable[[str, str], bytes]:
    """A signer for `write_packet`, from a private key in PEM: Ed25519, ECDSA P-256 or RSA."""
    _need_extra()
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from securesystemslib.dsse import Envelope
    from securesystemslib.signer import CryptoSigner

    signer = _load(key, "private", lambda pem: CryptoSigner(load_pem_private_key(pem, None)))

    def sign(kind: str, digest: str) -> bytes:
        envelope = Envelope(_statement(kind, digest), PAYLOAD_TYPE, {})
        envelope.sign(signer)
        return canonical(envelope.to_dict())

    return sign


def check_signature(data: bytes, kind: str, digest: str, key: Path | None) -> None:
    """The envelope must be about this manifest and, where a key is given, signed by it."""
    found = decode_canonical(data, _Envelope, "the signature")
    if (found.payload, found.payload_type) != (_statement(kind, digest), PAYLOAD_TYPE):
        raise DamagedPacket("the signature is for another packet")
    if key is None:
        return
    _need_extra()
    from cryptography.hazmat.primitives.serialization import load_pem_public_key
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError
    from securesystemslib.signer import SSlibKey

    public = _load(key, "public", lambda pem: SSlibKey.from_crypto(load_pem_public_key(pem)))
    try:
        Envelope.from_dict(msgspec.to_builtins(found)).verify([public], 1)
    except VerificationError:
        raise DamagedPacket(f"it is not signed by {key}") from None


def _statement(kind: str, digest: str) -> bytes:
    return canonical(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"name": "manifest.json", "digest": {"sha256": digest}}],
            "predicateType": "urn:suffice:packet:1",
            "predicate": {"kind": kind},
        }
    )


def _load(key: Path, what: str, parse: Callable[[bytes], Any]) -> Any:
    from cryptography.exceptions import UnsupportedAlgorithm

    try:
        return parse(read_limited(key, 2**16))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UsageError(
            f"{key} is not an unencrypted Ed25519, ECDSA or RSA {what} key in PEM",
            "Make a pair with `openssl genpkey -algorithm ed25519 -out key.pem` and "
            "`openssl pkey -in key.pem -pubout -out key.pub`.",
        ) from None


def _need_extra() -> None:
    if not (find_spec("securesystemslib") and find_spec("cryptography")):
        raise UsageError(
            "signatures need the extra `sign`",
            'Run `pip install "securesystemslib[crypto]"` where Suffice is installed.',
        )
