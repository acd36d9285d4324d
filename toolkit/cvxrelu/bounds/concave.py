"""Bound a concave penalty from below by a multiple of the l1 norm, among networks of limited penalty."""

import numpy as np

from cvxrelu.penalties import Penalty


def chord_slope(penalty: Penalty, level: float) -> float:
    """Return a slope s such that phi(t) >= s t for every t with phi(t) <= level.

    If phi(M) > level, every such t is at most M, and up to M the concave phi lies above its chord. A bounded
    phi may have no such M, and then the slope is 0.
    """
    level *= 1 + 1e-12
    if not 0 < level < 1e130:
        return 0.0
    # Since phi(t) <= t, M is no smaller than `level`, so the search starts there.
    sizes = level * 2.0 ** np.arange(200)
    for _ in range(3):
        values = penalty.value(sizes)
        # A value of phi(t) above t can only come from an overflow, and is ignored.
        above = np.flatnonzero((values > level) & (values <= sizes * (1 + 1e-12)))
        if not len(above):
            return 0.0
        first = above[0]
        chord = values[first] / sizes[first]
        sizes = np.linspace(sizes[max(first - 1, 0)], sizes[first], 2000)
    return float(chord * (1 - 1e-12))
