"""A contract's verdict for a terminal, and as Markdown."""

from suffice.contracts.contract import Risk
from suffice.contracts.sizing import MAX_LABELS, Size
from suffice.contracts.verdict import Figure, Verdict
from suffice.render.escape import markdown, one_line
from suffice.system.words import counted

SCOPES = {
    "demo": 'evidence_scope = "demo": this says nothing about real traffic',
    "iid": 'evidence_scope = "iid": it holds if the cases are a random sample of real traffic',
}
_STATES = {"met": "met", "broken": "broken", "open": "not shown"}


def share(value: float) -> str:
    digits = 2 if 0.01 <= value <= 0.99 else 5  # near the ends, a small gap must not look like none
    return f"{value * 100:.{digits}f}".rstrip("0").rstrip(".") + "%"


def headline(verdict: Verdict) -> str:
    """The summary of a check."""
    risk, coverage = verdict.limits[:2]
    parts = [f"{risk.events:,} wrong in {counted(risk.trials, 'ACT')} of {coverage.trials:,} cases"]
    parts += [f"threshold {verdict.threshold:g}"] if verdict.threshold is not None else []
    parts += ["demo evidence"] * (verdict.evidence_scope == "demo")
    return f"{verdict.verdict}: {'; '.join(parts)}"


def cells(figure: Figure) -> tuple[str, str, str, str, str]:
    return (
        figure.name,
        _STATES[figure.state],
        f"{figure.events:,} of {figure.trials:,}",
        f"{share(figure.lower)} to {share(figure.upper)}",
        f"at {'least' if figure.is_floor else 'most'} {figure.limit * 100:.10g}%",
    )


def facts(verdict: Verdict) -> list[tuple[str, str]]:
    model, faults = verdict.model, verdict.faults
    pin = model.revision or model.sha256[:16]
    name = f"{model.kind}:{model.model}" if model.model != model.kind else "recorded answers"
    threshold = repr(verdict.threshold)
    if verdict.threshold is None:
        threshold = f"none certified; the figures are at {verdict.figures_at!r}"
    causes = ", ".join(f"{why} {n:,}" for why, n in list(verdict.causes.items())[:10])
    actions = ", ".join(f"{n:,} {action}" for action, n in sorted(verdict.actions.items()) if n)
    right = sum(fault.observed == fault.expected for fault in faults)
    return [
        ("contract", verdict.name),
        ("scope", SCOPES[verdict.evidence_scope]),
        ("model", f"{name} at {pin}" if pin else name),
        ("threshold", threshold),
        ("decisions", f"{actions} ({causes})" if causes else actions),
        ("faults", f"{right} of {len(faults)} ended in the right action"),
    ]


def reasons(verdict: Verdict) -> list[str]:
    if verdict.verdict != "INCONCLUSIVE":
        return list(verdict.reasons)
    if verdict.labels_needed is None:
        return [*verdict.reasons, f"at these rates, not even {MAX_LABELS:,} labels would settle it"]
    more = counted(verdict.labels_needed, "more label")
    return [*verdict.reasons, f"at these rates, about {more} would settle it"]


def contract_text(verdict: Verdict) -> str:
    lines = [f"{name}: {one_line(value)}" for name, value in facts(verdict)]
    rows = [[one_line(cell) for cell in cells(figure)] for figure in verdict.limits]
    rows.insert(0, ["", "", "cases", f"bounds, alpha {verdict.alpha:g}", "limit"])
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    lines += ("".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    lines += (f"warning: {one_line(warning)}" for warning in verdict.warnings)
    lines.append(f"verdict: {verdict.verdict}")
    if verdict.verdict != "PASS":
        lines += (f"  - {one_line(reason)}" for reason in reasons(verdict))
    return "\n".join(lines) + "\n"


def contract_markdown(verdict: Verdict) -> str:
    lines = [
        f"## Suffice contract: {verdict.verdict}\n",
        *(f"- {markdown(reason)}" for reason in reasons(verdict)),
        *(f"- **Warning:** {markdown(warning)}" for warning in verdict.warnings),
        f"\n| rate | state | cases | bounds, alpha {verdict.alpha:g} | limit |",
        "| --- " * 5 + "|",
        *(f"| {' | '.join(map(markdown, cells(figure)))} |" for figure in verdict.limits),
        "",
        *(f"- **{name}:** {markdown(value)}" for name, value in facts(verdict)),
        f"- **lock:** `{verdict.lock_digest}`",
    ]
    return "\n".join(lines) + "\n"


def size_text(size: Size, risk: Risk) -> str:
    def number(count: int | None) -> str:
        return f"over {MAX_LABELS:,}" if count is None else f"{count:,}"

    lines = [
        f"{number(size.error_free_acts)} ACTs with no error show a risk of at most "
        f"{risk.max_risk * 100:.10g}%, at alpha {risk.alpha:g}",
        *(
            f"{number(count)} ACTs of {one_line(label)} with no error meet that label's limit"
            for label, count in size.error_free_acts_by_label.items()
        ),
    ]
    if risk.max_failure_rate is not None:
        lines.append(f"{number(size.error_free_calls)} calls with no failure meet that limit")
    model = f"{share(size.expected_risk)} risk and {share(size.expected_coverage)} coverage"
    if size.labels is None:
        lines.append(f"a model with {model} is too near a limit, or past it, to pass")
    else:
        chance = f"meet the limits on both {share(size.power)} of the time"
        lines.append(f"about {size.labels:,} labels let a model with {model} {chance}")
    return "\n".join(lines) + "\n"
