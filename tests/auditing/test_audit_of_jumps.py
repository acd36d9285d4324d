"""A line with jumps is compared with the best that has as many."""

import numpy as np
import pytest

import cvxrelu as cr


@pytest.mark.parametrize("flat", [None, "all"])
def test_it_is_optimal_on_its_own_data_and_not_on_other_data(flat):
    x = np.arange(40.0)
    y = 4 * (x > 12) + np.random.default_rng(0).normal(size=40)
    result = cr.breakpoints(x, y, n_jumps=1, flat=flat)
    assert cr.audit(result, x, y).verdict == "within tolerance"
    assert cr.audit(result, x, y[::-1]).verdict != "within tolerance"
    with pytest.raises(cr.InputError, match="has 2 kinks"):
        cr.audit(result, x, y, n_kinks=1)
