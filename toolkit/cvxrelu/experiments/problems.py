"""The data sets of the two papers' experiments, and a few others. Each data set is returned as (X, y).

The first paper is by Pieper and Petrosyan, and the second is by Boursier and Flammarion.
"""

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.numerics import Floats

__all__ = [
    "cone",
    "convex_points",
    "cusp",
    "eleven_points",
    "few_terms",
    "five",
    "five_points",
    "ripple",
    "saddle",
    "six_points",
    "smooth",
    "spirals",
]

Points = tuple[Floats, Floats]


def ripple(size: int = 1000) -> Points:
    """Return exp(-x^2 / 2) |sin(7 sqrt(1 + x^2))| at evenly spaced points of [-1, 1].

    The paper fits these data with alpha = 1e-5.
    """
    x = np.linspace(-1, 1, size)
    return x, np.exp(-(x**2) / 2) * np.abs(np.sin(7 * np.sqrt(1 + x**2)))


def cusp(size: int = 5000) -> Points:
    """Return cos(10 (0.001 + x^2)^(1/8)) on [-1, 1], with noise of standard deviation 0.05.

    The paper fits these data with alpha = 1e-4.
    """
    x = np.linspace(-1, 1, size)
    return x, np.cos(10 * (0.001 + x**2) ** 0.125) + 0.05 * np.random.default_rng(0).standard_normal(size)


def five(size: int = 1000) -> Points:
    """Return a piecewise linear function with five kinks, at evenly spaced points of [0, 1].

    The noise has standard deviation 0.1. This data set is in neither paper.
    """
    x, noise = np.linspace(0, 1, size), 0.1 * np.random.default_rng(0).standard_normal(size)
    return x, np.interp(x, [0, 0.13, 0.3, 0.52, 0.7, 0.88, 1], [0, 1, 0.4, 0.6, -0.5, 0.3, 0.2]) + noise


def square(side: int) -> Floats:
    """Return the points of a regular grid on [-1, 1]^2, with `side` points along each axis."""
    return np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2), axis=-1).reshape(-1, 2)


def cone(side: int = 21) -> Points:
    """Return the distance from (0.1, 0.1) on a regular grid of [-1, 1]^2. The paper's alpha is 1e-5."""
    return square(side), np.linalg.norm(square(side) - 0.1, axis=1)


def saddle(side: int = 51) -> Points:
    """Return exp(-|x|^2 / 2) cos(10 x1 x2) on a regular grid of [-1, 1]^2. The paper's alpha is 1e-5."""
    X = square(side)
    return X, np.exp(-(X**2).sum(axis=1) / 2) * np.cos(10 * X.prod(axis=1))


def five_points() -> Points:
    """Return the points on which the second paper trains its networks, at alpha 5e-4."""
    return np.array([-1.5, -1, 0, 0.25, 2]), np.array([0.7, -0.3, -0.3, 0.4, 0.2])


def six_points() -> Points:
    """Return six points of a convex function whose minimum-norm interpolator is not the sparsest one."""
    x = [0, 0.548795921713603, 0.7695369071759162, 1.4092668894788836, 1.9575248035735051, 2.4938190452434963]
    y = [0, -x[1], -0.6227071974843036, -0.4515847193711947, 0.13895879837965652, 1.0651145778476516]
    return np.array(x), np.array(y)


def eleven_points() -> Points:
    """Return the paper's points with convex, affine and concave parts, accurate to three decimals."""
    x = [-3.361, -2.589, -1.907, -0.993, -0.022, 0.632, 1.573, 1.83, 2.726, 3.708, 4.548]
    return from_slopes(x, [-1.288, -0.465, 0.254, 0.254, 0.254, 0.764, 1.68, 2.569, 1.959, 1.018])


def convex_points(seed: int | np.random.Generator = 0, size: int = 35) -> Points:
    """Return random points of a convex function.

    The input starts at -4 and the slope starts at 0. Both increase in steps drawn uniformly from [0.2, 2].
    """
    rng = np.random.default_rng(seed)
    x = -4 + np.append(0, np.cumsum(rng.uniform(0.2, 2, size - 1)))
    return from_slopes(x, np.append(0, np.cumsum(rng.uniform(0.2, 2, size - 2))))


def from_slopes(x: ArrayLike, slopes: ArrayLike) -> Points:
    """Return points at `x` whose first height is 0 and whose successive chords have the given slopes."""
    return np.array(x, dtype=float), np.append(0, np.cumsum(np.diff(x) * np.asarray(slopes)))


def smooth(size: int, n_inputs: int) -> Points:
    """Return Gaussian inputs in any dimension, and a noisy standardised target.

    This data set is in neither paper.
    """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size, n_inputs))
    y = np.sin(X[:, 0]) + np.abs(X[:, 1:].sum(axis=1)) / 2 + 0.1 * rng.normal(size=size)
    return X, (y - y.mean()) / y.std()


def few_terms(size: int, n_inputs: int, pairs: bool = False) -> Points:
    """Return inputs on [-1, 1], and a target that is additive in the first five inputs.

    The noise has standard deviation 0.3. With `pairs`, the target also has two terms that each depend on two
    inputs, and at least eight inputs are needed. This data set is in neither paper.
    """
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (size, n_inputs))
    y = np.sin(3 * X[:, 0]) + np.abs(X[:, 1]) + X[:, 2] ** 2 + np.maximum(X[:, 3], 0) + X[:, 4] / 2
    if pairs:
        y += X[:, 0] * X[:, 5] + np.abs(X[:, 6] - X[:, 7])
    return X, y + 0.3 * rng.normal(size=size)


def spirals(size: int = 150, classes: int = 3) -> Points:
    """Return noisy points on the arms of a spiral in the plane, labelled by their arm from 0 upwards."""
    labels = np.arange(size) % classes
    angles = 2 * np.pi * labels / classes + np.linspace(0, 3, size)
    arms = np.linspace(0.2, 1, size)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return arms + 0.12 * np.random.default_rng(0).normal(size=(size, 2)), labels.astype(np.float64)
