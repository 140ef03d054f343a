"""The gate and record actions. `prepare` names the cache; `gate` and `record` run after it."""

import json
import os
import re
import sys
from pathlib import Path

import runner
from base import find_base
from runner import flag, given, option

from suffice.model.audit import ENTRY, Entry
from suffice.model.evidence import EXIT_CODES, Evidence
from suffice.packet import canonical, digest, open_packet
from suffice.system.interpreter import find_interpreter
from suffice.system.process import run_command
from suffice.system.project import open_project

_VERSION = "import sys; print('\\n%s%d.%d' % (sys.implementation.name, *sys.version_info[:2]))"


def read_event():
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    name = os.environ["GITHUB_EVENT_NAME"]
    kind = "pull_request" if "pull_request" in event else name if name == "merge_group" else "push"
    return name, event, kind


def prepare():
    project = open_project(config=Path(given("config")) if given("config") else None)
    name, event, kind = read_event()
    base, why = find_base(project.top, name, event, given("base"))
    if not base and kind != "push":
        runner.annotate("warning", f"{why}; check out with `fetch-depth: 0`")
    asked = run_command((*find_interpreter(project).python, "-c", _VERSION), cwd=project.root)
    python = asked.output.split()[-1] if asked.code == 0 else "unknown"
    env = os.environ
    parts = (given("name"), project.prefix.strip("/"), env["RUNNER_OS"], python)
    job = re.sub(r"[^\w.]+", "-", "-".join(filter(None, parts)), flags=re.A)[:200]
    about = (parts, env["RUNNER_ARCH"], runner.words("pytest-args"))
    prefix = f"suffice-{job}-{digest(canonical(about))[:8]}-"
    commit, attempt = env["GITHUB_SHA"], f"{env['GITHUB_RUN_ID']}-{env['GITHUB_RUN_ATTEMPT']}"
    runner.output(
        job=job,
        base=base or "",
        why=why,
        state=os.path.relpath(project.state(), env["GITHUB_WORKSPACE"]).replace("\\", "/"),
        key=f"{prefix}{commit}-{attempt}",
        # This commit's own entry comes first: it has the verdict of an earlier attempt.
        restore_keys="\n".join([f"{prefix}{commit}-", *[f"{prefix}{base}-"] * bool(base), prefix]),
        save=str(kind == "push" and not given("shard")).lower(),
    )


def run(*flags, whole_on_push=False):
    """Run or merge, and publish the result. Returns the exit code and the audit, if any."""
    folder = Path(given("output-dir") or Path(os.environ["RUNNER_TEMP"], "suffice-packet"))
    shared = [*option("config"), f"--output-dir={folder}"]
    if given("merge"):
        code = runner.suffice("merge", *shared, Path(given("merge")).absolute()).returncode
    else:
        _, event, kind = read_event()
        selection = [*option("base"), *option("shard"), "--", *runner.words("pytest-args")]
        restored = given("restored")
        notes = [given("why"), f"the cache gave {restored}" if restored else "the cache was empty"]
        if kind == "push" and whole_on_push and _leaves_tests_unrecorded(selection):
            flags, notes = (*flags, "--full"), [*notes, "everything ran, to make a recording"]
        labels = [f"--ci-job={given('job')}", f"--ci-event={kind}"]
        labels += (
            [f"--ci-change={event['pull_request']['number']}"] if "pull_request" in event else []
        )
        labels += [f"--ci-note={note}" for note in notes]
        code = runner.suffice("run", *flags, *shared, *labels, *selection).returncode
    if code not in EXIT_CODES.values() or not (folder / "evidence.json").exists():
        runner.output(decision="INSUFFICIENT_EVIDENCE")
        runner.annotate("error", f"suffice exited with {code} and wrote no packet; see the log")
        return code or EXIT_CODES["INSUFFICIENT_EVIDENCE"], None
    return code, publish(folder.resolve())


def _leaves_tests_unrecorded(selection):
    planned = runner.suffice("plan", "--json", *option("config"), *selection, capture=True)
    return not planned.stdout or json.loads(planned.stdout)["counts"]["left_out"] > 0


def publish(folder):
    packet = open_packet(folder)
    evidence = packet.load("evidence.json", Evidence)
    entry = packet.load(ENTRY, Entry) if ENTRY in packet.files else Entry()
    runner.summary(packet.read("evidence.md").decode())
    runner.output(
        decision=evidence.decision,
        audit=entry.audit.verdict if entry.audit else "unaudited",
        packet=folder,
        digest=packet.digest,
        evidence_json=folder / "evidence.json",
        evidence_md=folder / "evidence.md",
        junit=folder / "junit.xml",
    )
    notes = {"error": [], "warning": []}
    if evidence.decision != "PASS":
        notes["error"].append((f"{evidence.decision}: {'; '.join(evidence.decision_reasons)}", {}))
    for check in evidence.checks:
        level = "error" if check.required and check.outcome != "PASS" else "warning"
        for one in check.findings:
            where = {"file": one.path, "line": one.line, "title": f"{check.id} {one.code}".strip()}
            notes[level].append((one.message, where))
    for level, found in notes.items():
        for message, where in found[: runner.SHOWN]:
            runner.annotate(level, message, **where)
    return entry.audit


def gate():
    accepted = () if flag("fail-on-review") else (EXIT_CODES["REVIEW_REQUIRED"],)
    code, _ = run(*option("audit-share"), whole_on_push=True)
    return 0 if code in accepted else code


def record():
    """The change is merged already, so nothing is left to review."""
    accepted = [EXIT_CODES["REVIEW_REQUIRED"]]
    accepted += [] if flag("fail-on-test-failure") else [EXIT_CODES["FAIL"]]
    code, audit = run("--full", *["--audit"] * flag("check"))
    return 0 if code in accepted and not (audit and audit.misses) else code


if __name__ == "__main__":
    runner.main({"prepare": prepare, "gate": gate, "record": record}[sys.argv[1]])
