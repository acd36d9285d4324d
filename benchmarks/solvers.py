"""Each peer as a function of (X, y, alpha, effort) that returns a network, with X of shape (K, d)."""

import numpy as np

import cvxrelu as cr
from cvxrelu.numerics.arrays import Floats

NODES = 2000


def grid(X: Floats, count: int) -> tuple[Floats, Floats]:
    """Return even nodes on the circle or the sphere without the dead ones, and their activations."""
    steps = np.arange(count)
    if X.shape[1] == 1:
        nodes = np.column_stack([np.cos(2 * np.pi * steps / count), np.sin(2 * np.pi * steps / count)])
    else:  # Fibonacci's lattice
        bias, turn = 1 - (2 * steps + 1) / count, np.pi * (3 - np.sqrt(5)) * steps
        radius = np.sqrt(1 - bias**2)
        nodes = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), bias])
    activations = np.maximum(X @ nodes[:, :-1].T + nodes[:, -1], 0)
    live = activations.any(axis=0)
    return nodes[live], np.asfortranarray(activations[:, live])


def by_hand(X: Floats, y: Floats, alpha: float, count: int = NODES) -> cr.Network:
    import cvxpy as cp

    nodes, activations = grid(X, count)
    c = cp.Variable(len(nodes))
    objective = cp.sum_squares(activations @ c - y) / (2 * len(y)) + alpha * cp.norm1(c)
    cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    return cr.Network(nodes[:, :-1], nodes[:, -1], c.value)


def _lasso(model: type, X: Floats, y: Floats, alpha: float, **limits: int) -> cr.Network:
    nodes, activations = grid(X, NODES)
    fitted = model(alpha=alpha, fit_intercept=False, tol=1e-10, **limits).fit(activations, y)
    return cr.Network(nodes[:, :-1], nodes[:, -1], fitted.coef_)


def skglm_lasso(X: Floats, y: Floats, alpha: float, epochs: int) -> cr.Network:
    from skglm import Lasso

    return _lasso(Lasso, X, y, alpha, max_iter=20, max_epochs=epochs)


def celer_lasso(X: Floats, y: Floats, alpha: float, epochs: int) -> cr.Network:
    from celer import Lasso

    return _lasso(Lasso, X, y, alpha, max_iter=20, max_epochs=epochs)


def sklearn_lasso(X: Floats, y: Floats, alpha: float, epochs: int) -> cr.Network:
    from sklearn.linear_model import Lasso

    return _lasso(Lasso, X, y, alpha, max_iter=epochs)


def mlp(X: Floats, y: Floats, alpha: float, iterations: int) -> cr.Network:
    """Its weight decay is the l1 problem with unpenalised biases, at its own alpha over K."""
    from sklearn.neural_network import MLPRegressor

    limits = {"max_iter": iterations, "max_fun": 10 * iterations, "tol": 1e-12}
    model = MLPRegressor(
        hidden_layer_sizes=(200,), solver="lbfgs", alpha=alpha * len(y), random_state=0, **limits
    )
    (inner, outer), (bias, intercept) = model.fit(X, y).coefs_, model.intercepts_
    return cr.Network(inner.T, bias, outer[:, 0], intercept=intercept[0])


def pwlf_fit(X: Floats, y: Floats, alpha: float, segments: int, fast: bool = False) -> cr.Network:
    """It has no penalty, and so no use for alpha."""
    from pwlf import PiecewiseLinFit

    model = PiecewiseLinFit(X[:, 0], y, seed=0)
    knots = model.fitfast(segments, pop=5) if fast else model.fit(segments)
    return cr.interpolation.piecewise_linear(knots, model.predict(knots))
