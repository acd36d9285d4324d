"""No bound may exceed the objective of any network, whatever dual vector it came from."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import minimize

import cvxrelu as cr
from cvxrelu.bounds import squares
from cvxrelu.core.certificate import relative_gap
from cvxrelu.oracles import Dual
from cvxrelu.penalties import NAMES, resolve
from cvxrelu.problem import Options, Spec
from problems import objective, plain_fit, random_problem


def bound_from(problem, dual, objective=1e6):
    return squares.certify(
        problem, dual, problem.atoms.oracle(Options())(Dual(dual), 0).peak, objective
    ).lower_bound


@pytest.mark.parametrize("seed", range(30))
def test_any_dual_vector_gives_a_valid_bound(seed):
    x, y, alpha, options = random_problem(seed)
    result, rng = cr.fit(x, y, alpha, tol=1e-9, **options), np.random.default_rng(seed)
    problem = Spec.checked(x, y, alpha, **options)
    best = result.certificate.dual[problem.sample.rows]
    for size in (0, 1e-12, 1e-8, 1e-4, 1):
        # Adding a part of y itself is what would raise the bound most if the free terms were overlooked.
        for direction in (rng.normal(size=len(best)), problem.sample.targets):
            assert bound_from(problem, best + size * direction) <= result.objective


@pytest.mark.parametrize("seed", range(14))
def test_no_trained_network_beats_the_bound(seed):
    x, y, alpha, options = random_problem(seed + 100)
    penalty = resolve(NAMES[seed % 7], 0.3 if seed % 7 else None, 1.0)
    result, rng = cr.fit(x, y, alpha, penalty=penalty, **options), np.random.default_rng(seed)
    free = np.array([options.get("skip", False), bool(options.keys() & {"skip", "intercept"})])

    def score(theta):
        slope, intercept = theta[:2] * free
        network = cr.Network(*theta[2:].reshape(3, -1), slope=[slope], intercept=intercept)
        return objective(
            network, x, y, alpha, penalty.value, options["sample_weight"], options["penalize_bias"]
        )

    net = result.network
    own = np.concatenate([net.slope, [net.intercept], net.inner[:, 0], net.bias, net.outer])
    bounds = [entry.lower_bound for entry in result.history if entry.stage != "l1"]
    for start in (own + 1e-3 * rng.normal(size=len(own)), rng.normal(size=14)):
        trained = minimize(score, start, method="L-BFGS-B", options={"maxfun": 1500}).fun
        assert max([result.lower_bound, *bounds]) <= trained * (1 + 1e-14)


@pytest.mark.parametrize("name", NAMES[1:])
def test_the_global_bound_holds_where_the_optimum_is_known(name):
    """With one point at x = 0, one constant neuron is optimal, so a sweep finds the optimum."""
    penalty, c = resolve(name, 3.0, 1.0), np.linspace(0, 1, 100_001)
    for alpha in (0.01, 0.3, 1.2, 3):
        optimum = ((1 - c) ** 2 / 2 + alpha * penalty.value(c)).min()
        problem = Spec.checked([0.0], [1.0], alpha, penalty=penalty)
        assert all(bound_from(problem, np.ones(1), known) <= optimum for known in (optimum, 0.5, 10))


@pytest.mark.parametrize("seed", range(50))
def test_rounding_never_lifts_the_bound_above_the_exact_optimum(seed):
    """With one point at x = 0 the optimum is alpha y - alpha^2 / 2, which rationals give exactly."""
    y, alpha = np.random.default_rng(seed).uniform([1, 0], [2, 1])
    exact = Fraction(alpha) * Fraction(y) - Fraction(alpha) ** 2 / 2
    assert (
        exact * (1 - Fraction(1, 10**13))
        < Fraction(bound_from(Spec.checked([0.0], [y], alpha), np.array([alpha])))
        <= exact
    )


def test_a_free_slope_between_nearly_equal_points_is_not_overlooked():
    """A steep free line fits these exactly, although the two x differ only in the last bit."""
    problem = Spec.checked([1.0, 1 + 2**-52], [0.0, 1.0], 1.0, skip=True)
    assert bound_from(problem, np.array([-0.25, 0.25])) == 0


@pytest.mark.slow
def test_a_large_free_part_of_y_does_not_excuse_a_poor_fit():
    optimum = cr.fit([0, 1, 2], [0, 1, 0], 1e-3, intercept=True).objective
    with pytest.warns(cr.ConvergenceWarning):
        result = cr.fit([0, 1, 2], [1e13, 1e13 + 1, 1e13], 1e-3, intercept=True)
    assert result.lower_bound <= optimum
    assert result.gap == (result.objective - result.lower_bound) / result.objective


def test_a_subclass_of_l1_is_not_taken_for_l1():
    log = cr.penalties.Log(10)
    methods = {name: getattr(log, name) for name in ("value", "derivative", "second_derivative")}
    result = cr.fit([0], [1], 1, penalty=type("Bent", (cr.penalties.L1,), methods)())
    assert result.lower_bound <= 0.1**2 / 2 + log.value(0.9)


def test_a_gap_that_is_not_a_number_is_not_closed():
    assert relative_gap(np.inf, np.nan, 0) == relative_gap(1, np.nan, 0) == np.inf


def test_a_flat_penalty_does_not_hide_a_poor_weight():
    with pytest.warns(cr.ConvergenceWarning):
        result = cr.fit(
            [1], [1], 1e7, penalty="mcp", gamma=1e9, start=cr.Network([1], [0], [5]), time_limit=1e-9
        )
    assert not result.certificate.local.holds


def test_an_offset_that_spoils_the_network_in_the_callers_units_is_reported():
    x = np.linspace(-1, 1, 21)
    with pytest.warns(cr.ScaleWarning, match="subtract the offset"):
        plain_fit(x + 1e14, np.abs(x), standardize=True)
