"""Seeded damage to what Suffice reads back. `SUFFICE_FUZZ=100` plays a hundred times as much.

A flipped byte only fails a hash, so values are swapped too, and then the hashes are made again.
"""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from gating import PROJECT, gate
from repos import Repo

from suffice.cli import main
from suffice.packet import canonical, digest, open_packet, write_packet

ROUNDS = int(os.environ.get("SUFFICE_FUZZ", "1"))
CONTRACT = Path(__file__).parents[1] / "contracts" / "first-format"
NUMBERS = (0, -1, 1, 2, 10**9, 2**63, -(2**63), 10**400)
ODD = {
    int: NUMBERS,
    float: (0.0, -1.0, 1.0, 0.5, 1e-320, 1e-9, 1e308, -1e308),
    str: ("", "\0", "é\n", "../x", "x" * 5000, "PASS", "failed", "shard", "auto", "pytest"),
    bool: (True, False),
    type(None): (*NUMBERS, "", "x", [0, 0], [2, 1], [1, 10**18], 1e308),
}


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutated(data, chance):
    """JSON, or JSON Lines, with one value removed, doubled or replaced."""
    rows = [json.loads(line) for line in data.splitlines()]
    holder, key = chance.choice([*places(rows)])
    old, how = holder[key], chance.random()
    if how < 0.1:
        del holder[key]
    elif how < 0.2:
        holder[key] = chance.choice([None, [], {}, "x", 1])
    elif isinstance(old, dict | list):
        holder[key] = old * 2 if isinstance(old, list) and how < 0.6 else type(old)()
    else:
        holder[key] = chance.choice(ODD[type(old)])
    return b"".join(map(canonical, rows))


def resealed(source, target, chance):
    packet = open_packet(source)
    files = {name: packet.read(name) for name in packet.files}
    name = chance.choice([name for name in files if ".json" in name])
    files[name] = mutated(files[name], chance)
    if name == "policy.json":
        old, new = packet.files[name].encode(), digest(files[name]).encode()
        files["evidence.json"] = files["evidence.json"].replace(old, new)
    files[name] = relocked(files[name]) if name == "lock.json" else files[name]
    write_packet(target, packet.kind, files)


def relocked(data):
    file = json.loads(data or "0")
    is_whole = isinstance(file, dict) and "lock" in file
    return canonical({**file, "digest": digest(canonical(file["lock"]))}) if is_whole else data


def flipped(data, chance):
    at = chance.choice([at for at, byte in enumerate(data) if byte])
    middle = chance.choice([bytes([data[at] ^ 1 << chance.randrange(8)]), b"\xff", b"\0" * 64])
    return data[:at] if chance.random() < 0.1 else data[:at] + middle + data[at + len(middle) :]


@pytest.fixture
def command(capsys):
    def run(*args):
        code = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        assert code < 5, err
        return code, out

    return run


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    """A project whose last run was an audited shard, and in which a test now fails."""
    repo = Repo(tmp_path_factory.mktemp("fuzz"))
    repo.commit(PROJECT)
    gate(repo, "--output-dir", ".suffice/whole")
    repo.edit("lib.py", "a + b", "a - b")
    gate(repo, "--shard=1/1", "--audit", "--output-dir", ".suffice/shard")
    return repo


def test_a_gate_packet_with_odd_values(shard, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    packet, junit = tmp_path / "packets" / "one", shard.path / ".suffice/whole/junit.xml"
    for seed in range(30 * ROUNDS):
        chance = random.Random(seed)
        resealed(shard.path / ".suffice" / ("whole", "shard")[seed % 2], packet, chance)
        form = f"--format={chance.choice(['text', 'json', 'markdown'])}"
        code, _ = command("replay", packet, form)
        assert code != 0 or seed % 2 == 0
        assert command("merge", packet, "--output-dir=merged", form)[0] != 0
        command("audit", "report", "--dir=packets", form)
        command("audit", "check", "--plan", packet, "--junit", junit, form)


def test_a_contract_packet_or_lock_with_odd_values(tmp_path, command):
    rows = ("--cases", CONTRACT / "cases.jsonl", "--answers", CONTRACT / "answers.jsonl")
    honest = command("replay", CONTRACT)[0]
    for seed in range(15 * ROUNDS):
        chance, lock = random.Random(seed), tmp_path / "lock.json"
        resealed(CONTRACT, tmp_path / "packet", chance)
        assert command("replay", tmp_path / "packet")[0] in (honest, 3)
        lock.write_bytes(relocked(mutated((CONTRACT / "lock.json").read_bytes(), chance)))
        command("contract", "size", lock)
        command("contract", "verify", lock, *rows, "--out", tmp_path / "out")
        shutil.rmtree(tmp_path / "out", ignore_errors=True)


def test_damaged_state_never_carries_a_failing_test(shard, monkeypatch, command):
    monkeypatch.chdir(shard.path)
    monkeypatch.setattr(os, "environ", shard.env)
    state = {file: file.read_bytes() for file in (shard.path / ".suffice").glob("*.sqlite")}
    for seed in range(15 * ROUNDS):
        chance = random.Random(seed)
        victim = chance.choice(sorted(state))
        for file, data in state.items():
            file.write_bytes(flipped(data, chance) if file == victim else data)
        plan = json.loads(command("plan", "--json")[1])
        actions = {target["id"]: target["action"] for target in plan["targets"]}
        assert plan["everything"] or actions["test_lib.py::test_add"] == "run"
        command("why", "lib.py:2")
        command("prune")
