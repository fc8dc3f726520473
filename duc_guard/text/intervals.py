"""Estimates with 95% intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_Z = 1.959964
_RESAMPLES = 2000


class Estimate(NamedTuple):
    """With no observations, `value` is NaN."""

    value: float
    low: float
    high: float
    count: int  # type: ignore[assignment]  # Hides tuple.count, which has no use here.


def share(flags: Iterable[bool]) -> Estimate:
    """The share of true flags, with Wilson's interval."""
    observed = [bool(flag) for flag in flags]
    return share_of(sum(observed), len(observed))


def share_of(hits: int, count: int) -> Estimate:
    if not count:
        return Estimate(math.nan, 0.0, 1.0, 0)
    value = hits / count
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (1 - value) + _Z**2 / 4) / (count + _Z**2)
    return Estimate(value, centre - half if hits else 0.0, centre + half if hits < count else 1.0, count)


def mean(values: Iterable[float]) -> Estimate:
    """The mean, with a seeded percentile bootstrap interval."""
    sample = np.fromiter(values, np.float64)
    if not sample.size:
        return Estimate(math.nan, math.nan, math.nan, 0)
    rng = np.random.default_rng(0)
    means = [sample[rng.integers(sample.size, size=sample.size)].mean() for _ in range(_RESAMPLES)]
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(float(sample.mean()), float(low), float(high), sample.size)
