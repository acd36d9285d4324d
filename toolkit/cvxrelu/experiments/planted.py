"""Test problems whose optimum is known by construction, for people who develop solvers."""

from dataclasses import dataclass

import numpy as np

from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, Ints, checks


@dataclass(frozen=True, eq=False)
class Planted:
    """The data of an l1 fit at `alpha`, a minimiser, its objective, and the dual vector q that proves it."""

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

    The dual is chosen first, so that |p| <= alpha everywhere and reaches alpha at `width` nodes. Neurons
    are put there with the signs of p, and y is their sum plus the residual that the dual stands for.
    No solver is involved, and the optimum is right to about 1e-10, relative.

    Parameters
    ----------
    size : int
        The points along one direction; at least 3 width + 3.
    width : int
    n_inputs : int
        With d > 1 each point is repeated at 2 d offsets across that direction, along which alone the
        minimiser varies. The optimum is then known in dimensions where no proof is within reach.

    Examples
    --------
    >>> import cvxrelu as cr
    >>> problem = planted_problem(60, 4)
    >>> result = cr.fit(problem.X, problem.y, problem.alpha, skip=True, tol=1e-9)
    >>> bool(np.isclose(result.objective, problem.objective, rtol=1e-8)), result.network.width
    (True, 4)
    """
    size, width = checks.whole(size, "size", least=1), checks.whole(width, "width", least=1)
    n_inputs, alpha = checks.whole(n_inputs, "n_inputs", least=1), checks.moderate(alpha, "alpha")
    if size < 3 * width + 3 or size * n_inputs**2 > 50_000_000:
        raise InputError(
            f"size must be at least {3 * width + 3} for this width, and size x n_inputs^2 at most 5e7"
        )
    rng = np.random.default_rng(checks.whole(seed, "seed", least=0))
    x = (np.arange(size) + rng.uniform(0.2, 0.8, size)) * 2 / size - 1
    starts = 1 + (size - 3) * np.arange(width + 1) // width
    spare = np.diff(starts) - 3
    intervals = starts[:-1] + 1 + (spare * rng.uniform(0.25, 0.75, width)).astype(int)
    kinks = x[intervals] + rng.uniform(0.2, 0.8, width) * np.diff(x)[intervals]
    signs = rng.choice([-1.0, 1.0], width)
    dual = alpha * np.diff(np.diff(_eta(x, intervals, kinks, signs)) / np.diff(x), prepend=0, append=0)

    # q is orthogonal to affine terms, so p is the same at a node and its opposite, and either will do.
    inner, outer = rng.choice([-1.0, 1.0], width) / np.hypot(1, kinks), signs * rng.uniform(0.5, 2, width)
    axes = np.linalg.qr(rng.normal(size=(n_inputs, n_inputs)))[0] if n_inputs > 1 else np.ones((1, 1))
    network = Network(np.outer(inner, axes[0]), -inner * kinks, outer)
    # Averaged over offsets of mean 0 and covariance at most 1, |p| stays within alpha, by Jensen's inequality.
    offsets = rng.normal(size=(n_inputs, n_inputs - 1))
    offsets = offsets / (np.linalg.norm(offsets, 2) if n_inputs > 1 else 1) * 0.8 * n_inputs**0.5 @ axes[1:]
    offsets = np.vstack([offsets, -offsets]) if n_inputs > 1 else offsets
    X = (np.outer(x, axes[0])[:, None] + offsets).reshape(-1, n_inputs)
    dual = dual.repeat(len(offsets)) / len(offsets)
    objective = len(X) * dual @ dual / 2 + alpha * np.abs(outer).sum()
    return Planted(X, network(X) + len(X) * dual, alpha, network, float(objective), dual)


def _eta(x: Floats, intervals: Ints, kinks: Floats, signs: Floats) -> Floats:
    """Return a broken line that is 0 at both ends, within +-sqrt(1 + x^2), and touches that at the kinks.

    On each interval it stays under a tangent of that curve: the kink's own for a kink's interval and its
    two neighbours. It is that tangent on the kink's interval, and fades to 0 halfway to the next.
    """
    touch = (x[:-1] + x[1:]) / 2
    for side in (-1, 0, 1):
        touch[intervals + side] = kinks
    left, right = ((1 + ends * touch) / np.hypot(1, touch) for ends in (x[:-1], x[1:]))
    cap = np.minimum(np.append(left, 0), np.append(0, right))
    zeros = np.concatenate([x[:1], (x[intervals[:-1] + 1] + x[intervals[1:]]) / 2, x[-1:]])
    places = np.append(np.column_stack([zeros[:-1], x[intervals], x[intervals + 1]]), x[-1])
    phase = np.interp(x, places, np.append(np.outer(signs, [0, 1, 1]), 0))
    return np.asarray(cap * np.sign(phase) * np.sin(np.pi / 2 * phase) ** 2)
