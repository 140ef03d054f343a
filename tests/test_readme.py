"""The README's commands work as written."""

import re
import shlex
import sys
from pathlib import Path

TOP = Path(__file__).parents[1]
README = (TOP / "README.md").read_text(encoding="utf-8")


def test_the_commands_that_it_lists_run(repo):
    repo.env["PYTEST_PLUGINS"] = "suffice.pytest_plugin"
    repo.commit(
        {
            "lib.py": "def one():\n    return 1\n",
            "test_a.py": "import lib\ndef test_one(): assert lib.one() == 1\n",
        }
    )
    table = README.partition("| to | run |")[2].partition("\n\n")[0]
    commands = re.findall(r"`((?:suffice|pytest) [^`]*)`", table)
    assert len(commands) > 5
    for command in ["suffice run", *commands]:
        command = command.replace("TEST", "test_one").replace("mutants 20", "mutants 1")
        command += " --help" * command.endswith("contract verify")
        done = repo.run(sys.executable, "-m", *shlex.split(command))
        assert done.returncode == 0, (command, done.stdout, done.stderr)


def test_ci_runs_its_test_command():
    command = re.findall(r"```sh\n(.*)\n```", README)[1].rpartition("&& ")[2]
    assert command in (TOP / ".ci" / "run").read_text().splitlines()


def test_its_links_and_those_of_the_docs_lead_to_files():
    for page in (TOP / "README.md", *TOP.glob("docs/*.md"), *TOP.glob("examples/**/README.md")):
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)
