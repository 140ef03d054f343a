"""Benchmarks, held against the real ASV."""

import json

import pytest

pytest.importorskip("asv")

FILES = {
    "suffice.toml": "[checks.ruff]\nenabled = false\n",
    "asv.conf.json": '{\n// A comment.\n"version": 1, "repo": ".", "benchmark_dir": "bench",\n}',
    "lib.py": "def one(): return 1\ndef two(): return 2\n",
    "bench/__init__.py": "",
    "bench/_common.py": """
        import lib
        def setup(*args): pass
        class _Base:
            def track_inherited(self): return lib.one()
    """,
    "bench/suite.py": """
        import lib
        from ._common import _Base, setup
        class Child(_Base):
            pass
        def track_two(n): return lib.two()
        track_two.params = [1, 2]
        def measure(): return lib.one()
        measure.benchmark_name = "named.track_it"
        def timeraw_import(): return "from lib import one; one()"
    """,
}


def outcomes(repo):
    done = repo.suffice("run", "--runner", "asv", "--base", "HEAD", "--", "--quick")
    lines = [line for line in done.stdout.splitlines() if "···" in line]
    return done, {name for name in NAMES if any(name in line for line in lines)}


NAMES = ["suite.Child.track_inherited", "suite.track_two", "named.track_it", "suite.timeraw_import"]


def test_only_the_affected_benchmarks_run(repo, tmp_path):
    repo.env |= {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "PYTHONUTF8": "1"}
    repo.commit(FILES)
    found = json.loads(repo.suffice("discover", "--runner", "asv").stdout)["targets"]
    assert [target["runner_id"] for target in found] == NAMES
    assert "bench._common.setup" in found[1]["lifecycle_dependencies"]
    repo.edit("lib.py", "1", "3")
    done, ran = outcomes(repo)
    assert (done.returncode, ran) == (0, {*NAMES} - {"suite.track_two"}), done.stdout
    repo.commit()
    repo.edit("lib.py", "2", "1 / 0")
    done, ran = outcomes(repo)
    assert (done.returncode, ran) == (1, {"suite.track_two"}), done.stdout
    assert repo.git("status", "--short") == "M lib.py"
