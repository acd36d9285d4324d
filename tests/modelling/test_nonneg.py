"""Networks without negative outer weights, against a fine grid of neurons and against the one-sided peak itself."""

import cvxpy as cp
import numpy as np
import pytest

import cvxrelu as cr
import one_shot
from cvxrelu.activations import RELU, Leaky
from cvxrelu.experiments.problems import square
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.problem import Options


def many_nodes(inputs, penalize_bias, count, seed=0):
    nodes = np.random.default_rng(seed).normal(size=(count, inputs + 1))
    if inputs == 1:
        angles = np.linspace(0, 2 * np.pi, count)
        nodes = np.column_stack([np.cos(angles), np.sin(angles)])
    return nodes / np.linalg.norm(nodes[:, : inputs + penalize_bias], axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (1, {"skip": True}),
        pytest.param(1, {"activation": Leaky(0.4)}, marks=pytest.mark.slow),
        pytest.param(1, {"activation": "squared", "n_outputs": 2}, marks=pytest.mark.slow),
        pytest.param(2, {"intercept": True}, marks=pytest.mark.slow),
        pytest.param(2, {"interactions": 1}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_optimum_is_that_of_a_fine_grid(inputs, options):
    X = np.linspace(-1, 1, 9)[:, None] if inputs == 1 else square(3)
    f = cr.NetworkVariable(inputs, nonneg=True, **options)
    y = np.sin(4 * X[:, 0]) + X[:, -1] ** 2 - 0.5
    y = np.column_stack([y, X[:, 0]]) if f.outputs else y
    problem = cr.Problem(cp.Minimize(cp.sum_squares(f(X) - y) + 0.1 * f.norm()))
    problem.solve()
    assert (problem.status, f.value.outer.min() >= 0) == ("optimal", True)

    nodes = many_nodes(1 if f.networks.interactions else inputs, True, 300)
    if f.networks.interactions:
        nodes = np.vstack([np.insert(nodes, index, 0, axis=1) for index in (0, 1)])
    nodes, points = np.vstack([nodes, f.value.nodes]), np.column_stack([X, np.ones(9)])
    weights = cp.Variable((len(nodes), *f.outputs), nonneg=True)
    fitted = f.networks.activation(points @ nodes.T) @ weights
    fitted += points @ cp.Variable(inputs + 1) if f.skip else cp.Variable() * f.intercept
    norm = cp.sum(cp.norm(weights, axis=1) if f.outputs else weights)
    optimum = one_shot.solve(cp.sum_squares(fitted - y) + 0.1 * norm)
    assert problem.bound <= optimum * (1 + 1e-8)
    assert problem.value == pytest.approx(optimum, rel=1.1e-6)


@pytest.mark.parametrize("seed", range(16))
def test_the_one_sided_peak_covers_every_node(seed):
    rng, inputs, penalize_bias = np.random.default_rng(seed), 1 + seed % 2, seed % 8 < 6
    activation, outputs = [RELU, Leaky(0.5)][seed // 2 % 2], 1 + seed // 12
    f = cr.NetworkVariable(
        inputs, n_outputs=outputs, nonneg=True, penalize_bias=penalize_bias, activation=activation
    )
    (proxy,) = PlainProblem(
        cp.Problem(cp.Minimize(cp.sum(f(rng.normal(size=(7, inputs)))) + f.norm()))
    ).proxies
    # The dual is mostly negative, so that the two-sided peak is far above the one-sided one.
    q = rng.normal(size=proxy.values.shape) - 0.7
    q -= q.mean(axis=0) * (not penalize_bias)
    nodes = many_nodes(inputs, penalize_bias, 10_000)
    p = activation(nodes @ proxy.observations.on_affine.T) @ q.reshape(7, -1)
    seen = np.linalg.norm(p.clip(min=0), axis=1).max()
    oracle, dual = proxy.oracle(Options(proof_budget=1e7)), proxy.for_oracle(proxy.observations, q)
    pricing = oracle(dual, 1e-3)
    assert seen - 1e-3 <= pricing.largest_seen * 1.1
    assert oracle.prove(dual, 1e-3, pricing, 0.999 * seen).peak >= seen - 1e-12
    assert seen - 1e-12 <= oracle.prove(dual, 1e-3, pricing, 1.1 * seen + 0.01).peak <= 1.1 * seen + 0.01


def test_a_concave_target_is_infeasible_and_the_result_says_what_it_covers():
    f = cr.NetworkVariable(1, skip=True, nonneg=True)
    problem = cr.Problem(cp.Minimize(f.norm()), [f([-1, 0, 1]) == [0, 1, 0]])
    assert (problem.solve(), problem.status) == (np.inf, "infeasible")
    with pytest.raises(cr.InputError, match="negative outer weight"):
        f.value = cr.Network([1], [0], [-1])

    problem = cr.Problem(cp.Minimize(f.norm()), [f([-1, 0, 1]) == 1e9 + np.array([1, 0, 1])])
    problem.solve()
    problem.result.save("model.json")
    loaded = cr.load("model.json")
    assert "no negative outer weights" in loaded.describe()
    assert (loaded.objective, loaded.network([0, 1]) - 1e9) == (
        pytest.approx(2),
        pytest.approx([0, 1], abs=1e-6),
    )
    with pytest.raises(cr.errors.CannotCheckError, match="does not hold its objective"):
        cr.verify("model.json")
    finite = cr.grid_problem(problem.result)
    assert any(each.name() == "weights" for each in finite.variables())
