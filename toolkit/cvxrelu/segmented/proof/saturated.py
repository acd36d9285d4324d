"""A bound for any loss and any number of kinks: no function does better than the best value at each x."""

import numpy as np

from cvxrelu.losses import Logistic
from cvxrelu.numerics import UNIT_ROUNDOFF, sum_with_error_bound
from cvxrelu.problem import LossSpec


def saturated_bound(spec: LossSpec) -> float:
    """For the logistic loss that is the entropy of the labels at each x. For the others 0 stands in."""
    if not isinstance(spec.loss, Logistic):
        return 0.0
    sample = spec.sample
    firsts = np.flatnonzero(np.diff(sample.points[:, 0], prepend=-np.inf))
    rarer, commoner = np.sort(
        [np.add.reduceat(sample.weights * (sample.targets == y), firsts) for y in (-1, 1)], axis=0
    )
    total, error = sum_with_error_bound(
        (rarer + commoner) * spec.loss.dual(rarer / (rarer + commoner), np.ones(1))
    )
    return max((total - error) * (1 - (8 * len(sample.rows) + 64) * UNIT_ROUNDOFF), 0.0)
