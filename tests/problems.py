"""The reference problems, and an objective that shares no code with the library."""

from pathlib import Path

import numpy as np

from cvxrelu.data import Data
from cvxrelu.penalties import L1
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.line.geometry import Line
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.sample import Sample

DATA = Path(__file__).parents[1] / "data"


def ripple():
    x = np.linspace(-1, 1, 1000)
    return x, np.exp(-(x**2) / 2) * np.abs(np.sin(7 * np.sqrt(1 + x**2)))


def cusp(size=5000):
    x = np.linspace(-1, 1, size)
    return x, np.cos(10 * (0.001 + x**2) ** 0.125) + 0.05 * np.random.default_rng(0).standard_normal(size)


def square(side):
    return np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2), axis=-1).reshape(-1, 2)


def cone():
    return square(21), np.linalg.norm(square(21) - 0.1, axis=1)


def saddle():
    X = square(51)
    return X, np.exp(-(X**2).sum(axis=1) / 2) * np.cos(10 * X.prod(axis=1))


def smooth(rows, inputs):
    """Unit-scale data in any dimension."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, inputs))
    y = np.sin(X[:, 0]) + np.abs(X[:, 1:].sum(axis=1)) / 2 + 0.1 * rng.normal(size=rows)
    return X, (y - y.mean()) / y.std()


def five_points():
    return np.array([-1.5, -1, 0, 0.25, 2]), np.array([0.7, -0.3, -0.3, 0.4, 0.2])


def read(name):
    table = np.loadtxt(DATA / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def values(network, x):
    points = np.reshape(x, (len(x), -1))
    return (
        np.maximum(points @ network.inner.T + network.bias, 0) @ network.outer
        + points @ network.slope
        + network.intercept
    )


def objective(network, x, y, alpha, phi=np.positive, weights=None, penalize_bias=True):
    sizes = np.abs(network.outer) * np.sqrt((network.inner**2).sum(axis=1) + penalize_bias * network.bias**2)
    return np.average((values(network, x) - y) ** 2, weights=weights) / 2 + alpha * phi(sizes).sum()


def random_problem(seed):
    """Small one-input data with repeats, clusters, offsets and zero weights, and options to match."""
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 3, 5, 8, 15, 40])
    x = rng.normal(rng.choice([0, 0, 2]), rng.choice([0.3, 1, 3]), size)
    x = [x, x, x.round(), x.round(1) + 1e-12 * rng.integers(0, 2, size)][rng.integers(4)]
    y = (
        rng.choice([0, 1]) * np.sin(3 * x)
        + rng.choice([0, 1]) * np.abs(x)
        + rng.choice([0.01, 0.5]) * rng.normal(size=size)
    )
    weights = np.append(1.0, rng.integers(0, 4, size - 1)) if rng.random() < 0.5 else None
    free = [{}, {}, {"skip": True}, {"intercept": True}][rng.integers(4)]
    return (
        x,
        y,
        10 ** rng.uniform(-4, -1),
        {"sample_weight": weights, "penalize_bias": bool(rng.random() < 0.8), **free},
    )


def build(x, y, alpha, penalty=None, sample_weight=None, skip=False, intercept=False, penalize_bias=True):
    """The solvers' own form of a problem, for tests of their parts."""
    sample = Sample(
        Data.checked(x, y, sample_weight), skip=skip, intercept=intercept, penalize_bias=penalize_bias
    )
    return Problem(Line(sample), alpha, penalty or L1(), Clock())


def six_points():
    x = [0, 0.548795921713603, 0.7695369071759162, 1.4092668894788836, 1.9575248035735051, 2.4938190452434963]
    y = [
        0,
        -0.548795921713603,
        -0.6227071974843036,
        -0.4515847193711947,
        0.13895879837965652,
        1.0651145778476516,
    ]
    return np.array(x), np.array(y)


def from_slopes(x, slopes):
    return np.array(x), np.append(0, np.cumsum(np.diff(x) * slopes))


def eleven_points():
    x = [-3.361, -2.589, -1.907, -0.993, -0.022, 0.632, 1.573, 1.83, 2.726, 3.708, 4.548]
    return from_slopes(x, [-1.288, -0.465, 0.254, 0.254, 0.254, 0.764, 1.68, 2.569, 1.959, 1.018])


def convex_points(rng, size=35):
    x = -4 + np.append(0, np.cumsum(rng.uniform(0.2, 2, size - 1)))
    return from_slopes(x, np.append(0, np.cumsum(rng.uniform(0.2, 2, size - 2))))


def random_runs(seed):
    """Points with runs of every length from 0 to 8. One case in four has a wide interval, mostly at an end."""
    rng = np.random.default_rng(seed)
    lengths = [seed % 9, *rng.integers(1, 5, rng.integers(0, 3))]
    signs = np.concatenate(
        [
            np.full(length, rng.choice([-1, -1, 0, 1, 1]) if i else 1)
            for i, length in enumerate(rng.permutation(lengths))
        ]
    )
    x = np.cumsum(rng.uniform(0.1, 1, len(signs) + 2))
    x -= rng.uniform(0, x[-1])
    if seed % 4 == 0:
        split = rng.choice([1, len(x) - 1, rng.integers(1, len(x))])
        x = x - x[split] + np.where(np.arange(len(x)) < split, -rng.uniform(1, 9), rng.uniform(1, 9))
    return from_slopes(x, rng.normal() + np.append(0, np.cumsum(signs * rng.lognormal(0, 1, len(signs)))))
