"""What the report counts, and what it does not."""

import pytest
from scipy.stats import beta

from suffice.audit.report import Run, add_up
from suffice.model.audit import Audit, Auditing, Entry, Miss, Origin
from suffice.render.audit import document, report_blocks
from suffice.workflows.audit_gate import is_drawn

GREEN = Audit(verdict="no-miss", total=4, selected=1)
CAUGHT = Audit(verdict="no-miss", total=4, selected=1, new_failures=("a",))
THROUGH = Audit(verdict="miss", total=4, new_failures=("a",), misses=(Miss("a", "failed"),))
FAILED = Audit(verdict="failed", problem="pytest crashed")


def run(change, audit=None, *, job="j", event="pull_request", snapshot="", at="1", **more):
    entry = Entry(Origin(job, event, str(change)), event == "pull_request" and bool(audit), audit)
    fields = {"is_shard": False, "share": 0.25, "saved": 2.0, "from_source": None} | more
    return Run(entry, snapshot or f"s{change}", f"c{change}", at, **fields)


def report(*runs):
    result = add_up(runs, [], [], 0.95)
    return result, document(report_blocks(result), "text")


def test_the_bound_counts_each_drawn_pull_request_once_and_no_push():
    runs = [run(n, CAUGHT, job=job) for n in range(40) for job in ("linux", "mac")]
    runs += [run(0, THROUGH, snapshot="later"), run(0, THROUGH, snapshot="later", job="mac")]
    runs += [run(50, GREEN), run(51), run(52, FAILED)]
    runs += [run(n, CAUGHT, event="push") for n in range(100, 200)]
    result, text = report(*runs)
    bound = result.pull_requests
    assert (bound.audited, bound.breaking, bound.let_through) == (41, 40, 1)
    assert bound.upper == pytest.approx(beta.ppf(0.95, 2, 39))
    assert "at most 11.4%" in text
    assert [(one.title, one.verdict, one.jobs) for one in result.incidents] == [
        ("pull request 0", "miss", ("j", "mac")),
        ("pull request 52", "failed", ("j",)),
    ]


def test_too_few_give_no_figure_and_none_audited_is_not_no_miss():
    assert "Too few to tell" in report(run(1, CAUGHT))[1]
    text = report(run(1), run(2, event="push"))[1]
    assert "none was audited" in text and "no miss" not in text and "at most" not in text


def test_a_rerun_mends_a_failed_audit_but_never_a_miss():
    for first, verdicts in ((FAILED, []), (THROUGH, ["miss"])):
        result, _ = report(run(1, first, event="push"), run(1, GREEN, event="push", at="2"))
        assert [one.verdict for one in result.incidents] == verdicts
        assert len(result.jobs[0].pushes) == 1


def test_shares_leave_out_shards_and_reruns():
    runs = [run(1, is_shard=True, at="0"), run(1, share=0.5), run(1, share=0, at="2")]
    job = report(*runs, run(2, share=1, from_source="no recording"))[0].jobs[0]
    assert (job.pull_request_runs, job.mean_share, job.seconds_saved) == (2, 0.75, 4)
    assert job.from_source == {"no recording": 1}


def test_the_draw_keeps_to_its_share_and_to_pull_requests():
    def drawn(event, snapshot):
        asked = (Auditing(False, 0.1, Origin("j", event, str(n))) for n in range(2000))
        return [is_drawn(auditing, snapshot) for auditing in asked]

    assert 160 < sum(drawn("pull_request", "a")) < 240
    assert drawn("pull_request", "a") == drawn("pull_request", "b")
    assert not any(drawn("push", "a") + drawn("merge_group", "a"))
