"""`audit check`, on JUnit files that pytest wrote."""

import json
import random
import sys

import msgspec
import pytest
from repos import Repo

from suffice.cli import main
from suffice.model.plan import Plan, Target, count

SUITE = {
    "tests/a/test_same.py": "def test_one(): pass\ndef test_old(): assert 0\n",
    "tests/b/test_same.py": "import os\ndef test_one(): assert 'BROKEN' not in os.environ\n",
    "tests/v1.2/test_odd.py": r"""
        import os, pytest

        class TestOuter:
            class TestInner:
                @pytest.mark.parametrize("x", ["a::b", "c.d[e]", "<&\"'>", "é😀", "\x07", "u@v"])
                def test_id(self, x):
                    assert x != "\x07" or "BROKEN" not in os.environ

        @pytest.mark.skip
        def test_skipped(): pass
    """,
    "pytest.ini": """
        [pytest]
        addopts = --import-mode=importlib
        disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true
    """,
}
ODD = "tests/v1.2/test_odd.py::TestOuter::TestInner::test_id"
BROKEN = ["tests/b/test_same.py::test_one", f"{ODD}[\x07]"]
OLD = "tests/a/test_same.py::test_old"
TESTS = [
    "tests/a/test_same.py::test_one",
    OLD,
    *BROKEN,
    *(f"{ODD}[{x}]" for x in ["a::b", "c.d[e]", "<&\"'>", "é😀", "u@v"]),
    "tests/v1.2/test_odd.py::test_skipped",
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("junit"))
    repo.write(SUITE)

    def run(name, *args):
        repo.run(sys.executable, "-m", "pytest", f"--junitxml={name}.xml", *args)

    run("before")
    repo.env["BROKEN"] = "1"
    run("after")
    run("prefixed", "--junit-prefix=py3.13", "-o", "junit_family=xunit1")
    run("inner", "--rootdir=tests")
    run("outer", "--rootdir=..")
    run("stopped", "-x")
    run("other", "tests/b")
    repo.write({"tests/b/test_same.py": "import nothing_here"})
    run("uncollected")
    return repo.path


@pytest.fixture
def check(runs, tmp_path, capsys):
    def check(junit, selected=(), *flags, tests=TESTS, baseline="before", **fields):
        targets = tuple(
            Target(test, "sub/" + test.partition("::")[0], "run" if test in selected else "carry")
            for test in tests
        )
        plan = Plan(mode="recorded", base="", head="", counts=count(targets), targets=targets)
        plan = msgspec.structs.replace(plan, **fields)
        (tmp_path / "plan.json").write_bytes(b"\xef\xbb\xbf" + msgspec.json.encode(plan))
        if isinstance(junit, bytes):
            (tmp_path / "given.xml").write_bytes(junit)
        file = tmp_path / "given.xml" if isinstance(junit, bytes) else runs / f"{junit}.xml"
        files = ["--plan", tmp_path / "plan.json", "--junit", file]
        files += ["--baseline", runs / f"{baseline}.xml"] if baseline else []
        code = main(["audit", "check", "--json", *map(str, [*files, *flags])])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out.startswith("{") else out + err

    return check


def missed(result):
    return sorted(miss["test"] for miss in result["plan"]["misses"])


@pytest.mark.parametrize("junit", ["after", "prefixed", "inner", "outer"])
def test_every_left_out_failure_is_named_whatever_the_root_or_prefix(check, junit):
    code, result = check(junit, ["tests/a/test_same.py::test_one"])
    assert (code, missed(result), result["plan"]["problem"]) == (1, BROKEN, "")
    code, result = check(junit, BROKEN)
    assert (code, result["plan"]["verdict"]) == (0, "no-miss")
    assert (result["plan"]["selected"], result["plan"]["total"]) == (2, len(TESTS))


def test_without_a_baseline_an_old_failure_counts(check):
    assert missed(check("after", BROKEN, baseline=None)[1]) == [OLD]


def test_a_target_from_source_stands_for_its_parameters(check):
    tests = [test for test in TESTS if "[" not in test] + [ODD]
    assert missed(check("after", [ODD], tests=tests)[1]) == BROKEN[:1]


def test_a_test_that_the_plan_does_not_know_runs_only_if_its_file_is_collected(check):
    tests = [test for test in TESTS if test != BROKEN[1]]
    assert missed(check("after", BROKEN, tests=tests)[1]) == [f"{ODD}[#x07]"]
    assert check("after", BROKEN, tests=tests, collect=("sub/tests/v1.2/test_odd.py",))[0] == 0


def test_a_collection_error_is_a_miss_or_else_a_partial_run(check):
    code, result = check("uncollected")
    assert (code, missed(result)) == (1, ["tests/b/test_same.py"])
    code, result = check("uncollected", BROKEN)
    assert (code, result["plan"]["verdict"]) == (2, "failed")


@pytest.mark.parametrize(
    "junit",
    [
        "stopped",
        "other",
        b"<testsuites/>",
        b'<testsuite><testcase classname="x.y" name="test_z"/></testsuite>',
    ],
)
@pytest.mark.parametrize("selected", [BROKEN, TESTS])
def test_a_partial_or_empty_run_is_never_no_miss(check, junit, selected):
    code, result = check(junit, selected)
    assert (code, result["plan"]["verdict"]) == (2, "failed")


def test_a_case_may_change_its_id_but_not_vanish(check):
    assert check("after", BROKEN, tests=[test.replace("u@v", "12:00") for test in TESTS])[0] == 0
    assert check("after", BROKEN, tests=[*TESTS, f"{ODD}[more]"])[0] == 2


def test_a_carried_case_whose_id_was_masked_is_still_left_out(check):
    tests = [test.replace("\x07", "***") for test in TESTS]
    assert missed(check("after", [BROKEN[0], f"{ODD}[u@v]"], tests=tests)[1]) == [f"{ODD}[#x07]"]
    assert check("after", [BROKEN[0], f"{ODD}[***]"], tests=tests)[0] == 0


def test_tests_may_be_absent_on_request(check):
    assert check("other", BROKEN, "--may-be-absent", "tests/a", "*test_odd.py*")[0] == 0


@pytest.mark.parametrize(
    "old, new",
    [
        (b"</testsuite>", b'<testcase time="0.000"/></testsuite>'),
        (b"</testsuite>", b'<testcase classname="pytest" name="internal"/></testsuite>'),
        (b"failure ", b"system-out "),
        (b"<skipped", b'<properties><property name="basis" value="carried"/></properties><skipped'),
    ],
)
def test_signs_that_the_run_was_not_whole(check, runs, old, new):
    data = (runs / "before.xml").read_bytes().replace(old, new)
    data = data.replace(b"</failure", b"</system-out") if b"system-out" in new else data
    assert check(data, TESTS)[0] == 2


def test_another_selective_run_is_compared_but_does_not_decide(check, runs):
    code, result = check("after", BROKEN, "--compare", f"peer={runs / 'other.xml'}")
    peer = result["others"]["peer"]
    assert (code, peer["selected"], [m["test"] for m in peer["misses"]]) == (0, 1, BROKEN[1:])


def test_names_stay_text(check):
    test = "t.py::test[<b>|\x1b[0m]"
    junit = b'<testsuite><testcase classname="t" name="test[&lt;b>|#x1B[0m]"><error/></testcase>'
    for form, line in [
        ("markdown", r"- t.py::test\[\<b\>\|\\x1b\[0m\]: error"),
        ("text", r"  - t.py::test[<b>|\x1b[0m]: error"),
    ]:
        code, out = check(junit + b"</testsuite>", (), "--format", form, tests=[test])
        assert (code, out.splitlines()[-1]) == (1, line)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("><", ">\r\n<").encode(),
        lambda text: text.replace("utf-8", "utf-16", 1).encode("utf-16"),
        lambda text: text.replace("<testsuites", '<testsuites xmlns="urn:x"').encode(),
        lambda text: text.replace('"test_one"', '"test_one@group"').encode(),
    ],
)
def test_files_as_tools_save_them(check, runs, save):
    code, result = check(save((runs / "after.xml").read_text(encoding="utf-8")))
    assert (code, missed(result), result["plan"]["problem"]) == (1, BROKEN, "")


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "no element found"),
        (b"<coverage/>", "<coverage>"),
        (b'<!DOCTYPE a [<!ENTITY a "b">]><testsuite/>', "DOCTYPE"),
        (b"<testsuite>" * 1000, "deeper than 50"),
        (b'<testsuite>\n<testcase name="a" time="1,5"/></testsuite>', "line 2"),
        (b'<?xml version="1.0" encoding="nope"?><testsuite/>', "encoding"),
    ],
)
def test_what_is_no_junit_is_refused_by_name(check, data, cause):
    code, message = check(data)
    assert code == 4 and "given.xml" in message and cause in message


def test_a_damaged_file_never_crashes_and_a_cut_one_never_passes(check, runs):
    data, chance = (runs / "after.xml").read_bytes(), random.Random(0)
    for _ in range(60):
        at = chance.randrange(len(data) - 1)
        assert check(data[:at], BROKEN)[0] == 4
        assert check(data[:at] + bytes([chance.randrange(128)]) + data[at + 1 :])[0] in (1, 4)
