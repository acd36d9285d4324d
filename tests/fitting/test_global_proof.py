"""The global bound of a concave fit, what the fit returns with it, and the options of Algorithm 1."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
from concave_enumeration import best_network
from cvxrelu.activations import AbsoluteValue, Leaky
from cvxrelu.experiments import gradient_descent
from cvxrelu.experiments.problems import ripple
from cvxrelu.functions import integral_representation
from cvxrelu.penalties import NAMES, Log, Penalty, resolve
from problems import noisy_curve, noisy_sine, objective, random_problem, read

NILE = {"alpha": 1e-3, "penalty": "log", "gamma": 1, "standardize": True}
pytestmark = pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning", "ignore::cvxrelu.ScaleWarning")


@pytest.fixture(scope="module")
def nile():
    return cr.fit(*read("nile"), skip=True, **NILE)


def test_the_nile_is_solved_globally_without_a_search(nile, tmp_path):
    assert (nile.status, nile.certificate.method, nile.network.width) == (
        "locally_optimal",
        "dynamic program",
        21,
    )
    assert 0.1729673 <= nile.objective <= 0.1731281
    assert nile.gap <= 1e-3
    assert [entry.stage for entry in nile.history].count("search") == 1
    assert "loose" not in nile.distance_to_optimum()
    assert "% below" in nile._repr_html_()
    nile.save(tmp_path / "nile.json")
    assert cr.load(tmp_path / "nile.json").certificate.method == "dynamic program"


def test_without_skip_the_programs_network_is_a_start():
    assert cr.fit(*read("nile"), **NILE).gap <= 1e-2


@pytest.mark.slow
def test_a_start_keeps_its_local_minimum_and_gets_the_global_bound(nile):
    local = cr.fit(*read("nile"), skip=True, proof_budget=1, **NILE)
    assert local.has_loose_bound
    assert "loose" in local.distance_to_optimum()
    continued = cr.fit(*read("nile"), skip=True, start=local.network, **NILE)
    assert continued.objective > 1.05 * nile.objective
    assert 0.95 * nile.objective < continued.lower_bound <= nile.objective


def test_a_chosen_alpha_returns_the_network_that_was_scored():
    result = cr.fit(*read("nile"), "bic", penalty="log", gamma=10, skip=True, standardize=True)
    assert result.network.width == result.selection.widths[result.selection.alphas.index(result.alpha)]
    assert result.certificate.method == "dynamic program"


@pytest.mark.slow
def test_an_audit_has_the_global_bound(nile):
    report = cr.audit(nile.network, *read("nile"), skip=True, **NILE)
    assert report.gap <= 1e-3


def test_a_larger_budget_proves_optimality():
    x, y = noisy_sine(20)
    options = {"penalty": "mixed_log", "skip": True, "penalize_bias": False, "tol": 1e-5}
    assert cr.fit(x, y, 1e-2, **options).status == "locally_optimal"
    assert cr.fit(x, y, 1e-2, proof_budget=1e12, **options).status == "optimal"


def test_a_time_limit_leaves_a_valid_bound(nile):
    for limit in (1e-3, 0.15):
        assert cr.fit(*read("nile"), skip=True, time_limit=limit, **NILE).lower_bound <= nile.objective


@pytest.mark.parametrize("activation", [Leaky(0.3), AbsoluteValue()], ids=str)
def test_other_activations_are_the_relu_problem_rescaled(activation):
    (x, y), factor = noisy_sine(25), 1 - activation.leak
    leaky = cr.fit(x, y, 1e-3, penalty="log", gamma=2, skip=True, activation=activation)
    relu = cr.fit(x, y, 1e-3 / factor, penalty="log", gamma=2 / factor, skip=True)
    assert leaky.lower_bound <= relu.objective
    assert leaky.objective == pytest.approx(relu.objective, rel=1e-3)
    assert leaky.gap < 5e-3


def test_a_penalty_of_ones_own_is_proved():
    class Root(Penalty):
        def value(self, t):
            return 2 * t / (1 + np.sqrt(1 + 2 * t))

        def derivative(self, t):
            return (1 + 2 * t) ** -0.5

        def second_derivative(self, t):
            return -((1 + 2 * t) ** -1.5)

    x, y = noisy_sine(40)
    assert cr.fit(x, y[:, None], 1e-3, penalty=Root(), skip=True, penalize_bias=False).gap <= 1e-3


@pytest.mark.parametrize("seeds", [range(4, 6), pytest.param(range(6, 22), marks=pytest.mark.slow)], ids=str)
def test_no_network_of_another_method_is_below_the_bound(seeds):
    for seed in seeds:
        x, y, alpha, options = random_problem(seed)
        options |= {"penalty": NAMES[1 + seed % 6], "gamma": 10.0 ** (seed % 3 - 1)}
        phi, weights = resolve(options["penalty"], options["gamma"], 1).value, options["sample_weight"]
        result, local = cr.fit(x, y, alpha, **options), cr.fit(x, y, alpha, proof_budget=1, **options)
        for network in (result.network, local.network):
            value = objective(network, x, y, alpha, phi, weights, options["penalize_bias"])
            assert max(result.lower_bound, local.lower_bound) <= value * (1 + 1e-9) + 1e-20, seed


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_is_as_good_as_enumeration(seed):
    rng = np.random.default_rng(seed)
    x, y, phi = np.sort(rng.normal(size=5)), rng.normal(size=5), Log(2.0)
    slopes = 0.01 * phi.derivative(np.geomspace(0.05, 200, 12))
    best = best_network(x, y, np.full(5, 0.2), np.ones(5), slopes, lambda t: 0.01 * phi.value(t), False)
    result = cr.fit(x, y, 0.01, penalty=phi, skip=True, penalize_bias=False)
    assert result.lower_bound <= best
    assert result.objective <= best * (1 + 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gamma", "low", "high"), [(1, 1.759077e-4, 1.759768e-4), (0.01, 2.511761e-4, 2.513342e-4)]
)
def test_the_ripple_is_proved_to_a_thousandth(gamma, low, high):
    result = cr.fit(*ripple(), 1e-5, penalty="mixed_log", gamma=gamma, skip=True)
    assert low <= result.objective <= high * (1 + 1e-4)
    assert result.lower_bound <= high
    assert result.gap <= 1e-3


@pytest.mark.parametrize(
    ("loss", "inputs"), [pytest.param("squared", 2, marks=pytest.mark.slow), ("absolute", 1)]
)
def test_other_problems_get_the_bound_from_the_total_norm(loss, inputs):
    X, y = noisy_curve(loss, 20, inputs)
    result, convex = cr.fit(X, y, 1e-4, penalty="log", gamma=1, loss=loss), cr.fit(X, y, 1e-4, loss=loss)
    assert (result.certificate.method, result.has_loose_bound) == ("total norm", True)
    # The l1 bound alone gives this much, by Lemma 2.
    assert 0.9e-4 * np.log1p(convex.objective / 1e-4) <= result.lower_bound <= result.objective


@pytest.mark.slow
def test_fits_that_the_program_does_not_serve_do_not_load_numba():
    code = """
import sys, numpy as np, cvxrelu as cr
x = np.linspace(-1, 1, 8000)
cr.fit(x[::100], np.abs(x[::100]), 1e-3)
cr.fit(x, np.abs(x), 1e-3, penalty="log", skip=True)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("solver", ["newton", "proximal"])
def test_algorithm_1_inserts_at_most_the_trial_nodes_and_can_leave_them_in_place(solver):
    x, y = noisy_sine(30)
    options = {"solver": solver, "skip": True, "train_nodes": False, "trial_nodes": 1}
    first, third = (cr.fit(x, y, 1e-4, max_rounds=rounds, **options) for rounds in (1, 3))
    assert [entry.width for entry in first.history] == [0, 1]
    assert third.network.width <= 3
    assert (third.settings.trial_nodes, third.settings.train_nodes) == (1, False)
    start = cr.Network([1.0], [-0.123], [-1.0])
    kept = cr.fit(x, np.abs(x), 1e-3, start=start, max_rounds=0, penalty="log", **options)
    assert kept.network.kinks == pytest.approx([0.123])


def test_training_only_the_outer_weights_reaches_the_l1_optimum():
    x, y = noisy_sine(30)
    assert cr.fit(x, y, 1e-3, solver="newton", train_nodes=False, tol=1e-4).status == "optimal"
    with pytest.raises(cr.InputError, match="Algorithm 1"):
        cr.fit(x, y, trial_nodes=5)


def test_gradient_descent_with_a_concave_penalty_approaches_the_bound():
    x = np.linspace(-1, 1, 9)
    options = {"alpha": 0.01, "penalty": "log", "gamma": 1, "skip": True}
    training, result = (
        gradient_descent(x, np.abs(x), width=30, steps=4000, step_size=0.3, **options),
        cr.fit(x, np.abs(x), **options),
    )
    assert objective(training.network, x, np.abs(x), 0.01, np.log1p) <= training.objectives[-1] * (1 + 1e-12)
    assert result.lower_bound <= training.objectives[-1] <= 1.25 * result.objective


def test_theorem_7_holds_for_three_inputs():
    def bump(X):
        return np.exp(-((X - [0.3, 0, -0.2]) ** 2) @ [1, 0.7, 1.2])

    points = np.random.default_rng(0).uniform(-1, 1, (20, 3))
    assert integral_representation(bump, 3, 4.5, resolution=96)(points) == pytest.approx(
        bump(points), abs=0.01
    )


def test_a_power_penalty_is_refused_with_the_reason():
    class Power(Penalty):
        def value(self, t):
            return t**0.5

        def derivative(self, t):
            return 0.5 * t**-0.5

        def second_derivative(self, t):
            return -0.25 * t**-1.5

    with pytest.raises(cr.InputError, match="even the empty network is a local minimum"):
        cr.fit([0, 1, 2], [0, 1, 0], penalty=Power())


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_a_problem_gets_the_bound_from_the_total_norm(sign):
    (x, y), f = noisy_sine(15), cr.NetworkVariable(1)
    cost = (cp.sum_squares(f(x) - y) / 15 + 2e-4 * f.penalty(Log(1.0))) / 2 - 1e-4
    problem = cr.Problem(cp.Minimize(cost) if sign > 0 else cp.Maximize(-cost))
    # Without a named solver, this objective would get the closer bound of `fit`.
    problem.solve("CLARABEL")
    convex, best = cr.fit(x, y, 1e-4), cr.fit(x, y, 1e-4, penalty="log", gamma=1)
    assert problem.result.certificate.method == "total norm"
    assert 0.9e-4 * np.log1p(convex.objective / 1e-4) <= problem.result.lower_bound + 1e-4 <= best.objective


TWINS, STEP = np.array([-9, -7, -5, -3, -1, 0.3, 0.1 + 0.2]), np.eye(7)[-1]


@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
def test_inputs_that_standardising_merges_get_no_bound_above_a_steep_neuron():
    result = cr.fit(TWINS, STEP, 1e-3, penalty="mcp", gamma=1, skip=True, standardize=True, tol=1e-3)
    # One neuron between the last two x fits exactly, and the MCP charges it alpha / 2.
    assert result.lower_bound <= 5e-4


@pytest.mark.filterwarnings("ignore::cvxrelu.ConvergenceWarning")
def test_a_network_whose_rounding_outweighs_its_gain_is_not_returned():
    result = cr.fit(TWINS, STEP, 1e-3, penalty="log", gamma=10, skip=True)
    assert result.lower_bound <= result.objective <= STEP.var() / 2
