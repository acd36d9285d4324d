"""Sums against exact arithmetic."""

import math

import numpy as np
import pytest

from cvxrelu.numerics import UNIT_ROUNDOFF, sum_with_error_bound


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e280])
def test_a_sum_errs_by_at_most_three_roundings_however_many_terms_it_has(scale):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=50_000) * 10 ** rng.uniform(-18, 0, 50_000)
    # A plain sum from the left loses every small term of the second case.
    for terms in (wide, np.append(1, np.full(50_000, 1e-16)), np.append(wide, -wide), np.zeros(3), wide[:0]):
        scaled = scale * terms
        total, bound = sum_with_error_bound(scaled)
        error = abs(math.fsum([*scaled, -total]))
        assert error <= 3 * UNIT_ROUNDOFF * math.fsum(abs(scaled)) <= bound / 2


def test_a_sum_that_overflows_has_no_bound():
    assert sum_with_error_bound(np.array([1e305, -1e305]))[1] == math.inf
