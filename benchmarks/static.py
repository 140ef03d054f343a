"""Time a static plan for one edit, cold and warm, against diffcone's.

    python benchmarks/static.py CHECKOUT FILE [--diffcone PROGRAM]

CHECKOUT is a git repository, which is cloned and left as it is. FILE is one of its modules; a
statement is added to its last function. Each warm plan is for an edit that no cache has seen.
Memory is the peak of the largest process. This needs `os.wait4`, so it does not run on Windows.
"""

import argparse
import ast
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def commit_edit(clone: Path, file: str, number: int) -> None:
    lines = (clone / file).read_bytes().splitlines(keepends=True)
    functions = [n for n in ast.walk(ast.parse(b"".join(lines))) if isinstance(n, ast.FunctionDef)]
    last = max(functions, key=lambda function: function.lineno).body[-1]
    lines.insert(last.lineno - 1, b" " * last.col_offset + b"_edit = %d\n" % number)
    (clone / file).write_bytes(b"".join(lines))
    identity = ["-c", "user.name=b", "-c", "user.email=b@example.invalid"]
    subprocess.run(["git", *identity, "commit", "-qm", "Edit", file], cwd=clone, check=True)


def measure(command: list[str], clone: Path) -> tuple[float, float, float, object]:
    """Wall seconds, CPU seconds, megabytes, and the plan's counts."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=clone, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if os.waitstatus_to_exitcode(status) not in (0, 1, 3):
            sys.exit(f"{command[0]} made no plan")
        output.seek(0)
        counts = json.load(output).get("counts")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, usage.ru_utime + usage.ru_stime, megabytes, counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("file")
    parser.add_argument("--diffcone", metavar="PROGRAM")
    parser.add_argument("--repeat", type=int, default=5, help="warm plans (default 5)")
    args = parser.parse_args()
    shared = ["plan", "--base", "HEAD~1", "--head", "HEAD", "--format", "json"]
    tools = {"suffice": [sys.executable, "-m", "suffice", *shared, "--static"]}
    if args.diffcone:
        tools["diffcone"] = [args.diffcone, *shared, "--discover", "pytest"]
    for name, command in tools.items():
        with tempfile.TemporaryDirectory() as folder:
            clone, runs = Path(folder, "clone"), []
            git = ["git", "-c", "advice.detachedHead=false", "clone", "-q"]
            subprocess.run([*git, args.checkout, clone], check=True)
            for number in range(args.repeat + 1):
                commit_edit(clone, args.file, number)
                runs.append(measure(command, clone))
        warm = [statistics.median(run[column] for run in runs[1:]) for column in range(3)]
        for state, (wall, cpu, memory) in (("cold", runs[0][:3]), ("warm", warm)):
            print(f"{name:9}{state}  {wall:7.2f} s  {cpu:7.2f} s of CPU  {memory:6.0f} MB")
        print(f"{name:9}{runs[-1][3]}", flush=True)


if __name__ == "__main__":
    main()
