"""A small project for the gate's tests."""

import json

PROJECT = {
    "lib.py": """\
        def add(a, b):
            return a + b


        def sign(n):
            if n < 0:
                return -1
            return 1
        """,
    "test_lib.py": """\
        from lib import add, sign

        def test_add():
            assert add(1, 2) == 3

        def test_sign():
            assert sign(5) == 1
        """,
}
CODES = {"PASS": 0, "FAIL": 1, "REVIEW_REQUIRED": 2, "INSUFFICIENT_EVIDENCE": 3}


def gate(repo, *args, command="run", cwd="."):
    """The evidence of a real run, with its checks by id."""
    done = repo.suffice(command, "--json", *args, cwd=cwd)
    assert done.stdout, done.stderr
    evidence = json.loads(done.stdout)
    assert done.returncode == CODES[evidence["decision"]]
    return {**evidence, **{check["id"]: check for check in evidence["checks"]}}


def part(repo, name, folder=".suffice/evidence"):
    return json.loads((repo.path / folder / f"{name}.json").read_bytes())
