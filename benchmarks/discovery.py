"""Hold `suffice discover` against `pytest --collect-only`, by test function.

    python benchmarks/discovery.py --python ENV/bin/python CHECKOUT...

Each checkout is a git repository whose tests can be collected by that interpreter. A module that
skips itself at import, or fails to import, is left out on both sides.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

WITNESS = """
import json, os
unopened = []
def pytest_collectreport(report):
    if not report.passed:
        unopened.append(report.nodeid)
def pytest_itemcollected(item):
    ids.add(item.parent.nodeid + "::" + (getattr(item, "originalname", None) or item.name))
ids = set()
def pytest_collection_finish(session):
    with open(os.path.join(os.path.dirname(__file__), "ids.json"), "w") as file:
        json.dump([sorted(ids), unopened], file)
"""


def collected(checkout: Path, python: str) -> tuple[set[str], tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "witness.py").write_text(WITNESS)
        paths = os.pathsep.join([folder, str(checkout / "src"), str(checkout)])
        command = [python, "-m", "pytest", "--collect-only", "-p", "witness", "-W", "ignore"]
        done = subprocess.run(
            command, cwd=checkout, env={**os.environ, "PYTHONPATH": paths}, capture_output=True
        )
        if not Path(folder, "ids.json").exists():
            sys.exit(f"pytest cannot collect {checkout}:\n{done.stderr.decode()[-2000:]}")
        ids, unopened = json.loads(Path(folder, "ids.json").read_text())
    return set(ids), tuple(unopened)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--python", default=sys.executable)
    args, wrong = parser.parse_args(), 0
    for checkout in map(Path.resolve, args.checkouts):
        real, unopened = collected(checkout, args.python)
        command = [sys.executable, "-m", "suffice", "discover", "--format", "text"]
        done = subprocess.run(command, cwd=checkout, capture_output=True, encoding="utf-8")
        found = {id for id in done.stdout.splitlines() if not id.startswith(unopened)}
        equal = found == real and done.returncode in (0, 3)
        verdict = "equal" if equal else "reported" if done.returncode == 3 else "WRONG"
        wrong += verdict == "WRONG"
        print(
            f"{checkout.name:16}{verdict:10}exit {done.returncode}  pytest {len(real):6,}  "
            f"missing {len(real - found)}  extra {len(found - real)}  unopened {len(unopened)}"
        )
        examples = [*(f"- {id}" for id in sorted(real - found)[:3])]
        examples += [f"+ {id}" for id in sorted(found - real)[:3]]
        for line in [*examples, *done.stderr.splitlines()[-4:]]:
            print(f"    {line}", flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
