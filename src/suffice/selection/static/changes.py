"""From the diff of a file's statements to the definitions that changed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from suffice.source.diff import diff
from suffice.source.facts import IN_FUNCTION, TYPING_ONLY, Facts
from suffice.source.outline import Definition, Outline

_MAY_STOP = ("for", "while", "try", "trystar", "with")


class Edit(Struct, frozen=True):
    """How one file differs. Definitions come from both of its versions."""

    code: list[Definition]
    hints: list[Definition]
    docs: list[Definition]
    moved: Sequence[Definition] = ()
    module_doc: bool = False
    at_import: bool = True  # whether it may import differently
    words: frozenset[str] = frozenset()  # the names in the changed statements
    whole: str = ""  # what happened to the file, where it cannot be compared


class _Version:
    def __init__(self, facts: Facts, outline: Outline) -> None:
        self.statements = facts.statements
        self._on_line: defaultdict[int, list[Definition]] = defaultdict(list)
        for definition in outline.definitions:
            for line in range(definition.line, definition.end + 1):
                self._on_line[line] += [definition] * (definition.kind != "doctest")

    def trees(self, indices: Iterable[int]) -> list[int]:
        return [inner for at in indices for inner in range(at, self.statements[at].end)]

    def with_company(self, indices: list[int]) -> list[int]:
        """At import, a statement in a loop, a `try` or a `with` decides whether the others run."""
        blocks = set()
        for at in indices:
            while at >= 0 and not self.statements[at].flags & IN_FUNCTION:
                blocks |= {at} if self.statements[at].kind in _MAY_STOP else set()
                at = self.statements[at].parent
        return [*indices, *self.trees(sorted(blocks))]

    def is_inner(self, index: int) -> bool:
        """Whether it is a def, a class or a class's field, inside a function."""
        statement = self.statements[index]
        kinds = statement.kind, self.statements[statement.scope].kind
        return bool(statement.flags & IN_FUNCTION) and ("class" in kinds or kinds[0] == "def")

    def owners(self, indices: Iterable[int]) -> list[Definition]:
        """The innermost definitions that hold those statements."""
        owners = []
        for statement in map(self.statements.__getitem__, indices):
            if statement.flags & TYPING_ONLY:
                continue
            found = self._on_line[statement.first]
            inner = [d for d in found if d.kind != "class"]
            if statement.kind == "import" and not statement.flags & IN_FUNCTION:
                inner = [d for d in inner if d.name.rpartition(".")[2] in statement.binds] or inner
            owners += inner or found[-1:]
            if statement.kind == "class" and not statement.flags & IN_FUNCTION:
                owners += [d for d in found if d.kind == "class"][-1:]
        return list(dict.fromkeys(owners))


def replaced(old: Outline, new: Outline, whole: str) -> Edit:
    return Edit([*old.definitions, *new.definitions], [], [], module_doc=True, whole=whole)


def compare(before: Facts, after: Facts, old: Outline, new: Outline) -> Edit:
    if before.error or after.error or old.error or new.error:
        return replaced(old, new, "changed, and cannot be parsed")
    found, was, now = diff(before, after), _Version(before, old), _Version(after, new)
    documented = [index for index in found.docs if index >= 0]
    # An inner function is handed on by the one around it, so its surface is that one's code.
    inner = [at for at in (*found.hints, *documented) if was.is_inner(at)]
    hinted = [at for at in found.hints if not before.statements[at].flags & IN_FUNCTION]
    pairs = ((at, before.statements[at], after.statements[twin]) for at, twin in found.kept.items())
    recast = [at for at, a, b in pairs if a.kind != "def" and {*b.reads} - {*a.reads}]
    removed = [*was.trees(found.removed), *found.signatures, *inner, *recast]
    inserted = now.trees(insertion.new for insertion in found.inserted)
    removed, inserted = was.with_company(removed), now.with_company(inserted)
    statements = [before.statements[at] for at in (*removed, *found.moved, *hinted)]
    statements += (after.statements[at] for at in inserted)
    chains = (
        chain for statement in statements for chain in (*statement.mentions, *statement.stores)
    )
    return Edit(
        [*was.owners(removed), *now.owners(inserted), *_doctests(old, new)],
        was.owners(hinted),
        was.owners(documented),
        was.owners(found.moved),
        module_doc=-1 in found.docs,
        at_import=any(not statement.flags & IN_FUNCTION for statement in statements),
        words=frozenset(word for chain in chains for word in re.findall(r"\w+", chain)),
    )


def _doctests(old: Outline, new: Outline) -> list[Definition]:
    known = {(d.name, d.options) for d in old.definitions if d.kind == "doctest"}
    return [d for d in new.definitions if d.kind == "doctest" and (d.name, d.options) not in known]
