"""Leaky, absolute and squared neurons, against the ReLU fit and a lasso on a fine grid of nodes."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import cvxrelu as cr
import one_shot
from cvxrelu.activations import Leaky
from cvxrelu.cli import main
from cvxrelu.estimators import SparseReLURegressor
from cvxrelu.experiments.problems import ripple
from problems import noisy_curve

SIGMAS = {
    Leaky(0.3): lambda t: np.maximum(t, 0.3 * t),
    "absolute": np.abs,
    "squared": lambda t: np.maximum(t, 0) ** 2,
}
each_activation = pytest.mark.parametrize("activation", SIGMAS, ids=repr)


def by_hand(network, X, sigma):
    return sigma(X @ network.inner.T + network.bias) @ network.outer + X @ network.slope + network.intercept


def lasso(X, y, alpha, sigma, nodes, loss):
    c = cp.Variable(len(nodes))
    fitted = sigma(X @ nodes[:, :-1].T + nodes[:, -1]) @ c
    return one_shot.solve(cp.mean(loss.expression(cp, fitted, y)) + alpha * cp.norm1(c))


@each_activation
@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "logistic", "hinge", "poisson"])
def test_a_fine_lasso_does_no_better(activation, loss):
    X, y = noisy_curve(loss, 25)
    result = cr.fit(X, y, 0.003, activation=activation, loss=loss)
    angles, loss = np.linspace(0, 2 * np.pi, 500), result.settings.loss_function
    nodes, y = np.column_stack([np.cos(angles), np.sin(angles)]), result.data.targets
    theirs = lasso(X, y, 0.003, SIGMAS[activation], nodes, loss)
    assert result.status == "optimal"
    assert theirs * 0.98 < result.lower_bound < theirs
    assert result.objective <= theirs * (1 + 1e-6)
    own = (
        loss.value(by_hand(result.network, X, SIGMAS[activation]), y).mean()
        + 0.003 * np.abs(result.network.outer).sum()
    )
    assert own == pytest.approx(result.objective, rel=1e-9)


@pytest.mark.parametrize("activation", list(SIGMAS)[:2], ids=repr)
def test_a_lasso_does_no_better_with_two_inputs(activation):
    X, y = noisy_curve("squared", 15, inputs=2)
    nodes = np.random.default_rng(0).normal(size=(3000, 3))
    theirs = lasso(
        X, y, 0.01, SIGMAS[activation], nodes / np.linalg.norm(nodes, axis=1)[:, None], cr.losses.Squared()
    )
    result = cr.fit(X, y, 0.01, activation=activation)
    assert result.status == "optimal"
    assert theirs * 0.95 < result.lower_bound <= result.objective < theirs


@pytest.mark.parametrize("leak", [-1, 0.1, 0.7])
@pytest.mark.parametrize(
    ("inputs", "options"),
    [(1, {}), (1, {"penalize_bias": False}), (2, {}), (3, {"interactions": 1}), (1, {"shape": "convex"})],
)
def test_with_skip_leaky_is_the_rescaled_relu(leak, inputs, options):
    (X, y), options = noisy_curve("squared", 30, inputs), options | {"skip": True, "tol": 5e-9}
    leaky, plain = (
        cr.fit(X, y, 1e-3, activation=Leaky(leak), **options),
        cr.fit(X, y, 1e-3 / (1 - leak), **options),
    )
    assert (leaky.status, leaky.objective) == ("optimal", pytest.approx(plain.objective, rel=1e-8))


@each_activation
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "log"},
        {"penalty": "log", "skip": True, "penalize_bias": False},
        {"penalty": "mixed_log", "loss": "huber"},
        {"solver": "newton"},
        {"method": "grid", "loss": "quantile"},
        {"alpha": "bic", "refit": True, "standardize": True},
    ],
    ids=str,
)
def test_every_route(activation, options):
    X, y = noisy_curve("squared", 40)
    result = cr.fit(X, y, **{"alpha": 1e-3, "activation": activation} | options)
    assert result.status in ("optimal", "locally_optimal", "stationary")
    for network in filter(None, (result.network, result.refitted)):
        assert np.std(by_hand(network, X, SIGMAS[activation]) - y) < 0.35
        np.testing.assert_allclose(network(X), by_hand(network, X, SIGMAS[activation]), atol=1e-9)


@pytest.mark.slow
@each_activation
def test_additive_models_and_classes(activation):
    X, y = noisy_curve("squared", 40, inputs=3)
    result = cr.fit(X, y, 3e-3, skip=True, interactions=1, activation=activation)
    parts = [cr.NetworkVariable(1, skip=True, activation=activation) for _ in range(3)]
    total = sum(f(x) for f, x in zip(parts, X.T, strict=True))
    problem = cr.Problem(cp.Minimize(cp.sum_squares(total - y) / 80 + 3e-3 * sum(f.norm() for f in parts)))
    assert (result.status, problem.solve()) == ("optimal", pytest.approx(result.objective, rel=3e-6))
    np.testing.assert_allclose(result.contributions(X).sum(axis=1), result.predict(X), atol=1e-12)
    classes = cr.fit(X[:, 0], np.digitize(y, [0, 1]), 0.01, loss="softmax", activation=activation)
    assert classes.status == "optimal"


def test_a_leaky_shape_through_a_point():
    X, y = noisy_curve("squared", 30)
    result = cr.fit(X, y, 1e-3, activation="absolute", shape=cr.Shape(increasing=True, through=[(2, 3)]))
    assert (result.status, result.network(2)) == ("optimal", pytest.approx(3))
    assert np.diff(result.network(np.linspace(X.min(), 2, 1000))).min() > -1e-8


def test_ripple_with_the_squared_relu():
    result = cr.fit(*ripple(), 1e-5, activation="squared")
    assert result.status == "optimal"
    assert pdist(result.network.nodes).min() > 0.01  # no neuron is split in two


@each_activation
def test_the_forms_of_a_network_follow_it(activation):
    rng, x = np.random.default_rng(0), np.linspace(-3, 3, 50)
    slope = 0 if activation == "absolute" else 0.7
    network = cr.Network(*rng.normal(size=(3, 5)), slope=slope, intercept=1, activation=activation)
    expected = by_hand(network, x[:, None], SIGMAS[activation])
    inner, bias, outer, intercept = cr.exports.to_torch(network).values()
    exported = cr.Network(inner, bias, outer.T, intercept=intercept)
    spline = cr.exports.to_ppoly(network)
    for values in (
        network.normalized()(x),
        network.balanced(1, 3)(x),
        spline(x),
        by_hand(exported, x[:, None], SIGMAS[activation]),
    ):
        np.testing.assert_allclose(values, expected, atol=1e-11)
    np.testing.assert_allclose(network.gradient(x), (network(x + 1e-7) - network(x - 1e-7)) / 2e-7, atol=1e-5)
    np.testing.assert_allclose(network.second_derivative(x), spline(x, 2), atol=1e-9)


@each_activation
def test_segments_plots_and_files(activation):
    X, y = noisy_curve("squared", 40)
    result = SparseReLURegressor(1e-3, activation=activation).fit(X, y).result_
    rows = result.segments()
    x = (2 * rows["from"] + rows["to"]) / 3
    np.testing.assert_allclose(
        rows.get("quadratic", 0) * x**2 + rows.slope * x + rows.intercept, result.network(x)
    )
    graph, dual = (ax.lines for ax in cr.plot.summary(result, Figure()).axes[:2])
    x = np.linspace(X.min(), X.max(), 77)
    np.testing.assert_allclose(np.interp(x, *graph[1].get_data()), result.network(x), atol=1e-3)
    np.testing.assert_allclose(np.abs(dual[0].get_ydata()).max(), 1e-3, rtol=1e-2)
    result.save("fit.json")
    assert (cr.load("fit.json").settings, cr.load("fit.json").predict(x).tolist()) == (
        result.settings,
        result.predict(x).tolist(),
    )
    assert (
        json.loads(Path("fit.json").read_text())["version"] == 3
    )  # which a release without activations refuses


def test_the_command(capsys):
    assert (
        main(["fit", "data/engel.csv", "--alpha", "1e-3", "--activation", "squared", "--out", "a.json"]) == 0
    )
    out = capsys.readouterr().out
    assert ("squared activation" in out, "quadratic" in out) == (True, True)
    assert main(["fit", "data/engel.csv", "--alpha", "1e-3", "--leak", "0.2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["leak"] == 0.2
    assert main(["fit", "data/engel.csv", "--leak", "0.2", "--activation", "squared"]) == 2


@each_activation
def test_derivatives_and_integrals_in_a_problem(activation):
    f, x = cr.NetworkVariable(1, activation=activation), np.linspace(0.1, 1, 4)
    constraints = [f(0) == 0, f.derivative(x) == np.cos(3 * x), f.integral(-1, 1) == 1]
    problem = cr.Problem(cp.Minimize(f.norm()), constraints)
    problem.solve(tol=1e-5)
    spline = cr.exports.to_ppoly(f.value)
    assert problem.status == "optimal"
    np.testing.assert_allclose(
        [spline(0), *spline(x, 1), spline.integrate(-1, 1)], [0, *np.cos(3 * x), 1], atol=1e-6
    )


def test_a_leaky_network_on_an_interval_is_the_rescaled_relu():
    values = []
    for activation in ("relu", Leaky(0.5)):
        f = cr.NetworkVariable(1, skip=True, activation=activation)
        values.append(
            cr.Problem(cp.Minimize(f.norm()), [f([0, 1, 3]) == [0, 1, 0], f.on(0, 3) <= 1.1]).solve()
        )
    assert values[1] == pytest.approx(2 * values[0], rel=3e-6)


SQUARED = cr.Network([1], [0], [1], activation="squared")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Leaky(1), "from -1 to below 1"),
        (lambda: cr.fit([0, 1], [0, 1], activation="tanh"), "relu, leaky, absolute, squared"),
        (lambda: cr.fit(np.eye(2), [0, 1], activation="squared"), "interactions=1"),
        (lambda: cr.fit([0, 1], [0, 1], 1e-3, activation="squared", penalize_bias=False), "skip=True"),
        (lambda: cr.fit([0, 1], [0, 1], activation="squared", shape="convex"), "squared activation lacks"),
        (lambda: cr.fit([0, 1], [0, 1], activation="leaky", method="socp"), "the ReLU"),
        (lambda: cr.fit([0, 1], [0, 1], 1e-3, start=SQUARED), "start has the squared"),
        (lambda: cr.exports.to_mlp(SQUARED), "needs the ReLU"),
        (
            lambda: cr.exports.to_torch(cr.Network([1], [0], [1], slope=1, activation="absolute")),
            "free slope",
        ),
        (lambda: cr.interpolation.representational_cost(SQUARED), "needs the ReLU"),
        (lambda: cr.NetworkVariable(1).derivative(0, order=2), "no derivative of order 2"),
        (lambda: cr.NetworkVariable(1, activation="squared").on(0, 1), "straight pieces"),
        (lambda: setattr(cr.NetworkVariable(1), "value", SQUARED), "relu activation"),
    ],
)
def test_what_cannot_follow_refuses_by_name(call, message):
    with pytest.raises(cr.InputError, match=message):
        call()
