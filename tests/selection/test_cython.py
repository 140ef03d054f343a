"""A real Cython build. Compiling is slow, so most edits are planned against a touched binary."""

import os
import shutil
import subprocess
import sys

import pytest
from stage import Stage, failed, ran

pytest.importorskip("Cython")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SOURCE = """\
# cython: profile=True, auto_pickle=False
from pk import config
LIMIT = 3
cdef int STEP = 4
cdef int total = 0
def one():
    return 1
cdef int helper() except? -1:
    return STEP + 20
def helped():
    return helper()
cdef int quiet() noexcept nogil:
    return 30
cpdef int both():
    return quiet() + 40
def add():
    global total
    total += 50
def get():
    return total
def at_import():
    return 60
START = at_import()
def rate():
    return config.RATE
cdef class Box:
    def size(self):
        return 70
    cdef public int width
    def stretch(self, width):
        self.width = width + 80
cdef int ONCE = 90
cdef int short_(): return ONCE
def on_one_line():
    return short_()
BOX = Box()
"""
TESTS = """\
from pk import fast
from pk.fast import LIMIT as MOST
def test_one(): assert fast.one() == 1
def test_helped(): assert fast.helped() == 24
def test_both(): assert fast.both() == 70
def test_limit(): assert MOST == 3
def test_computed(): assert getattr(fast, "LIM" + "IT") == 3
def test_add(): fast.add()
def test_get(): assert fast.get() in (0, 50)
def test_start(): assert fast.START == 60
def test_rate(): assert fast.rate() == 2
def test_box(): assert fast.Box().size() == 70
def test_stretch(): fast.BOX.stretch(1)
def test_width(): assert fast.BOX.width in (0, 81)
def test_line(): assert fast.on_one_line() == 90
def test_spare(): pass
"""
USERS = {line[4:].partition("(")[0] for line in TESTS.splitlines()[2:-1]}
PYX = "pk/fast.pyx"


def build(stage):
    os.utime(stage.path / PYX)  # `edit` may have dated it ahead
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-qif", PYX]
    env = os.environ | {"CFLAGS": "-O0 -g0"}
    subprocess.run(command, cwd=stage.path, env=env, check=True, capture_output=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("cython"))
    stage.write({PYX: SOURCE, "pk/__init__.py": "", "pk/config.py": "RATE = 2\n"})
    stage.write({"test_it.py": TESTS, ".gitignore": "*.so\n*.c\nbuild\n__pycache__\n"})
    build(stage)
    assert not failed(stage.test())
    return stage


@pytest.fixture
def stage(built, tmp_path):
    found = Stage(tmp_path)
    shutil.copytree(built.path, found.path, dirs_exist_ok=True)
    found.env = built.env
    return found


def pretend_to_build(stage):
    os.utime(stage.path / PYX)
    with next(stage.path.glob("pk/*.so")).open("ab") as binary:
        binary.write(b"\0")


def precisely(*names):
    return set(names) if sys.version_info >= (3, 13) else USERS


@pytest.mark.parametrize(
    ("old", "new", "selected"),
    [
        ("+ 20", "+ 21", precisely("test_helped")),
        ("return 70", "return 71", precisely("test_box")),
        ("LIMIT = 3", "LIMIT = 4", precisely("test_limit", "test_computed")),
        ("STEP = 4", "STEP = 5", precisely("test_helped", "test_computed")),
        ("+= 50", "+= 51", precisely("test_add", "test_get", "test_computed")),
        ("def one():", "# Words.\ndef one():", USERS),
        ("+ 80", "+ 81", precisely("test_stretch", "test_width", "test_computed")),
        ("ONCE = 90", "ONCE = 91", USERS),
        ("return 30", "return 31", USERS),
        ("+ 40", "+ 41", USERS),
        ("return 60", "return 61", USERS),
        ("def one()", "def one(x=0)", USERS),
        ("profile=True", "profile=True, cdivision=True", USERS),
        ("return 1\n", "return (1\n", USERS),
    ],
)
def test_an_edit_selects_who_ran_it_or_else_the_importers(stage, old, new, selected):
    stage.edit(PYX, old, new)
    pretend_to_build(stage)
    assert stage.planned() == selected


@pytest.mark.parametrize("path", ["setup.py", "pk/fast.pxd"])
def test_another_input_of_the_build_selects_the_importers(stage, path):
    stage.edit(PYX, "+ 20", "+ 21")
    stage.write({path: "# Words.\n"})
    pretend_to_build(stage)
    assert stage.planned() == USERS


def test_a_binary_that_changes_alone_selects_the_importers(stage):
    assert not stage.planned()
    pretend_to_build(stage)
    assert stage.planned() == USERS


def test_a_python_name_that_compiled_code_reads(stage):
    stage.edit("pk/config.py", "2", "3")
    assert failed(stage.test()) == {"test_rate"}


def test_an_edit_that_was_tested_unbuilt_is_not_forgotten(stage):
    stage.edit(PYX, "+ 20", "+ 21")
    assert ran(stage.test()) == USERS
    stage.edit(PYX, "return 70", "return 71")
    pretend_to_build(stage)
    assert stage.planned() == USERS


def test_a_rebuild_is_run_and_the_recording_moves_on(stage):
    stage.edit(PYX, "    return 1\n", "    two = 2\n    return two\n")
    build(stage)
    run = stage.test()
    assert ran(run) == precisely("test_one") and failed(run) == {"test_one"}
    stage.edit(PYX, "return 70", "return 71")
    pretend_to_build(stage)
    assert stage.planned() == precisely("test_one", "test_box")
