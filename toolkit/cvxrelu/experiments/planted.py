"""Test problems whose optimum is known by construction, for people who develop solvers."""

from dataclasses import dataclass

import numpy as np

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, Ints, checks


@dataclass(frozen=True, eq=False)
class Planted:
    """An l1 fitting problem together with its known solution.

    `X`, `y` and `alpha` define the problem. `network` is a minimiser, `objective` is the optimal value, and
    `dual` is the dual vector q that proves it optimal.
    """

    X: Floats
    y: Floats
    alpha: float
    network: Network
    objective: float
    dual: Floats


def planted_problem(
    size: int = 100, width: int = 5, *, n_inputs: int = 1, alpha: float = 1e-4, seed: int = 0
) -> Planted:
    """Return a least-squares problem with a known l1 optimum, the same with and without `skip`.

    The dual vector is chosen first, so that |p| <= alpha everywhere and |p| = alpha at `width` nodes. A
    neuron is placed at each of those nodes, with the sign that p has there. The target y is the output of
    that network plus the residual that corresponds to the dual vector. No solver is involved, and the optimum
    has a relative error of about 1e-10.

    Parameters
    ----------
    size : int
        The number of points along one direction. It must be at least 3 width + 3.
    width : int
        The number of neurons in the minimiser.
    n_inputs : int
        The number of inputs, d. If d > 1, each point is repeated at 2 d offsets orthogonal to that direction,
        and the minimiser varies only along the direction. This gives a known optimum even in dimensions
        where computing a proof is impractical.

    Examples
    --------
    >>> import cvxrelu as cr
    >>> problem = planted_problem(60, 4)
    >>> result = cr.fit(problem.X, problem.y, problem.alpha, skip=True, tol=1e-9)
    >>> bool(np.isclose(result.objective, problem.objective, rtol=1e-8)), result.network.width
    (True, 4)
    """
    size, width = checks.whole(size, "size", minimum=1), checks.whole(width, "width", minimum=1)
    n_inputs, alpha = checks.whole(n_inputs, "n_inputs", minimum=1), checks.moderate(alpha, "alpha")
    if size < 3 * width + 3 or size * n_inputs**2 > 50_000_000:
        raise InputError(
            f"size must be at least {3 * width + 3} for this width, and size x n_inputs^2 at most 5e7"
        )
    rng = np.random.default_rng(checks.whole(seed, "seed", minimum=0))
    x = (np.arange(size) + rng.uniform(0.2, 0.8, size)) * 2 / size - 1
    # The points are divided into one block for each kink, and the kink falls in an interval inside its block.
    starts = 1 + (size - 3) * np.arange(width + 1) // width
    spare = np.diff(starts) - 3
    intervals = starts[:-1] + 1 + (spare * rng.uniform(0.25, 0.75, width)).astype(int)
    kinks = x[intervals] + rng.uniform(0.2, 0.8, width) * np.diff(x)[intervals]
    signs = rng.choice([-1.0, 1.0], width)
    # The dual vector is alpha times the changes in the slope of eta. At the node with a kink at t, p is then
    # alpha eta(t) / sqrt(1 + t^2).
    dual = alpha * np.diff(
        np.diff(_dual_function(x, intervals, kinks, signs)) / np.diff(x), prepend=0, append=0
    )

    # The dual vector is orthogonal to all affine functions, so p has the same value at a node and at its
    # negative. Each neuron can therefore take either orientation.
    inner, outer = rng.choice([-1.0, 1.0], width) / np.hypot(1, kinks), signs * rng.uniform(0.5, 2, width)
    axes = np.linalg.qr(rng.normal(size=(n_inputs, n_inputs)))[0] if n_inputs > 1 else np.ones((1, 1))
    network = Network(np.outer(inner, axes[0]), -inner * kinks, outer)
    # With several inputs, p is the average over the offsets of the one-input p. The offsets have mean 0 and a
    # covariance of at most the identity, so Jensen's inequality keeps |p| within alpha.
    offsets = rng.normal(size=(n_inputs, n_inputs - 1))
    offsets = offsets / (np.linalg.norm(offsets, 2) if n_inputs > 1 else 1) * 0.8 * n_inputs**0.5 @ axes[1:]
    offsets = np.vstack([offsets, -offsets]) if n_inputs > 1 else offsets
    X = (np.outer(x, axes[0])[:, None] + offsets).reshape(-1, n_inputs)
    dual = dual.repeat(len(offsets)) / len(offsets)
    objective = len(X) * dual @ dual / 2 + alpha * np.abs(outer).sum()
    return Planted(X, network(X) + len(X) * dual, alpha, network, float(objective), dual)


def _dual_function(x: Floats, intervals: Ints, kinks: Floats, signs: Floats) -> Floats:
    """Return the values at x of the piecewise linear dual function eta.

    The function is 0 at both ends and satisfies |eta(t)| <= sqrt(1 + t^2). It touches that curve at each of
    the `kinks`, with the sign given in `signs`. `intervals` holds the index of the interval of x that
    contains each kink.

    The bound holds because, on each interval, |eta| stays below a tangent of that convex curve. A kink's
    interval and its two neighbours use the tangent at the kink, and the others use the tangent at their
    midpoint. On the kink's interval |eta| equals the tangent, and from there it decays to 0 halfway to the
    next kink's interval.
    """
    tangent_points = (x[:-1] + x[1:]) / 2
    for side in (-1, 0, 1):
        tangent_points[intervals + side] = kinks
    left, right = ((1 + ends * tangent_points) / np.hypot(1, tangent_points) for ends in (x[:-1], x[1:]))
    upper_bound = np.minimum(np.append(left, 0), np.append(0, right))
    zeros = np.concatenate([x[:1], (x[intervals[:-1] + 1] + x[intervals[1:]]) / 2, x[-1:]])
    phase_knots = np.append(np.column_stack([zeros[:-1], x[intervals], x[intervals + 1]]), x[-1])
    phase = np.interp(x, phase_knots, np.append(np.outer(signs, [0, 1, 1]), 0))
    return np.asarray(upper_bound * np.sign(phase) * np.sin(np.pi / 2 * phase) ** 2)
