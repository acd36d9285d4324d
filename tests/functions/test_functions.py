"""Tests of fits over a domain, and of Theorem 7 and Appendix E of Pieper and Petrosyan."""

import numpy as np
import pytest
from scipy import integrate

import cvxrelu as cr
from cvxrelu import functions
from cvxrelu.experiments.problems import cone
from problems import values


def bump(points):
    """Evaluate a smooth function that is 0 outside a ball of radius 1, whose centre is not the origin."""
    squares = ((np.reshape(points, (len(points), -1)) - 0.3) ** 2).sum(axis=1)
    return np.maximum(1 - squares, 0) ** 6


def test_quadrature_integrates_over_a_box():
    X, weights = functions.quadrature([(0, 2), (-1, 3)], 12)
    assert weights @ (X[:, 0] ** 3 * X[:, 1] ** 2) == pytest.approx(2 * 7 / 3)
    with pytest.raises(cr.InputError, match="low < high"):
        functions.quadrature((1, 0))


@pytest.mark.slow
def test_a_fitted_function_has_the_objective_of_the_integral():
    result = functions.fit_function(np.exp, (-1, 2), 1e-3, penalty="log", skip=True)
    net = result.network
    loss = integrate.quad(lambda x: (net(x) - np.exp(x)) ** 2 / 6, -1, 2, points=net.kinks)[0]
    assert result.objective == pytest.approx(
        loss + 1e-3 * cr.penalties.Log(result.settings.gamma).value(np.abs(net.outer)).sum(), rel=1e-4
    )


@pytest.mark.parametrize("inputs", [1, 2])
def test_the_integral_representation_reconstructs_a_bump(inputs):
    X = np.random.default_rng(0).uniform(-1.5, 1.5, (200, inputs))
    errors = [
        np.abs(functions.integral_representation(bump, inputs, 1.5, resolution=r)(X) - bump(X)).max()
        for r in (32, 128)
    ]
    assert errors[1] < min(2e-3, errors[0] / 8)


def test_the_norm_on_the_line_is_the_weighted_variation_and_bounds_that_on_a_domain():
    norm = np.abs(
        functions.integral_representation(lambda x: np.exp(-(x**2)), 1, 7, resolution=4000).outer
    ).sum()
    assert norm == pytest.approx(
        cr.interpolation.weighted_variation(lambda x: (4 * x**2 - 2) * np.exp(-(x**2))), rel=1e-4
    )
    estimate = functions.norm_on(lambda x: np.exp(-(x**2)), (-4, 4), points=300)
    assert 0.98 * norm < estimate.lower_bound <= norm
    assert estimate.norm == pytest.approx(norm, rel=0.02)


def test_the_cone_has_its_exact_measure_and_obeys_theorem_5():
    X, y = cone()
    exact = functions.cone_measure([0.1, 0.1], 2000)
    np.testing.assert_allclose(values(exact, X), y, atol=1e-5)
    norm = integrate.quad(lambda t: np.hypot(1, 0.1 * (np.cos(t) + np.sin(t))), 0, 2 * np.pi)[0] / 2
    assert exact.outer.sum() == pytest.approx(norm)
    result = cr.fit(X, y, 1e-3, tol=1e-4)
    assert result.lower_bound <= 1e-3 * norm
    assert result.rmse <= functions.error_bound(1e-3, norm) == pytest.approx(np.sqrt(2e-3 * norm))


@pytest.mark.parametrize(("p", "q"), [(2, 2), (1, 1), (1, 3), (4, 1.5)])
def test_balanced_parameters_are_the_cheapest_scaling(p, q):
    rng = np.random.default_rng(0)
    network, X = (
        cr.Network(rng.normal(size=(6, 2)), rng.normal(size=6), [1, -2, 0, 3, 0.1, -1]),
        rng.normal(size=(9, 2)),
    )
    balanced, unit, s = network.balanced(p, q), network.normalized(), 2 / (1 / p + 1 / q)

    def cost(scale):
        return (
            np.abs(balanced.outer / scale) ** p / p
            + (scale * np.linalg.norm(balanced.nodes, axis=1)) ** q / q
        ).sum()

    for other in (balanced, unit, balanced.normalized()):
        np.testing.assert_allclose(values(other, X), values(network, X))
    np.testing.assert_allclose(np.linalg.norm(unit.nodes, axis=1), 1)
    assert cost(1) == pytest.approx(2 / s * (np.abs(unit.outer) ** (s / 2)).sum())
    assert cost(1) < min(cost(0.99), cost(1.01))


def test_the_norm_bound_survives_a_float32_alpha_and_a_function_that_changes_its_argument():
    def careless(x):
        x *= 0.1
        return 1.3 * np.abs(10 * x)

    assert (
        2.59
        < float(functions.norm_on(careless, (-1, 1), alpha=np.float32(1e-7), points=20).lower_bound)
        <= 2.6
    )


@pytest.mark.parametrize("option", [{"shape": "decreasing"}, {"log": True}, {"loss": "poisson"}])
def test_no_option_turns_the_bound_on_a_norm_into_a_bound_on_something_else(option):
    # This function has a norm of about 1, and each of the options would give a bound above 100.
    with pytest.raises(cr.InputError, match="does not apply"):
        functions.norm_on(lambda x: np.maximum(x, 0) + 0.001, (-1, 1), points=40, **option)
