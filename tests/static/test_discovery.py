"""Discovery, held against pytest's own collection."""

import sys

import pytest

from suffice.system.git import Snapshot
from suffice.system.project import open_project
from suffice.workflows.discover import Source

ONE = "def test_one(): pass\n"
STYLES = {
    "shared.py": """
        import abc, unittest
        __all__ = ["test_starred", "Contract"]
        def test_starred(): pass
        def test_hidden(): pass
        def check(): pass
        class Contract:
            def test_inherited(self): pass
            def test_dropped(self): pass
        class Abstract(abc.ABC):
            @abc.abstractmethod
            def make(self): ...
            def test_abstract(self): pass
        class Case(unittest.TestCase):
            def testCamel(self): pass
    """,
    "tests/test_styles.py": '''
        """
        >>> 1
        1
        """
        import dataclasses, functools, unittest
        import pytest, shared
        from shared import *
        from shared import Case as Renamed, check as test_imported
        from unittest import TestResult
        test_assigned = shared.check
        test_partial = functools.partial(shared.check)
        test_lambda = lambda: None
        test_data = [1, 2]
        def test_deleted(): pass
        del test_deleted
        @pytest.fixture
        def test_fixture(): pass
        async def test_async(): pass
        class TestChild(Contract):
            test_dropped = None
            def test_own(self):
                """
                >>> 2
                2
                """
            test_alias = test_own
            @staticmethod
            def test_static(): pass
            @property
            def test_property(self): pass
            class TestNested:
                def test_inner(self): pass
        class TestAbstract(shared.Abstract): pass
        class TestConcrete(shared.Abstract):
            def make(self): pass
        class TestBuilt:
            def __init__(self): pass
            def test_never(self): pass
        @dataclasses.dataclass
        class TestRecord:
            def test_never(self): pass
        class TestOff:
            __test__ = False
            def test_never(self): pass
        class On:
            __test__ = True
            def test_on(self): pass
        class Single(unittest.TestCase):
            def runTest(self): pass
    ''',
    "tests/test_guide.txt": ">>> 3\n3\n",
    "tests/b_test.py": ONE,
    "tests/check_c.py": "def check_one(): pass\nclass OneSuite:\n    def check_two(self): pass\n",
    "tests/slow/test_slow.py": ONE,
    "tests/old/test_old.py": ONE,
    "tests/old/conftest.py": "collect_ignore_glob = ['*_gone.py']\n",
    "tests/old/test_gone.py": ONE,
    "build/test_built.py": ONE,
    "more tests/test_é.py": ONE,
}
CONFIGURATIONS = [
    ({}, ["--doctest-modules"]),
    ({"pytest.toml": '[pytest]\ntestpaths = ["tests/*"]\npythonpath = ["."]\n'}, []),
    ({"pytest.ini": "[pytest]\ntestpaths = tests\n"}, ["more tests", "tests/check_c.py"]),
    ({"pyproject.toml": '[tool.pytest]\naddopts = ["--ignore", "tests/slow"]\n'}, []),
    (
        {
            "pyproject.toml": "",
            "setup.cfg": "[tool:pytest]\npython_files = check_*.py\npython_classes = *Suite\n"
            "python_functions = check\n",
        },
        [],
    ),
    (
        {"pyproject.toml": "", "tox.ini": "[pytest]\naddopts = --ignore-glob=*/old/*\n"},
        ["-o", "norecursedirs=slow", "-W", "ignore"],
    ),
    ({}, ["tests/test_styles.py::TestChild", "tests/b_test.py::test_one"]),
]


def discover(repo, *arguments):
    project = open_project(repo.path)
    head = Snapshot(project.top)
    return Source(project, head, head, arguments).tests()


@pytest.mark.parametrize(("files", "arguments"), CONFIGURATIONS)
def test_it_finds_what_pytest_collects(repo, files, arguments):
    repo.write(STYLES | files)
    done = repo.run(sys.executable, "-m", "pytest", "--collect-only", "-q", *arguments)
    assert done.returncode == 0, done.stdout
    found = discover(repo, *arguments)
    listed = done.stdout.partition("\n\n")[0].splitlines()
    assert sorted(target.id for target in found.targets) == sorted(listed)
    assert found.incomplete == ()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"test_a.py": "def test_a(:\n"}, "test_a.py: it cannot be parsed"),
        ({"test_a.py": "from other.suite import *\n"}, "`from other.suite import *`"),
        ({"test_a.py": "from other import TestSuite\n"}, "TestSuite comes from other.TestSuite"),
        ({"test_a.py": "import other\nclass TestA(other.Base): pass\n"}, "may inherit tests"),
        ({"test_a.py": "class TestA: pass\nsetattr(TestA, 'test_' + 'a', print)\n"}, "a.py:2"),
        ({"test_a.py": "globals()['test_a'] = print\n"}, "may add or remove tests"),
        ({"conftest.py": "def pytest_collect_file(): pass\n"}, "`pytest_collect_file`"),
        ({"conftest.py": "collect_ignore = []\ncollect_ignore.append('a')\n"}, "is computed"),
        ({"pytest.ini": "no section\n"}, "pytest.ini cannot be read"),
    ],
)
def test_it_reports_what_it_cannot_see(repo, files, cause):
    repo.write(files)
    assert cause in "\n".join(discover(repo).incomplete)


def test_a_client_of_a_library_and_an_ignored_conftest_are_not_reported(repo):
    repo.write(
        {
            "test_a.py": "from web import TestClient\ndef test_a(): TestClient()\n",
            "build/conftest.py": "def pytest_collect_file(): pass\n",
        }
    )
    found = discover(repo)
    assert ([t.id for t in found.targets], found.incomplete) == (["test_a.py::test_a"], ())


def test_a_sibling_package_declares_a_plugin(repo):
    repo.write(
        {
            "kit/pyproject.toml": '[project.entry-points.pytest11]\nkit = "kit.plugin"\n',
            "kit/src/kit/plugin.py": "import pytest\n@pytest.fixture\ndef db(): pass\n",
            "test_a.py": "def test_a(db): pass\n",
        }
    )
    assert "kit/src/kit/plugin.py::db" in discover(repo).targets[0].needs


def test_the_command_exits_3_with_the_reason(repo):
    repo.write({"test_a.py": "import sys\nif sys.platform == 'nt':\n    def test_a(): pass\n"})
    done = repo.suffice("discover", "--format", "text")
    assert (done.returncode, done.stdout) == (3, "test_a.py::test_a\n")
    assert "test_a.py:3: test_a exists only if a condition holds" in done.stderr
