"""One real packet with awkward content: its reports, its schema, and attempts to alter it."""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from gating import gate
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from repos import Repo

from suffice.cli import main
from suffice.packet import canonical, open_packet, write_packet
from suffice.workflows.demo import PROJECT
from suffice.workflows.dossier import packet_schema

HOME = Path(__file__).parents[2]
SECRET = "sk-7Hq2LmW9zR4tBv8KnC3yDh6SjP1xEa5UoF0gTi"
NASTY = "</script><img src=x onerror=document.write(6*7)> | [a](http://a.invalid) ``` **b** ##[x]"
TESTS = f"""\
import os, sys, pytest

@pytest.mark.parametrize("text", [{NASTY!r}])
def test_name(text):
    raise ValueError(text + "\\n::error::boom\\n```\\n# title\\x00\\x07\\x1b[2J\\u202e")

def test_environment():
    os.environ["NOT_SET"]

def test_secret(tmp_path):
    print(os.environ["API_TOKEN"], __file__, sys.executable, tmp_path)
    assert os.environ["API_TOKEN"] * 3 == object()

def test_fine():
    pass
"""


def awkward_run(folder):
    repo = Repo(folder)
    repo.env |= {"API_TOKEN": SECRET, "HARMLESS": "plain-value-of-a-variable"}
    repo.env |= {f"GIT_{who}_DATE": "2020-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")}
    repo.env |= {"CACHE_KEY": repo.commit({"test_a.py": TESTS}), "DB_PASSWORD": "coverage"}
    repo.write({"lib.py": f"text = {NASTY!r}\n"})
    assert gate(repo, "--", "--tb=long")["decision"] == "FAIL"
    return repo.path / ".suffice" / "evidence"


@pytest.fixture(scope="module")
def packet(tmp_path_factory):
    return awkward_run(tmp_path_factory.mktemp("awkward"))


def contents(folder):
    return {name: (folder / name).read_bytes() for name in open_packet(folder).files}


def steady(data):
    """Without run ids and times."""
    varying = rb'"(run_id|\w+_at|duration|seconds\w*)":[^,}]*,?|time="[\d.]+"|[\d.]+ s\b'
    return re.sub(varying, b"", data).replace(b",}", b"}")


def test_no_secret_path_or_environment_is_published(packet):
    for name, data in contents(packet).items():
        for private in (SECRET[:8], SECRET[-8:], "plain-value", packet.parents[2], HOME):
            assert str(private) not in data.decode(), name


def test_the_same_inputs_give_the_same_bytes(packet, tmp_path):
    ours, theirs = contents(packet), contents(awkward_run(tmp_path / "elsewhere"))
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"logs/pytest.log", "evidence.html"}:
        assert steady(ours[name]) == steady(theirs[name]), name


def test_the_published_schema_is_true(packet):
    schema = json.loads((HOME / "docs/packet.schema.json").read_bytes())
    assert canonical(schema) == canonical(packet_schema()), "run examples/refresh.py"
    for name in ("evidence", "policy", "plan", "tests", "coverage", "manifest"):
        document = json.loads((packet / f"{name}.json").read_bytes())
        jsonschema.validate(document, {**schema, "$ref": f"#/$defs/{name.title()}"})


def test_text_stays_text(packet, capsys):
    source = (packet / "evidence.md").read_text(encoding="utf-8")
    page = MarkdownIt("commonmark").enable("table").render(source)
    assert not re.search("<(img|a|script|h1)|<strong>b|[\x00\x07\x1b\u202e]", page)
    assert "onerror" in page
    (suite,) = JUnitXml.fromfile(str(packet / "junit.xml"))
    assert (suite.tests, suite.failures) == (4, 3)
    assert f"test_name[{NASTY}]" in [case.name for case in suite]
    assert main(["replay", str(packet)]) == 1
    assert not re.search(r"^\s*::|##\[|[\x00\x07\x1b]", capsys.readouterr().out, re.M)


def test_the_page_works_in_a_browser(packet, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("neither chromium nor google-chrome is on the PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = (packet / "evidence.html").as_uri()
    argv = [browser, *flags.split(), f"--user-data-dir={tmp_path}", page]
    dom = subprocess.run(argv, capture_output=True, encoding="utf-8", timeout=120).stdout
    rows = dom.partition('<tbody id="tests">')[2].partition("</tbody>")[0]
    assert "<h1>FAIL</h1>" in dom
    assert rows.count("<tr") == 4
    assert "&lt;/script&gt;&lt;img" in rows
    assert "<img" not in dom


def test_any_change_to_the_evidence_fails_replay(packet, tmp_path):
    copy, chance = shutil.copytree(packet, tmp_path / "copy"), random.Random(4)
    (copy / "logs" / ".DS_Store").write_bytes(b"\0")
    replay = ["replay", str(copy)]
    for file in [copy / name for name in (*open_packet(packet).files, "manifest.json")]:
        data = file.read_bytes()
        for at in chance.sample(range(len(data)), 8):
            flipped = bytes([data[at] ^ chance.randrange(1, 256)])
            for middle in (flipped, b"", b" " + data[at : at + 1]):
                file.write_bytes(data[:at] + middle + data[at + 1 :])
                assert main(replay) == 3
        file.unlink()
        assert main(replay) == 3
        file.write_bytes(data)
        file.with_suffix(".extra").write_bytes(b"")
        assert main(replay) == 3
        file.with_suffix(".extra").unlink()
    assert main([*replay, "--expect", open_packet(packet).digest]) == 1
    assert main([*replay, "--expect", "0" * 64]) == main([*replay, "--expect", ""]) == 3


@pytest.mark.parametrize("outcome", ["FAIL", "PASS"])
def test_a_forged_decision_fails_replay_even_with_fresh_hashes(packet, tmp_path, capsys, outcome):
    evidence = json.loads((packet / "evidence.json").read_bytes())
    evidence["decision"], evidence["checks"][0]["outcome"] = "PASS", outcome
    write_packet(tmp_path, "gate", {**contents(packet), "evidence.json": canonical(evidence)})
    assert main(["replay", str(tmp_path)]) == 3
    assert "PASS, but its" in capsys.readouterr().err


def test_the_demo_runs_and_the_example_is_what_it_leaves(repo, tmp_path):
    done = repo.suffice("demo", "--out", tmp_path / "demo")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"ran (\d+) of 10 tests", done.stdout) == ["10", "2", "2", "2", "2"]
    shop, example = tmp_path / "demo" / "shop", HOME / "examples"
    for name in PROJECT:
        assert (shop / name).read_text() == (example / "shop" / name).read_text()
    assert main(["replay", str(example / "packet")]) == 0
    fresh, kept = contents(shop / ".suffice/evidence"), contents(example / "packet")
    for name in ("policy.json", "tests.json", "coverage.json", "junit.xml"):
        assert steady(fresh[name]) == steady(kept[name]), "run examples/refresh.py"
