"""Take the weights out of another tool's model. No tool is imported: each is known by its attributes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.activations import Activation
from cvxrelu.auditing import pytorch, scikit_learn
from cvxrelu.auditing.files import read_model
from cvxrelu.auditing.pytorch import as_array
from cvxrelu.auditing.trained import Trained
from cvxrelu.core import LossSettings, Network, Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.result import FitResult
from cvxrelu.interpolation.cost import piecewise_linear
from cvxrelu.modelling.result import ModelResult
from cvxrelu.numerics import Floats, checks


def opened(model: Any) -> Any:
    """Return what a path holds, and any other model as it is."""
    return read_model(model) if isinstance(model, str | os.PathLike) else model


def recognise(
    model: Any,
    inputs: Floats,
    weights: Floats | None = None,
    nodes: ArrayLike | None = None,
    activation: Activation | None = None,
) -> Trained:
    """Return the network of any model that `audit` accepts. `activation` is for those that do not name their own."""
    model = opened(model)
    if isinstance(model, tuple) and len(model) in (2, 3):
        model = dict(
            zip(("knots", "values") if len(model) == 2 else ("inner", "bias", "outer"), model, strict=True)
        )
    elif isinstance(model, np.ndarray) and model.ndim == 2 and model.shape[1] > 2 and nodes is None:
        model = {"inner": model[:, :-2], "bias": model[:, -2], "outer": model[:, -1]}
    if nodes is not None or hasattr(model, "coef_"):
        return _with(scikit_learn.lasso(model, nodes), activation)
    if hasattr(model, "named_modules"):
        return pytorch.module(model, inputs, activation)
    if isinstance(model, Mapping) and model and all(str(key).endswith(("weight", "bias")) for key in model):
        return pytorch.state_dict(model, inputs.shape[1], activation)
    if isinstance(model, Mapping) and "knots" not in model:
        return _with(_named(model), activation)
    trained = _self_describing(model, inputs, weights)
    if activation not in (None, trained.network.activation):
        raise InputError(f"the model has the {trained.network.activation}, not the {activation}")
    return trained


def _with(trained: Trained, activation: Activation | None) -> Trained:
    return (
        trained
        if activation is None
        else replace(trained, network=replace(trained.network, activation=activation))
    )


def _self_describing(model: Any, inputs: Floats, weights: Floats | None) -> Trained:
    if isinstance(model, Network):
        return Trained(model, "a Network")
    if isinstance(model, Result):
        return _own(model, inputs, weights is None)
    if isinstance(model, Mapping):
        return _named(model)
    if hasattr(model, "hidden_layer_sizes"):
        return scikit_learn.perceptron(model, np.ones(len(inputs)) if weights is None else weights)
    if hasattr(model, "fit_with_breaks"):
        return _pwlf(model)
    if hasattr(model, "best_muggeo"):
        return _muggeo(model)
    raise InputError(
        f"cannot audit this {type(model).__name__}. Pass a Network, a tuple (inner, bias, outer) or (knots, values), a "
        "file, an MLPRegressor or MLPClassifier (not its Pipeline), a PyTorch module or state dict, a pwlf or "
        "piecewise-regression fit, or a lasso with nodes="
    )


def _own(result: Result, inputs: Floats, unweighted: bool) -> Trained:
    """Read one of our own results, whose settings supply those options of `fit` that its task has too."""
    settings, notes = result.settings, []
    names = ("alpha", "penalty", "gamma", "skip", "intercept", "penalize_bias", "standardize", "interactions")
    # A task without these options, such as breakpoints, has a free affine term.
    options: dict[str, Any] = {"skip": True} | {
        name: getattr(settings, name) for name in names if hasattr(settings, name)
    }
    if isinstance(settings, LossSettings):
        options |= {"loss": settings.loss_function, "shape": settings.shapes}
    if isinstance(result, FitResult) and result.source:
        options |= {"penalty": result.source, "gamma": None}
    if isinstance(result, ModelResult):
        notes.append("a Problem's objective and constraints are not audited, only its first network as a fit")
    weights = result.data.weights if unweighted and np.array_equal(result.data.inputs, inputs) else None
    return Trained(
        result.network, "a cvxrelu result", options, notes=tuple(notes), weights=weights, result=result
    )


def _named(arrays: Mapping[Any, Any]) -> Trained:
    keys = set(arrays)
    if {"inner", "bias", "outer"} <= keys <= {"inner", "bias", "outer", "slope", "intercept"}:
        bias = checks.finite_array(as_array(arrays["bias"]), "bias").ravel()
        inner, outer = (_by_neuron(arrays[name], name, len(bias)) for name in ("inner", "outer"))
        affine = {name: as_array(arrays[name]) for name in keys & {"slope", "intercept"}}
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
    """Return one row for each neuron. MATLAB and scikit-learn often hold the transpose."""
    matrix = checks.matrix(as_array(values), name)
    return matrix.T if len(matrix) != width == matrix.shape[1] else matrix


def _pwlf(model: Any) -> Trained:
    if getattr(model, "beta", None) is None:
        raise InputError("the pwlf model has not been fitted")
    if np.any(np.not_equal(model.degree, 1)):
        raise InputError(f"the pwlf model has degree {model.degree}; only degree 1 is a ReLU network")
    (start, *breaks, _), (level, slope, *changes) = model.fit_breaks, model.beta
    network = Network(
        np.ones(len(breaks)), np.negative(breaks), changes, slope=slope, intercept=level - slope * start
    )
    return Trained(network, "pwlf", {"skip": True}, reduction="sum", charge="nothing")


def _muggeo(model: Any) -> Trained:
    if not model.best_muggeo:
        raise InputError("the piecewise-regression fit did not converge, so it has no line")
    found, numbers = model.get_params(), range(1, model.n_breakpoints + 1)
    kinks, changes = (np.array([found[f"{name}{n}"] for n in numbers]) for name in ("breakpoint", "beta"))
    network = Network(np.ones(len(kinks)), -kinks, changes, slope=found["alpha1"], intercept=found["const"])
    return Trained(network, "piecewise-regression", {"skip": True}, reduction="sum", charge="nothing")
