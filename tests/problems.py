"""Random problems, and an objective that shares no code with the library."""

from pathlib import Path

import numpy as np

import cvxrelu as cr
from cvxrelu import losses
from cvxrelu.checker import duality
from cvxrelu.experiments.problems import from_slopes
from cvxrelu.fitting.posing import problem_in
from cvxrelu.types import FitResult

DATA = Path(__file__).parents[1] / "data"
ONE_OUTPUT_LOSSES = tuple(name for name, kind in losses.KINDS.items() if not kind.joint)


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


def checkable(result):
    """Whether the exact checker can prove at least the objective of this result."""
    return result.settings.task != "model" and not (isinstance(result, FitResult) and result.source)


def neuron_inputs(result):
    """Return the most inputs that a neuron sees, and the number of groups of inputs."""
    if result.settings.task == "breakpoints":
        return 1, 1
    groups = result.settings.interactions or [range(result.data.inputs.shape[1])]
    return max(map(len, groups)), len(groups)


def covered(result):
    """Whether the exact checker must prove every claim of this result."""
    settings, targets, (largest, _) = result.settings, result.data.targets, neuron_inputs(result)
    if not checkable(result) or settings.task == "breakpoints" or getattr(settings, "penalty", "l1") != "l1":
        return False
    most_points = duality.MAX_POINTS
    if targets.ndim > 1:
        most_points = 0 if settings.penalize_bias else duality.MAX_POINTS_WITH_OUTPUTS
    # With collinear inputs, the fit's bound is for a narrower free term than the checker's.
    return (largest == 1 or (largest == 2 and len(targets) <= most_points)) and (
        result.data.inputs.shape[1] == 1 or not result.spec().free.collinear
    )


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


def noisy_sine(size):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-1, 1, size))
    return x, np.sin(3 * x) + x + 0.2 * rng.normal(size=size)


def noisy_curve(loss, size=1000, inputs=1):
    """Return inputs, and targets that suit the loss."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (size, inputs))
    y = np.sin(3 * X[:, 0]) + np.abs(X[:, -1]) + 0.2 * rng.normal(size=size)
    labels = y + rng.normal(size=size) > 0
    return X, {"logistic": labels, "hinge": labels, "poisson": rng.poisson(np.exp(y))}.get(loss, y)


def plain_fit(X, y, **options):
    """Fit at a given alpha, which by default is a thousandth of the deviation of y, and is not chosen."""
    if "alpha" not in options and "max_width" not in options:
        options["alpha"] = problem_in(X, y, options).alpha
    return cr.fit(X, y, **options)
