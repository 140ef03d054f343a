"""The vertices that a change affects, each with the way by which it got there."""

from collections.abc import Iterable

from suffice.discovery.codebase import DYNAMIC
from suffice.model.plan import Reason
from suffice.selection.static.graph import Graph

Cause = Reason | tuple[str, str]
"""Where a path starts; or the vertex before, and a sentence with a `{}` for this one and that."""
_DEPENDS = "{} depends on {}"
_PARTS = {
    "": "the module {}",
    "<body>": "the import-time code of {}",
    "<import>": "importing {}",
    "<names>": "what {} defines",
    "<all>": "the module {} as a whole",
    "<text>": "the text of {}",
    DYNAMIC: "a computed name of {}",
}


class Everything(Exception):
    """No target can be left out."""

    def __init__(self, rule: str, *steps: str) -> None:
        self.reason = Reason(rule, steps)


def show(key: str) -> str:
    path, colons, name = key.partition("::")
    if not colons:
        return f"a method named {key[1:]}" if key[0] == "." else key
    return _PARTS[name].format(path) if name in _PARTS else key.replace("::line ", ":")


class Marks:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.causes: dict[str, Cause] = {}
        self.fresh: list[str] = []  # marked, and not yet followed into shared state
        self._explained: dict[tuple[str, str], Reason] = {}

    def add(self, keys: Iterable[str], cause: Cause) -> None:
        self.add_each(dict.fromkeys(keys, cause))

    def add_each(self, starts: dict[str, Cause]) -> None:
        """Mark the vertices and all that depends on them, by the shortest paths."""
        causes, users = self.causes, self.graph.users
        queue = [key for key in starts if key not in causes]
        causes.update((key, starts[key]) for key in queue)
        for key in queue:
            link = key, _DEPENDS
            for user in users.get(key, ()):
                if user not in causes:
                    causes[user] = link
                    queue.append(user)
        self.fresh += queue

    def explain(self, key: str, last: str) -> Reason:
        """The path from a change to the vertex, and one more sentence, whose `{}` is the vertex."""
        if (key, last) not in self._explained:
            steps, at = [last.replace("{}", show(key))], key
            while not isinstance(cause := self.causes[at], Reason):
                this, that = cause[1].partition("{}")[::2]
                steps.append(this + show(at) + that.replace("{}", show(cause[0])))
                at = cause[0]
            self._explained[key, last] = Reason(cause.rule, (*cause.steps, *reversed(steps)))
        return self._explained[key, last]
