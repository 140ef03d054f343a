"""The outcomes of one run over all its waves, and where each comes from."""

from msgspec.structs import replace

from suffice.model.plan import Plan, Reason, Target, count, function_of
from suffice.model.suite import Basis, CaseResult
from suffice.recording.model import Recording
from suffice.recording.parts import Session
from suffice.selection.recorded.choice import FAILED
from suffice.workflows.prepare import Setting

_NEW = Reason("no-record", ("it has no record, or its fixtures or marks are others",))


class Ledger:
    def __init__(self, setting: Setting, plan: Plan) -> None:
        self._setting, self._plan = setting, plan
        self.reasons = {t.id: plan.reasons[t.reason] for t in plan.targets if t.reason is not None}
        self.results: dict[str, CaseResult] = {}
        self.errors: dict[str, CaseResult] = {}
        self.everything = Reason("everything", (plan.everything,)) if plan.everything else None
        self._paths: dict[str, str] = {}  # of every test that pytest has collected

    def with_basis(self, *bases: Basis) -> list[str]:
        return [id for id, result in self.results.items() if result.basis in bases]

    def failures(self) -> list[str]:
        return [id for id, result in self.results.items() if result.outcome in FAILED]

    def reason(self, id: str) -> Reason:
        function = function_of(id)  # a target from the source stands for all its cases
        return self.reasons.get(id) or self.reasons.get(function) or self.everything or _NEW

    def why_more(self, reasons: dict[str, Reason]) -> str:
        """Why another wave is needed, told of a test that it adds."""
        ran = set(self.with_basis("ran"))
        if test := min(reasons, key=lambda id: id in ran or id in self.reasons, default=None):
            return f"to run {test}, since {'; '.join(reasons[test].steps)}"
        return "; ".join(self.everything.steps) if self.everything else "more files are imported"

    def enter(self, session: Session) -> None:
        """A test that runs in several waves has the outcome of the last."""
        arguments = self._setting.arguments
        again = {f"{path}:1" for path in session.files}
        self.errors = {
            id: error for id, error in self.errors.items() if error.location not in again
        }
        for id, text, path in session.errors:
            self.errors[id] = CaseResult(id, "error", "ran", 0.0, text, f"{path}:1")
        failed = any(result.outcome in FAILED for result in session.results.values())
        bases: dict[str, Basis] = {"static": "static", "shard": "shard"}
        bases["run"] = "narrowed" if failed and arguments.stopping else "unfinished"
        if arguments.narrowing:
            bases["deselected"] = "narrowed"
        for id, item in session.items.items():
            self._paths[id], result = item.path, session.results.get(id)
            if result and (result.done or result.outcome in FAILED):
                seconds, retried = (
                    round(result.seconds, 4),
                    result.retried and result.outcome == "passed",
                )
                self.results[id] = CaseResult(
                    id, result.outcome, "ran", seconds, result.message, result.location, retried
                )
            elif item.fate in bases and (
                id not in self.results
                or (item.fate == "run" and self.results[id].outcome not in FAILED)
            ):
                self.results[id] = CaseResult(id, "unknown", bases[item.fate])

    def close(
        self, recording: Recording | None, finished: bool
    ) -> tuple[Plan, tuple[CaseResult, ...]]:
        """The plan as it ran, and a result for every known test."""
        results, paths = dict[str, CaseResult](), dict(self._paths)
        waiting: Basis = "shard" if self._setting.request.shard and finished else "unfinished"
        for unit in recording.units if recording and self._plan.mode != "static" else ():
            if unit.kind != "test" or unit.id in self.results:
                continue
            if self._setting.arguments.narrowing and (unit.stale or unit.id not in self._paths):
                results[unit.id] = CaseResult(unit.id, "unknown", "narrowed")
            elif unit.stale or unit.id in self.reasons:
                results[unit.id] = CaseResult(unit.id, "unknown", waiting)
            else:
                results[unit.id] = CaseResult(unit.id, unit.outcome, "carried", unit.seconds)
            paths[unit.id] = unit.path
        left = [target for target in self._plan.targets if target.action == "leave"]
        functions = {function_of(id) for id in self.results} if left else set()
        for target in left:
            if target.id not in functions:
                results[target.id], paths[target.id] = (
                    CaseResult(target.id, "unknown", "static"),
                    target.path,
                )
        results |= self.results
        return self._as_it_ran(results, paths), tuple(results.values())

    def _as_it_ran(self, results: dict[str, CaseResult], paths: dict[str, str]) -> Plan:
        numbers, targets = dict[Reason, int](), list[Target]()
        for id, result in results.items():
            if result.basis == "carried":
                targets.append(Target(id, paths[id], "carry", None, result.seconds))
            elif result.basis in ("static", "narrowed"):
                targets.append(Target(id, paths[id], "leave"))
            else:
                number = numbers.setdefault(self.reason(id), len(numbers))
                targets.append(Target(id, paths[id], "run", number, result.seconds))
        ran = tuple(targets)
        return replace(self._plan, targets=ran, reasons=tuple(numbers), counts=count(ran))
