"""Static plans: snapshots, settings, the user's rules, manifests and the cache."""

import json
import random
import shutil
import sys
from pathlib import Path

import msgspec
import pytest

from suffice.discovery.manifest import read_manifest
from suffice.model.suite import Request
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot
from suffice.system.project import open_project
from suffice.workflows.static import plan_from_source

FILES = {
    "src/shop/__init__.py": "def one(): return 1\ndef two(): return 2\n",
    "tests/conftest.py": "import pytest, shop\n@pytest.fixture\ndef two(): return shop.two()\n",
    "tests/test_a.py": "import shop\ndef test_one(): shop.one()\ndef test_two(two): pass\n",
}
BOTH = {"test_one", "test_two"}
ENTRY = {"runner": "make", "runner_id": "job", "entry_symbol": "shop.one"}


def plan(repo, head="WORKTREE", base="HEAD", **request):
    project = open_project(repo.path)
    return plan_from_source(project, Snapshot(project.top, head), Request(base=base, **request))


def selected(repo, **request):
    targets = plan(repo, **request).targets
    return {target.id.rpartition("::")[2] for target in targets if target.action == "run"}


def test_any_two_snapshots(repo):
    repo.commit(FILES)
    repo.edit("src/shop/__init__.py", "1", "3")
    repo.git("add", "-A")
    repo.edit("src/shop/__init__.py", "2", "4")
    assert selected(repo, head="INDEX") == {"test_one"}
    assert selected(repo, base="INDEX") == {"test_two"}
    assert selected(repo) == BOTH
    assert selected(repo, head="HEAD") == set()


def test_a_reason_is_the_path_from_the_change(repo):
    repo.commit(FILES)
    repo.edit("src/shop/__init__.py", "2", "4")
    assert plan(repo).reasons[0].steps == (
        "src/shop/__init__.py::two (line 2) changed",
        "tests/conftest.py::two depends on src/shop/__init__.py::two",
        "the target needs tests/conftest.py::two",
    )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["src"]\n'}, BOTH),
        ({"requirements.txt": "numpy\n"}, BOTH),
        ({"src/shop/fast.pyx": "x = 1\n"}, BOTH),
        ({"src/shop/templates/page.html": "<p>\n"}, BOTH),
        ({"tests/conftest.py": "def broken(:\n"}, BOTH),
        ({"CHANGES.rst": "Words.\n", "docs/conf.py": "import os\nos.chdir('..')\n"}, set()),
        ({"src/shop/unused.py": "def three(): return 3\n"}, set()),
    ],
)
def test_files_that_no_name_leads_to(repo, files, expected):
    repo.commit(FILES)
    repo.write(files)
    assert selected(repo) == expected


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('[selection]\nalways_run = ["*::test_two"]', BOTH),
        ('[selection]\nexclude = ["src"]', set()),
        ('[[selection.edges]]\nfrom = "tests/conftest.py"\nto = "src/*"', BOTH),
    ],
)
def test_the_users_rules(repo, table, expected):
    repo.commit(FILES | {"suffice.toml": table})
    repo.edit("src/shop/__init__.py", "1", "3")
    assert selected(repo) == expected


def test_a_discovered_manifest_can_be_planned(repo, tmp_path):
    repo.commit(FILES)
    assert repo.suffice("discover", "--output", file := tmp_path / "targets.json").returncode == 0
    assert json.loads(file.read_text())["targets"][1] == {
        "runner": "pytest",
        "runner_id": "tests/test_a.py::test_two",
        "entry_symbol": "tests.test_a.test_two",
        "lifecycle_dependencies": ["tests.conftest", "tests.conftest.two", "tests.test_a"],
    }
    repo.edit("src/shop/__init__.py", "2", "4")
    assert selected(repo, targets=str(file)) == {"test_two"}


def test_a_written_target_depends_on_its_modules_import(repo, tmp_path):
    repo.commit(FILES)
    lost = ENTRY | {"runner_id": "lost", "entry_symbol": "shop.none"}
    text = json.dumps({"source_roots": ["src"], "targets": [ENTRY, lost]}, indent=1)
    (file := tmp_path / "targets.json").write_text(text, "utf-8-sig", newline="\r\n")
    repo.edit("src/shop/__init__.py", "2", "4")
    assert selected(repo, targets=str(file)) == {"lost"}
    repo.edit("src/shop/__init__.py", "def one", "import gone\ndef one")
    assert selected(repo, targets=str(file)) == {"job", "lost"}
    done = repo.suffice("run", "--base", "HEAD", "--targets", file)
    assert done.returncode == 4 and "has no target for pytest" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"targets": [ENTRY | {"lifecycle": []}]}), "`$.targets[0]`; the nearest key"),
        (json.dumps({"targets": [], "source_root": []}), "the nearest key is `source_roots`"),
        (json.dumps({"targets": [ENTRY, ENTRY]}), "`targets[1]` repeats 'job'"),
        (json.dumps({"targets": [{"runner": "make"}]}), "missing required field `runner_id`"),
        ('{"targets": [], "targets": []}', "`targets` appears twice"),
        ('{\n"targets": [,]}', "line 2"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_a_bad_manifest_is_refused(tmp_path, text, cause):
    (file := tmp_path / "targets.json").write_text(text)
    with pytest.raises(UsageError) as error:
        read_manifest(file)
    assert cause in str(error.value) and "targets.json" in str(error.value)


@pytest.mark.parametrize("seed", range(4))
def test_plans_follow_a_random_call_graph_with_and_without_the_cache(repo, seed):
    chance, size = random.Random(seed), 12
    calls = {n: chance.sample(range(n), min(n, chance.randrange(3))) for n in range(size)}

    def module(n, constant):
        imports = "".join(f"from pkg import m{callee}\n" for callee in calls[n])
        terms = "".join(f" + m{callee}.f()" for callee in calls[n])
        return {f"pkg/m{n}.py": f"{imports}def f():\n    return {constant}{terms}\n"}

    def reach(n):
        return {n}.union(*map(reach, calls[n]))

    for n in range(size):
        test = f"from pkg.m{n} import f\ndef test_{n}(): f()\n"
        repo.write(module(n, 0) | {f"tests/test_{n}.py": test})
    for edit, changed in enumerate(chance.sample(range(size), 4), 1):
        repo.commit()
        if edit > 2:  # the graph changes too
            calls[changed] = calls[changed][1:]
        repo.write(module(changed, edit))
        cached = msgspec.json.encode(plan(repo))
        assert selected(repo) == {f"test_{n}" for n in range(size) if changed in reach(n)}
        shutil.rmtree(repo.path / ".suffice")
        assert msgspec.json.encode(plan(repo)) == cached


NEWER = {
    "src/shop/__init__.py": "type Size = int\ndef one[T](): return 1\ndef two(): return 2\n",
    "tests/test_a.py": FILES["tests/test_a.py"].replace("test_one()", "test_one[T]()"),
}


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="that syntax is not newer than ours")
def test_the_projects_interpreter_parses_newer_syntax(repo):
    python = Path(__file__).parents[2] / ".venv313/bin/python"
    if not python.exists():
        pytest.skip("`.ci/run` has not installed the newer Python")
    repo.commit(
        FILES | NEWER | {"suffice.toml": f"[checks.pytest]\ncommand = '{python} -m pytest'"}
    )
    repo.edit("src/shop/__init__.py", "1", "3")
    assert selected(repo) == selected(repo) == {"test_one"} and not plan(repo).incomplete
    repo.edit("src/shop/__init__.py", "return 3", "nonlocal x")
    assert selected(repo) == BOTH


def test_an_interpreter_from_the_branch_is_never_started(repo):
    repo.write({"bin/python": '#!/bin/sh\ntouch "$0.ran"\n', "tests/test_b.py": "def (:\n"})
    (repo.path / "bin/python").chmod(0o755)
    repo.commit(FILES | {"suffice.toml": "[checks.pytest]\ncommand = 'bin/python -m pytest'"})
    assert plan(repo).incomplete and not (repo.path / "bin/python.ran").exists()
