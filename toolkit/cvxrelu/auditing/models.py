"""Take the weights out of another tool's model. No tool is imported: each is known by its attributes."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import penalties
from cvxrelu.auditing.files import read_model
from cvxrelu.auditing.trained import Trained
from cvxrelu.core import Network, Result
from cvxrelu.errors import InputError
from cvxrelu.interpolation.cost import piecewise_linear
from cvxrelu.numerics import Floats, checks

_PASSIVE_LAYERS = ("Linear", "ReLU", "Identity", "Flatten", "Dropout")


def recognise(model: Any, inputs: Floats, total_weight: float, nodes: ArrayLike | None = None) -> Trained:
    """Return the network of any model that `audit` accepts, trained on these inputs."""
    if isinstance(model, str | os.PathLike):
        model = read_model(model)
    if nodes is not None or hasattr(model, "coef_"):
        return _lasso(model, nodes)
    if isinstance(model, Network):
        return Trained(model, "a Network")
    if isinstance(model, Result):
        return _own(model, inputs)
    if hasattr(model, "hidden_layer_sizes"):
        return _perceptron(model, len(inputs), total_weight)
    if hasattr(model, "named_modules"):
        return _module(model, inputs)
    if hasattr(model, "fit_with_breaks"):
        return _pwlf(model)
    if isinstance(model, Mapping):
        is_state = model and all(str(key).endswith(("weight", "bias")) for key in model)
        notes = ("a state dict does not name its activation; the ReLU is assumed",)
        return _state_dict(model, inputs.shape[1], notes) if is_state else _named(model)
    if isinstance(model, tuple) and len(model) in (2, 3):
        return _named(
            dict(
                zip(
                    ("knots", "values") if len(model) == 2 else ("inner", "bias", "outer"), model, strict=True
                )
            )
        )
    if isinstance(model, np.ndarray) and model.ndim == 2 and model.shape[1] > 2:
        return _named({"inner": model[:, :-2], "bias": model[:, -2], "outer": model[:, -1]})
    raise InputError(
        f"cannot audit this {type(model).__name__}. Pass a Network, a tuple (inner, bias, outer) or (knots, values), a "
        "file, an MLPRegressor (not its Pipeline), a PyTorch module or state dict, a pwlf fit, or a lasso with nodes="
    )


def _own(result: Result, inputs: Floats) -> Trained:
    settings = result.settings
    if settings.task != "fit" or settings.loss not in (None, "squared") or settings.shapes:
        raise InputError("of saved results, only a least-squares fit without a shape can be audited")
    names = ("alpha", "penalty", "gamma", "skip", "intercept", "penalize_bias", "standardize", "interactions")
    options = {name: getattr(settings, name) for name in names}
    if isinstance(result.source, penalties.Penalty):
        options |= {"penalty": result.source, "gamma": None}
    weights = result.data.weights if np.array_equal(result.data.inputs, inputs) else None
    return Trained(result.network, "a cvxrelu result", options, weights=weights)


def _named(arrays: Mapping[Any, Any]) -> Trained:
    keys = set(arrays)
    if {"inner", "bias", "outer"} <= keys <= {"inner", "bias", "outer", "slope", "intercept"}:
        bias = checks.finite_array(_array(arrays["bias"]), "bias").ravel()
        inner, outer = (_by_neuron(arrays[name], name, len(bias)) for name in ("inner", "outer"))
        affine = {name: _array(arrays[name]) for name in keys & {"slope", "intercept"}}
        return Trained(Network(inner, bias, outer, **affine), "plain weights")
    if keys == {"knots", "values"}:
        knots, values = (np.squeeze(checks.finite_array(arrays[name], name)) for name in ("knots", "values"))
        return Trained(piecewise_linear(knots, values), "knots and values", {"skip": True})
    if {"nodes", "coef"} <= keys <= {"nodes", "coef", "intercept"}:
        return _on_grid(arrays["nodes"], np.ravel(arrays["coef"]), np.squeeze(arrays.get("intercept", 0.0)))
    raise InputError(
        f"found the arrays {sorted(map(str, keys))[:8]}; name them inner, bias and outer (with slope and intercept if "
        "any), or knots and values, or nodes and coef, or as in the state dict of two Linear layers"
    )


def _by_neuron(values: Any, name: str, width: int) -> Floats:
    """Return one row for each neuron. MATLAB and scikit-learn often hold the transpose."""
    matrix = checks.matrix(_array(values), name)
    return matrix.T if len(matrix) != width == matrix.shape[1] else matrix


def _array(values: Any) -> Any:
    return values.detach().cpu().double().numpy() if hasattr(values, "detach") else values


def _perceptron(model: Any, rows: int, total_weight: float) -> Trained:
    name = type(model).__name__
    if not hasattr(model, "coefs_"):
        raise InputError(f"the {name} has not been fitted")
    faults = {
        f"is a classifier or has the output {model.out_activation_}": model.out_activation_ != "identity",
        f"has the activation {model.activation}": model.activation != "relu",
        f"has {len(model.coefs_) - 1} hidden layers": len(model.coefs_) != 2,
    }
    limit = "only least squares with one hidden layer of ReLUs can be audited"
    checks.refuse({f"the {name} {fault}; {limit}": found for fault, found in faults.items()})
    (inner, outer), (bias, intercept) = model.coefs_, model.intercepts_
    # Its penalty is alpha / 2 times the squares over the size of a batch, so it counts once for each batch.
    size = rows if model.solver == "lbfgs" else 200 if model.batch_size == "auto" else model.batch_size
    batches, notes = math.ceil(rows / size), []
    if batches > 1:
        notes.append(
            f"{model.solver} applies its alpha in each of {batches} batches, which multiplies it by that"
        )
    if model.early_stopping and model.solver != "lbfgs":
        notes.append("early stopping held out some rows, so it trained on other data than is audited here")
    return Trained(
        Network(inner.T, bias, outer, intercept=intercept),
        f"scikit-learn's {name}",
        {"penalize_bias": False},
        reduction="half_mean",
        charge="decay",
        strength=model.alpha * batches / total_weight,
        notes=tuple(notes),
    )


def _module(module: Any, inputs: Floats) -> Trained:
    for _, layer in module.named_modules():
        if layer is not module and not list(layer.children()) and type(layer).__name__ not in _PASSIVE_LAYERS:
            raise InputError(
                f"the module has a {type(layer).__name__} layer; only Linear, ReLU, Linear can be audited"
            )
    state = module.state_dict()
    trained = _state_dict(state, inputs.shape[1], ())
    # `forward` may call any function, which no list of layers shows. So compare the two on the data.
    network, like = trained.network, next(iter(state.values()))
    if network.n_inputs == inputs.shape[1]:
        theirs, ours = _array(module(like.new_tensor(inputs[:10_000]))), network(inputs[:10_000])
        terms = (np.abs(inputs).max(axis=0) @ np.abs(network.inner.T) + np.abs(network.bias)) @ np.abs(
            network.outer
        )
        accuracy = (1e-5 if like.element_size() > 2 else 2e-2) * (terms + np.abs(network.intercept))
        if theirs.size != ours.size or not (np.abs(theirs.reshape(ours.shape) - ours) <= accuracy).all():
            raise InputError(
                "the module's forward is not Linear, ReLU, Linear: it has another activation or a skip connection, "
                "or dropout that eval() would turn off"
            )
    return trained


def _state_dict(state: Mapping[Any, Any], inputs: int, notes: tuple[str, ...]) -> Trained:
    layers = [str(key).removesuffix("weight") for key in state if str(key).endswith("weight")]
    expected = {layer + part for layer in layers for part in ("weight", "bias")}
    if len(layers) != 2 or not set(state) <= expected:
        raise InputError(
            f"the model has {len(layers)} layer(s), with the weights {list(map(str, state))[:8]}; only one hidden "
            "layer, between two Linear layers, can be audited"
        )
    inner, outer = (checks.matrix(_array(state[f"{layer}weight"]), f"{layer}weight") for layer in layers)
    # Declared in the other order.
    if (
        inner.shape[1] == len(outer)
        and outer.shape[1] == inputs
        and (inner.shape[1], outer.shape[1]) != (inputs, len(inner))
    ):
        inner, outer, layers = outer, inner, layers[::-1]
    bias, intercept = (_array(state.get(f"{layer}bias")) for layer in layers)
    if bias is None:
        notes += ("its hidden layer has no biases, while the bound is for networks that may have them",)
    network = Network(inner, np.zeros(len(inner)) if bias is None else bias, outer.T, intercept=intercept)
    return Trained(network, "PyTorch", charge="decay", decays_constant=intercept is not None, notes=notes)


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


def _lasso(model: Any, nodes: ArrayLike | None) -> Trained:
    if nodes is None:
        raise InputError(
            f"a {type(model).__name__} needs nodes=, the rows (a, b) whose ReLUs were its features"
        )
    if not hasattr(model, "fit"):
        return _on_grid(nodes, model, 0.0)
    if not hasattr(model, "coef_"):
        raise InputError(
            f"nodes= goes with a fitted lasso or its coefficients, not with this {type(model).__name__}"
        )
    if (
        "Lasso" not in type(model).__name__
        and getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 0)) != 1
    ):
        raise InputError(f"a {type(model).__name__} is no lasso; pass its coef_, and alpha")
    alpha = float(getattr(model, "alpha_", None) or model.alpha)
    return _on_grid(nodes, np.ravel(model.coef_), model.intercept_, alpha, bool(model.fit_intercept))


def _on_grid(
    nodes: ArrayLike, coefficients: ArrayLike, intercept: Any, alpha: float | None = None, free: bool = False
) -> Trained:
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
