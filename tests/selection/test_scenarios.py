"""Each scenario is a small repository before and after a change.

A test with `hit` in its id fails after the change, and must be seen to. One with `spare` must
not run. Where no test is a `hit`, the suite is green, and so must the run be.
"""

import os

import pytest
from stage import Stage, failed, ran, read_scenarios


@pytest.mark.parametrize(
    "scenario", read_scenarios("[0-9]*.txt"), ids=lambda s: f"{s.group}/{s.name}"
)
def test_recorded_selection(scenario, tmp_path):
    text = "\n".join(line for lines in scenario.files.values() for line in lines)
    if "os.fork" in text and not hasattr(os, "fork"):
        pytest.skip("this platform cannot fork")
    stage = Stage(tmp_path)
    if "-n 2" in text:
        stage.env["PYTEST_PLUGINS"] = "xdist.plugin"
    scenario.lay(stage, absent="+")
    first = stage.test(full=True)
    assert not first.warnings and not first.problem, first.log
    scenario.lay(stage, absent="-")
    run = stage.test()
    assert not (run.warnings or run.problem or run.plan.degraded), run.log
    assert not {name for name in ran(run) if "spare" in name}, run.plan.reasons
    hits = {result.id for result in run.results if "hit" in result.id}
    if run.collection_errors:
        assert "hit" in text and run.exit_code
    else:
        assert failed(run) == {id.rpartition("::")[2] for id in hits}, run.log
        assert bool(run.exit_code) == bool(hits) == ("hit" in text)
