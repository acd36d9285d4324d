"""The least norm and the greatest margin with several inputs."""

import numpy as np
import pytest

import cvxrelu as cr
from cvxrelu.experiments import gradient_descent
from cvxrelu.experiments.problems import five_points, spirals


def points(seed):
    rng = np.random.default_rng(seed)
    if seed % 2:
        X = rng.uniform(-1, 1, (rng.integers(10, 61), 2))
    else:
        X = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in rng.integers(4, 8, 2))), -1).reshape(-1, 2)
    return X, [np.sin(3 * X[:, 0]) * X[:, 1], rng.normal(size=len(X)), np.hypot(*X.T)][seed % 3]


@pytest.mark.parametrize("options", [{}, {"skip": False}, {"penalize_bias": False}])
def test_points_on_a_line_through_0_cost_what_they_do_with_one_input(options):
    x, y = five_points()
    plane, line = cr.interpolate(np.outer(x, [0.6, 0.8]), y, **options), cr.interpolate(x, y, **options)
    assert plane.status == "optimal"
    assert plane.lower_bound <= line.objective == pytest.approx(plane.objective, rel=1e-6)
    labels = [1, -1, -1, 1, -1]
    plane, line = (cr.interpolation.max_margin(each, labels) for each in (np.outer(x, [0.6, 0.8]), x))
    assert plane.lower_bound <= line.objective == pytest.approx(plane.objective, rel=1e-6)


@pytest.mark.parametrize(
    "seed", [2, 6, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 1, 3, 4, 5, 70))]
)
def test_random_points_and_lattices_are_proved(seed):
    X, y = points(seed)
    result = cr.interpolate(X, y, skip=seed % 5 > 0)
    assert result.status == "optimal"
    assert np.abs(result.network(X) - y).max() <= result.certificate.epsilon + 1e-12 < 1e-6
    assert result.network.width <= len(y) + 1


def test_repeats_units_and_files(tmp_path):
    X, y = points(6)
    X, y = np.vstack([X, X[:2]]) * [100, 1] + 2000, np.append(y, y[:2])
    cr.interpolate(X, y, standardize=True).save(tmp_path / "result.json")
    result = cr.load(tmp_path / "result.json")
    assert result.status == "optimal"
    assert result.network(X) == pytest.approx(y, abs=1e-6)
    assert cr.verify(tmp_path / "result.json").gap <= 1e-6


def test_a_plane_costs_nothing():
    X, _ = points(1)
    assert cr.interpolate(X, X @ [1, 2] + 3).status == "optimal"
    separable = cr.interpolation.max_margin(X, X[:, 0] > 0)
    assert (separable.status, separable.network.width, separable.error_rate) == ("optimal", 0, 0)


def test_gradient_descent_approaches_the_greatest_margin():
    X, y = spirals(12, 2)
    X, signs = np.vstack([X, [[0, 0], [1, 1]]]), np.append(2 * y - 1, [1, 1])
    best, norms = cr.interpolation.max_margin(X, signs), []
    for alpha in (1e-2, 1e-3, 1e-4):
        trained = gradient_descent(
            X, signs, alpha=alpha, loss="logistic", skip=True, width=60, steps=200_000, step_size=0.5
        )
        margin = (signs * trained.network(X)).min()
        norms.append(np.abs(trained.network.normalized().outer).sum() / margin if margin > 0 else np.inf)
    assert best.lower_bound <= norms[2] < norms[1] < norms[0]
    assert norms[2] < 1.2 * best.objective
