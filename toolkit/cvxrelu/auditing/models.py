"""Extract the weights from another tool's model, which is recognised by its attributes without an import."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.activations import Activation
from cvxrelu.auditing import pytorch, scikit_learn
from cvxrelu.auditing.files import read_model
from cvxrelu.auditing.trained import Trained
from cvxrelu.core import LossSettings, Network, NetworkSettings, Result, Shape
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.interpolation.cost import piecewise_linear
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, checks

_OTHER_ROWS = "it was fitted to other values of x than are audited here"
_OTHER_ROWS_WEIGHTED = (
    "it was fitted with weights, but to other rows, so they are not used; give sample_weight"
)


def read_if_path(model: Any) -> Any:
    """Return the content of the file if `model` is a path, and otherwise the model itself."""
    return read_model(model) if isinstance(model, str | os.PathLike) else model


def recognise(
    model: Any,
    inputs: Floats,
    weights: Floats | None = None,
    nodes: ArrayLike | None = None,
    activation: Activation | None = None,
) -> Trained:
    """Return the network and the training conventions of any model that `audit` accepts.

    `activation` is used for a model that does not name its own, and must agree with one that does. `weights`
    are the caller's sample weights, and `nodes` are the nodes whose ReLUs were the features of a lasso.
    """
    model = read_if_path(model)
    if hasattr(model, "named_steps"):
        raise InputError(
            "cannot audit a whole Pipeline; pass its last step with the transformed X, as in "
            "audit(pipeline[-1], pipeline[:-1].transform(X), y)"
        )
    if isinstance(model, tuple) and len(model) in (2, 3):
        model = dict(
            zip(("knots", "values") if len(model) == 2 else ("inner", "bias", "outer"), model, strict=True)
        )
    elif isinstance(model, np.ndarray) and model.ndim == 2 and model.shape[1] > 2 and nodes is None:
        model = {"inner": model[:, :-2], "bias": model[:, -2], "outer": model[:, -1]}
    if nodes is not None or hasattr(model, "coef_"):
        return _noting_lost_weights(_with_activation(scikit_learn.lasso(model, nodes), activation), weights)
    if hasattr(model, "named_modules"):
        return pytorch.module(model, inputs, activation)
    if isinstance(model, Mapping) and model and all(str(key).endswith(("weight", "bias")) for key in model):
        return pytorch.state_dict(model, inputs.shape[1], activation)
    if isinstance(model, Mapping) and "knots" not in model:
        return _with_activation(_from_arrays(model), activation)
    trained = _recognise_with_known_activation(model, inputs, weights)
    if activation not in (None, trained.network.activation):
        raise InputError(f"the model has the {trained.network.activation}, not the {activation}")
    return trained


def _noting_lost_weights(trained: Trained, weights: Floats | None) -> Trained:
    """Add a note that the model does not record its sample weights, unless the caller gave some."""
    note = "the model does not record sample weights; if it was trained with any, give sample_weight"
    return trained.noting({note: weights is None})


def _with_activation(trained: Trained, activation: Activation | None) -> Trained:
    return (
        trained
        if activation is None
        else replace(trained, network=replace(trained.network, activation=activation))
    )


def _recognise_with_known_activation(model: Any, inputs: Floats, weights: Floats | None) -> Trained:
    """Recognise the kinds of model that determine their own activation, and refuse any other kind."""
    if isinstance(model, Network):
        return Trained(model, "a Network")
    if isinstance(model, Result):
        return _from_result(model, inputs, weights is None)
    if isinstance(model, Mapping):
        return _from_arrays(model)
    if hasattr(model, "hidden_layer_sizes"):
        trained = scikit_learn.perceptron(model, np.ones(len(inputs)) if weights is None else weights)
        return _noting_lost_weights(trained, weights)
    if hasattr(model, "fit_with_breaks"):
        return _from_pwlf(model, inputs, weights)
    if hasattr(model, "best_muggeo"):
        return _from_piecewise_regression(model, inputs)
    raise InputError(
        f"cannot audit this {type(model).__name__}. Pass a Network, a tuple (inner, bias, outer) or (knots, values), a "
        "file, an MLPRegressor or MLPClassifier, a PyTorch module or state dict, a pwlf or "
        "piecewise-regression fit, or a lasso with nodes="
    )


def _from_result(result: Result, inputs: Floats, unweighted: bool) -> Trained:
    """Read one of our own results, whose settings supply the options that its task shares with `fit`.

    The result's sample weights are reused if the caller gave none and audits it on the same inputs.
    """
    settings = result.settings
    # A task without a class of networks, such as breakpoints, has a free affine term.
    options: dict[str, Any] = {"skip": True}
    if isinstance(settings, NetworkSettings):
        options |= vars(settings.networks) | {"standardize": settings.standardize}
    if isinstance(settings, LossSettings):
        options |= {"loss": settings.loss_function, "shape": settings.shapes}
    if isinstance(result, FitResult | ModelResult):
        options |= {"penalty": result.settings.penalty, "gamma": result.settings.gamma}
    if isinstance(result, FitResult):
        # If the penalty was the caller's own object, `source` holds it and the settings have only its name.
        options |= {"alpha": result.alpha} | (
            {"penalty": result.source, "gamma": None} if result.source else {}
        )
    own, same_rows = result.data.weights, np.array_equal(result.data.inputs, inputs)
    is_problem = isinstance(result, ModelResult)
    notes = {
        "its first network is audited as a fit; for the Problem itself, call audit(result, problem)": is_problem,
        _OTHER_ROWS_WEIGHTED: unweighted and not same_rows and len(np.unique(own)) > 1,
    }
    weights = own if unweighted and same_rows else None
    return Trained(result.network, "a cvxrelu result", options, weights=weights, result=result).noting(notes)


def _from_arrays(arrays: Mapping[Any, Any]) -> Trained:
    """Read a dictionary of arrays, whose keys tell whether it is a network, a broken line or a lasso."""
    keys = set(arrays)
    if {"inner", "bias", "outer"} <= keys <= {"inner", "bias", "outer", "slope", "intercept"}:
        bias = checks.finite_array(pytorch.as_array(arrays["bias"]), "bias").ravel()
        inner, outer = (_by_neuron(arrays[name], name, len(bias)) for name in ("inner", "outer"))
        affine = {name: pytorch.as_array(arrays[name]) for name in keys & {"slope", "intercept"}}
        return Trained(Network(inner, bias, outer, **affine), "plain weights")
    if keys == {"knots", "values"}:
        knots, values = (np.squeeze(checks.finite_array(arrays[name], name)) for name in ("knots", "values"))
        return Trained(piecewise_linear(knots, values), "knots and values", {"skip": True})
    if {"nodes", "coef"} <= keys <= {"nodes", "coef", "intercept"}:
        return scikit_learn.on_grid(
            arrays["nodes"], np.ravel(arrays["coef"]), np.squeeze(arrays.get("intercept", 0.0))
        )
    raise InputError(
        f"found the arrays {sorted(map(str, keys))[:8]}; name them inner, bias and outer (with slope and intercept if "
        "any), or knots and values, or nodes and coef, or as in the state dict of two Linear layers"
    )


def _by_neuron(values: Any, name: str, width: int) -> Floats:
    """Return a matrix with one row for each neuron. MATLAB and scikit-learn often hold its transpose."""
    matrix = checks.matrix(pytorch.as_array(values), name)
    return matrix.T if len(matrix) != width == matrix.shape[1] else matrix


def _from_pwlf(model: Any, inputs: Floats, weights: Floats | None) -> Trained:
    """Read a pwlf fit, with its weights and the points that it was forced through.

    Its weights multiply the residuals, so their squares are sample weights. The caller's `weights` come first.
    """
    if getattr(model, "beta", None) is None:
        raise InputError("the pwlf model has not been fitted")
    if np.any(np.not_equal(model.degree, 1)):
        raise InputError(f"the pwlf model has degree {model.degree}; only degree 1 is a ReLU network")
    (start, *breaks, _), (level, slope, *changes) = model.fit_breaks, model.beta
    network = Network(
        np.ones(len(breaks)), np.negative(breaks), changes, slope=slope, intercept=level - slope * start
    )
    options: dict[str, Any] = {"skip": True}
    forced = getattr(model, "x_c", None) is not None and getattr(model, "y_c", None) is not None
    # The model keeps its forced points even after a later fit without them, which then misses them.
    is_through = forced and np.abs(network(model.x_c) - model.y_c).max() <= 1e-6 * np.std(model.y_data)
    if is_through:
        options["shape"] = {0: Shape(through=list(zip(model.x_c, model.y_c, strict=True)))}
    own = None if getattr(model, "weights", None) is None else np.square(model.weights, dtype=np.float64)
    in_order = np.array_equal(model.x_data, inputs[:, 0])
    same_rows = np.array_equal(np.sort(model.x_data), np.sort(inputs[:, 0]))
    used = None
    # Rows in another order can be matched only if no x is repeated.
    if own is not None and (in_order or (same_rows and len(np.unique(inputs)) == len(own))):
        used = own if in_order else own[np.argsort(model.x_data)][np.argsort(np.argsort(inputs[:, 0]))]
    differ = (
        used is not None
        and weights is not None
        and not np.allclose(weights * used.sum(), used * weights.sum(), rtol=1e-9, atol=0)
    )
    uses_own = used is not None and weights is None
    notes = {
        "its weights multiply the residuals, so their squares are the sample weights": uses_own,
        "the sample_weight that you gave replaces its own weights, whose squares differ from it": differ,
        _OTHER_ROWS: not same_rows,
        _OTHER_ROWS_WEIGHTED: own is not None and used is None and weights is None,
        "it holds forced points that its line misses, so they are not imposed": forced and not is_through,
        "pwlf does not record whether its breaks were given or bounded; here they may lie anywhere": True,
    }
    trained = Trained(
        network,
        "pwlf",
        options,
        reduction="sum",
        regulariser="none",
        weights=used if weights is None else None,
    )
    return trained.noting(notes)


def _from_piecewise_regression(model: Any, inputs: Floats) -> Trained:
    if not model.best_muggeo:
        raise InputError("the piecewise-regression fit did not converge, so it has no line")
    found, numbers = model.get_params(), range(1, model.n_breakpoints + 1)
    kinks, changes = (np.array([found[f"{name}{n}"] for n in numbers]) for name in ("breakpoint", "beta"))
    network = Network(np.ones(len(kinks)), -kinks, changes, slope=found["alpha1"], intercept=found["const"])
    notes = {
        _OTHER_ROWS: not np.array_equal(np.sort(getattr(model, "xx", inputs[:, 0])), np.sort(inputs[:, 0])),
        "it keeps its breakpoints apart and away from the edges; here they may lie anywhere": True,
    }
    trained = Trained(network, "piecewise-regression", {"skip": True}, reduction="sum", regulariser="none")
    return trained.noting(notes)
