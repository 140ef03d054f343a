"""Hold a plan against a full run: which changed outcomes would it have left out?"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from math import fsum

from suffice.model.audit import Audit, Miss
from suffice.model.plan import Plan, function_of
from suffice.model.suite import Outcome, SuiteRun

FAILING = ("failed", "error")
Outcomes = Mapping[str, Outcome]
"""By node id. A collection error has the id of its file, class or folder."""


def parents_of(test: str) -> list[str]:
    """The function, classes, file and folders that hold a test, nearest first, then ''."""
    file, *names = function_of(test).split("::")
    folders = file.split("/")
    inside = ["::".join([file, *names[:n]]) for n in range(len(names), 0, -1)]
    return inside + ["/".join(folders[:n]) for n in range(len(folders), -1, -1)]


def files_of(plan: Plan, paths: Iterable[str]) -> set[str]:
    """Paths from the repository's top, as node ids spell them: from pytest's root."""
    known = {t.path: t.id.partition("::")[0] for t in plan.targets if t.runner == "pytest"}
    root = next((p.removesuffix(file) for p, file in known.items() if p.endswith(file)), "")
    return {known.get(path, path.removeprefix(root)) for path in paths}


def selector(plan: Plan, seen: Outcomes | None = None) -> Callable[[str], bool]:
    """Whether running the plan would run that test, or meet that collection error.

    A packet masks paths and secrets in ids. So where a left-out case is not among those `seen`
    in the full run, any unknown case of its function is taken for it.
    """
    lost = (t.id for t in plan.targets if seen and t.action != "run" and t.id not in seen)
    renamed = {function_of(test): "carry" for test in lost}
    actions = renamed | {target.id: target.action for target in plan.targets}
    opened = files_of(plan, {*plan.collect, *(t.path for t in plan.targets if t.action == "run")})
    reached = {parent for file in opened for parent in parents_of(file)}
    files = files_of(plan, {target.path for target in plan.targets})
    ignored = {parent for file in files for parent in parents_of(file)} - reached

    def runs(test: str) -> bool:
        if plan.everything:
            return True
        action = actions.get(test) or actions.get(function_of(test))
        if action:
            return action == "run"
        # Once it starts, pytest runs any new test in the files that it is not told to ignore.
        return bool(opened) and test.partition("::")[0] not in ignored

    return runs


def selector_of_run(ran: Outcomes) -> Callable[[str], bool]:
    """The same for a selective run that has taken place, whichever tool made it."""
    return {*ran, *(parent for test in ran for parent in parents_of(test)[1:])}.__contains__


def outcomes_of(run: SuiteRun) -> dict[str, Outcome]:
    cases = (*run.results, *run.collection_errors)
    return {case.id: case.outcome for case in cases if case.outcome != "unknown"}


def absent(plan: Plan, after: Outcomes) -> list[str]:
    """The planned tests of which a supposedly full run says nothing.

    A selected test may be gone because the change removed it or its parameters. Any case may be
    there under another id, such as one that holds the time of day.
    """
    functions = Counter(map(function_of, after))
    planned = Counter(function_of(target.id) for target in plan.targets)
    changed = set(plan.changed)
    return [
        target.id
        for target in plan.targets
        if target.runner == "pytest"
        and target.id not in after
        and functions[function_of(target.id)] < planned[function_of(target.id)]
        and not (target.action == "run" and target.path in changed)
        and not (target.action == "run" and function_of(target.id) in functions)
        and not any(parent in after for parent in parents_of(target.id))
    ]


def causes_of(plan: Plan) -> dict[str, int]:
    selected = (target for target in plan.targets if target.action == "run")
    rules = ("everything" if t.reason is None else plan.reasons[t.reason].rule for t in selected)
    return dict(Counter(rules).most_common())


def judge(
    runs: Callable[[str], bool],
    before: Outcomes,
    after: Outcomes,
    *,
    seconds: Mapping[str, float] | None = None,
    again: Outcomes | None = None,
    every_change: bool = False,
    problem: str = "",
) -> Audit:
    """The verdict on a selection, given the outcomes before and after a change.

    A new failure that `runs` leaves out is a miss; with `every_change`, so is any other changed
    outcome. One that a second full run, `again`, shows to be unsteady is flaky instead.
    `problem` says why `after` is not the whole suite.
    """

    def broke(test: str, now: Outcomes) -> bool:
        return now[test] in FAILING and before.get(test) not in FAILING

    def differs(test: str, now: Outcomes) -> bool:
        return broke(test, now) or (every_change and before.get(test, now[test]) != now[test])

    changed = [test for test in after if differs(test, after)]
    flaky = {test for test in changed if again and test in again and not differs(test, again)}
    steady = [test for test in changed if test not in flaky]
    misses = [
        Miss(test, f"{before[test]}, now {after[test]}" if test in before else after[test])
        for test in steady
        if not runs(test)
    ]
    problem = problem or ("" if after else "the full run has no tests")
    left_out = [test for test in after if not runs(test)]
    times = seconds or {}
    return Audit(
        verdict="miss" if misses else "failed" if problem else "no-miss",
        problem=problem,
        total=len(after),
        selected=len(after) - len(left_out),
        seconds=round(fsum(times.values()), 3),
        saved=round(fsum(times.get(test, 0.0) for test in left_out), 3),
        new_failures=tuple(test for test in steady if broke(test, after)),
        misses=tuple(misses),
        flaky=tuple(sorted(flaky)),
    )
