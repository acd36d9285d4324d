"""Read models with scikit-learn's interface: multilayer perceptrons, and lassos on a grid of nodes."""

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
    """Read an `MLPRegressor` or `MLPClassifier`. `weights` are its sample weights, not normalised.

    In each batch B, training follows the gradient of (sum_B w_k l_k + alpha |W|^2 / 2) / sum_B w_k, where the
    loss l_k is summed over the outputs. So over an epoch, the effective alpha is the model's alpha times the
    mean over the batches of 1 / sum_B w_k.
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

    stochastic = model.solver != "lbfgs"
    held_out = (
        math.ceil(model.validation_fraction * len(weights)) if stochastic and model.early_stopping else 0
    )
    rows = len(weights) - held_out
    batch_size = (200 if model.batch_size == "auto" else model.batch_size) if stochastic else rows
    batches = np.arange(rows) // batch_size
    # If the batches are the same in every epoch, their total weights are known. Otherwise the expected totals
    # are used.
    fixed_batches = rows > batch_size and not (model.shuffle or model.early_stopping)
    totals = group_sums(batches, weights, 0) if fixed_batches else np.bincount(batches) * weights.mean()
    notes = {
        "early stopping held out some rows, so it trained on other data than is audited here": stochastic
        and model.early_stopping,
        f"{model.solver} applies its alpha in each of {len(totals)} batches, over that batch's size": (
            len(totals) > 1
        ),
        "without shuffling, the rows of a smaller batch count for more, as they do here": fixed_batches,
        "it reports the mean over the outputs, but descends on their sum, which is audited": (
            loss == "squared" and model.n_outputs_ > 1
        ),
    }
    return Trained(
        Network(inner.T, bias, outer[0], intercept=intercept[0]),
        f"scikit-learn's {name}",
        {"penalize_bias": False, "loss": loss, "alpha": model.alpha * float(np.mean(1 / totals))},
        reduction="half_mean" if loss == "squared" else "mean",
        regulariser="decay",
        strength=model.alpha * len(totals) / totals.sum(),
        weights=weights / totals[batches] if fixed_batches else None,
    ).noting(notes)


def lasso(model: Any, nodes: ArrayLike | None) -> Trained:
    """Read a fitted lasso, or its bare coefficients, whose features were the ReLUs of these nodes."""
    name = type(model).__name__
    if hasattr(model, "coef_") and not _is_lasso(model):
        raise InputError(f"this {name} is no lasso; pass its coef_ with nodes=, alpha and its loss")
    if nodes is None:
        raise InputError(f"this {name} needs nodes=, the rows (a, b) whose ReLUs were its features")
    if not hasattr(model, "fit"):
        return on_grid(nodes, model, 0.0)
    if not hasattr(model, "coef_"):
        raise InputError(f"nodes= goes with a fitted lasso or its coefficients, not with this {name}")
    alpha = float(getattr(model, "alpha_", None) or model.alpha)
    trained = on_grid(
        nodes, np.ravel(model.coef_), np.squeeze(model.intercept_), alpha, bool(model.fit_intercept)
    )
    note = "its coefficients had to be positive, while the bound is for outer weights of either sign"
    return trained.noting({note: getattr(model, "positive", False)})


def _is_lasso(model: Any) -> bool:
    """Whether the model minimised half the mean squared error plus alpha times the l1 norm."""
    penalty, ratio = (
        getattr(model, "penalty", "elasticnet"),
        getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 0)),
    )
    squares = getattr(model, "loss", "squared_error") == "squared_error" and not hasattr(model, "classes_")
    return squares and (
        "Lasso" in type(model).__name__ or penalty == "l1" or (penalty, ratio) == ("elasticnet", 1)
    )


def on_grid(
    nodes: ArrayLike,
    coefficients: ArrayLike,
    intercept: Any,
    alpha: float | None = None,
    free_intercept: bool = False,
) -> Trained:
    """Return the network that has these nodes, with a lasso's coefficients as its outer weights."""
    grid, outer = checks.matrix(nodes, "nodes"), checks.vector(coefficients, "the coefficients")
    if grid.shape[1] < 2 or len(grid) != len(outer):
        raise InputError(
            f"nodes has shape {grid.shape}; pass one row (a, b) for each of the {len(outer)} coefficients"
        )
    normalised = np.allclose(np.linalg.norm(grid, axis=1), 1, rtol=1e-9)
    note = "its nodes do not have norm 1, so its own penalty is not the norm that is audited"
    return Trained(
        Network(grid[:, :-1], grid[:, -1], outer, intercept=intercept),
        "a lasso on a fixed grid",
        {"intercept": True} if free_intercept else {},
        reduction="half_mean",
        regulariser="l1",
        strength=alpha,
    ).noting({note: not normalised})
