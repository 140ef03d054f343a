"""`run --runner asv`: the selected benchmarks, run by the project's own ASV on the work tree."""

import json
import os
import re
import site
import tempfile
from pathlib import Path
from typing import Any, TextIO

from suffice.discovery.asv import find_configuration, read_configuration
from suffice.model.plan import Plan
from suffice.model.suite import CaseResult, Outcome, Request, SuiteRun
from suffice.system.git import Snapshot, resolve
from suffice.system.interpreter import Interpreter
from suffice.system.process import Finished, run_command
from suffice.system.project import Project

# The pattern can be longer than a command line may be, so the arguments go through a file.
_START = (
    "import json, runpy, sys; sys.argv[1:] = json.load(open(sys.argv[1]));"
    " del sys.path[0]; runpy.run_module('asv', run_name='__main__')"
)


def run_benchmarks(
    project: Project, interpreter: Interpreter, plan: Plan, request: Request, echo: TextIO | None
) -> SuiteRun:
    """ASV's own discovery is the truth: whatever the plan does not leave out runs."""
    index, shards = request.shard or (1, 1)
    targets = [target for target in plan.targets if target.runner == "asv"]
    left = [CaseResult(t.id, "unknown", "static") for t in targets if t.action == "leave"]
    chosen = [target.id for target in targets if target.action == "run"]
    mine = chosen[index - 1 :: shards]
    left += (CaseResult(id, "unknown", "shard") for id in sorted({*chosen} - {*mine}))
    if left and not mine and not plan.incomplete:
        return SuiteRun(plan=plan, results=tuple(left), started=False)
    with tempfile.TemporaryDirectory() as scratch:
        skipped = "|".join(re.escape(result.id) for result in left) or "(?!)"
        arguments = ["--bench", rf"^(?!(?:{skipped})(?:\(|$))", *request.pytest_args]
        done = _asv(project, interpreter, Path(scratch), arguments, echo)
        ran = _results(Path(scratch, "results"))
    unfinished = [CaseResult(id, "unknown", "unfinished") for id in mine if id not in ran]
    problem = done.problem and f"asv {done.problem}"
    explained = done.code == 2 and any(result.outcome == "failed" for result in ran.values())
    if not problem and (unfinished or (done.code and not explained)):
        last = done.output.strip().rpartition("\n")[2].strip("· ")
        problem = f"asv exited with {done.code} and ran {len(ran)} benchmarks: {last}"
    return SuiteRun(
        plan=plan,
        results=(*ran.values(), *unfinished, *(r for r in left if r.id not in ran)),
        exit_code=int(bool(done.code)),
        problem=problem,
        seconds=done.seconds,
        log=done.output,
    )


def _asv(
    project: Project, interpreter: Interpreter, scratch: Path, more: list[str], echo: TextIO | None
) -> Finished:
    """A copy of the configuration leaves the project's stored results as they are."""
    snapshot = Snapshot(project.top)
    path = find_configuration(snapshot, project.prefix)
    home, settings = (project.top / path).parent, read_configuration(snapshot, path)
    settings |= {"repo": str(project.top), "benchmark_dir": str(home / settings["benchmark_dir"])}
    settings |= {"branches": ["HEAD"], "results_dir": "results", "env_dir": "env"}
    settings |= {"environment_type": "existing", "matrix": {}, "include": [], "exclude": []}
    (config := scratch / "asv.conf.json").write_text(json.dumps(settings))
    roots = [project.root / root for root in (*project.config.selection.source_roots, "src", ".")]
    paths = [*map(str, roots), str(home), *filter(None, [os.environ.get("PYTHONPATH")])]
    joined = os.environ.get("ASV_PYTHONPATH") or os.pathsep.join(paths)
    env = {**os.environ, "ASV_PYTHONPATH": joined, "PYTHONPATH": joined}  # `timeraw_` needs this
    commands = [["run", "--python=same", "--show-stderr", *more]]
    commands[0] += ["--set-commit-hash", resolve(project.top, "HEAD")]
    if not Path("~/.asv-machine.json").expanduser().exists():  # ASV would stop to ask for it
        env |= {"HOME": str(scratch), "USERPROFILE": str(scratch)}
        env["PYTHONUSERBASE"] = site.getuserbase()
        commands.insert(0, ["machine", "--yes"])
    for command in commands:
        (file := scratch / "arguments.json").write_text(
            json.dumps([*command, f"--config={config}"])
        )
        argv, shown = [*interpreter.python, "-c", _START, str(file)], command[0] == "run"
        timeout = project.config.pytest.timeout
        done = run_command(argv, cwd=home, env=env, timeout=timeout, echo=echo if shown else None)
        if done.code != 0:
            break
    return done


def _results(folder: Path) -> dict[str, CaseResult]:
    """ASV stores null for a failure, and NaN for parameters that it skipped."""
    results = {}
    for file in sorted(folder.glob("*/*.json")):
        stored = json.loads(file.read_bytes())
        for id, values in stored.get("results", {}).items():
            row: dict[str, Any] = dict(zip(stored["result_columns"], values, strict=False))
            found = row.get("result") or [None]
            is_measured = any(value == value for value in found)
            outcome: Outcome = "failed" if None in found else "passed" if is_measured else "skipped"
            message = "the benchmark failed; the log has its error" * (outcome == "failed")
            results[id] = CaseResult(id, outcome, "ran", row.get("duration") or 0.0, message)
    return results
