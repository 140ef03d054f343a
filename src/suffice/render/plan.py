"""A plan as a summary: a few lines however many tests there are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from suffice.model.evidence import PlannedCheck
from suffice.model.plan import Plan
from suffice.render.escape import code_span, markdown, one_line
from suffice.system.words import counted, duration, some

SHOWN_REASONS, SHOWN_TESTS = 8, 3
Group = tuple[tuple[str, ...], list[str]]
"""A reason's steps, and the targets that run for it."""


def groups(plan: Plan) -> list[Group]:
    """The selected targets by reason, the largest group first; none where everything runs."""
    found = defaultdict(list)
    for target in () if plan.everything else plan.targets:
        if target.action == "run" and target.reason is not None:
            found[target.reason].append(target.id)
    return sorted(((plan.reasons[n].steps, ids) for n, ids in found.items()), key=_rank)


def _rank(group: Group) -> tuple[int, tuple[str, ...]]:
    return -len(group[1]), group[0]


def headline(plan: Plan) -> str:
    counts = plan.counts
    noun = "test" if all(target.runner == "pytest" for target in plan.targets[:1]) else "target"
    if plan.everything:
        return f"run every {noun}: {plan.everything}"
    parts = [f"run {counts.selected:,} of {counted(counts.total, noun)}"]
    parts += [f"carry {counts.carried:,}"] * bool(counts.carried)
    parts += [f"leave out {counts.left_out:,}"] * bool(counts.left_out)
    parts += ["look for new ones"] * bool(plan.collect and not counts.selected)
    saved = sum(target.seconds for target in plan.targets if target.action != "run")
    whole = sum(target.seconds for target in plan.targets)
    saving = f"; saves about {duration(saved)} of {duration(whole)}" if saved >= 0.05 else ""
    return ", ".join(parts) + saving


def _remarks(plan: Plan) -> Iterator[tuple[str, str]]:
    if plan.changed:
        yield "changed", some(plan.changed, 5)
    if plan.collect and not plan.everything:
        files = "the conftest files" if plan.collect == (".",) else some(plan.collect)
        yield "collects", f"{files}; any new test there runs too"
    for label, lines in (("may be short", plan.incomplete), ("note", plan.notes)):
        yield from ((label, line) for line in lines[:SHOWN_REASONS])
        if len(lines) > SHOWN_REASONS:
            yield label, f"and {len(lines) - SHOWN_REASONS:,} more; see --json"


def plan_text(plan: Plan, checks: Sequence[PlannedCheck], python: str) -> str:
    width = max((len(check.id) for check in checks), default=0) + 2
    lines = [f"{c.id:{width}}{_need(c.required)}  {one_line(c.command)}" for c in checks]
    lines += [f"python: {one_line(python)}", f"plan: {one_line(headline(plan))}"]
    lines += [f"{label}: {one_line(text)}" for label, text in _remarks(plan)]
    found = groups(plan)
    for steps, ids in found[:SHOWN_REASONS]:
        lines += ["", f"{len(ids):,} selected: {one_line(some(ids, SHOWN_TESTS))}"]
        lines += [f"  - {one_line(step)}" for step in steps]
    if rest := found[SHOWN_REASONS:]:
        lines += ["", f"{_rest(rest)}; see --json, or `suffice why TEST`"]
    return "\n".join(lines) + "\n"


def plan_markdown(plan: Plan, checks: Sequence[PlannedCheck], python: str) -> str:
    lines = [f"## Plan: {markdown(headline(plan))}", ""]
    lines += [
        f"- **{markdown(c.id)}**, {_need(c.required)}: {code_span(c.command)}" for c in checks
    ]
    lines += [f"- python: {code_span(python)}"]
    lines += [f"- {label}: {markdown(text)}" for label, text in _remarks(plan)]
    return "\n".join([*lines, "", *reasons_markdown(plan)]).rstrip() + "\n"


def reasons_markdown(plan: Plan) -> Iterator[str]:
    found = groups(plan)
    for steps, ids in found[:SHOWN_REASONS]:
        names = [*map(code_span, ids[:SHOWN_TESTS]), *ids[SHOWN_TESTS:]]
        yield from (f"**{len(ids):,} selected:** {some(names, SHOWN_TESTS)}", "")
        yield from (f"- {code_span(step)}" for step in steps[:20])
        yield ""
    if rest := found[SHOWN_REASONS:]:
        yield from (f"{_rest(rest)}.", "")


def _rest(rest: list[Group]) -> str:
    return f"{sum(len(ids) for _, ids in rest):,} more for {counted(len(rest), 'other reason')}"


def _need(required: bool) -> str:
    return "required" if required else "optional"
