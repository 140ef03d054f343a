"""For generated programs and edits, a carried test's value is the one that a full run gives."""

import json
import os
import random

import pytest
from programs import Program
from stage import Stage, short

from suffice.recording.bits import from_members, members, pack, unpack
from suffice.source.diff import diff
from suffice.source.extract import extract

SEEDS = range(*map(int, os.environ.get("SUFFICE_SEEDS", "0 4").split()))
PLAIN_RUN = """
import json, sys, types
values = []
sys.modules["reporting"] = types.SimpleNamespace(report=values.append)
import test_a, test_b
for n in range(16):
    getattr(test_a if n < 8 else test_b, f"test_{n}")()
print(json.dumps({f"test_{n}": f"Skipped: {value}" for n, value in enumerate(values)}))
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_every_test_whose_value_changes_runs_along_a_chain_of_edits(seed, tmp_path):
    stage, program, known, written = Stage(tmp_path), Program(seed), {}, {}
    for step in range(8):
        files = program.files()
        stage.write({name: text for name, text in files.items() if written.get(name) != text})
        written, run = files, stage.test()
        assert not (run.plan.degraded or run.problem or run.warnings or run.collection_errors), (
            run.log
        )
        known |= {short(r.id): r.message for r in run.results if r.basis == "ran"}
        truth = stage.run(stage.python, "-B", "-c", PLAIN_RUN)
        assert known == json.loads(truth.stdout), (step, run.plan.reasons)
        for _ in range(program.random.randrange(1, 4)):
            program.edit()


@pytest.mark.parametrize("seed", range(20))
def test_a_diff_accounts_for_every_statement_once(seed):
    program = Program(seed)
    old = extract(program.files()["m2.py"].encode())
    for _ in range(10):
        program.edit()
    new = extract(program.files()["m2.py"].encode())
    found = diff(old, new)
    removed = [i for at in found.removed for i in range(at, old.statements[at].end)]
    added = [i for at, _, _ in found.inserted for i in range(at, new.statements[at].end)]
    assert sorted([*found.kept, *removed]) == list(range(len(old.statements)))
    assert sorted([*found.kept.values(), *added]) == list(range(len(new.statements)))
    assert all(old.statements[a].digest == new.statements[b].digest for a, b in found.kept.items())


@pytest.mark.parametrize("seed", range(20))
def test_sets_of_units_survive_packing(seed):
    draw = random.Random(seed)
    units = sorted(draw.sample(range(draw.choice([70, 100_000])), draw.choice([0, 1, 3, 60])))
    assert members(unpack(pack(from_members(units)))) == units
