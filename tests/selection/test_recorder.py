"""The recorder sees the lines that a trace function sees, and changes nothing."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from stage import Stage, failed, ran

SYNTAX = '''
import asyncio, contextlib

def one_line(x): return x
twice = lambda x: 2 * x

def branches(x):
    if x == 1:
        return "a"
    elif x == 2:
        pass
    else:
        while True:
            x -= 1
            if x < 3:
                break
            continue
    match x:
        case 2 if x:
            return [
                y
                for y in range(x)
            ]
        case _:
            return None

def handlers(x):
    try:
        with contextlib.suppress(KeyError):
            {1: 1}[x]
            raise ValueError(x)
    except TypeError:
        return 1
    except ValueError:
        return 2
    else:
        return 3
    finally:
        x = 0

def numbers():
    try:
        yield 1
        yield from [2, 3]
    except KeyError:
        yield 4

async def waits(x):
    async with asyncio.Lock():
        await asyncio.sleep(0)
    return x

def local_class():
    class Inner:
        size = 1
        def get(self):
            """Words."""
            return self.size
    return Inner().get()
'''
CALLS = {
    "one_line": "lib.one_line(1), lib.twice(1)",
    "first": "lib.branches(1)",
    "second": "lib.branches(2)",
    "loop": "lib.branches(5)",
    "raises": "lib.handlers(1)",
    "passes": "lib.handlers(2)",
    "generator": "list(lib.numbers())",
    "thrown": "(g := lib.numbers(), next(g), g.throw(KeyError))",
    "coroutine": "lib.asyncio.run(lib.waits(1))",
    "class": "lib.local_class()",
}
TRACED = """
import json, sys, lib, test_a
found = {}
for name in [name for name in dir(test_a) if name.startswith("test_")]:
    lines = found[name] = []
    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_filename == lib.__file__:
            lines.append(frame.f_lineno)
        return trace
    sys.settrace(trace)
    getattr(test_a, name)()
    sys.settrace(None)
print(json.dumps(found))
"""


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


def test_each_test_is_credited_with_the_lines_that_a_trace_function_sees(stage):
    tests = "".join(f"def test_{name}(): {call}\n" for name, call in CALLS.items())
    stage.write({"lib.py": SYNTAX, "test_a.py": f"import lib\n{tests}"})
    executed = stage.test().executed
    lines = SYNTAX.splitlines()
    starts = [n for n, text in enumerate(lines, 1) if text.strip() and text.strip()[0] not in '"]']
    starts = [n for n in starts if lines[n - 1].strip() not in ("else:", "finally:", "try:", "y")]
    starts = [n for n in starts if "for y" not in lines[n - 1]]
    for name, seen in json.loads(stage.run(stage.python, "-c", TRACED).stdout).items():
        ours = {n for n in starts if f"test_a.py::{name}" in executed.tests_at("lib.py", n)}
        assert ours == {*seen} & {*starts}, name


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="only Python 3.11 has its code rewritten")
def test_rewritten_code_keeps_its_instructions_jumps_and_positions():
    import dis

    from suffice_probe.rewritten import Rewritten

    def listing(code, sink):
        """The instructions that are not ours, with jumps and handlers by number among them."""
        rows = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        ours = {
            i + step
            for i, each in enumerate(rows)
            if any(each.argval is s for s in sink)
            for step in range(-1, 3)
        }
        kept = [each for i, each in enumerate(rows) if i not in ours]

        def number(offset):
            return sum(each.offset < offset for each in kept)

        steps = [
            (
                each.opname,
                number(each.argval) if each.opcode in dis.hasjrel else each.arg,
                each.positions,
            )
            for each in kept
        ]
        table = dis._parse_exception_table(code)
        return steps, [(*map(number, row[:3]), *row[3:]) for row in table]

    def codes(code):
        yield code
        for const in code.co_consts:
            yield from codes(const) if hasattr(const, "co_code") else ()

    lines = Rewritten(lambda key, frame: None, arcs=False)
    library = Path(sysconfig.get_path("stdlib"))
    long = "def f(x):\n    for _ in x:\n" + "        x += 1\n" * 300
    for source in (
        SYNTAX,
        long,
        *((library / n).read_text() for n in ("contextlib.py", "shlex.py")),
    ):
        module = compile(source, "m.py", "exec")
        for was, now in zip(codes(module), codes(lines.rewritten(module, "m.py")), strict=True):
            assert listing(now, (lines.hits, lines._stepper)) == listing(was, ())


def test_what_tests_can_observe_is_as_in_a_plain_run(stage):
    stage.write(
        {
            "old.py": "import warnings\nwarnings.warn('old', DeprecationWarning, stacklevel=2)\n",
            "lib.py": "def f():\n    'Words.'\n    return 1\ndef g():\n    return 'text'\n",
            "test_a.py": """
                import copy, importlib, os, pickle, sys, pytest, lib
                from unittest import mock

                def test_no_trace_function(): assert sys.gettrace() is None
                def test_docstrings(): assert (lib.f.__doc__, lib.g.__doc__) == ("Words.", None)
                def test_code_is_a_value(): assert hash(lib.f.__code__) and copy.deepcopy(lib.f)
                def test_stat_is_still_a_function_of_os():
                    assert os.stat in os.supports_fd
                    assert pickle.loads(pickle.dumps(os.stat)) is os.stat
                def test_a_warning_at_import_names_the_importer():
                    with pytest.warns(DeprecationWarning) as seen:
                        import old
                    assert seen[0].filename == __file__
                def test_mocks_do_not_reach_the_recorder():
                    with mock.patch("builtins.open"), mock.patch("os.stat"):
                        assert lib.f() and os.environ.get("HOME") != "?"
                def test_deep_recursion():
                    def dive(): return os.path.exists("x") or dive()
                    with pytest.raises(RecursionError):
                        dive()
                """,
        }
    )
    run = stage.test()
    assert (len(ran(run)), failed(run), run.warnings) == (7, set(), ()), run.log


def test_it_records_beside_pytest_cov_and_a_debugger(stage):
    stage.env["PYTEST_PLUGINS"] = "pytest_cov.plugin"
    stage.write(
        {
            "lib.py": "def f(x):\n    if x:\n        return 1\n    return 2\n",
            "test_a.py": """
                import bdb, lib
                def test_plain(): assert lib.f(0) == 2
                def test_debugged():
                    class Debugger(bdb.Bdb):
                        def user_line(self, frame): lines.append(frame.f_lineno)
                    lines = []
                    assert Debugger().runcall(lib.f, 1) == 1 and lines[-2:] == [2, 3]
                """,
        }
    )
    arguments = ("--cov=lib", "--cov-fail-under=50", "-p", "no:cacheprovider")
    first = stage.test(*arguments)
    assert first.exit_code == 0, first.log
    stage.edit("lib.py", "return 1", "return 1 + 0")
    run = stage.test(*arguments)
    assert (ran(run), run.exit_code) == ({"test_debugged"}, 0), run.log


@pytest.mark.parametrize("arguments", [(), ("--cov=lib", "-p", "no:cacheprovider")])
def test_a_long_module_is_recorded_like_a_short_one(stage, arguments):
    rows = "".join(f"    'key{n}': len('{n}'),\n" for n in range(1000))
    stage.env |= {"PYTEST_PLUGINS": "pytest_cov.plugin", "COVERAGE_CORE": "sysmon"}
    stage.write(
        {
            "lib.py": f"""def double(x): return 2 * x
TABLE = {{\n{rows}}}
try:
    import absent
except ImportError:
    FALLBACK = double(1)
if not TABLE:
    UNREACHED = 1
for key in ('key1', 'key2'):
    TABLE[key] += 1
""",
            "test_a.py": """
                import lib
                def test_table(): assert lib.TABLE['key1'] == 2
                def test_fallback(): assert lib.FALLBACK == 2
                """,
        }
    )
    lines = stage.test(*arguments).executed.lines_of("lib.py")
    assert {*range(1004, 1012)} - {*lines} == {1009}
    stage.edit("lib.py", "2 * x", "3 * x")
    run = stage.test(*arguments)
    assert ran(run) == failed(run) == {"test_fallback"}, run.log


def test_a_failing_recorder_voids_the_recording_and_nothing_is_carried(stage):
    breaks = "from suffice_probe.start import probe\nprobe.book.watch = None\n"
    stage.write({"test_a.py": "def test_a(): pass\ndef test_b(): pass\n"})
    stage.test()
    stage.edit("test_a.py", "def test_a(): pass", f"def test_a(): exec({breaks!r})")
    run = stage.test()
    assert "void" in run.warnings[0]
    assert (ran(run), failed(run), run.executed) == ({"test_a", "test_b"}, set(), None)
    assert "test_a" in stage.planned()


def test_arcs_are_recorded_on_request_and_follow_an_edit(stage):
    lib = (
        "def f(x):\n    if x:\n        x += 1\n    return x\ndef g(x):\n    if x:\n        x = 0\n"
    )
    tests = "import lib\ndef test_f(): lib.f(0)\ndef test_g(): lib.g(0)\n"
    stage.write({"lib.py": lib, "test_a.py": tests})
    assert {(2, 4), (6, -5)} <= stage.test(branches=True).executed.arcs()["lib.py"]
    stage.write({"lib.py": f"# A comment.\n{lib}"})
    run = stage.test(branches=True)
    arcs = run.executed.arcs()["lib.py"]
    assert not ran(run) and {(3, 5), (7, -6)} <= arcs and (3, 4) not in arcs


def test_code_that_is_run_by_exec_is_recorded_long_afterwards(stage):
    rule = "def limit(n):\n    if n:\n        return 1\n    return 2\n"
    tests = "import runpy, pytest\nlimit = runpy.run_path('rule.py')['limit']\n"
    tests += "@pytest.mark.parametrize('n', range(6))\ndef test_idle(n): pass\n"
    tests += "def test_one(): assert limit(1) == 1\ndef test_two(): assert limit(0) == 2\n"
    stage.write({"rule.py": rule, "test_a.py": tests})
    assert stage.test().executed.tests_at("rule.py", 4) == ["test_a.py::test_two"]


def test_the_projects_garbage_is_collected_as_usual(stage):
    tests = "import gc, sys\ndef test_gc():\n    assert gc.get_threshold()[0]\n"
    tests += "    assert any(each is sys.modules for each in gc.get_objects())\n"
    stage.write({"test_a.py": tests})
    assert [result.outcome for result in stage.test().results] == ["passed"]


def test_failures_are_shown_as_in_a_plain_run(stage):
    lib = "def check(n):\n    if n % 2:\n        raise ValueError(\n n\n )\n    1 / 0\n"
    tests = "import lib, pytest\n@pytest.mark.parametrize('n', range(4))\n"
    stage.write({"lib.py": lib, "test_a.py": tests + "def test_a(n):\n    lib.check(n)\n"})
    plain = subprocess.run(
        [stage.python, "-m", "pytest"],
        cwd=stage.path,
        env=stage.env,
        capture_output=True,
        text=True,
    )
    ours, theirs = (
        log.split(" FAILURES ")[1].split(" short ")[0] for log in (stage.test().log, plain.stdout)
    )
    assert ours == theirs and ours.count("raise ValueError(") == 4
