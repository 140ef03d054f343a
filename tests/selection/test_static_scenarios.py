"""The scenarios, decided on the source alone.

Those written for static selection also run under a real pytest, and there a `spare` test must
be left out. The others are run by the recorded player, so here their plans are enough.
"""

import pytest
from stage import Stage, failed, ran, read_scenarios

from suffice.model.suite import Request
from suffice.system.git import Snapshot
from suffice.system.project import open_project
from suffice.workflows.static import plan_from_source

SHARED = [scenario for scenario in read_scenarios("[0-9]*.txt") if not scenario.needs_recording]
FOUND_BY_COLLECTING = ("import-breaks", "import-cycle", "stale-export", "test-package-dissolved")


def staged(scenario, folder):
    stage = Stage(folder)
    scenario.lay(stage, absent="+")
    stage.commit()
    scenario.lay(stage, absent="-")
    return stage


@pytest.mark.parametrize("scenario", SHARED, ids=lambda each: each.name)
def test_no_broken_test_is_left_out(scenario, tmp_path):
    project = open_project(staged(scenario, tmp_path).path)
    plan = plan_from_source(project, Snapshot(project.top), Request(base="HEAD"))
    left = [target for target in plan.targets if target.action == "leave" and "hit" in target.id]
    if scenario.name in FOUND_BY_COLLECTING:
        left = [target for target in left if target.path not in plan.collect]
    assert not left


@pytest.mark.parametrize("scenario", read_scenarios("static.txt"), ids=lambda each: each.name)
def test_static_run(scenario, tmp_path):
    run = staged(scenario, tmp_path).test(static=True, base="HEAD")
    text = repr(scenario.files)
    assert not run.problem and not run.collection_errors, run.log
    assert not {name for name in ran(run) if "spare" in name}, run.plan.reasons
    names = {result.id.rpartition("::")[2] for result in run.results}
    assert failed(run) == {name for name in names if "hit" in name}, run.log
    assert bool(run.exit_code) == ("hit" in text)
