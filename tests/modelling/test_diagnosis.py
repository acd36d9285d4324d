"""Unbounded and infeasible models are named so, and limits that leave no room are solved."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr

slow = lambda *values: pytest.param(*values, marks=pytest.mark.slow)  # noqa: E731


def outcome(objective, constraints, **options):
    problem = cr.Problem(cp.Minimize(objective), constraints)
    problem.solve(**options)
    return problem


@pytest.mark.parametrize(
    "model",
    [
        lambda f: (-f(0.0), [f.norm() <= 1]),
        slow(lambda f: (-f(0.3), [f.norm() <= 1])),
        slow(lambda f: (f.derivative(0.3), [f.norm() <= 1, f(0) == 1e9])),
        slow(lambda f: (f.integral(0, 1) + f.norm(), [f.on(0, 1) <= 1])),
    ],
)
def test_a_free_term_can_make_a_model_unbounded(model):
    problem = outcome(*model(cr.NetworkVariable(1, skip=True)))
    assert (problem.status, problem.value) == ("unbounded", -np.inf)


@pytest.mark.slow
def test_a_likelihood_without_a_total_is_suspected_of_being_unbounded():
    f = cr.NetworkVariable(1, skip=True)
    with pytest.warns(cr.ConvergenceWarning, match="may be unbounded"):
        assert outcome(f.norm() - cp.sum(cp.log(f([0, 0.5, 1]))), []).bound == -np.inf


# Each model contradicts itself if its number is 1, and has a solution if it is 0.
CONTRADICTIONS = [
    lambda f, k: [f.on(0, 1) >= 1, f.integral(0, 1) == 1.1 - 0.2 * k],
    slow(lambda f, k: [f.integral([0, 1, 0], [1, 2, 2]) == [1, 2, 3 + k]]),
    slow(lambda f, k: [f.on(0, 1).derivative() >= 0, f.derivative(1.5 - k) == -1]),
    slow(lambda f, k: [f.on(-1, 2).has("convex"), f.derivative([0, 1]) == [k, 0.5]]),
    slow(lambda f, k: [f.on(0, 1).derivative() <= 1, f(0) == 0, f.integral(0, 1) == 0.45 + 0.1 * k]),
    slow(lambda f, k: [f.on(0, 1) >= 1, f.on(1.25 - k / 2, 2) <= 0]),
    slow(lambda f, k: [cp.abs(f.on(0, 1e4) - 1e6) <= 1, f.integral(0, 5e3) == 5e3 * (1e6 + 0.9 + 0.2 * k)]),
]


@pytest.mark.parametrize("constraints", CONTRADICTIONS)
def test_a_contradiction_is_infeasible_and_its_neighbour_is_not(constraints):
    f = cr.NetworkVariable(1, skip=True, penalize_bias=False)
    assert [outcome(f.norm(), constraints(f, k)).status for k in (0, 1)] == ["optimal", "infeasible"]


@pytest.mark.parametrize(
    ("constraints", "optimum"),
    [
        # In the first three f is 1 or x on the interval, so its one kink is at 1.
        (lambda f: [f.on(0, 1) <= 1, f.integral(0, 1) == 1, f(2) == 0], 2**0.5),
        slow(lambda f: [f.on(0, 1).derivative() <= 1, f(0) == 0, f.integral(0, 1) == 0.5, f(2) == 1], 2**0.5),
        slow(
            lambda f: [f.on(0, 1).has("concave"), f([0, 1, 2]) == [0, 1, 1], f.integral(0, 1) == 0.5], 2**0.5
        ),
        slow(lambda f: [f.on(-1, 1) >= 0, f.integral(-0.5, 0.5) == 0, f([-1, 1]) == 1], 4 * 1.25**0.5),
    ],
)
def test_a_limit_that_an_integral_makes_tight(constraints, optimum):
    f = cr.NetworkVariable(1, skip=True)
    problem = outcome(f.norm(), constraints(f))
    assert (problem.status, problem.value) == ("optimal", pytest.approx(optimum, rel=1e-6))
    assert problem.bound <= optimum * (1 + 1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
def test_a_limit_with_very_little_room_is_not_taken_for_tight():
    """A kink at 1 - h gives up an area of about h^2 / 2, and saves 1.5 h of the norm."""
    f, h = cr.NetworkVariable(1, skip=True), 1e-5
    slope, kink = 1 / (1 + h), 1 - h
    problem = outcome(
        f.norm(), [f.on(0, 1) <= 1, f.integral(0, 1) == 1 - slope * h**2 / 2, f(2) == 0], max_rounds=2
    )
    assert problem.bound <= slope * np.hypot(1, kink) * (1 + 1e-7) < 2**0.5 * (1 - 1e-5)


@pytest.mark.parametrize(
    ("objective", "bound", "status", "words"),
    [
        (-2.0, -2.5, "time_limit", "improves on this objective by more than 25% of its size"),
        (0.0, -0.121, "time_limit", "improves on this objective by more than 0.13"),
        (1.0, -np.inf, "time_limit", "may be any distance away"),
        (np.inf, 0.0, "time_limit", "no feasible network was found"),
        (np.inf, np.inf, "infeasible", "infeasible, so it has no optimum"),
        (-np.inf, -np.inf, "unbounded", "unbounded, so it has no optimum"),
    ],
)
def test_the_distance_to_the_optimum_holds_for_any_outcome(objective, bound, status, words):
    f = cr.NetworkVariable(1)
    problem = cr.Problem(cp.Maximize(cp.sum(f([1.0]))), [f.norm() <= 1])
    problem.solve()
    certificate = replace(problem.result.certificate, lower_bound=bound)
    result = replace(problem.result, objective=objective, certificate=certificate, status=cr.Status(status))
    assert result.distance_to_optimum().endswith(words)


def test_a_concave_penalty_on_any_network_makes_the_bound_loose():
    f, g, x = cr.NetworkVariable(1), cr.NetworkVariable(1, skip=True), [-1, 0, 1, 2]
    constraints = [f([1]) == 1, g(x) == [1, 0, 1, 0]]
    result = outcome(f.norm() + g.penalty("log", gamma=10), constraints).result
    assert (result.has_loose_bound, "loose" in result.distance_to_optimum()) == (True, True)
    assert not outcome(f.norm() + g.norm(), constraints).result.has_loose_bound
