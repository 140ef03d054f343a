"""A recording's life: advanced, narrowed, moved, shared, damaged and pruned."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import zlib

import pytest
from stage import Stage, failed, ran

from suffice.system.project import open_project
from suffice.workflows.shards import join_shards

LIB = "def one():\n    return 1\ndef two():\n    return 2\n"
FILES = {
    "lib.py": LIB,
    "tests/test_a.py": "import lib\ndef test_one(): assert lib.one() == 1\n",
    "tests/test_b.py": "import lib\ndef test_two(): assert lib.two() == 2\n",
}
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links, modes or signals")


@pytest.fixture
def stage(tmp_path):
    found = Stage(tmp_path)
    found.write(FILES)
    return found


def bases(run):
    return {result.id.rpartition("::")[2]: result.basis for result in run.results}


def stored_bytes(stage):
    with sqlite3.connect(stage.path / ".suffice" / "recordings.sqlite") as store:
        return b"".join(
            zlib.decompress(data) for (data,) in store.execute("SELECT data FROM blobs")
        )


def test_each_run_advances_and_with_nothing_to_do_pytest_does_not_start(stage):
    assert ran(stage.test()) == {"test_one", "test_two"}
    stage.edit("lib.py", "return 1", "return 0 + 1")
    assert ran(stage.test()) == {"test_one"}
    stage.edit("lib.py", "def one", "# Words.\ndef one")
    idle = stage.test()
    assert not idle.started and {r.outcome for r in idle.results} == {"passed"}
    stage.edit("lib.py", "return 2", "return 3")
    assert failed(stage.test()) == stage.planned() == {"test_two"}


def test_switching_back_reuses_what_was_recorded(stage):
    stage.test()
    stage.edit("lib.py", "return 1", "return 5")
    assert failed(stage.test()) == {"test_one"}
    stage.write({"lib.py": LIB})
    assert not stage.test().started


def test_a_cached_computation_stays_tied_to_its_readers_when_its_filler_goes(stage):
    lib = "import functools\ndef read(): return 1\n@functools.cache\ndef get(): return read()\n"
    filler, reader = "def test_filler(): lib.get()\n", "def test_reader(): assert lib.get() == 1\n"
    stage.write(
        {"lib.py": lib, "tests/test_a.py": f"import lib\n{filler}{reader}", "tests/test_b.py": None}
    )
    stage.test()
    stage.edit("tests/test_a.py", filler, "")
    stage.test()
    stage.edit("lib.py", "return 1", "return 2")
    assert failed(stage.test()) == {"test_reader"}


@pytest.mark.parametrize("narrowing", [("-k", "one"), ("tests/test_a.py",), ("-x",)])
def test_tests_that_arguments_leave_out_are_not_taken_for_passed(stage, narrowing):
    stage.test()
    stage.write({"lib.py": LIB.replace("return", "return -")})
    run = stage.test(*narrowing)
    assert bases(run) == {"test_one": "ran", "test_two": "narrowed"} and run.narrowed
    assert failed(stage.test()) == {"test_one", "test_two"}


def test_narrowing_through_the_environment_is_narrowing(stage):
    stage.env["PYTEST_ADDOPTS"] = "-k one"
    run = stage.test()
    assert bases(run) == {"test_one": "ran", "test_two": "narrowed"} and run.narrowed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_whose_name_is_not_utf_8(stage):
    reads = "def test_odd(): assert open(b'caf\\xe9.txt').read() == 'a'\n"
    stage.write({"caf\udce9.txt": "a", "tests/test_c.py": reads})
    assert not stage.test().warnings
    stage.write({"caf\udce9.txt": "b"})
    run = stage.test()
    assert ran(run) == failed(run) == {"test_odd"}


def test_a_narrowed_first_run_leaves_the_rest_to_run(stage):
    stage.test("tests/test_a.py::test_one")
    assert bases(stage.test()) == {"test_one": "carried", "test_two": "ran"}
    assert not stage.test().started


def test_a_quick_edit_of_equal_size_is_not_hidden_by_bytecode(stage):
    stage.test()
    before = (stage.path / "lib.py").stat()
    (stage.path / "lib.py").write_text(LIB.replace("1", "7"))
    os.utime(stage.path / "lib.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert failed(stage.test()) == {"test_one"}


def test_a_recording_works_in_a_shallow_clone_elsewhere(stage, tmp_path):
    stage.commit()
    stage.test()
    stage.edit("lib.py", "return 2", "return 1 + 1")
    stage.commit()
    clone = tmp_path / "caf\u00e9 clone"
    stage.git("clone", "-q", "--depth=1", stage.path.as_uri(), clone)
    shutil.copytree(stage.path / ".suffice", clone / ".suffice")
    assert os.fsencode(stage.path) not in stored_bytes(stage)
    stage.path = clone
    assert ran(stage.test()) == {"test_two"}


def test_a_project_in_a_subfolder_with_a_namespace_package_and_odd_names(stage):
    settings = '[tool.pytest.ini_options]\npythonpath = ["src", "../sibling"]\n'
    test = "from space import part\ndef test_f(): assert part.f() == 1\ndef test_g(): pass\n"
    stage.write(
        {
            "my \u00e4pp/pyproject.toml": settings,
            "my \u00e4pp/src/space/part.py": "from shared import RATE\ndef f(): return RATE\n",
            "my \u00e4pp/t \u00e9sts/test_\u00e9.py": test,
            "sibling/shared.py": "RATE = 1\n",
        }
    )
    assert ran(stage.test(folder="my \u00e4pp")) == {"test_f", "test_g"}
    stage.edit("sibling/shared.py", "1", "2")
    run = stage.test(folder="my \u00e4pp")
    assert ran(run) == failed(run) == {"test_f"}


def test_renamed_deleted_and_untracked_test_files(stage):
    stage.commit()
    stage.test()
    stage.git("mv", "tests/test_a.py", "tests/test_c.py")
    stage.write({"tests/test_b.py": None, "tests/test_d.py": "def test_new(): pass\n"})
    assert {result.id for result in stage.test().results} == {
        "tests/test_c.py::test_one",
        "tests/test_d.py::test_new",
    }


def test_a_broken_conftest_is_a_collection_error_and_its_repair_is_seen(stage):
    stage.write({"tests/conftest.py": "import lib\n"})
    stage.test()
    stage.edit("lib.py", "def one", "import nothing_of_the_kind as one\none.go\ndef one")
    run = stage.test()
    assert run.collection_errors and not run.problem
    assert stage.test().collection_errors
    stage.write({"lib.py": LIB.replace("2", "3")})
    assert failed(stage.test()) == {"test_two"}


def test_other_arguments_use_another_recording_and_the_plan_says_so(stage):
    stage.test()
    assert stage.prepare("-q", "--tb=short", "-rA").plan.mode == "recorded"
    assert "other pytest arguments" in stage.prepare("-W", "error").plan.everything


def test_no_value_of_a_variable_is_stored(stage):
    stage.env |= {"SHOP_MODE": "plain-value", "SHOP_TOKEN": "hunter2-hunter2"}
    test = """
        import os, pytest
        def test_mode(): assert os.environ["SHOP_MODE"]
        def test_token(): assert os.environ["SHOP_TOKEN"]
        """
    named = "import os, pytest\n@pytest.mark.parametrize('t', [os.environ['SHOP_TOKEN']])\n"
    named += "def test_named(t): pass\n"
    stage.write({"tests/test_c.py": test, "tests/test_d.py": named})
    stage.test()
    assert b"plain-value" not in stored_bytes(stage) and b"hunter2" not in stored_bytes(stage)
    stage.env["SHOP_TOKEN"] = "another-secret"
    assert not stage.planned()
    del stage.env["SHOP_TOKEN"]
    assert "test_token" in stage.planned()


@posix_only
def test_links_modes_and_submodules_are_inputs(stage, tmp_path):
    inner = Stage(tmp_path / "inner")
    inner.commit({"data.txt": "a"})
    stage.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", inner.path, "vendor")
    test = """
        import os
        def test_link(): assert open("current.txt").read() == "a"
        def test_mode(): assert not os.access("tool.sh", os.X_OK)
        def test_submodule(): assert open("vendor/data.txt").read() == "a"
        """
    stage.write({"a.txt": "a", "tool.sh": "true", "tests/test_c.py": test})
    (stage.path / "current.txt").symlink_to("a.txt")
    stage.commit()
    stage.test()
    stage.write({"a.txt": "b", "vendor/data.txt": "b"})
    (stage.path / "tool.sh").chmod(0o755)
    run = stage.test()
    assert ran(run) == failed(run) == {"test_link", "test_mode", "test_submodule"}


def test_a_worktree_that_imports_another_checkout_is_refused(stage, tmp_path):
    stage.commit(
        {
            "pyproject.toml": "[tool.pytest.ini_options]\n",
            "src/pkg.py": "",
            "tests/test_a.py": "import pkg\n",
        }
    )
    stage.git("worktree", "add", "-q", tmp_path / "other")
    stage.env["PYTHONPATH"], stage.path = str(stage.path / "src"), tmp_path / "other"
    assert "another checkout" in stage.test().problem


def test_a_source_file_that_changes_during_the_run_voids_it(stage):
    stage.write(
        {"tests/test_c.py": "import lib\ndef test_edit(): open(lib.__file__, 'a').write('#')\n"}
    )
    assert "lib.py changed during the run" in stage.test().warnings[0]
    assert stage.prepare().plan.mode == "full"


@pytest.mark.parametrize("offset", [0, 200, 5000, 9000, 13000, 17000, -300, -1500])
def test_a_damaged_store_never_gives_a_wrong_plan(stage, offset):
    stage.test()
    stage.edit("lib.py", "return 2", "return 3")
    for name in ("recordings.sqlite", "cache.sqlite"):
        data = bytearray((stage.path / ".suffice" / name).read_bytes())
        data[offset : offset + 250] = b"\x07" * len(data[offset : offset + 250])
        (stage.path / ".suffice" / name).write_bytes(data)
    plan = stage.prepare().plan
    assert plan.everything or stage.planned() == {"test_two"}


def test_a_crashed_worker_or_an_early_exit_records_nothing(stage):
    stage.env["PYTEST_PLUGINS"] = "xdist.plugin"
    stage.test()
    stage.edit("lib.py", "return 2", "__import__('os')._exit(0)")
    assert stage.test().problem
    assert failed(stage.test("-n", "1")) == stage.planned() == {"test_two"}


@posix_only
def test_a_killed_run_and_two_at_once_leave_a_sound_recording(stage):
    stage.test()
    stage.edit("lib.py", "return 2", "open('../up', 'w'); __import__('time').sleep(1); return 3")
    command = [sys.executable, "-m", "pytest", "-p", "suffice.pytest_plugin", "--suffice"]
    options = {"cwd": stage.path, "env": stage.env, "stdout": subprocess.DEVNULL}
    runs = [subprocess.Popen(command, **options) for _ in range(3)]
    while not (stage.path.parent / "up").exists():
        time.sleep(0.02)
    runs[0].send_signal(signal.SIGKILL)
    assert [run.wait() for run in runs] == [-signal.SIGKILL, 1, 1]
    assert stage.planned() == {"test_two"}


def test_shards_split_the_work_and_join_into_one_recording(stage, tmp_path):
    many = "import pytest, lib\n@pytest.mark.parametrize('n', range(6))\ndef test_n(n): lib.one()\n"
    stage.write({"tests/test_c.py": many})
    for edit in ("return 1", "return 0 + 1"):
        stage.edit("lib.py", "return 1", edit)
        saved, parts, seen = tmp_path / edit, [tmp_path / f"{n}.part" for n in (1, 2)], []
        shutil.copytree(open_project(stage.path).state(), saved)
        for index, part in enumerate(parts, 1):
            seen += ran(stage.test(shard=(index, 2), export=part))
            shutil.rmtree(stage.path / ".suffice")
            shutil.copytree(saved, stage.path / ".suffice")
        assert len(seen) == len(set(seen)) == (8 if edit == "return 1" else 7)
        assert len(join_shards(open_project(stage.path), parts).tests_at("lib.py", 2)) == 7
        assert not stage.test().started


def test_a_retry_that_passes_is_marked_and_runs_again_next_time(stage, tmp_path):
    flag = str(tmp_path / "tried")
    test = (
        f"import os\ndef test_flaky():\n    os.path.exists({flag!r}) or open({flag!r}, 'w').fail\n"
    )
    stage.write({"tests/test_c.py": test})
    run = stage.test(retries=1)
    assert run.exit_code == 0 and [r.id for r in run.results if r.retried] == [
        "tests/test_c.py::test_flaky"
    ]
    assert stage.planned() == {"test_flaky"}


def test_the_users_rules(stage):
    config = '[selection]\nalways_run = ["tests/test_a.py"]\nexclude = ["notes.txt"]\n'
    config += '[[selection.edges]]\nfrom = "tests/test_b.py"\nto = "*.sql"\n'
    reads = "def test_notes(): open('notes.txt').close()\n"
    stage.write({"suffice.toml": config, "notes.txt": "", "tests/test_c.py": reads})
    stage.test()
    stage.write({"notes.txt": "more"})
    assert stage.planned() == {"test_one"}
    stage.write({"schema.sql": ""})
    assert stage.planned() == {"test_one", "test_two"}


def test_why_and_prune_from_the_command_line(stage):
    stage.commit()
    assert stage.suffice("record").returncode == 0
    stage.edit("lib.py", "def one():\n    return 1", "def one():\n    return 0 + 1")
    assert "test_one runs\n  - lib.py:2" in stage.suffice("why", "test_one").stdout
    assert "test_two is carried" in stage.suffice("why", "test_b.py::test_two", cwd="tests").stdout
    line = json.loads(stage.suffice("why", "lib.py:4", "--json").stdout)
    assert [test["id"] for test in line["tests"]] == ["tests/test_b.py::test_two"]
    assert stage.suffice("why", "nothing").returncode == 4
    stage.suffice("record")
    assert "2 recordings" in stage.suffice("prune").stdout
    assert "1 recording," in stage.suffice("prune", "--keep", "HEAD").stdout
    assert "run 1 of 2" in stage.suffice("plan").stdout


@pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="needs a virtual environment")
def test_tests_find_the_commands_of_an_environment_that_is_not_activated(stage):
    scripts = os.path.dirname(sys.executable)
    others = [each for each in stage.env["PATH"].split(os.pathsep) if each != scripts]
    stage.env["PATH"] = os.pathsep.join(others)
    check = f"assert os.path.dirname(shutil.which('pytest')) == {scripts!r}"
    stage.write({"tests/test_c.py": f"import os, shutil\ndef test_command(): {check}\n"})
    assert not failed(stage.test())


def test_a_line_behind_a_cache_stays_covered_when_its_filler_goes(stage):
    lib = LIB + "import functools\n@functools.cache\ndef rate():\n    return 2\n"
    tests = "import lib\ndef test_first(): lib.rate()\ndef test_second(): assert lib.rate()\n"
    stage.write({"lib.py": lib, "test_rate.py": tests})
    stage.test()
    stage.write({"test_rate.py": tests.replace("lib.rate()", "pass", 1)})
    run = stage.test()
    assert 8 in run.executed.lines()["lib.py"], run.log
    assert not stage.test().started, stage.prepare().plan


@pytest.mark.parametrize("secret", ["hunter2-Zq81", "https://me:pw//Zq81/x"])
def test_a_path_made_of_a_secret_is_not_stored(stage, secret):
    stage.env["API_TOKEN"] = secret
    test = "import os\ndef test_c(): assert not os.path.exists(os.environ['API_TOKEN'])\n"
    stage.write({"tests/test_c.py": test})
    stage.test()
    assert b"Zq81" not in stored_bytes(stage)
    assert stage.planned() == {"test_c"}


def test_a_function_that_is_always_deselected_is_not_collected_again(stage):
    tests = "import lib, pytest\n@pytest.mark.slow\ndef test_slow(): assert False\n"
    tests += "def test_one(): assert lib.one()\n"
    settings = "[pytest]\naddopts = -m 'not slow'\nmarkers = slow\n"
    stage.write({"tests/test_a.py": tests, "pytest.ini": settings})
    assert "1 deselected" in stage.test().log
    stage.edit("lib.py", "return 1", "return 3")
    assert "collected 1 item" in stage.test().log
    stage.edit("tests/test_a.py", "@pytest.mark.slow\n", "")
    assert failed(stage.test()) == {"test_slow"}
