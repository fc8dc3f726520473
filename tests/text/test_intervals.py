import math

import numpy as np
import pytest

from duc_guard.text.intervals import mean, share


def test_share_has_wilsons_interval():
    assert share([True] * 10 + [False] * 90) == pytest.approx((0.1, 0.0552, 0.1744, 100), abs=1e-4)
    assert share([False] * 200) == pytest.approx((0, 0, 0.0188, 200), abs=1e-4)


def test_mean_is_repeatable_and_near_the_normal_interval():
    values = np.random.default_rng(1).normal(size=400)
    estimate = mean(values)
    assert estimate == mean(iter(values))
    assert estimate.value == pytest.approx(values.mean())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_nothing_observed_is_not_zero():
    assert math.isnan(share([]).value) and math.isnan(mean([]).value)
