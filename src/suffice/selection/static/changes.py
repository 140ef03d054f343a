"""From the diff of a file's statements to the definitions that changed."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from suffice.source.diff import diff
from suffice.source.facts import IN_FUNCTION, TYPING_ONLY, Facts
from suffice.source.outline import Definition, Outline


class Edit(Struct, frozen=True):
    """How one file differs. Definitions come from both of its versions."""

    code: list[Definition]
    hints: list[Definition]
    docs: list[Definition]
    module_doc: bool = False
    at_import: bool = True  # whether it may import differently


class _Version:
    def __init__(self, facts: Facts, outline: Outline) -> None:
        self.statements = facts.statements
        self._on_line: defaultdict[int, list[Definition]] = defaultdict(list)
        for definition in outline.definitions:
            for line in range(definition.line, definition.end + 1):
                self._on_line[line] += [definition] * (definition.kind != "doctest")

    def trees(self, indices: Iterable[int]) -> list[int]:
        return [inner for at in indices for inner in range(at, self.statements[at].end)]

    def owners(self, indices: Iterable[int]) -> list[Definition]:
        """The innermost definitions that hold those statements."""
        owners = []
        for statement in map(self.statements.__getitem__, indices):
            found = self._on_line[statement.first]
            inner = [d for d in found if d.kind != "class"]
            if statement.kind == "import" and not statement.flags & IN_FUNCTION:
                inner = [d for d in inner if d.name.rpartition(".")[2] in statement.binds] or inner
            owners += inner or found[-1:]
            if statement.kind == "class" and not statement.flags & IN_FUNCTION:
                owners += [d for d in found if d.kind == "class"][-1:]
        return list(dict.fromkeys(owners))


def compare(before: Facts, after: Facts, old: Outline, new: Outline) -> Edit:
    if before.error or after.error or old.error or new.error:
        return Edit([*old.definitions, *new.definitions], [], [], True)
    found, was, now = diff(before, after), _Version(before, old), _Version(after, new)
    removed, inserted = was.trees(found.removed), now.trees(i.index for i in found.inserted)
    documented = [index for index in found.docs if index >= 0]

    def runs(version: _Version, indices: list[int]) -> list[int]:
        return [at for at in indices if not version.statements[at].flags & TYPING_ONLY]

    # An inner function is handed on by the one around it, so its surface is that one's code.
    inner = [
        at
        for at in (*found.hints, *documented)
        if ((statement := before.statements[at]).flags & IN_FUNCTION
        and "class" in (statement.kind, before.statements[statement.scope].kind))
        or (statement.flags & IN_FUNCTION and statement.kind == "def")
    ]
    code = was.owners(runs(was, [*removed, *found.signatures, *inner])) + now.owners(
        runs(now, inserted)
    )
    code += _doctests(old, new)
    outer = [at for at in found.hints if not before.statements[at].flags & IN_FUNCTION]
    statements = [
        *map(before.statements.__getitem__, [*removed, *found.signatures, *found.moved, *outer]),
        *map(after.statements.__getitem__, inserted),
    ]
    return Edit(
        code,
        was.owners(outer),
        was.owners(documented),
        -1 in found.docs,
        any(not statement.flags & IN_FUNCTION for statement in statements),
    )


def _doctests(old: Outline, new: Outline) -> list[Definition]:
    known = {(d.name, d.options) for d in old.definitions if d.kind == "doctest"}
    return [d for d in new.definitions if d.kind == "doctest" and (d.name, d.options) not in known]
