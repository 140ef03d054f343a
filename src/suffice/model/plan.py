"""A plan: the targets to run, each with its reason."""

from typing import Literal

from msgspec import Struct

Action = Literal["run", "carry", "leave"]
"""Run it; carry its recorded outcome; or leave it out on the source alone."""


class Reason(Struct, frozen=True):
    rule: str  # a short stable name, such as `changed-statement`, for ranking causes
    steps: tuple[str, ...]  # from the change to the target, one sentence each


class Target(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str  # pytest's node id or ASV's name; found in source, it stands for all its parameters
    path: str  # its file, from the repository's top
    action: Action
    reason: int | None = None  # an index into `Plan.reasons`
    seconds: float = 0.0  # as recorded
    runner: str = "pytest"


class Counts(Struct, frozen=True):
    total: int
    selected: int
    carried: int
    left_out: int


class Plan(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    mode: Literal["recorded", "static", "full"]
    base: str | None  # the id of the snapshot compared against, recorded or named
    head: str  # the id of the planned snapshot
    counts: Counts
    changed: tuple[str, ...] = ()  # paths that differ
    everything: str | None = None  # why every target runs, known or not
    degraded: bool = False  # everything runs because the analysis failed, not by a rule
    incomplete: tuple[str, ...] = ()  # why the list of targets may be short
    collect: tuple[str, ...] = ()  # files that pytest collects, where new tests would run too
    notes: tuple[str, ...] = ()
    reasons: tuple[Reason, ...] = ()
    targets: tuple[Target, ...] = ()


def function_of(test: str) -> str:
    """The node id without its parameters."""
    file, mark, rest = test.partition("::")
    return file + mark + rest.partition("[")[0]


def count(targets: tuple[Target, ...]) -> Counts:
    actions: list[str] = [target.action for target in targets]
    return Counts(len(actions), *map(actions.count, ("run", "carry", "leave")))
