"""Carried coverage, held against coverage.py on a full run."""

import json
import sys

import pytest
from gating import PROJECT, gate, part

SOURCE = '''\
"""A docstring is no statement."""
import contextlib
import functools


@functools.wraps(
    len
)
def total(items):
    value = (
        sum(items)
        + 0
    )
    for item in items:
        if item < 0:
            break
        elif item > 100: continue
    else:
        value += 0
    return value


def parse(text):
    try:
        with contextlib.nullcontext():
            number = int(text)
    except TypeError:
        return None
    except ValueError:
        number = 0
    finally:
        text = None
    match number:
        case 0:
            return "none"
        case 1:
            return "one"
        case _:
            return "many"


def debug():  # pragma: no cover
    return 1


def mine():  # not measured
    return 1
'''
FILES = {
    "src/pkg/__init__.py": "",
    "src/pkg/core.py": SOURCE,
    "src/pkg/unused.py": "a = 1\nb = 2\n",
    "src/pkg/vendored.py": "a = 1\n",
    "tests/helper.py": "def never(): return 1\n",
    "tests/test_core.py": """\
        from pkg.core import parse, total
        def test_total(): assert total([1, 2]) == 3
        def test_negative(): assert total([-1]) == -1
        def test_parse(): assert (parse("1"), parse("x")) == ("one", "none")
        """,
    "pyproject.toml": """\
        [tool.pytest.ini_options]
        pythonpath = ["src"]
        [tool.coverage]
        run = {source = ["pkg"], omit = ["*/vendored.py"]}
        report.exclude_also = ["not measured"]
        """,
}


def report(repo, data_file):
    done = repo.run(sys.executable, "-m", "coverage", "json", "-qo-", f"--data-file={data_file}")
    files = json.loads(done.stdout)["files"].items()
    return {
        path.replace("\\", "/"): (file["missing_lines"], file.get("missing_branches", []))
        for path, file in files
    }


@pytest.mark.parametrize("branch", [False, True])
def test_carried_coverage_is_that_of_a_full_run(repo, tmp_path, branch):
    repo.commit({**FILES, "suffice.toml": f"checks.coverage.branch = {str(branch).lower()}"})
    gate(repo)
    repo.edit("src/pkg/core.py", "        + 0\n", "        + 0\n        - 0\n")
    assert gate(repo)["pytest"]["summary"] == "ran 2 of 3 tests, carried 1"
    flags = ["--branch"] * branch + [f"--data-file={tmp_path / 'full'}"]
    repo.run(sys.executable, "-m", "coverage", "run", *flags, "-m", "pytest")
    files = part(repo, "coverage")["files"]
    ours = {f["path"]: (f.get("missing", []), f.get("missing_branches", [])) for f in files}
    assert ours == report(repo, tmp_path / "full") == report(repo, ".suffice/coverage")
    assert ours["src/pkg/unused.py"][0] == [1, 2]


def test_changed_lines_are_named_and_nothing_is_rounded(repo):
    settings = "[checks.coverage]\nrequired = true\nthreshold = 83.33\nchanged_threshold = 50"
    repo.commit({**PROJECT, "suffice.toml": settings, "docs/conf.py": "a = 1"})
    repo.edit("lib.py", "return -1", "return (\n            -2\n        )")
    repo.edit("lib.py", "a + b", "b + a")
    evidence = gate(repo)
    assert evidence["decision"] == "PASS"
    assert evidence["coverage"]["summary"] == "83.3% of lines; 1 of 2 changed lines"
    assert [(f["path"], f["line"]) for f in evidence["coverage"]["findings"]] == [("lib.py", 7)]
    assert part(repo, "coverage")["changed_lines"][0]["tests"] == ["test_lib.py::test_add"]
    repo.edit("suffice.toml", "83.33", "83.34")
    assert gate(repo)["decision"] == "FAIL"
