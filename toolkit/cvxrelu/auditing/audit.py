"""`audit` rescores a network that another tool trained, and bounds how far it is from the best one."""

from typing import Any, overload

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import activations
from cvxrelu.auditing.models import read_if_path, recognise
from cvxrelu.auditing.own_model import ModelAudit, audit_problem
from cvxrelu.auditing.penalised import audit_fit
from cvxrelu.auditing.report import Audit
from cvxrelu.auditing.unpenalised import audit_kinks, audit_least_norm
from cvxrelu.core import Data, Interactions, Result
from cvxrelu.core.rates import Rates, logarithms
from cvxrelu.core.shapes import DescribedShapes, shapes_by_input
from cvxrelu.errors import InputError
from cvxrelu.interpolation.result import LeastNormResult
from cvxrelu.io.frames import classes_of, takes_frames
from cvxrelu.losses import Loss
from cvxrelu.modelling import Problem
from cvxrelu.numerics import checks
from cvxrelu.numerics.process import one_blas_thread
from cvxrelu.penalties import Penalty
from cvxrelu.problem import Options
from cvxrelu.segmented.result import BreakpointResult


@overload
def audit(model: Any, X: ArrayLike, y: ArrayLike, alpha: float | None = None, **options: Any) -> Audit: ...


@overload
def audit(model: Any, X: Problem, **options: Any) -> ModelAudit: ...


@one_blas_thread()  # type: ignore[misc]  # the overloads leave out the options
@takes_frames
def audit(
    model: Any,
    X: ArrayLike | Problem,
    y: ArrayLike | None = None,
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
    activation: str | activations.Activation | None = None,
    skip: bool | None = None,
    intercept: bool | None = None,
    penalize_bias: bool | None = None,
    standardize: bool | None = None,
    sample_weight: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    proof_budget: float = 1e9,
    seed: int = 0,
) -> Audit | ModelAudit:
    """Find how far a network is from the global optimum of the problem of `fit`, of `breakpoints`, or of your own.

    Only the model's weights are used. They are rescored, and compared with a solve of our own. The report's
    `save` writes a file from which `verify` proves the outcome in exact arithmetic.

    `audit(model, problem)` scores the model on a `cvxrelu.Problem` instead, and reports its violations too. Only
    `tol`, `time_limit`, `proof_budget` and `seed` then apply. For several networks, give a dictionary from each
    `NetworkVariable` to its model.

    Parameters
    ----------
    model
        A `Network` or a `Result`; a tuple (inner, bias, outer) or (knots, values), or a dictionary with
        those keys; a path to CSV, .npz, .npy, .mat or a saved result; an `MLPRegressor` or
        `MLPClassifier`; a PyTorch module or state dict; a pwlf or piecewise-regression fit; or a lasso or its
        coefficients, with `nodes`.
    X, y, sample_weight, exposure, trials
        The data that the model was trained on, as `fit` takes it.
    alpha : float, optional
        The weight of the penalty relative to the mean loss, as in `fit`. Scikit-learn's models supply it.
    n_kinks : int, optional
        Give this in place of alpha to compare a broken line with the best one that has this many kinks.
        If neither is given, the fit of a breakpoint tool is compared at its own number of kinks.
    loss : str or Loss, optional
        As in `fit`. By default the model's own, or else "squared". Cross-entropy is "softmax" or "logistic".
    weight_decay : float, optional
        Give this in place of alpha if the tool minimised its loss plus weight_decay |parameters|^2 / 2.
    reduction : str, optional
        How the tool combined the squared errors, or the rows' other losses, into its loss: "mean" (the
        default), "half_mean", "sum" or "half_sum".
    nodes : (M, d + 1) array, optional
        The rows (a, b) whose ReLUs were the features of a lasso.
    penalty, gamma, shape, interactions, activation, skip, intercept, penalize_bias, standardize
        As in `fit`. By default they follow the tool, and an affine term that the model has is free.
    tol : float
        The relative excess over the optimum that the verdict allows.
    time_limit, proof_budget, seed
        These control our own solve, as in `fit`.

    Examples
    --------
    >>> from cvxrelu import Network
    >>> x = np.linspace(-1, 1, 21)
    >>> report = audit(Network([1, -1], [0, 0], [0.9, 0.9]), x, np.abs(x), alpha=1e-3)
    >>> print(report.verdict, f"{report.gap:.2f}", report.better.width)
    better point found 0.45 2
    """
    limits = Options.checked(tol, time_limit, Options.max_rounds, proof_budget, seed)
    model = read_if_path(model)
    fit_options: dict[str, Any] = {
        "alpha": alpha,
        "penalty": penalty,
        "gamma": gamma,
        "skip": skip,
        "intercept": intercept,
        "penalize_bias": penalize_bias,
        "standardize": standardize,
        "interactions": interactions,
        "weight_decay": weight_decay,
        "reduction": reduction,
    }
    if isinstance(X, cp.Problem):
        rows = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "trials": trials}
        others = {"n_kinks": n_kinks, "loss": loss, "nodes": nodes, "shape": shape, "activation": activation}
        _refuse_options({**rows, **fit_options, **others}, "a Problem, which states all of it")
        return audit_problem(model, X, limits)
    if y is None:
        raise InputError("audit needs X and y, or in their place a cvxrelu.Problem")
    if isinstance(model, BreakpointResult) and model.solution.n_inputs > 1:
        raise InputError("a broken line with covariates or a season cannot be audited")
    if isinstance(model, Result):
        header = model.data.header
        X = header.numbers(X) if header.categories else header.own_columns(X)
        y = logarithms(y) if model.data.log else y
    if exposure is not None or trials is not None:
        rates = Rates.checked(
            y, "poisson" if trials is None else "logistic", sample_weight, exposure, trials, False
        )
        X, y, sample_weight = rates.inputs(X), rates.targets, rates.weights
    elif isinstance(model, Result) and _are_counts_of(model, y):
        raise InputError("this result was fitted to rates, and y holds their counts; give the exposure too")
    is_named = isinstance(model, Result) and classes_of(y) is not None
    y = _encoded_labels(y, model.data.classes if is_named else getattr(model, "classes_", None))
    data = Data.checked(X, y, sample_weight, coded=interactions is not None)
    weights = None if sample_weight is None else checks.vector(sample_weight, "sample_weight")
    total_weight = len(data.targets) if weights is None else float(weights.sum())
    fit_options["interactions"] = data.header.groups(interactions)
    loss_options: dict[str, Any] = {"loss": loss, "shape": shapes_by_input(shape, data.header) or None}
    trained = recognise(
        model, data.inputs, weights, nodes, None if activation is None else activations.resolve(activation)
    )
    if trained.weights is not None:
        data = Data.checked(X, y, trained.weights, coded=interactions is not None)
        # A breakpoint tool reports its weighted sum of squares, so the size of its weights matters.
        if trained.regulariser == "none":
            total_weight = float(trained.weights.sum())
    replaces_shape = bool(loss_options["shape"] and trained.options.get("shape"))
    note = "the shape that you gave replaces the model's own, with any points that it was forced through"
    trained = trained.noting({note: replaces_shape and loss_options["shape"] != trained.options["shape"]})

    # Each of n_kinks, alpha and weight_decay names a problem. Without them, the model's own is audited.
    on_own_problem = n_kinks is None and alpha is None and weight_decay is None
    if on_own_problem and isinstance(trained.result, LeastNormResult):
        _refuse_options(fit_options | loss_options, "a least norm")
        data.checked_network(trained.network, "the model")
        return audit_least_norm(trained, X, y, limits.tol)
    is_broken_line = trained.regulariser == "none" or isinstance(trained.result, BreakpointResult)
    if n_kinks is not None or (on_own_problem and is_broken_line):
        _refuse_options(fit_options, "breakpoints")
        return audit_kinks(
            trained,
            X,
            y,
            n_kinks,
            total_weight,
            loss=trained.options.get("loss", "squared") if loss is None else loss,
            shape=(loss_options["shape"] or trained.options.get("shape") or {}).get(0),
            sample_weight=sample_weight if trained.weights is None else trained.weights,
            tol=tol,
            time_limit=time_limit,
            proof_budget=proof_budget,
            seed=seed,
        )
    return audit_fit(trained.resolved(total_weight, **fit_options, **loss_options), data, limits)


def _are_counts_of(result: Result, y: ArrayLike) -> bool:
    """Return whether y holds the counts from which the rates of a Poisson fit were computed."""
    rates, weights = result.data.targets, result.data.weights
    if not result.settings.loss_kind.log_link or np.shape(y) != rates.shape:
        return False
    counts = checks.vector(y, "y")
    in_proportion = np.allclose(counts * (weights @ rates), weights * rates * counts.sum(), rtol=1e-9, atol=0)
    return in_proportion and not np.allclose(counts, rates, rtol=1e-9, atol=0)


def _refuse_options(options: dict[str, Any], problem: str) -> None:
    """Raise `InputError` if the caller set any of these options, which do not apply to `problem`."""
    checks.refuse(
        {
            f"{name} has no part in the audit of {problem}; leave it out": value is not None
            for name, value in options.items()
        }
    )


def _encoded_labels(y: ArrayLike, classes: Any) -> ArrayLike:
    """Encode labels as 0 and 1, or as one-hot rows if there are more than two `classes`.

    If the model is no classifier, or y already has several columns, y is returned unchanged.
    """
    labels = np.asarray(y)
    if classes is None or labels.shape[1:] not in ((), (1,)):
        return y
    rows = labels.reshape(-1, 1) == np.asarray(classes)
    if not rows.any(axis=1).all():
        raise InputError(
            f"y has the label {labels.ravel()[~rows.any(axis=1)][0]!r}, which the classifier does not know"
        )
    return np.asarray(rows[:, -1] if len(classes) <= 2 else rows, dtype=np.float64)
