import ast
from pathlib import Path

from suffice.source.faults import draw_faults, faults_in

SOURCE = '''\ufeff"""A docstring, 1 + 1."""
NAME = "é"; LIMIT: Literal[7] = 0x10\r
def f(a, b=True) -> "int":
    if not a and (b) is not None:
        a -= 1.5
    return f"{a + 1}"
'''.encode()


def test_each_kind_of_token_is_found_and_nothing_that_is_not_evaluated():
    faults = [fault for _, fault in faults_in("m.py", SOURCE, range(99))]
    assert sorted((f.line, f.old, f.new, f.at_import) for f in faults) == [
        (2, '"', '"XX', True),
        (2, "0x10", "17", True),
        (3, "True", "False", True),
        (4, "and", "or", False),
        (4, "is not", "is", False),
        (4, "not", "", False),
        (5, "-=", "+=", False),
        (5, "1.5", "2.5", False),
    ]
    assert {fault.apply(SOURCE).count(b"LIMIT: Literal[7] = 17\r") for fault in faults} == {0, 1}


def test_only_executed_statements_are_drawn():
    assert [fault.line for fault in draw_faults({"m.py": SOURCE}, {"m.py": {5}}, 9, 0)] == [5]


def test_faults_in_real_code_parse_differ_and_repeat():
    sources = {"m.py": Path(ast.__file__).with_name("textwrap.py").read_bytes()}
    lines = {"m.py": range(10**4)}
    faults = draw_faults(sources, lines, 30, seed=1)
    trees = {ast.dump(ast.parse(fault.apply(sources["m.py"]))) for fault in faults}
    assert len(trees - {ast.dump(ast.parse(sources["m.py"]))}) == 30
    assert draw_faults(sources, lines, 5, seed=1) == faults[:5] != draw_faults(sources, lines, 5, 2)
