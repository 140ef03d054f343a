"""What changed between two versions of a file, statement by statement.

Blocks are aligned by their statements' digests, and matched statements are compared block by
block in turn. This module only says *what* changed; who depends on it is the selection's job.
"""

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from suffice.source.facts import IN_FUNCTION, Facts

_MAX_ALIGNED = 4_000_000  # pairs of statements; past that, the middle of a block is all replaced


class Insertion(NamedTuple):
    new: int  # an index in the new file; its descendants come with it
    anchor: int  # the old statement that runs whenever its place is reached; -1 for the module
    scope: int  # the old def or class that it lands in; -1 for the module


class Diff(NamedTuple):
    kept: dict[int, int]  # old index to new index
    removed: list[int]  # old statements, each with its descendants; an edit removes and inserts
    inserted: list[Insertion]
    moved: list[int]  # kept imports and plain definitions, now elsewhere in their block
    signatures: list[int]  # kept defs with other parameters, defaults or generator status
    hints: list[int]  # kept statements with other annotations
    docs: list[int]  # kept defs and classes with another docstring; -1 for the module


def diff(old: Facts, new: Facts) -> Diff:
    result = Diff({}, [], [], [], [], [], [-1] if old.doc != new.doc else [])
    pending = [(-1, -1)]
    while pending:
        parent, twin = pending.pop()
        before, after = _blocks(old, parent), _blocks(new, twin)
        for block in sorted(before.keys() | after.keys()):
            pending += _compare(
                old, new, before.get(block, []), after.get(block, []), parent, result
            )
    for index, twin in result.kept.items():
        was, now = old.statements[index], new.statements[twin]
        if was.signature != now.signature:
            result.signatures.append(index)
        if was.hints != now.hints:
            result.hints.append(index)
        if was.doc != now.doc:
            result.docs.append(index)
    return result


def _blocks(facts: Facts, parent: int) -> dict[str, list[int]]:
    blocks: dict[str, list[int]] = {}
    statements = facts.statements
    index, end = parent + 1, statements[parent].end if parent >= 0 else len(statements)
    while index < end:
        blocks.setdefault(statements[index].block, []).append(index)
        index = statements[index].end
    return blocks


def _compare(
    old: Facts, new: Facts, before: list[int], after: list[int], parent: int, result: Diff
) -> list[tuple[int, int]]:
    """Enter one block's changes in the result, and return the matching pairs that have blocks."""
    aligned = _align(
        [old.statements[i].digest for i in before], [new.statements[i].digest for i in after]
    )
    pairs = {before[a]: after[b] for a, b in aligned}
    twins = {twin: index for index, twin in pairs.items()}
    if len(pairs) < min(len(before), len(after)):
        movable = _movable(new, after)
        for key, index in _movable(old, before).items():
            if index not in pairs and key in movable and movable[key] not in twins:
                pairs[index] = movable[key]
                result.moved.append(index)
    result.kept.update(pairs)
    result.removed.extend(index for index in before if index not in pairs)
    # Whoever reaches a place has run the statement that stood there, or else the one before it.
    following, matched = 0, set(pairs.values())
    places = {index: place for place, index in enumerate(before)}
    scope = parent
    if parent >= 0 and old.statements[parent].kind not in ("def", "class"):
        scope = old.statements[parent].scope
    for twin in after:
        if twin in twins:
            following = places[twins[twin]] + 1
        elif twin not in matched:
            anchor = before[min(following, len(before) - 1)] if before else parent
            result.inserted.append(Insertion(twin, anchor, scope))
    return [
        (a, b)
        for a, b in pairs.items()
        if old.statements[a].end > a + 1 or new.statements[b].end > b + 1
    ]


def _align(before: list[str], after: list[str]) -> Iterator[tuple[int, int]]:
    shorter, start, tail = min(len(before), len(after)), 0, 0
    while start < shorter and before[start] == after[start]:
        yield start, start
        start += 1
    while start + tail < shorter and before[-1 - tail] == after[-1 - tail]:
        tail += 1
        yield len(before) - tail, len(after) - tail
    before, after = before[start : len(before) - tail], after[start : len(after) - tail]
    counts = Counter(after)
    if before and after and sum(counts[key] ** 2 for key in before) <= _MAX_ALIGNED:
        for a, b, size in SequenceMatcher(None, before, after, False).get_matching_blocks():
            yield from ((start + a + step, start + b + step) for step in range(size))


def _movable(facts: Facts, block: list[int]) -> dict[str, int]:
    """Import-time statements whose place matters only to whether the module imports."""
    bound = Counter(
        name
        for index in block
        for inner in facts.statements[index : facts.statements[index].end]
        if inner.scope == facts.statements[index].scope
        for name in inner.binds
    )
    return {
        statement.digest: index
        for index in block
        if (statement := facts.statements[index]).kind in ("import", "def")
        and not (statement.flags & IN_FUNCTION or statement.decorators or "*" in bound)
        and bound[statement.binds[0]] == 1
    }
