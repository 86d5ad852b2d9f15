"""Intervals. Tasks are the independent units, so each takes one value a task."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, pstdev, stdev

Z = NormalDist().inv_cdf(0.975)


def standard_error(values: Sequence[float]) -> float | None:
    return stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None


def interval(values: Sequence[float]) -> list[float] | None:
    """A 95% interval for the mean: Wilson's for 0s and 1s.

    Values in between, such as means over repeats, vary less than 0s and 1s do. Wilson's formula
    then gets the number of 0s and 1s that would be as precise (Korn and Graubard, 1998).
    """
    mean, n, error = fmean(values), float(len(values)), standard_error(values)
    if not all(0 <= value <= 1 for value in values):
        return None if error is None else [mean + sign * _t(n) * error for sign in (-1, 1)]
    if error and not set(values) <= {0, 1}:
        n = max(n, mean * (1 - mean) * (Z / (_t(n) * error)) ** 2)
    centre = (mean + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(mean * (1 - mean) / n + Z**2 / (4 * n * n)) / (1 + Z**2 / n)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def paired_interval(differences: Sequence[float]) -> list[float]:
    """A 95% interval for the mean difference of scores from 0 to 1 (Bonett and Price, 2012).

    One task that is won and one that is lost are added, each by the smallest difference seen.
    Without them, a few flips give an interval that is too narrow, and no flip one of no width.
    """
    step = min((abs(d) for d in differences if abs(d) > 1e-9), default=1.0)
    padded = [*differences, -step, step]
    # Means over repeats have a spread of their own, which is only estimated.
    factor = Z if step >= 1 else _t(max(2, len(differences)))
    half = factor * pstdev(padded) / math.sqrt(len(padded))
    return [max(-1.0, fmean(padded) - half), min(1.0, fmean(padded) + half)]


def pass_at(k: int, scores: Sequence[float]) -> float:
    """The chance that one of k of a task's episodes, drawn without replacement, is right."""
    wrong = sum(score < 1 for score in scores)
    return 1 - math.comb(wrong, k) / math.comb(len(scores), k)


def _t(n: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(n - 1, 0.975))
