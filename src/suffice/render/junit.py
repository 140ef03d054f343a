"""JUnit XML for every known test, named as pytest names them, each with its basis.

It is written as text: a tree of objects for 100,000 tests would cost more than the rest of a run.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from html import escape

from suffice.model.evidence import Tests
from suffice.model.suite import CaseResult
from suffice.render.escape import visible
from suffice.render.gate import cause

_ELEMENTS = {"failed": "failure", "error": "error", "passed": "", "xpassed": ""}
_needs_escape = re.compile(r"[^ !#-%(-;=?-~]").search


def junit_xml(tests: Tests) -> Iterator[bytes]:
    cases = (*tests.collection_errors, *tests.results)
    kinds = [_ELEMENTS.get(case.outcome, "skipped") for case in cases]
    yield (
        '<?xml version="1.0" encoding="utf-8"?>\n<testsuites><testsuite name="pytest" '
        f'tests="{len(cases)}" failures="{kinds.count("failure")}" errors="{kinds.count("error")}" '
        f'skipped="{kinds.count("skipped")}" time="{sum(case.seconds for case in cases):.3f}">\n'
    ).encode()
    for at in range(0, len(cases), 1000):
        yield "".join(map(_case, cases[at : at + 1000], kinds[at : at + 1000])).encode()
    yield b"</testsuite></testsuites>\n"


def _case(case: CaseResult, kind: str) -> str:
    path, bracket, parameters = case.id.partition("[")
    scope, _, name = path.rpartition("::")
    body = ""
    if kind:
        why = f"not run: {case.basis}" if case.outcome == "unknown" else cause(case)
        body = f'<{kind} message="{_text(why)}">{escape(visible(case.message))}</{kind}>'
    return (
        f'<testcase classname="{_classname(scope)}" name="{_text(name + bracket + parameters)}" '
        f'time="{case.seconds:.3f}"><properties><property name="basis" value="{case.basis}"/>'
        f"</properties>{body}</testcase>\n"
    )


@lru_cache(maxsize=16)
def _classname(scope: str) -> str:
    file, *classes = scope.split("::")
    return _text(".".join([file.removesuffix(".py").replace("/", "."), *classes]))


def _text(text: str) -> str:
    return escape(visible(text)).replace("\n", "&#10;") if _needs_escape(text) else text
