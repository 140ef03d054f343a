"""The commit that an event's change is compared with, fetched if the clone is shallow."""

import os

from suffice.system.errors import UsageError
from suffice.system.git import find_commit, git, git_line

_DEPTHS = ("--deepen=50", "--deepen=1000", "--unshallow")


def find_base(top, name, event, named=""):
    """The base, or None, and a sentence that says why."""
    if named:
        if base := _fork_point(top, named) or _fetch(top, named):
            return base, "the base is from the input `base`"
        raise UsageError(f"the input base, {named!r}, cannot be fetched", "Check its spelling.")
    base, why = _by_event(top, name, event)
    return (base, f"the base is {why}") if base else (None, f"no base: cannot find {why}")


def _by_event(top, name, event):
    if pull := event.get("pull_request"):
        # A shallow clone hides parents from everything but the commit's own text.
        header = (git_line(top, "cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
        parents = [row[7:] for row in header.splitlines() if row.startswith("parent ")]
        if parents[1:] == [pull["head"]["sha"]]:
            return _fetch(top, parents[0]), "the commit that the pull request was merged onto"
        return _fork_point(top, pull["base"]["sha"]), "where the pull request left its target"
    if name == "merge_group":
        return _fetch(top, event["merge_group"]["base_sha"]), "the merge queue's base"
    default = event.get("repository", {}).get("default_branch")
    if default and os.environ["GITHUB_REF"] != f"refs/heads/{default}":
        # Not the commit before the push, which may never have passed.
        return _fork_point(top, f"origin/{default}"), "where this branch left the default branch"
    before = event.get("before", "").strip("0") and event["before"]
    if before and event.get("forced"):
        return _fork_point(top, before), "the last commit that the force push kept"
    return before and _fetch(top, before), "the commit before the push"


def _is_shallow(top):
    return git_line(top, "rev-parse", "--is-shallow-repository") == "true"


def _get(top, *args):
    return git(top, "fetch", "-q", "--no-tags", "--no-recurse-submodules", *args) is not None


def _fetch(top, revision):
    if found := find_commit(top, revision):
        return found
    depth = ["--depth=1"] if _is_shallow(top) else []
    fetched = _get(top, *depth, "--", "origin", revision.removeprefix("origin/"))
    return find_commit(top, "FETCH_HEAD") if fetched else None


def _fork_point(top, revision):
    if not (other := _fetch(top, revision)):
        return None
    for depth in _DEPTHS:
        if git_line(top, "merge-base", other, "HEAD") or not _is_shallow(top):
            break
        _get(top, depth, "origin", other, find_commit(top, "HEAD"))
    return git_line(top, "merge-base", other, "HEAD")
