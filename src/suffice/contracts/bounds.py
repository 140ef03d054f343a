"""Exact binomial tails and one-sided (Clopper-Pearson) bounds, for `k` events in `n` trials."""

from math import exp, lgamma, log, log1p


def at_most(k: int, n: int, p: float) -> float:
    """The chance of `k` events or fewer, when each has the chance `p`."""
    if k < 0 or k >= n:
        return float(k >= n)
    if not 0 < p < 1:
        return float(p <= 0)
    return _tail(k, n, p, -1) if k < n * p else 1 - _tail(k + 1, n, p, +1)


def at_least(k: int, n: int, p: float) -> float:
    """The chance of `k` events or more."""
    return at_most(n - k, n, 1 - p)


def upper_bound(k: int, n: int, alpha: float) -> float:
    """The rate is no higher than this, with confidence 1 - alpha. It is 1 with no trials."""
    if k >= n:
        return 1.0
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if at_most(k, n, middle) > alpha else (low, middle)
    return high


def lower_bound(k: int, n: int, alpha: float) -> float:
    """The rate is no lower than this, with confidence 1 - alpha. It is 0 with no trials."""
    return 1 - upper_bound(n - k, n, alpha)


def _tail(k: int, n: int, p: float, step: int) -> float:
    """Sum from `k` away from the mean. The terms only shrink, so about sqrt(n) of them count."""
    choices = lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
    term = total = exp(choices + k * log(p) + (n - k) * log1p(-p))
    odds = p / (1 - p)
    while term > total * 1e-17:
        term *= (n - k) / (k + 1) * odds if step > 0 else k / (n - k + 1) / odds
        total += term
        k += step
    return total
