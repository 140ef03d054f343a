"""Read pytest's JUnit XML, and give its cases their node ids back.

JUnit spells `tests/test_a.py::TestB::test_c[1]` as the class `tests.test_a.TestB` and the name
`test_c[1]`. `--junit-prefix` adds to the front and another root directory adds or takes away, so
each file is aligned with the plan by the one shift that most of its cases agree on.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import get_args
from xml.parsers import expat

from msgspec import Struct

from suffice.audit.judge import files_of
from suffice.model.plan import Plan, function_of
from suffice.model.suite import Basis, Outcome
from suffice.system.errors import UsageError
from suffice.system.inputs import read_limited

MAX_BYTES, MAX_DEPTH = 256 * 2**20, 50
_NEXT = "Write it with `pytest --junitxml FILE`."
_RANKED: tuple[Outcome, ...] = ("passed", "skipped", "xfailed", "error", "failed")
_RESULTS: dict[str, Outcome] = {"failure": "failed", "error": "error", "skipped": "skipped"}
_NOT_RUN = set(get_args(Basis)) - {"ran"}
# What one version of pytest or another writes as `#xNN`.
_ESCAPED = re.compile("[^\t\n\r -~\x80-\ud7ff\ue000-\ufffd]")
Dotted = tuple[str, ...]


class Case(Struct):
    dotted: Dotted  # folders, module, classes and function
    parameters: str
    seconds: float
    outcome: Outcome = "passed"
    ran: bool = True  # False for the carried tests in a packet's JUnit


class Run(Struct):
    outcomes: dict[str, Outcome] = {}
    seconds: dict[str, float] = {}
    problem: str = ""  # a sign, in the files themselves, that pytest did not finish


class _Reader:
    """Streams one file, and keeps neither a tree nor the captured output."""

    def __init__(self, path: Path) -> None:
        self.path, self.problem = path, ""
        self.cases: list[Case] = []
        self.open: list[str] = []
        self.claims_failures = False
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self.start
        self.parser.EndElementHandler = lambda tag: self.open.pop()
        self.parser.StartDoctypeDeclHandler = lambda *_: self.refuse("it has a DOCTYPE")

    def refuse(self, cause: str) -> None:
        place = f"{self.path}, line {self.parser.CurrentLineNumber}"
        raise UsageError(f"{place}: cannot be read as JUnit XML: {cause}", _NEXT)

    def read(self) -> list[Case]:
        try:
            self.parser.Parse(read_limited(self.path, MAX_BYTES), True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            self.refuse(str(error))
        if self.claims_failures and not any(c.outcome in ("failed", "error") for c in self.cases):
            self.problem = f"{self.path.name} counts failures but lists none"
        return self.cases

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self.open and tag not in ("testsuites", "testsuite"):
            self.refuse(f"it starts with <{tag}>, not <testsuites>")
        if len(self.open) == MAX_DEPTH:
            self.refuse(f"it nests deeper than {MAX_DEPTH} elements")
        if tag == "testcase":
            self.cases.append(self.case(attributes))
        elif tag == "testsuite":
            self.claims_failures |= any(int(attributes.get(n) or 0) for n in ("failures", "errors"))
        elif "testcase" in self.open:
            self.detail(self.cases[-1], tag, attributes)
        self.open.append(tag)

    def case(self, attributes: dict[str, str]) -> Case:
        owner, name = attributes.get("classname", ""), attributes.get("name", "")
        if not name or (owner, name) == ("pytest", "internal"):
            self.problem = f"pytest was interrupted or crashed while it wrote {self.path.name}"
        function, bracket, parameters = _escape(name).partition("[")
        seconds = float(attributes.get("time") or 0)
        if not math.isfinite(seconds):
            self.refuse(f"the time {seconds} is not a duration")
        dotted = f"{_escape(owner)}.{function}".removeprefix(".").split(".")
        return Case(tuple(dotted), bracket + parameters, seconds, ran=bool(name))

    def detail(self, case: Case, tag: str, attributes: dict[str, str]) -> None:
        if tag in _RESULTS:
            expected = tag == "skipped" and attributes.get("type") == "pytest.xfail"
            case.outcome = _worse(case.outcome, "xfailed" if expected else _RESULTS[tag])
        elif tag == "property" and attributes.get("name") == "basis":
            case.ran &= attributes.get("value") not in _NOT_RUN


def _escape(text: str) -> str:
    def spell(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"#x{code:02X}" if code <= 0xFF else f"#x{code:04X}"

    return _ESCAPED.sub(spell, text)


def _worse(one: Outcome, other: Outcome) -> Outcome:
    return max(one, other, key=_RANKED.index)


def _dotted(node: str) -> Dotted:
    file, *names = _escape(node).split("::")
    return tuple(".".join([file.removesuffix(".py").replace("/", "."), *names]).split("."))


class _Names:
    """The plan's tests and files, by their JUnit spelling."""

    def __init__(self, plan: Plan) -> None:
        self.tests: dict[tuple[Dotted, str], list[str]] = defaultdict(list)
        files = files_of(plan, {*plan.collect, *(target.path for target in plan.targets)})
        self.files = {_dotted(file): file for file in files}
        for target in plan.targets:
            function = function_of(target.id)
            self.tests[_dotted(function), _escape(target.id[len(function) :])].append(target.id)
        self.fronts: dict[Dotted, list[Dotted]] = defaultdict(list)
        for dotted in {*self.files, *(dotted for dotted, _ in self.tests)}:
            for cut in range(len(dotted) - (dotted not in self.files)):
                self.fronts[dotted[cut:]].append(dotted[:cut])

    def shift(self, path: Path, cases: list[Case]) -> tuple[Dotted, Dotted]:
        """What to take from the front of the file's names, and what to put there."""
        votes: Counter[tuple[Dotted, Dotted]] = Counter()
        for dotted in {case.dotted for case in cases}:
            cut = next((n for n in range(len(dotted)) if dotted[n:] in self.fronts), None)
            if cut is not None:
                votes.update((dotted[:cut], front) for front in self.fronts[dotted[cut:]])
        most = max(votes.values(), default=0)
        best = [shift for shift, count in votes.items() if count == most]
        if not best or ((), ()) in best:
            return (), ()
        if len(best) > 1:
            folders = " and ".join(sorted("/".join(front) or "." for _, front in best)[:2])
            raise UsageError(
                f"{path}: its tests fit both {folders}", "Run pytest from the project's root."
            )
        return best[0]

    def ids(self, dotted: Dotted, parameters: str) -> list[str]:
        """A case's node ids: several where JUnit spells them alike."""
        if known := self.tests.get((dotted, parameters)):
            return known
        # xdist's `loadgroup` appends `@group`.
        if "@" in parameters.rpartition("]")[2]:
            return self.ids(dotted, parameters.rpartition("]")[0] + "]")
        if "@" in dotted[-1]:
            return self.ids((*dotted[:-1], dotted[-1].partition("@")[0]), parameters)
        for cut in range(len(dotted), 0, -1):
            if file := self.files.get(dotted[:cut]):
                return ["::".join([file, *dotted[cut:]]) + parameters]
        return ["/".join(dotted) + parameters]


def read_junit(paths: Iterable[Path], plan: Plan) -> Run:
    """One run, from the files of its shards. Of a test's several entries, the worst counts."""
    names, run = _Names(plan), Run()
    for path in paths:
        reader = _Reader(path)
        cases = [case for case in reader.read() if case.ran]
        run.problem = run.problem or reader.problem
        extra, front = names.shift(path, cases)
        for case in cases:
            shifted = case.dotted[: len(extra)] == extra and len(case.dotted) > len(extra)
            dotted = front + case.dotted[len(extra) :] if shifted else case.dotted
            for test in names.ids(dotted, case.parameters):
                run.outcomes[test] = _worse(run.outcomes.get(test, "passed"), case.outcome)
                run.seconds[test] = run.seconds.get(test, 0.0) + case.seconds
    return run
