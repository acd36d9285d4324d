"""A concave penalty lies above a multiple of the l1 norm, among the networks that matter."""

import numpy as np

from cvxrelu.penalties import Penalty


def chord_slope(penalty: Penalty, level: float) -> float:
    """Return s with phi(t) >= s t for every t with phi(t) <= level.

    Such t are at most any M with phi(M) > level, and up to M the concave phi lies above its chord.
    A bounded phi may have no such M.
    """
    level *= 1 + 1e-12
    if not 0 < level < 1e130:
        return 0.0
    sizes = level * 2.0 ** np.arange(200)  # phi(t) <= t, so M is no smaller than the first of these
    for _ in range(3):
        values = penalty.value(sizes)
        above = np.flatnonzero((values > level) & (values <= sizes * (1 + 1e-12)))  # an overflow is no value
        if not len(above):
            return 0.0
        first = above[0]
        chord = values[first] / sizes[first]
        sizes = np.linspace(sizes[max(first - 1, 0)], sizes[first], 2000)
    return float(chord * (1 - 1e-12))
