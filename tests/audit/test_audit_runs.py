"""`run --audit`, `audit validate` and `audit corpus`, on real repositories."""

import json
import shutil
import sys

import pytest
from planted import FLAKY, MISSED, audit_of, plant_flake, plant_miss, start

PACKET = ".suffice/evidence"


@pytest.fixture
def shop(repo):
    start(repo)
    return repo


def audited(repo, *flags):
    done = repo.suffice("run", *(flags or ("--full", "--audit")))
    assert done.returncode < 4, done.stdout + done.stderr
    return done.returncode, audit_of(repo.path / PACKET)


def trials(repo, *args):
    done = repo.suffice("audit", *args, "--json")
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def missed(audit):
    return [miss["test"] for miss in audit["misses"]]


def test_a_planted_miss_is_caught_by_check_run_and_report_and_is_kept(shop, tmp_path):
    code, audit = audited(shop)
    assert (code, audit["verdict"]) == (0, "unaudited")
    plant_miss(shop)
    plan, junit = tmp_path / "plan.json", tmp_path / "full.xml"
    plan.write_text(shop.suffice("plan", "--json").stdout, encoding="utf-8")
    shop.run(sys.executable, "-m", "pytest", f"--junitxml={junit}")
    done = shop.suffice("audit", "check", "--plan", plan, "--junit", junit)
    assert done.returncode == 1 and MISSED in done.stdout
    for attempt in ("1", "2"):
        code, audit = audited(shop)
        assert (code, audit["verdict"], missed(audit)) == (1, "miss", [MISSED])
        shutil.copytree(shop.path / PACKET, tmp_path / "runs" / attempt)
    assert shop.suffice("replay", PACKET).returncode == 1
    code, report = trials(shop, "report", "--dir", tmp_path / "runs")
    assert (code, [missed(one) for one in report["incidents"]]) == (1, [[MISSED]])


def test_a_flake_is_reported_and_a_caught_failure_is_no_miss(shop):
    shop.suffice("record")
    plant_flake(shop)
    code, audit = audited(shop)
    assert (code, audit["verdict"], audit["flaky"]) == (0, "no-miss", [FLAKY])
    shop.edit("shop.py", "TAX = 2", "TAX = 3")
    code, audit = audited(shop, "--audit-share", "1")
    assert (code, audit["verdict"]) == (1, "no-miss")
    assert audit["new_failures"] == ["test_shop.py::test_total"]
    assert audit["selected"] < audit["total"] == 4


def test_an_audit_that_fails_is_no_miss_and_can_be_done_again(shop):
    shop.write({"test_z.py": "import os\ndef test_z():\n    if os.getenv('DIE'): os._exit(0)\n"})
    shop.suffice("record")
    shop.env["DIE"] = "1"
    code, audit = audited(shop)
    assert (code, audit["verdict"], audit["misses"]) == (3, "failed", [])
    del shop.env["DIE"]
    code, audit = audited(shop)
    assert (code, audit["verdict"]) == (0, "no-miss")


def test_shards_are_audited_and_their_merge_keeps_the_verdict(shop, tmp_path):
    shop.suffice("record")
    plant_miss(shop)
    for _ in ("first", "again"):
        for n in (1, 2):
            state = shutil.copytree(shop.path / ".suffice", tmp_path / "state")
            shop.suffice("run", "--audit", f"--shard={n}/2", f"--output-dir={tmp_path}/parts/{n}")
            shutil.rmtree(shop.path / ".suffice")  # a shard's machine keeps nothing
            shutil.move(state, shop.path / ".suffice")
        assert shop.suffice("merge", tmp_path / "parts").returncode == 1
        audit = audit_of(shop.path / PACKET)
        assert (audit["verdict"], missed(audit), audit["total"]) == ("miss", [MISSED], 4)


def test_validate_catches_a_planted_miss_and_leaves_the_checkout_alone(shop):
    plant_miss(shop)
    shop.write({"test_new.py": "def test_new(): open('litter', 'w').close()\n"})
    before = shop.git("status", "--porcelain", "--ignored"), shop.git("worktree", "list")
    code, summary = trials(shop, "validate")
    audit = summary["trials"][0]["audit"]
    assert (code, missed(audit), audit["total"]) == (1, [MISSED], 5)
    assert (shop.git("status", "--porcelain", "--ignored"), shop.git("worktree", "list")) == before


def test_coverage_finds_a_miss_that_changes_no_outcome(shop):
    shop.commit({"suffice.toml": '[selection]\nexclude = ["shop.py"]\n'})
    shop.edit("shop.py", "price == 0", "price <= 0")
    shop.git("add", "shop.py")
    shop.write({"shop.py": "not Python, and not staged"})
    code, summary = trials(shop, "validate", "--head", "INDEX", "--coverage")
    assert code == 1
    assert summary["trials"][0]["audit"]["misses"] == [
        {"test": "test_shop.py::test_free", "what": "executed the change at shop.py:8"}
    ]


def test_faults_are_seeded_in_the_copy_though_the_original_is_installed(shop, tmp_path):
    (shop.path / "src").mkdir()
    shop.git("mv", "shop.py", "src/shop.py")
    shop.commit()
    shop.env["PYTHONPATH"] = str(shop.path / "src")
    code, summary = trials(shop, "validate", "--mutants", "9", "--output-dir", tmp_path / "p/1")
    assert (code, summary["faults"]["breaking"], summary["faults"]["let_through"]) == (0, 3, 0)
    assert sum(trial["audit"]["selected"] for trial in summary["trials"]) < 12
    shutil.copytree(tmp_path / "p/1", tmp_path / "p/2")
    code, report = trials(shop, "report", "--dir", tmp_path / "p")
    assert (code, report["faults"]["breaking"], report["pull_requests"]["audited"]) == (0, 3, 0)


def test_tests_that_import_an_installed_copy_prove_nothing(shop, tmp_path):
    (shop.path / "src").mkdir()
    shop.git("mv", "shop.py", "src/shop.py")
    shop.commit()
    shop.env["PYTHONPATH"] = str(shutil.copytree(shop.path / "src", tmp_path / "installed"))
    shop.edit("src/shop.py", "TAX = 2", "TAX = 3")
    code, summary = trials(shop, "validate")
    assert code == 2 and "--setup" in summary["trials"][0]["audit"]["problem"]


def test_a_fault_that_stops_the_suite_is_caught_if_it_stops_the_plan_too(repo):
    source = "import os\n\ndef leave(code):\n    if not code:\n        os._exit(code)\n"
    repo.commit({"m.py": source, "test_m.py": "import m\ndef test_m(): m.leave(1)\n"})
    code, summary = trials(repo, "validate", "--mutants", "1")
    assert (code, summary["trials"][0]["audit"]["verdict"]) == (0, "caught")
    assert (summary["faults"]["breaking"], summary["faults"]["let_through"]) == (1, 0)


def test_corpus_walks_history_with_a_set_up_command_and_resumes(shop, tmp_path):
    first = shop.git("rev-parse", "HEAD")
    shop.edit("shop.py", "price + TAX", "TAX + price")
    shop.commit()
    plant_miss(shop)
    shop.commit()
    log = tmp_path / "set-ups"
    flags = ("--setup", f"echo x>> {log}", "--range")
    code, summary = trials(shop, "corpus", *flags, f"{first}..HEAD~")
    assert (code, summary["mean_share"], len(summary["causes"])) == (0, 0.25, 1)
    code, summary = trials(shop, "corpus", *flags, f"{first}..")
    assert (code, [missed(trial["audit"]) for trial in summary["trials"]]) == (1, [[], [MISSED]])
    assert len(log.read_text().split()) == 4
    code, summary = trials(shop, "corpus", "--setup", "exit 7", "--range", "HEAD~..")
    assert code == 2 and "set-up command failed" in summary["trials"][0]["audit"]["problem"]


@pytest.mark.parametrize(
    "args, code, cause",
    [
        ("audit validate", 2, "does not differ"),
        ("audit validate --base nope", 4, "'nope'"),
        ("audit corpus --range HEAD", 4, "A..B"),
        ("audit corpus --range HEAD..HEAD", 2, "no commit"),
        ("audit report --dir .", 2, "no packet"),
        ("run --audit-share 5", 4, "0.05"),
    ],
)
def test_what_cannot_be_done_says_why(shop, args, code, cause):
    done = shop.suffice(*args.split())
    assert (done.returncode, cause in done.stderr, done.stdout) == (code, True, "")
