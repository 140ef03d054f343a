import random

import pytest
from scipy.stats import beta, binom

from suffice.contracts.bounds import at_least, at_most, lower_bound, upper_bound


@pytest.mark.parametrize("n", [1, 2, 59, 600, 10_000, 1_000_000])
def test_bounds_agree_with_scipy(n):
    draw = random.Random(n)
    for k in {0, 1, n // 20, n // 2, n - 1, n, draw.randint(0, n)}:
        for alpha in (0.05, 0.025, 1e-6):
            upper = 1.0 if k == n else beta.isf(alpha, k + 1, n - k)
            lower = 0.0 if k == 0 else beta.ppf(alpha, k, n - k + 1)
            assert upper_bound(k, n, alpha) == pytest.approx(upper, abs=1e-10)
            assert lower_bound(k, n, alpha) == pytest.approx(lower, abs=1e-10)


def test_tails_agree_with_scipy():
    draw = random.Random(0)
    for _ in range(300):
        n = draw.randint(0, 2000)
        k, p = draw.randint(-1, n + 1), draw.choice([0, 1, 1e-9, draw.random(), draw.random()])
        assert at_most(k, n, p) == pytest.approx(binom.cdf(k, n, p), abs=1e-10)
        assert at_least(k, n, p) == pytest.approx(binom.sf(k - 1, n, p), abs=1e-10)


def test_no_trials_show_nothing():
    assert (lower_bound(0, 0, 0.05), upper_bound(0, 0, 0.05)) == (0, 1)
