"""A packet: a folder of files with a manifest of their hashes.

The packet's digest is the SHA-256 of the manifest, so it stands for every byte of evidence.
A packet appears whole or not at all, and writing one never removes a file that is not ours.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from suffice.packet.canonical import DamagedPacket, canonical, decode_canonical, digest
from suffice.packet.signing import check_signature
from suffice.system.errors import UsageError

T = TypeVar("T")
Content = bytes | Path | Iterable[bytes]
"""A file's bytes, a file to copy, or its chunks."""
Signer = Callable[[str, str], bytes]
"""From a packet's kind and digest to its signature file."""

MANIFEST, SIGNATURE = "manifest.json", "signature.dsse.json"
MAX_MANIFEST, MAX_FILE, MAX_ENTRIES = 2**20, 2**30, 10_000
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


class Manifest(Struct, frozen=True):
    format: Literal["suffice-packet-1"]
    kind: str  # `gate` or `contract`
    signed: bool
    files: dict[str, str]  # path, with forward slashes: SHA-256


class Packet(Struct, frozen=True):
    """A folder whose files all matched the manifest when it was opened."""

    folder: Path
    kind: str
    digest: str
    files: dict[str, str]
    signed: bool

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise DamagedPacket(f"{name} is missing")
        data = _read(self.folder, name, MAX_FILE)
        if digest(data) != self.files[name]:
            raise DamagedPacket(f"{name} changed while it was read")
        return data

    def load(self, name: str, kind: type[T]) -> T:
        return decode_canonical(self.read(name), kind, name)


def write_packet(
    folder: Path, kind: str, files: Mapping[str, Content], signer: Signer | None = None
) -> str:
    """Publish the files as a packet, in place of an earlier one, and return its digest."""
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.{os.urandom(6).hex()}.tmp")
    try:
        hashes = {name: _write(draft / name, content) for name, content in files.items()}
        manifest = Manifest("suffice-packet-1", kind, signer is not None, hashes)
        sealed = _write(draft / MANIFEST, canonical(manifest))
        if signer:
            _write(draft / SIGNATURE, signer(kind, sealed))
        clear_packet(folder)
        os.replace(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return sealed


def clear_packet(folder: Path) -> None:
    """Remove the packet in the folder, if any; refuse a folder that holds anything else.

    Call it before the work starts, so that an old packet is never taken for the new one.
    """
    folder = folder.resolve()
    if not folder.exists():
        return
    advice = "Name a new or empty folder for the packet."
    if not folder.is_dir() or os.path.ismount(folder):
        raise UsageError(f"{folder} is a file or a mount point, which no packet replaces", advice)
    try:
        ours = {*_manifest(folder)[0].files, SIGNATURE}
    except DamagedPacket:
        pass
    else:
        for name in [*ours.intersection(_walk(folder)), MANIFEST]:
            (folder / name).unlink(missing_ok=True)
    if stranger := next(_walk(folder), None):
        raise UsageError(f"{folder} holds {stranger}, which is no part of a packet", advice)
    shutil.rmtree(folder)


def open_packet(path: Path, key: Path | None = None) -> Packet:
    """Check a packet, named by its folder or a file in it; raise DamagedPacket where it differs.

    `key` is the public key that must have signed it.
    """
    if not path.exists():
        raise UsageError(f"{path} does not exist", "Name the folder of a packet.")
    folder = path if path.is_dir() else path.parent
    if folder != path and not (folder / MANIFEST).exists():
        raise UsageError(f"{path} is not in a packet", "Name its folder; unpack an archive first.")
    manifest, sealed = _manifest(folder)
    _check_files(folder, manifest)
    if key and not manifest.signed:
        raise DamagedPacket("it is not signed")
    if manifest.signed:
        check_signature(_read(folder, SIGNATURE, MAX_MANIFEST), manifest.kind, sealed, key)
    return Packet(folder, manifest.kind, sealed, manifest.files, manifest.signed)


def check_digest(expect: str | None, *digests: str) -> None:
    if expect is not None and expect.strip().lower().removeprefix("sha256:") not in digests:
        raise DamagedPacket(f"the digest is {' or '.join(digests)}, not {expect}")


def _check_files(folder: Path, manifest: Manifest) -> None:
    expected = {*manifest.files, MANIFEST, *([SIGNATURE] if manifest.signed else [])}
    found = set()
    for name in _walk(folder):
        if name not in expected:
            raise DamagedPacket(f"{name} is not in the manifest")
        found.add(name)
    if missing := expected - found:
        raise DamagedPacket(f"{min(missing)} is missing")
    for name, wanted in manifest.files.items():
        with _regular(folder, name, MAX_FILE).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != wanted:
                raise DamagedPacket(f"{name} does not match its hash")


def _manifest(folder: Path) -> tuple[Manifest, str]:
    data = _read(folder, MANIFEST, MAX_MANIFEST)
    return decode_canonical(data, Manifest, MANIFEST), digest(data)


def _walk(folder: Path) -> Iterator[str]:
    """Everything but folders and what file managers leave behind; links are not followed."""
    pending, count = [""], 0
    while pending:
        prefix = pending.pop()
        for entry in sorted(os.scandir(folder / prefix), key=lambda entry: entry.name):
            if (count := count + 1) > MAX_ENTRIES:
                raise DamagedPacket(f"it has over {MAX_ENTRIES:,} entries")
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{entry.name}/")
            elif entry.name not in _LITTER and not entry.name.startswith("._"):
                yield prefix + entry.name


def _regular(folder: Path, name: str, limit: int) -> Path:
    try:
        status = (folder / name).lstat()
    except FileNotFoundError:
        raise DamagedPacket(f"{name} is missing") from None
    if not stat.S_ISREG(status.st_mode):
        raise DamagedPacket(f"{name} is not a regular file")
    if status.st_size > limit:
        raise DamagedPacket(f"{name} is over the limit of {limit // 2**20:,} MiB")
    return folder / name


def _read(folder: Path, name: str, limit: int) -> bytes:
    return _regular(folder, name, limit).read_bytes()


def _write(path: Path, content: Content) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    sha = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in _chunks(content):
            sha.update(chunk)
            file.write(chunk)
    return sha.hexdigest()


def _chunks(content: Content) -> Iterator[bytes]:
    if isinstance(content, Path):
        with content.open("rb") as file:
            yield from iter(lambda: file.read(2**20), b"")
    else:
        yield from [content] if isinstance(content, bytes) else content
