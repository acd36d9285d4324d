"""Models with scikit-learn's interface: perceptrons, and lassos on a grid of nodes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.auditing.trained import Trained
from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks, group_sums

_LOSSES = {"identity": "squared", "logistic": "logistic", "softmax": "softmax", "exp": "poisson"}


def perceptron(model: Any, weights: Floats) -> Trained:
    """Return an `MLPRegressor` or `MLPClassifier` that was trained with these sample weights, in their own scale.

    In each batch B it follows the gradient of (sum_B w_k l_k + alpha |W|^2 / 2) / sum_B w_k, with l_k summed over the
    outputs. So over an epoch, alpha counts by the mean of 1 / sum_B w_k.
    """
    name = type(model).__name__
    if not hasattr(model, "coefs_"):
        raise InputError(f"the {name} has not been fitted")
    (inner, *outer), (bias, *intercept), loss = (
        model.coefs_,
        model.intercepts_,
        _LOSSES[model.out_activation_],
    )
    faults = {
        f"has the activation {model.activation}": model.activation != "relu",
        f"has {len(outer)} hidden layers": len(outer) != 1,
        f"has several outputs for the {loss} loss": loss in ("logistic", "poisson") and model.n_outputs_ > 1,
    }
    limit = "only one hidden layer of ReLUs, with one label or count to a row, can be audited"
    checks.refuse({f"the {name} {fault}; {limit}": found for fault, found in faults.items()})

    rows, stochastic, notes, effective = len(weights), model.solver != "lbfgs", [], None
    if stochastic and model.early_stopping:
        rows -= math.ceil(model.validation_fraction * rows)
        notes.append("early stopping held out some rows, so it trained on other data than is audited here")
    size = (200 if model.batch_size == "auto" else model.batch_size) if stochastic else rows
    batches = np.arange(rows) // size
    totals = np.bincount(batches) * weights.mean()
    if len(totals) > 1:
        notes.append(
            f"{model.solver} applies its alpha in each of {len(totals)} batches, over that batch's size"
        )
        if not (model.shuffle or model.early_stopping):
            totals = group_sums(batches, weights, 0)
            effective = weights / totals[batches]
            notes.append("without shuffling, the rows of a smaller batch count for more, as they do here")
    if loss == "squared" and model.n_outputs_ > 1:
        notes.append("it reports the mean over the outputs, but descends on their sum, which is audited")
    return Trained(
        Network(inner.T, bias, outer[0], intercept=intercept[0]),
        f"scikit-learn's {name}",
        {"penalize_bias": False, "loss": loss, "alpha": model.alpha * float(np.mean(1 / totals))},
        reduction="half_mean" if loss == "squared" else "mean",
        charge="decay",
        strength=model.alpha * len(totals) / totals.sum(),
        notes=tuple(notes),
        weights=effective,
    )


def lasso(model: Any, nodes: ArrayLike | None) -> Trained:
    """Return a fitted lasso, or its coefficients, whose features were the ReLUs of these nodes."""
    name = type(model).__name__
    if hasattr(model, "coef_") and not _is_lasso(model):
        raise InputError(f"this {name} is no lasso; pass its coef_ with nodes=, alpha and its loss")
    if nodes is None:
        raise InputError(f"a {name} needs nodes=, the rows (a, b) whose ReLUs were its features")
    if not hasattr(model, "fit"):
        return on_grid(nodes, model, 0.0)
    if not hasattr(model, "coef_"):
        raise InputError(f"nodes= goes with a fitted lasso or its coefficients, not with this {name}")
    alpha = float(getattr(model, "alpha_", None) or model.alpha)
    return on_grid(
        nodes, np.ravel(model.coef_), np.squeeze(model.intercept_), alpha, bool(model.fit_intercept)
    )


def _is_lasso(model: Any) -> bool:
    """Whether it minimised half the mean squared error plus alpha times the l1 norm."""
    penalty, ratio = (
        getattr(model, "penalty", "elasticnet"),
        getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 0)),
    )
    squares = getattr(model, "loss", "squared_error") == "squared_error" and not hasattr(model, "classes_")
    return squares and (
        "Lasso" in type(model).__name__ or penalty == "l1" or (penalty, ratio) == ("elasticnet", 1)
    )


def on_grid(
    nodes: ArrayLike, coefficients: ArrayLike, intercept: Any, alpha: float | None = None, free: bool = False
) -> Trained:
    """Return the network whose outer weights are the coefficients of some nodes."""
    grid, outer = checks.matrix(nodes, "nodes"), checks.vector(coefficients, "the coefficients")
    if grid.shape[1] < 2 or len(grid) != len(outer):
        raise InputError(
            f"nodes has shape {grid.shape}; pass one row (a, b) for each of the {len(outer)} coefficients"
        )
    unit = np.allclose(np.linalg.norm(grid, axis=1), 1, rtol=1e-9)
    return Trained(
        Network(grid[:, :-1], grid[:, -1], outer, intercept=intercept),
        "a lasso on a fixed grid",
        {"intercept": True} if free else {},
        reduction="half_mean",
        charge="l1",
        strength=alpha,
        notes=()
        if unit
        else ("its nodes do not have norm 1, so its own penalty is not the norm that is audited",),
    )
