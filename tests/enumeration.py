"""The best broken line and the peak of |p|, by trying every case. Neither shares code with the library."""

from itertools import combinations

import numpy as np
from scipy.linalg import null_space


def least_error(x, y, weights, kinks, min_points=2, flat=None):
    """Return half the least weighted mean square. The site 2i is the i-th distinct x, and 2i + 1 the gap after it."""
    x, y, root = x[weights > 0], y[weights > 0], np.sqrt(weights[weights > 0] / weights.sum())
    points, best = np.unique(x), np.inf
    last = 2 * len(points) - 2
    for sites in (each for count in range(kinks + 1) for each in combinations(range(1, last), count)):
        edges = np.array([0, *sites, last])
        if sites and (edges[1:] // 2 - (edges[:-1] + 1) // 2 + 1).min() < min_points:
            continue
        # A kink in a gap is two changes of slope at its ends, which must have one sign.
        ends = [points[index] for site in sites for index in sorted({site // 2, (site + 1) // 2})]
        knots = np.array([points[0], *ends, points[-1]]) if len(points) > 1 else points
        hats = np.column_stack([np.interp(x, knots, row) for row in np.eye(len(knots))])
        ties = np.eye(len(knots))  # a flat piece has one height for both its ends
        if len(knots) > 1 and flat in ("last", "both"):
            ties = np.column_stack([ties[:, :-2], ties[:, -2] + ties[:, -1]])
        if ties.shape[1] > 1 and flat in ("first", "both"):
            ties = np.column_stack([ties[:, 0] + ties[:, 1], ties[:, 2:]])
        heights = ties @ np.linalg.lstsq(root[:, None] * hats @ ties, root * y)[0]
        changes = iter(np.diff(np.diff(heights) / np.diff(knots)))
        pairs = [(next(changes), next(changes) if site % 2 else 0) for site in sites]
        if all(u * v >= 0 for u, v in pairs):
            best = min(best, ((root * (hats @ heights - y)) ** 2).sum() / 2)
    return best


def random_case(seed):
    """Small data with ties, repeats, weights, exact fits and clusters, and options to match."""
    rng = np.random.default_rng(seed)
    size, kinks = rng.integers(1, 11), int(rng.integers(0, 4))
    x = rng.normal(size=size)
    x = [
        x,
        np.arange(size) * 1.0,
        (2 * x).round(),
        x.round() + 1e-6 * rng.integers(0, 3, size),
        2000 + 10 * x,
    ][rng.integers(5)]
    exact = np.interp(
        x, np.quantile(x, [0, 0.3, 0.6, 1], method=rng.choice(["linear", "lower"])), rng.integers(0, 3, 4)
    )
    y = [
        rng.normal(size=size),
        rng.integers(0, 3, size) * 1.0,
        exact,
        exact + 0.01 * rng.normal(size=size),
        np.abs(x - np.median(x)).round(),
    ]
    weights = [np.ones(size), np.append(1.0, rng.integers(0, 4, size - 1)), 10 ** rng.uniform(-4, 0, size)][
        rng.integers(3)
    ]
    options = {
        "min_points": int(rng.choice([2, 2, 3, 4])),
        "flat": [None, None, None, "first", "last", "both"][rng.integers(6)],
    }
    return x, y[rng.integers(5)], weights, kinks, options


def enumerated(points, q, penalize_bias=True, leak=0.0):
    """max |p|. A maximiser lies in some creases, and there it is the best node for some pattern."""
    count, size = points.shape
    patterns = (np.arange(2**count)[:, None] >> np.arange(count)) % 2
    gradients = np.einsum("pk,km,kj->pmj", np.where(patterns, 1, leak), q.reshape(count, -1), points)
    metric, best = np.append(np.ones(size - 1), penalize_bias), 0
    for held in (
        list(rows) for n in range(not penalize_bias, size) for rows in combinations(range(count), n)
    ):
        face = null_space(points[held]) if held else np.eye(size)
        face = face @ np.linalg.inv(np.linalg.cholesky(face.T * metric @ face)).T
        nodes = np.linalg.svd(gradients @ face)[2][:, 0] @ face.T
        heights = np.vstack([nodes, -nodes]) @ points.T
        values = np.maximum(heights, leak * heights) @ q.reshape(count, -1)
        best = max(best, np.linalg.norm(values, axis=1).max())
    return best
