"""Snapshots of a git repository: paths and their content ids."""

import hashlib
import os
import stat
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from suffice.system.errors import UsageError

WORKTREE, INDEX = "WORKTREE", "INDEX"
_MARKS = {b"100755": "+x", b"120000": "+link", b"160000": "+submodule"}


def git(folder: Path, *args: str, stdin: bytes = b"") -> bytes | None:
    """Git's output, or None where it fails."""
    try:
        done = subprocess.run(["git", *args], cwd=folder, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise UsageError("git is not installed", "Install git and put it on the PATH.") from None
    return done.stdout if done.returncode == 0 else None


def git_line(folder: Path, *args: str) -> str | None:
    return os.fsdecode(git(folder, *args) or b"").rstrip("\r\n") or None


def find_top(folder: Path) -> Path:
    top = git_line(folder, "rev-parse", "--show-toplevel")
    if top is None:
        raise UsageError(
            f"{folder} is not in a git repository that git can open",
            "Run `git init`, or change to the project's folder.",
        )
    return Path(top).resolve()


def find_commit(top: Path, revision: str) -> str | None:
    return git_line(
        top, "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}"
    )


def resolve(top: Path, revision: str) -> str:
    commit = find_commit(top, revision)
    if commit is None:
        raise UsageError(
            f"the revision {revision!r} does not resolve to a commit",
            "Check its spelling, or fetch it if this clone is shallow.",
        )
    return commit


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def content_id(path: Path) -> str | None:
    """The id that a snapshot gives the file on disk; None where there is no file."""
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return blob_id(os.fsencode(os.readlink(path))) + "+link"
        if not stat.S_ISREG(mode):
            return None
        with path.open("rb") as file:
            header = b"blob %d\0" % os.fstat(file.fileno()).st_size
            digest = hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False))
    except PermissionError:
        return "unreadable"
    except OSError:
        return None
    return digest.hexdigest() + ("+x" if mode & stat.S_IXUSR and os.name != "nt" else "")


class Snapshot:
    """A revision, INDEX or WORKTREE.

    `files` maps paths, relative to the repository's top and with forward slashes, to content
    ids: git's blob id, followed by `+x`, `+link` or `+submodule` where that applies. WORKTREE
    has untracked files and the files of submodules, but no ignored ones.
    """

    def __init__(self, top: Path, name: str = WORKTREE) -> None:
        self.top, self.name = top, name
        self.commit = None if name in (WORKTREE, INDEX) else resolve(top, name)
        if self.commit:
            rows = _rows(top, "ls-tree", "-r", self.commit)
            self.files = {path: row[2].decode() + _MARKS.get(row[0], "") for row, path in rows}
        elif name == INDEX:
            rows = _rows(top, "ls-files", "--stage")
            self.files = {path: row[1].decode() + _MARKS.get(row[0], "") for row, path in rows}
        else:
            self.files = _worktree(top)

    @cached_property
    def id(self) -> str:
        """Equal for equal content, whatever the commit or the folder."""
        listing = "\0".join(f"{path}\0{self.files[path]}" for path in sorted(self.files))
        return hashlib.sha256(listing.encode("utf-8", "surrogateescape")).hexdigest()

    def vouches(self, path: str, contents: dict[str, bytes]) -> bool:
        """Whether what `read` gave for the path is the content that its id names."""
        if path not in contents or self.name != WORKTREE:
            return path in contents
        data, id = contents[path], self.files[path].partition("+")[0]
        return id in (blob_id(data), blob_id(data.replace(b"\r\n", b"\n")))  # git's `autocrlf`

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """The content of those paths that are files here, in one batch."""
        if self.name == WORKTREE:
            files = {path: self.top / path for path in paths}
            return {path: file.read_bytes() for path, file in files.items() if file.is_file()}
        wanted = [path for path in paths if path in self.files]
        ids = "".join(self.files[path].partition("+")[0] + "\n" for path in wanted)
        output = git(self.top, "cat-file", "--batch", stdin=ids.encode()) if wanted else b""
        if output is None:
            raise UsageError(f"git cannot read the files of {self.name}", "Run `git fsck`.")
        contents, at = {}, 0
        for path in wanted:
            start = output.index(b"\n", at) + 1
            header, at = output[at:start].split(), start
            if header[-1] != b"missing":
                at += int(header[2]) + 1
                contents[path] = output[start : at - 1]
        return contents


def _entries(top: Path, command: str, *args: str) -> list[bytes]:
    output = git(top, command, "-z", *args)
    if output is None:
        raise UsageError(f"git cannot list the files in {top}", "Run `git status` to see why.")
    return output.split(b"\0")[:-1]


def _rows(top: Path, command: str, *args: str) -> list[tuple[list[bytes], str]]:
    parts = (entry.partition(b"\t") for entry in _entries(top, command, *args))
    return [(head.split(), os.fsdecode(path)) for head, _, path in parts]


def _worktree(top: Path) -> dict[str, str]:
    """The index's id for each file that git vouches for, and a fresh one for every other."""
    files, unsure = {}, set()
    for entry in _entries(top, "ls-files", "-v", "-s", "-m", "-o", "--exclude-standard"):
        if entry.startswith(b"? "):
            unsure.add(os.fsdecode(entry[2:]).rstrip("/"))
            continue
        head, _, name = entry.partition(b"\t")
        tag, mode, blob, _ = head.split()
        if tag == b"H" and mode != b"160000":
            files[os.fsdecode(name)] = blob.decode() + _MARKS.get(mode, "")
        else:
            unsure.add(os.fsdecode(name))
    for path in unsure:
        files.pop(path, None)
        if found := content_id(top / path):
            files[path] = found
        elif (top / path / ".git").exists():
            files.update({f"{path}/{inner}": id for inner, id in _worktree(top / path).items()})
    return files
