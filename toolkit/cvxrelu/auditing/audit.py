"""`audit`: rescore a network that another tool trained, and bound how far it is from the best."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import activations
from cvxrelu.activations import Activation
from cvxrelu.auditing.conventions import Convention
from cvxrelu.auditing.models import opened, recognise
from cvxrelu.auditing.penalised import audit_fit
from cvxrelu.auditing.report import Audit
from cvxrelu.auditing.unpenalised import audit_kinks, audit_least_norm
from cvxrelu.core import Data, Interactions, Result
from cvxrelu.core.shapes import DescribedShapes, shapes_by_input
from cvxrelu.errors import InputError
from cvxrelu.interpolation.result import LeastNormResult
from cvxrelu.losses import Loss
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.penalties import Penalty
from cvxrelu.problem import Options
from cvxrelu.segmented.result import BreakpointResult


@one_blas_thread()
def audit(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    alpha: float | None = None,
    *,
    n_kinks: int | None = None,
    loss: str | Loss | None = None,
    weight_decay: float | None = None,
    reduction: str | None = None,
    nodes: ArrayLike | None = None,
    penalty: str | Penalty | None = None,
    gamma: float | None = None,
    shape: DescribedShapes = None,
    interactions: Interactions = None,
    activation: str | Activation | None = None,
    skip: bool | None = None,
    intercept: bool | None = None,
    penalize_bias: bool | None = None,
    standardize: bool | None = None,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    proof_budget: float = 1e9,
    seed: int = 0,
) -> Audit:
    """Find how far a network is from the global optimum of the problem of `fit`, or of `breakpoints`.

    Only the model's weights are used. They are rescored, and compared with a solve of our own.

    Parameters
    ----------
    model
        A `Network` or a `Result`; a tuple (inner, bias, outer) or (knots, values), or a dictionary with
        those keys; a path to CSV, .npz, .npy, .mat or a saved result; an `MLPRegressor` or
        `MLPClassifier`; a PyTorch module or state dict; a pwlf or piecewise-regression fit; or a lasso or its
        coefficients, with `nodes`.
    X, y, sample_weight
        The data that it was trained on.
    alpha : float, optional
        As in `fit`, beside the mean loss. Scikit-learn's models bring their own.
    n_kinks : int, optional
        In place of alpha: set a broken line against the best with so many kinks. Without either, a breakpoint
        tool's fit is set against the best with its own number.
    loss : str or Loss, optional
        As in `fit`. By default the model's own, or else "squared". Cross-entropy is "softmax" or "logistic".
    weight_decay : float, optional
        In place of alpha: the tool minimised its loss plus weight_decay |parameters|^2 / 2.
    reduction : str, optional
        That loss, of the squared errors or of the rows' other losses: "mean" (by default), "half_mean", "sum" or
        "half_sum".
    nodes : (M, d + 1) array, optional
        The rows (a, b) whose ReLUs were the features of a lasso.
    penalty, gamma, shape, interactions, activation, skip, intercept, penalize_bias, standardize
        As in `fit`. By default they follow the tool, and an affine term that the model has is free.
    tol : float
        The relative excess that the verdict allows.
    time_limit, proof_budget, seed
        For our own solve, as in `fit`.

    Examples
    --------
    >>> from cvxrelu import Network
    >>> x = np.linspace(-1, 1, 21)
    >>> report = audit(Network([1, -1], [0, 0], [0.9, 0.9]), x, np.abs(x), alpha=1e-3)
    >>> print(report.verdict, f"{report.gap:.2f}", report.better.width)
    better point found 0.45 2
    """
    limits = Options.checked(tol, time_limit, Options.max_rounds, proof_budget, seed)
    model = opened(model)
    if isinstance(model, BreakpointResult) and model.solution.n_inputs > 1:
        raise InputError("a broken line with covariates or a season cannot be audited")
    X = model.data.header.numbers(X) if isinstance(model, Result) and model.data.categories else X
    y = _numbered(y, getattr(model, "classes_", None))
    data = Data.checked(X, y, sample_weight, coded=interactions is not None)
    weights = None if sample_weight is None else checks.vector(sample_weight, "sample_weight")
    given: dict[str, Any] = {
        "alpha": alpha,
        "penalty": penalty,
        "gamma": gamma,
        "skip": skip,
        "intercept": intercept,
    }
    given |= {
        "penalize_bias": penalize_bias,
        "standardize": standardize,
        "interactions": data.header.groups(interactions),
    }
    terms: dict[str, Any] = {"loss": loss, "shape": shapes_by_input(shape, data.header) or None}
    trained = recognise(
        model, data.inputs, weights, nodes, None if activation is None else activations.resolve(activation)
    )
    if trained.weights is not None:
        data = Data.checked(X, y, trained.weights, coded=interactions is not None)

    # Unless an option says otherwise, the model is audited on its own problem.
    own_problem = n_kinks is None and (alpha, weight_decay) == (None, None)
    least_norm = own_problem and isinstance(trained.result, LeastNormResult)
    is_broken_line = trained.charge == "nothing" or isinstance(trained.result, BreakpointResult)
    if not (least_norm or n_kinks is not None or (own_problem and is_broken_line)):
        total = len(data.targets) if weights is None else float(weights.sum())
        return audit_fit(Convention.of(trained, total, weight_decay, reduction, given | terms), data, limits)
    unused = given | {"weight_decay": weight_decay, "reduction": reduction} | (terms if least_norm else {})
    message = (
        f"{{}} has no part in the audit of {'a least norm' if least_norm else 'breakpoints'}; leave it out"
    )
    checks.refuse({message.format(name): value is not None for name, value in unused.items()})
    if least_norm:
        data.checked_network(trained.network, "the model")
        return audit_least_norm(trained, X, y, limits.tol)
    own_loss, own_shapes = (
        trained.options.get("loss", "squared"),
        terms["shape"] or trained.options.get("shape") or {},
    )
    return audit_kinks(
        trained,
        X,
        y,
        n_kinks,
        loss=own_loss if loss is None else loss,
        shape=own_shapes.get(0),
        sample_weight=sample_weight if trained.weights is None else trained.weights,
        tol=tol,
        time_limit=time_limit,
        proof_budget=proof_budget,
        seed=seed,
    )


def _numbered(y: ArrayLike, classes: Any) -> ArrayLike:
    """Return a classifier's labels as 0 and 1, or with more classes as rows with a single 1."""
    labels = np.asarray(y)
    if classes is None or labels.shape[1:] not in ((), (1,)):
        return y
    rows = labels.reshape(-1, 1) == np.asarray(classes)
    if not rows.any(axis=1).all():
        raise InputError(
            f"y has the label {labels.ravel()[~rows.any(axis=1)][0]!r}, which the classifier does not know"
        )
    return np.asarray(rows[:, -1] if len(classes) <= 2 else rows, dtype=np.float64)
