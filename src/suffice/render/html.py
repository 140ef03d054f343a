"""A gate's evidence as one page that needs no other file.

Jinja writes all that a reviewer must see. The list of every test is data that a short script
filters and shows a page at a time, so that 50,000 tests open as fast as ten.
"""

from collections import Counter
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from suffice import __version__
from suffice.checks.decision import listed_tests
from suffice.model.evidence import Dossier
from suffice.render import gate
from suffice.render.escape import tail, visible
from suffice.render.plan import groups
from suffice.system import words

if TYPE_CHECKING:
    from jinja2 import Template


@cache
def load_template(name: str = "report.html") -> "Template":
    from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        optimized=False,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    try:  # compiling takes as long as importing Jinja, so it keeps the result in a private folder
        kept = FileSystemBytecodeCache(pattern=f"suffice-{__version__}-%s")
        cached = environment.overlay(bytecode_cache=kept)
        cached.get_template("head.html")
        return cached.get_template(name)
    except Exception:  # a cache that cannot be used only costs time
        return environment.get_template(name)


def gate_html(dossier: Dossier) -> list[bytes]:
    evidence, coverage = dossier.evidence, dossier.coverage
    changed = coverage.changed_lines if coverage else ()
    files = [file for file in coverage.files if file.missing] if coverage else []
    page = load_template().render(
        evidence=evidence,
        plan=dossier.plan,
        coverage=coverage,
        subject=gate.subject(evidence),
        bases=Counter(result.basis for result in dossier.tests.results),
        failures=gate.failures(dossier.tests),
        lists=listed_tests(evidence.suite).values(),
        groups=groups(dossier.plan),
        changed=[(path, list(lines)) for path, lines in groupby(changed, lambda line: line.path)],
        files=sorted(files, key=lambda file: -len(file.missing)),
        place=gate.place,
        tail=tail,
        words=words,
    )
    before, _, after = page.partition("<!--tests-->")
    return [before.encode(), _tests(dossier), after.encode()]


def _tests(dossier: Dossier) -> bytes:
    plan = dossier.plan
    why = {target.id: target.reason for target in plan.targets if target.reason is not None}
    rows = [(r.id, r.outcome, r.basis, r.seconds, why.get(r.id)) for r in dossier.tests.results]
    data = {"reasons": [reason.steps for reason in plan.reasons], "tests": rows}
    return msgspec.json.encode(data).replace(b"<", b"\\u003c")
