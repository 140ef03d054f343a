"""The actions' real steps, on stand-ins for GitHub."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml
from planted import FLAKY, MISSED, audit_of, plant_flake, plant_miss, start
from standin import ROOT, Api, Runner

WORKFLOWS = sorted([*ROOT.glob("examples/workflows/*.yml"), *ROOT.glob(".github/workflows/*.yml")])


@pytest.fixture
def runner(repo, tmp_path):
    return Runner(repo, tmp_path)


@pytest.fixture
def api(runner):
    with Api() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        runner.env |= {"GITHUB_API_URL": server.url, "no_proxy": "127.0.0.1"}
        yield server
        server.shutdown()


def pull_request(repo, number, change):
    """Its event and its merge commit. The default branch stays where it was."""
    base = repo.git("rev-parse", "HEAD")
    repo.git("checkout", "-qb", f"pull-{number}")
    change()
    head = repo.commit()
    repo.git("checkout", "-q", "--detach", base)
    repo.git("merge", "-q", "--no-ff", "--no-edit", head)
    merge = repo.git("rev-parse", "HEAD")
    repo.git("update-ref", f"refs/pull/{number}/merge", merge)
    repo.git("checkout", "-q", "main")
    event = {"pull_request": {"number": number, "base": {"sha": base}, "head": {"sha": head}}}
    return "pull_request", event, merge, f"refs/pull/{number}/merge"


def read(result, name):
    return json.loads(Path(result.outputs["packet"], name).read_bytes())


def test_a_cold_cache_a_push_a_pull_request_a_flake_a_miss_and_the_report(repo, runner, api):
    def use(action, *event, **inputs):
        result = runner.start(*event).use(action, **inputs)
        api.upload(f"suffice-{result.outputs['job']}-1", result.outputs["packet"])
        return result

    first = start(repo)
    harmless = pull_request(repo, 1, lambda: repo.edit("shop.py", "price == 0", "not price"))
    cold = use(".", *harmless)
    assert (cold.code, read(cold, "plan.json")["mode"], runner.cache) == (0, "static", {})
    assert "the cache was empty" in read(cold, "audit.json")["origin"]["notes"]

    pushed = use("actions/record", "push", {"before": "0" * 40}, first)
    assert (pushed.code, pushed.outputs["audit"], len(runner.cache)) == (0, "unaudited", 1)

    shout = "print('::error::forged'); return price - TAX"
    broken = use(
        ".", *pull_request(repo, 2, lambda: repo.edit("shop.py", "return price + TAX", shout))
    )
    assert (broken.code, broken.outputs["decision"], len(runner.cache)) == (1, "FAIL", 1)
    assert read(broken, "plan.json")["counts"]["carried"] == 3
    assert "Suffice: FAIL" in broken.summary and "::error::forged" in broken.log
    assert [note.split("::")[1] for note in broken.annotations] == [
        "error title=Suffice",
        "error title=pytest,file=test_shop.py,line=5",
    ]

    plant_flake(repo)
    second = repo.commit({"notes.txt": "new"})
    flaky = use("actions/record", "push", {"before": first}, second)
    assert (flaky.code, audit_of(Path(flaky.outputs["packet"]))["flaky"]) == (0, [FLAKY])

    plant_miss(repo)
    third = repo.commit()
    for _ in ("first", "again"):
        miss = use(
            "actions/record", "push", {"before": second}, third, fail_on_test_failure="false"
        )
        assert (miss.code, miss.outputs["audit"]) == (1, "miss") and MISSED in miss.summary

    api.upload("suffice-fork", repo.path / ".git", fork=True)
    api.upload("wheels", repo.path / ".git")
    api.upload("suffice-deleted", miss.outputs["packet"])
    del api.blobs[len(api.artifacts)]
    api.issues += [
        {"number": n, "body": None, "labels": ["suffice"], "state": "open"} for n in (1, 2, 3)
    ]
    api.limits = {2: "primary", 14: "secondary"}
    for attempt in (1, 2):
        report = runner.start("schedule", {}, third).use("actions/report")
        assert (report.code, report.outputs) == (1, {"misses": "1", "issue": "5"})
        assert [number for number, _ in api.comments] == [5] * attempt
        assert len(api.issues) == 5 and "test_stock" in api.issues[3]["body"]
        api.issues[3]["state"] = "closed"
    assert "Audit of 6 runs: 1 with a miss" in report.summary == api.comments[1][1] + "\n"
    assert "1 planned from source" in report.summary and "1 flaky" in report.summary
    assert api.faults == []


def test_the_gate_alone_records_on_a_push_and_check_reads_its_packet(repo, runner):
    first = start(repo)
    second = repo.commit({"notes.txt": "new"})
    pushed = runner.start("push", {"before": first}, second).use(".")
    assert (pushed.code, read(pushed, "plan.json")["counts"]["selected"]) == (0, 4)
    runner.start(*pull_request(repo, 1, lambda: plant_miss(repo)))
    gate = runner.use(".", output_dir="my packet", name="tests")
    assert (gate.code, Path(gate.outputs["packet"])) == (0, runner.workspace / "my packet")
    repo.run(sys.executable, "-m", "pytest", "--junitxml=out/$(a).xml", cwd=runner.workspace)
    check = runner.use("actions/check", plan=gate.outputs["packet"], junit="out/*.xml")
    assert (check.code, check.outputs) == (1, {"audit": "miss"})
    assert MISSED in check.annotations[1]
    selective = runner.use(
        "actions/check", plan=gate.outputs["packet"], junit=gate.outputs["junit"]
    )
    assert (selective.code, selective.outputs) == (2, {"audit": "failed"})


def test_the_base_of_each_event_is_found_in_a_shallow_clone(repo, runner):
    def base(*event):
        return runner.start(*event).use(".", until="prepare")["base"]

    root, fork = start(repo), repo.commit()
    name, event, merge, ref = pull_request(repo, 1, lambda: repo.commit({"a": "a"}))
    head, dropped = event["pull_request"]["head"]["sha"], repo.commit({"b": "b"})
    event["pull_request"]["base"]["sha"] = dropped
    assert base(name, event, merge, ref) == fork
    assert base(name, event, head, ref) == fork
    assert base("push", {"before": root}, dropped) == root
    assert base("push", {"before": dropped, "forced": True}, head) == fork
    assert base("push", {"before": "1" * 40, "forced": True}, head) == ""
    assert base("push", {"before": repo.git("rev-parse", f"{head}^")}, head, "refs/heads/x") == fork
    assert base("merge_group", {"merge_group": {"base_sha": root}}, merge, "refs/heads/q") == root


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: f"{path.parts[-3]}/{path.name}")
def test_workflows_have_the_least_privilege(path):
    text = path.read_text(encoding="utf-8")
    workflow = yaml.safe_load(text)
    more = {"actions": "read", "issues": "write"} if path.stem == "report" else {}
    assert workflow["permissions"] == {"contents": "read", **more}
    assert "pull_request_target" not in text and "secrets." not in text
    scripts = [step.get("run", "") for job in workflow["jobs"].values() for step in job["steps"]]
    assert not any("${{" in script for script in scripts)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_workflows_pass_actionlint_against_the_real_inputs_and_outputs(repo):
    shutil.copytree(ROOT / "actions", repo.path / "actions")
    shutil.copy(ROOT / "action.yml", repo.path)
    for number, path in enumerate(WORKFLOWS):
        text = path.read_text(encoding="utf-8").replace("OWNER/suffice@main", "./")
        text = text.replace("OWNER/suffice/", "./").replace("@main", "")
        repo.write({f".github/workflows/{number}.yml": text})
    done = subprocess.run(["actionlint"], cwd=repo.path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
