"""The guarantee, by seeded simulation, and the figures that follow from it."""

import random

import pytest
from desk import contract
from scipy.stats import binom

from suffice.contracts.certify import certify
from suffice.contracts.limits import Sample, Scores
from suffice.contracts.sizing import labels_still_needed, size


def sample(rows, total=None):
    """From pairs of a score and whether the answer is wrong."""
    scores = Scores(sorted(s for s, _ in rows), sorted(s for s, wrong in rows if wrong))
    return Sample(total or len(rows), 0, scores, {"billing": scores})


def drawn(draw, count, error_at):
    """Scores are uniform, so the true coverage of a threshold t is 1 - t."""
    return sample([(s := draw.random(), draw.random() < error_at(s)) for _ in range(count)])


def test_59_clean_acts_show_five_percent_and_58_do_not():
    assert certify(contract(), sample([(0.9, False)] * 59)) == ("PASS", 0.8)
    short = sample([(0.9, False)] * 58)
    assert certify(contract(), short).status == "INCONCLUSIVE"
    assert labels_still_needed(contract(), short, None) == 1
    assert size(contract().risk, False, 0, 1, 0.8).labels == 59


def test_a_fixed_threshold_is_the_exact_tests_and_no_other():
    draw, terms = random.Random(1), contract()
    for _ in range(300):
        total = draw.randint(1, 400)
        acts = draw.randint(total // 3, total)
        wrong = int(acts * draw.random() * 0.12)
        met = binom.cdf(wrong, acts, 0.05) <= 0.05 and binom.sf(acts - 1, total, 0.5) <= 0.05
        broken = min(binom.sf(wrong - 1, acts, 0.05), binom.cdf(acts, total, 0.5)) <= 0.025
        found = certify(terms, sample([(0.8, n < wrong) for n in range(acts)], total))
        assert found.status == ("PASS" if met else "BLOCK" if broken else "INCONCLUSIVE")


@pytest.mark.parametrize(
    ("threshold", "error_at", "is_good"),
    [
        (0.2, lambda s: 0.05, lambda t: False),
        (0.5, lambda s: 0.0, lambda t: False),
        ("auto", lambda s: 0.05, lambda t: False),
        ("auto", lambda s: 0.25 * (s < 0.4), lambda t: 0.25 < t < 0.5),
        # Risk breaks just where coverage is met: two separate tests would err twice as often.
        ("auto", lambda s: float(s < 0.525), lambda t: False),
        ("auto", lambda s: 0.0 if 0.5 < s < 0.975 else 1.0 if s > 0.5 else 0.05, lambda t: False),
    ],
)
def test_a_false_pass_at_the_limit_is_no_likelier_than_alpha(threshold, error_at, is_good):
    draw, terms, runs = random.Random(7), contract(threshold), 500
    outcomes = [certify(terms, drawn(draw, 400, error_at)) for _ in range(runs)]
    false = sum(it.status == "PASS" and not is_good(it.threshold) for it in outcomes)
    assert false <= binom.ppf(0.99, runs, 0.05)
    assert sum(it.status == "BLOCK" for it in outcomes) <= binom.ppf(0.99, runs, 0.05)


def test_the_automatic_threshold_nears_the_best_on_any_scale_of_scores():
    found = drawn(random.Random(3), 20_000, lambda s: 0.25 * (s < 0.4))
    status, threshold = certify(contract("auto"), found)
    assert status == "PASS"
    assert 0.25 < threshold < 0.28
    squeezed = Scores(*([s / 1024 for s in scores] for scores in found.overall))
    assert certify(contract("auto"), Sample(20_000, 0, squeezed, {}))[1] == threshold / 1024


@pytest.mark.parametrize(
    ("rows", "total", "coverage", "expected"),
    [
        ([(0.95, False)] * 200 + [(0.7, False)] * 100 + [(0.6, True)] * 99, 0, 0.5, ("PASS", 0.7)),
        ([(0.9, False)] * 70, 600, 0.05, ("PASS", 0.0)),
        ([(0.9, False)] * 300 + [(0.1, True)] * 300, 0, 0.5, ("INCONCLUSIVE", 0.1)),
        ([(0.9, False)] * 100 + [(0.1, True)] * 300, 0, 0.5, ("BLOCK", 0.1)),
        ([(0.9, True)] * 300, 0, 0, ("INCONCLUSIVE", 0.9)),
        ([], 100, 0.5, ("BLOCK", 0.0)),
    ],
)
def test_automatic_verdicts(rows, total, coverage, expected):
    assert certify(contract("auto", coverage=coverage), sample(rows, total)) == expected


def test_size_has_the_power_that_it_promises():
    draw, terms = random.Random(5), contract(0.25)
    labels = size(terms.risk, False, 0.025, 0.75, 0.8).labels
    passes = sum(
        certify(terms, drawn(draw, labels, lambda s: 0.025))[0] == "PASS" for _ in range(400)
    )
    assert 0.74 < passes / 400 < 0.88
    assert size(terms.risk, False, 0.05, 0.75, 0.8).labels is None
