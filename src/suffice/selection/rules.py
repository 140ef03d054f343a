"""The user's own rules, which hold with a recording and without: `[selection]`.

Patterns are shell-style, relative to the project's root, and `*` crosses folders. One that
names a folder, a file, a class or a test function takes in everything below it.
"""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate

from suffice.model.plan import Reason
from suffice.system.config import Selection


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    plain = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]
    below = [translate(p + tail) for p in plain for tail in ("", "/*", "::*", "[[]*")]
    return re.compile("|".join([*below, *(re.escape(p) + r"\Z" for p in plain)]) or "(?!)").match


class Rules:
    """Paths come from the repository's top; `prefix` is the project's root from there."""

    def __init__(self, selection: Selection, prefix: str) -> None:
        self._selection, self._prefix = selection, prefix
        self._excluded = matcher(selection.exclude)

    def _local(self, path: str) -> str:
        if path.startswith(self._prefix):
            return path[len(self._prefix) :]
        return "../" * self._prefix.count("/") + path

    def excludes(self, path: str) -> bool:
        """Whether the user says that a change to this file concerns no target."""
        return bool(self._excluded(self._local(path)))

    def forced(
        self, targets: Iterable[tuple[str, str]], changed: Iterable[str]
    ) -> dict[str, Reason]:
        """Of the targets, given as id and path, those that `always_run` or an edge selects."""
        rules = [
            (matcher([pattern]), Reason("always-run", (f"`always_run` has {pattern}",)))
            for pattern in self._selection.always_run
        ]
        rules += [(matcher([source]), reason) for source, reason in self.edges(changed)]
        found: dict[str, Reason] = {}
        for id, path in targets if rules else ():
            for matches, reason in rules:
                if matches(id) or matches(self._local(path)):
                    found.setdefault(id, reason)
        return found

    def edges(self, changed: Iterable[str]) -> list[tuple[str, Reason]]:
        """The `from` pattern of each edge whose `to` changed."""
        paths, found = [self._local(path) for path in changed], []
        for edge in self._selection.edges:
            if path := next(filter(matcher([edge.to]), paths), None):
                why = f" ({edge.why})" if edge.why else ""
                steps = (f"{path} changed", f"an edge says that {edge.source} depends on it{why}")
                found.append((edge.source, Reason("edge", steps)))
        return found

    def dependent_files(self, paths: Iterable[str], changed: Iterable[str]) -> dict[str, Reason]:
        """Of the source files, those that an edge makes depend on a changed file."""
        edges = [(matcher([source]), reason) for source, reason in self.edges(changed)]
        return {p: reason for matches, reason in edges for p in paths if matches(self._local(p))}
