"""The change under review: its base, and the files and lines that differ from it."""

import codecs
import os
import re
from pathlib import Path

from suffice.system.git import Snapshot, git, git_line, resolve

_USUAL = ("main", "master", "trunk", "default", "develop")
_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.M)
_DIFF = "-U0 --inter-hunk-context=0 -M --text --no-color --no-ext-diff --no-textconv --no-relative"
EVERY_LINE = range(1, 2**31)


def find_base(top: Path, revision: str | None) -> str | None:
    """The merge base with the revision, or else with the default branch; None if there is none."""
    if revision is not None:
        named = resolve(top, revision)
        return git_line(top, "merge-base", named, "HEAD") or named
    branch = _default_branch(top)
    return git_line(top, "merge-base", branch, "HEAD") if branch else None


def _default_branch(top: Path) -> str | None:
    refs = git_line(top, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes") or ""
    known = set(refs.splitlines())
    remotes = sorted({ref.split("/")[2] for ref in known if ref.startswith("refs/remotes/")})
    remotes.sort(key=lambda name: (name != "upstream", name != "origin"))
    homes = [*(f"refs/remotes/{remote}/" for remote in remotes), "refs/heads/"]

    def first(*names: str) -> str | None:
        return next((home + n for n in names for home in homes if home + n in known), None)

    if found := first(os.environ.get("GITHUB_BASE_REF", ""), "HEAD", *_USUAL):
        return found
    if git_line(top, "rev-parse", "--is-shallow-repository") == "true":
        return None  # it may hold only the branch under review
    # No remote says, and no name is usual: take the branch that this repository began on.
    moves = re.findall(r"moving from (\S+) to", git_line(top, "reflog", "--format=%gs") or "")
    return first(*reversed(moves), git_line(top, "branch", "--show-current") or "")


def differing(old: Snapshot | None, new: Snapshot) -> tuple[str, ...]:
    """Paths whose content differs. A commit holds a submodule as one entry, so git is asked."""
    before, after = old.files if old else {}, new.files
    paths = {path for path, _ in before.items() ^ after.items()}
    nested = [path for path in paths if before.get(path, "").endswith("+submodule")]
    if nested and old and old.commit:
        inside = tuple(f"{path}/" for path in nested)
        moved = git(new.top, "diff", "--name-only", "-z", old.commit, "--", *nested) or b""
        paths = {path for path in paths if not f"{path}/".startswith(inside)}
        paths.update(os.fsdecode(moved).split("\0")[:-1])
    return tuple(sorted(paths))


def changed_lines(
    base: Snapshot | None, head: Snapshot, paths: tuple[str, ...]
) -> dict[str, set[int] | range]:
    """For each of the paths that is Python, its lines that are new since the base."""
    before = base.files if base else {}
    old_blobs = {before[path][:40] for path in paths if path in before}
    sources = [path for path in paths if path.endswith(".py") and path in head.files]
    patch = _patch(base) if base and sources else {}
    moved = {p for p in sources if head.files[p][:40] in old_blobs and p not in before}
    same = {p for p in sources if head.files[p][:40] == before.get(p, "")[:40]}
    return {path: patch.get(path, EVERY_LINE) for path in sources if path not in moved | same}


def _patch(base: Snapshot) -> dict[str, set[int] | range]:
    output = git(base.top, "diff", *_DIFF.split(), "--dst-prefix=b/", base.name, "--", "*.py")
    found: dict[str, set[int] | range] = {}
    for part in (output or b"").split(b"\ndiff --git "):
        if name := re.search(rb'^\+\+\+ ("?)b/(.*?)\1\t?$', part.partition(b"\n@@")[0], re.M):
            path = codecs.escape_decode(name[2])[0] if name[1] else name[2]
            found[os.fsdecode(path)] = {
                line
                for start, size in _HUNK.findall(part)
                for line in range(int(start), int(start) + int(size or 1))
            }
    return found
