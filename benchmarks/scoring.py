"""The one function that scores everybody. It takes weights alone, and shares no code with the library."""

from typing import NamedTuple

import numpy as np

from cvxrelu import Network
from cvxrelu.numerics.arrays import Floats


class Score(NamedTuple):
    """The l1 objective, the error, and the number of neurons above a millionth of the largest."""

    objective: float
    rmse: float
    width: int


def score(network: Network, X: Floats, y: Floats, alpha: float, penalize_bias: bool = True) -> Score:
    neurons = np.maximum(X @ network.inner.T + network.bias, 0)
    error = np.mean((neurons @ network.outer + X @ network.slope + network.intercept - y) ** 2)
    sizes = np.abs(network.outer) * np.sqrt((network.inner**2).sum(axis=1) + penalize_bias * network.bias**2)
    width = int(np.sum(sizes > 1e-6 * sizes.max(initial=0)))
    return Score(float(error / 2 + alpha * sizes.sum()), float(np.sqrt(error)), width)
