"""The gate from end to end, and each way in which it must not pass."""

import json
import os
import signal
import subprocess
import sys
import venv

import pytest
from gating import PROJECT, gate, part

import suffice

SHORT = "INSUFFICIENT_EVIDENCE"
QUICK = "checks.coverage.enabled = false\n"


def test_a_second_run_carries_and_an_edit_runs_what_it_reaches(repo):
    project = {f"app é/{name}": text for name, text in PROJECT.items()}
    commit = repo.commit({**project, "app é/pyproject.toml": "[tool.ruff.lint]\nselect = ['F']"})
    first = gate(repo, cwd="app é")
    assert (first["decision"], first["head_revision"]) == ("PASS", commit)
    assert first["ruff"]["summary"] == "no violations"
    second = gate(repo, cwd="app é")
    assert second["pytest"]["summary"] == "ran 0 of 2 tests, carried 2"
    assert not second["suite"]["started"]
    assert second["coverage"]["summary"] == first["coverage"]["summary"] == "83.3% of lines"

    repo.edit("app é/lib.py", "a + b", "a - b")
    plan = json.loads(repo.suffice("plan", "--json", cwd="app é").stdout)
    assert (plan["schema_version"], plan["counts"]["selected"]) == (1, 1)
    assert "check --no-fix" in plan["checks"][1]["command"]
    assert suffice.plan(repo.path / "app é").head == plan["head"]
    third = gate(repo, cwd="app é")
    assert (third["decision"], third["change_summary"]["uncommitted"]) == ("FAIL", ["app é/lib.py"])
    assert third["pytest"]["findings"][0]["path"] == "app é/test_lib.py"
    assert repo.suffice("replay", "app é/.suffice/evidence").returncode == 1
    assert repo.git("status", "--porcelain").count("\n") == 0


@pytest.mark.parametrize(
    ("source", "decision", "reason"),
    [
        ("import pytest\ndef test_a(): pytest.skip()", SHORT, "every test was skipped"),
        ("helper = 1", SHORT, "no test was found"),
        ("import os\ndef test_a(): pass\ndef test_b(): os._exit(0)", SHORT, "pytest is ERROR"),
        ("import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('', 0)", SHORT, "is ERROR"),
        ("def test_a():\n with open(__file__, 'a') as f: f.write('\\nx = 1')", SHORT, "edited"),
        ("def test_a():\n t = open(__file__).read(); open(__file__, 'w').write(t)", SHORT, "edit"),
        ("import no_such_module", "FAIL", "1 collection error"),
    ],
    ids=["all skipped", "none", "os._exit", "pytest.exit", "edited", "put back", "collection"],
)
def test_a_suite_that_proves_nothing_does_not_pass(repo, source, decision, reason):
    repo.commit({"test_a.py": source, "suffice.toml": QUICK})
    evidence = gate(repo)
    assert evidence["decision"] == decision
    assert reason in " ".join(evidence["decision_reasons"])


@pytest.mark.parametrize(
    ("settings", "decision", "reason"),
    [
        ("", SHORT, "no required check is enabled"),
        ("checks.x.command = 'no-such-tool'", SHORT, "x is ERROR"),
        ("checks.x.command = 'git no-such-command'", "FAIL", "x is FAIL"),
        (
            "checks.ok.command = 'git --version'\nevaluation.review_on = ['x']\n"
            "checks.x = {command = 'no-such-tool', required = false}",
            "REVIEW_REQUIRED",
            "x is ERROR",
        ),
    ],
)
def test_other_checks_decide_too(repo, settings, decision, reason):
    repo.commit({"suffice.toml": f"checks.pytest.enabled = false\n{QUICK}{settings}"})
    result = suffice.run(repo.path)
    assert result.evidence.decision == decision
    assert reason in result.evidence.decision_reasons[0]


def test_a_run_that_a_plugin_fails_is_not_carried_as_a_pass(repo):
    hook = "def pytest_sessionfinish(session): session.exitstatus = 1"
    repo.commit({**PROJECT, "conftest.py": hook, "suffice.toml": QUICK})
    assert [gate(repo)["decision"] for _ in range(2)] == ["FAIL", "FAIL"]


def test_a_change_cannot_weaken_its_own_gate_unseen(repo):
    strict = f"{QUICK}checks.pytest.enabled = false\nchecks.ok.command = 'git --version'\n"
    repo.commit({"suffice.toml": strict + "checks.x.command = 'git no-such-command'"})
    repo.git("checkout", "-qb", "feature")
    for dodge in ("", "repository.base_revision = 'HEAD'"):
        repo.commit({"suffice.toml": strict + dodge})
        evidence = suffice.run(repo.path).evidence
        assert evidence.decision == "REVIEW_REQUIRED"
        assert "the check x is no longer enabled" in evidence.change_summary.weakened


@pytest.mark.parametrize(
    ("files", "how"),
    [
        ({".coveragerc": "[report]\nfail_under = 95"}, "threshold went from 95.0 to 90.0"),
        ({"suffice.toml": "[checks"}, "cannot be read"),
        ({"suffice.toml": None, "real.toml": "checks.x.command = 'a'"}, "x is no longer enabled"),
    ][: 2 if os.name == "nt" else 3],
)
def test_a_weakening_is_seen_however_the_base_is_configured(repo, files, how):
    settings = "checks.pytest.enabled = false\nchecks.ok.command = 'git --version'\n"
    repo.write({"suffice.toml": settings})
    repo.write(files)
    if "real.toml" in files:
        (repo.path / "suffice.toml").symlink_to("real.toml")
    repo.commit()
    repo.write({"suffice.toml": f"{settings}checks.coverage.threshold = 90"})
    evidence = suffice.run(repo.path).evidence
    assert evidence.decision == "REVIEW_REQUIRED"
    assert how in " ".join(evidence.decision_reasons)


def test_a_condition_that_needs_a_base_does_not_pass_without_one(repo, tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_BASE_REF", raising=False)
    settings = "checks.ok.command = 'git --version'\nevaluation.review_on = ['removed-tests']"
    repo.commit()
    repo.git("checkout", "-qb", "feature")
    repo.commit({"suffice.toml": f"{QUICK}checks.pytest.enabled = false\n{settings}"})
    repo.git("clone", "-q", "--depth=1", repo.path.as_uri(), tmp_path / "shallow")
    repo.git("-C", tmp_path / "shallow", "remote", "remove", "origin")
    assert suffice.run(tmp_path / "shallow").evidence.decision == SHORT


@pytest.mark.parametrize("recorded", [True, False])
def test_lost_tests_stay_listed_on_a_second_run(repo, recorded):
    review = "evaluation.review_on = ['removed-tests', 'skipped-tests']"
    repo.commit({**PROJECT, "test_b.py": "def test_b(): pass", "suffice.toml": QUICK + review})
    if recorded:
        assert gate(repo)["decision"] == "PASS"
    repo.write({"test_b.py": None})
    repo.edit("test_lib.py", "def test_add", "import pytest\n@pytest.mark.skip\ndef test_add")
    for _ in range(2):
        evidence = gate(repo)
        assert evidence["decision"] == "REVIEW_REQUIRED"
        assert evidence["suite"]["removed"] == ["test_b.py::test_b"]
        assert evidence["suite"]["newly_skipped"] == ["test_lib.py::test_add"]


def test_a_pass_on_a_retry_is_listed(repo):
    settings = f"{QUICK}checks.pytest.retries = 1\nevaluation.review_on = ['retried-tests']"
    flaky = "import os\ndef test_a():\n if not os.path.exists('../n'): os.mkdir('../n'); 1 / 0"
    repo.commit({"test_a.py": flaky, "suffice.toml": settings})
    evidence = gate(repo)
    assert (evidence["decision"], evidence["pytest"]["outcome"]) == ("REVIEW_REQUIRED", "PASS")
    assert evidence["suite"]["retried"] == ["test_a.py::test_a"]


def test_a_narrowed_run_says_so(repo):
    repo.write(PROJECT)  # and there is no commit yet
    evidence = gate(repo, "--", "-k", "add")
    assert any("narrowed" in warning for warning in evidence["warnings"])
    assert [r["outcome"] for r in part(repo, "tests")["results"]] == ["passed", "unknown"]
    assert evidence["coverage"]["outcome"] == "SKIPPED"


@pytest.mark.parametrize(
    ("settings", "args", "cause"),
    [
        ("", ["--base", "nowhere"], "'nowhere' does not resolve"),
        ("repository.base_revision = 'nowhere'", [], "'nowhere' does not resolve"),
        ("[checks", [], "suffice.toml is not valid TOML"),
        ("", [], "pytest is not installed for .venv"),
        ("", [], "git is not installed"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_leaves_no_old_packet(repo, settings, args, cause):
    repo.commit({**PROJECT, "suffice.toml": settings})
    repo.write({".suffice/.gitignore": "*", ".suffice/evidence/evidence.json": "PASS"})
    if cause.startswith("pytest"):
        venv.create(repo.path / ".venv", symlinks=os.name != "nt")
    elif cause.startswith("git"):
        repo.env["PATH"] = os.path.dirname(sys.executable)
    done = repo.suffice("run", *args)
    problem, next_step = done.stderr.splitlines()
    assert done.returncode == 4
    assert cause in problem
    assert next_step.endswith(".")
    assert not (repo.path / ".suffice/evidence").exists()


@pytest.mark.skipif(os.name == "nt", reason="it sends a POSIX signal")
def test_a_cancelled_run_ends_its_tests_and_leaves_no_old_packet(repo):
    waiting = "import os, time\ndef test_a(): print('\\npid', os.getpid(), flush=1); time.sleep(99)"
    repo.commit({"test_a.py": waiting})
    repo.write({".suffice/.gitignore": "*", ".suffice/evidence/evidence.json": "PASS"})
    argv = [sys.executable, "-m", "suffice", "run", "--", "-s"]
    with subprocess.Popen(argv, cwd=repo.path, env=repo.env, stdout=subprocess.PIPE) as run:
        pid = next(int(line.split()[1]) for line in run.stdout if line.startswith(b"pid"))
        run.send_signal(signal.SIGTERM)
        assert run.wait(30) == 130
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert not (repo.path / ".suffice/evidence").exists()


def test_shards_merge_into_one_decision(repo, tmp_path):
    files = {**PROJECT, "test_more.py": "import lib\ndef test_low(): assert lib.sign(-1) < 0"}
    repo.commit({**files, "suffice.toml": "checks.coverage = {required = true, threshold = 100}"})
    for n in (1, 2):
        repo.git("clone", "-q", ".", tmp_path / f"clone{n}")
        args = ("--shard", f"{n}/2", "--output-dir", tmp_path / "shards" / str(n))
        assert gate(repo, *args, cwd=f"../clone{n}")["decision"] == "PASS"
    merged = gate(repo, tmp_path / "shards", command="merge")
    assert merged["decision"] == "PASS"
    assert merged["pytest"]["summary"] == "ran 3 of 3 tests"
    assert merged["coverage"]["summary"] == "100.0% of lines"
    assert repo.suffice("replay", ".suffice/evidence").returncode == 0
    assert gate(repo)["pytest"]["summary"] == "ran 0 of 3 tests, carried 3"

    alone = gate(repo, tmp_path / "shards" / "1", command="merge")
    assert (alone["decision"], alone["problems"][0]) == (SHORT, "of 2 shards, missing: 2")
    repo.write({"../clone2/new.py": ""})
    gate(repo, *args, cwd="../clone2")
    mixed = gate(repo, tmp_path / "shards", command="merge")
    assert (mixed["decision"], mixed["problems"][0]) == (SHORT, "shard 2 is from another snapshot")
