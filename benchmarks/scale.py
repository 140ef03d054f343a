"""Time, memory and size on a generated project, at ten lines of Python for each test.

    python benchmarks/scale.py --work DIR [--tests 10000 100000] [--python PYTHON]

Each module has 100 functions and a file of 100 tests. A function calls a shared helper and a
function of the first module in its package. The runs use the default checks. Memory is the peak
of the largest process, which is pytest's own where tests are collected.
"""

import argparse
import shutil
import sys
from pathlib import Path

from harness import SUFFICE, Cost, kept, timed

from suffice.system.files import write_atomic
from suffice.system.git import git

PER_FILE, PER_PACKAGE = 100, 20
PROJECT = '[project]\nname = "big"\nversion = "1"\n[tool.pytest.ini_options]\npythonpath = ["."]\n'
CORE = "def clamp(value):\n    return min(value, 10**9)\n"
FUNCTION = """
def f{m}_{n}(value):
    total = clamp(value) + {n}
    if total < 0:
        return {fallback}
    return total + STEP
"""
TEST = """
def test_{n}():
    assert module.f{m}_{n}(1) == {n} + 1 + module.STEP
    assert module.f{m}_{n}(-1000) == 0
"""


def generate(top, tests):
    files = {
        "pyproject.toml": PROJECT,
        ".gitignore": "__pycache__/\n.pytest_cache/\n",
        "big/__init__.py": "",
        "big/core.py": CORE,
    }
    for m in range(tests // PER_FILE):
        package, first = f"p{m // PER_PACKAGE}", m - m % PER_PACKAGE
        head = "from big.core import clamp\n"
        head += f"from big.{package} import m{first}\n" * (m != first) + f"STEP = {m}\n"
        fallback = "0" if m == first else f"m{first}.f{first}_{{n}}(value)"
        bodies = (FUNCTION.format(m=m, n=n, fallback=fallback.format(n=n)) for n in range(PER_FILE))
        cases = (TEST.format(m=m, n=n) for n in range(PER_FILE))
        files[f"big/{package}/__init__.py"] = ""
        files[f"big/{package}/m{m}.py"] = head + "".join(bodies)
        files[f"tests/{package}/test_m{m}.py"] = (
            f"from big.{package} import m{m} as module\n" + "".join(cases)
        )
    shutil.rmtree(top, ignore_errors=True)
    for name, text in files.items():
        write_atomic(top / name, text.encode())
    who = ("-c", "user.name=b", "-c", "user.email=b@example.invalid")
    for args in (("init", "-qb", "main"), ("add", "-A"), (*who, "commit", "-qm", "Generate")):
        git(top, *args)
    return sum(text.count("\n") for name, text in files.items() if name.endswith(".py"))


def edit(top, number):
    """Change a statement that the tests of one package run, and keep its meaning."""
    file = top / "big/p0/m0.py"
    git(top, "checkout", "--", "big")
    file.write_text(file.read_text().replace("clamp(value)", f"clamp(value){' + 0' * number}", 1))


def measure(folder, tests, args):
    top, env = folder / "project", {"VIRTUAL_ENV": str(args.python.absolute().parent.parent)}
    lines = kept(folder / "lines.json", int, lambda: generate(top, tests))
    print(f"\n{tests:,} tests, {lines:,} lines\n\n| step | wall | CPU | memory |")
    print("| --- " * 4 + "|")

    def step(name, *argv, edits=0):
        def run():
            edit(top, edits)
            if name == "record":
                shutil.rmtree(top / ".suffice", ignore_errors=True)
            cost = timed(argv, top, folder / f"{name}.log", env=env)
            if cost.code:
                sys.exit(f"{name} exited with {cost.code}: see {folder / name}.log")
            return cost

        cost = kept(folder / f"{name}.json", Cost, run, name.startswith(tuple(args.redo)))
        print(f"| {name} | {cost.wall:.2f} s | {cost.cpu:.2f} s | {cost.megabytes:.0f} MB |")
        sys.stdout.flush()

    step("record", *SUFFICE, "record")
    stored = (file for file in (top / ".suffice").rglob("*") if "evidence" not in file.parts)
    size = sum(file.stat().st_size for file in stored if file.is_file())
    step("plan, nothing changed", *SUFFICE, "plan")
    step("run, nothing changed, first", *SUFFICE, "run")
    step("run, nothing changed", *SUFFICE, "run")
    fresh = 1 + len(list(folder.glob("edit-*")))  # an earlier edit's recording would be reused
    (folder / f"edit-{fresh}").touch()
    step("plan, one edit", *SUFFICE, "plan", edits=fresh)
    step("run, one edit", *SUFFICE, "run", edits=fresh)
    if args.all:
        static = (*SUFFICE, "plan", "--static", "--base", "HEAD")
        step("static plan, first", *static, edits=fresh)
        step("static plan", *static, edits=fresh)
        step("plain pytest, compiled", args.python, "-m", "pytest", "-q")
        step("record, compiled", *SUFFICE, "record")
    print(f"\n.suffice/ holds {size / 2**20:.1f} MB, the packet apart")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--work", type=Path, required=True, help="results are kept here, and a rerun resumes")
    add("--python", type=Path, default=Path(sys.executable), help="one that has pytest")
    add("--tests", type=int, nargs="+", default=[10_000, 100_000])
    add("--all", action="store_true", help="also static plans, and a plain run to compare with")
    add("--redo", nargs="+", default=[], metavar="STEP", help="the start of a step's name")
    args = parser.parse_args()
    for tests in args.tests:
        measure(args.work.resolve() / f"scale-{tests}", tests, args)


if __name__ == "__main__":
    main()
