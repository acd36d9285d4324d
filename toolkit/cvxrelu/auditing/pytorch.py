"""Read the network of a PyTorch module or state dict, without importing PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax

from cvxrelu.activations import RELU, Activation, Leaky
from cvxrelu.auditing.trained import Trained
from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks

_LAYERS = ("Linear", "ReLU", "LeakyReLU", "Identity", "Flatten", "Dropout")
# A module may end in one of these layers. Each implies a loss, and applies a function to the output.
_OUTPUT_LAYERS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "Sigmoid": ("logistic", expit),
    "Softmax": ("softmax", lambda values: softmax(values, axis=1)),
    "LogSoftmax": ("softmax", lambda values: log_softmax(values, axis=1)),
}


def as_array(values: Any) -> Any:
    """Return a tensor as an array, and anything else as it is."""
    return values.detach().cpu().double().numpy() if hasattr(values, "detach") else values


def module(model: Any, inputs: Floats, activation: Activation | None) -> Trained:
    """Return the network of a module, after checking that it reproduces the module's output on the inputs.

    The check is needed because `forward` may call any function, whatever layers the module declares.
    """
    layers = [each for _, each in model.named_modules() if each is not model and not list(each.children())]
    names = [type(layer).__name__ for layer in layers]
    loss, link = _OUTPUT_LAYERS[names.pop()] if names and names[-1] in _OUTPUT_LAYERS else (None, np.asarray)
    if other := next((name for name in names if name not in _LAYERS), None):
        raise InputError(
            f"the module has a {other} layer; only Linear, ReLU or LeakyReLU, Linear can be audited"
        )
    state, inputs = model.state_dict(), inputs[:10_000]
    trained, parameter = state_dict(state, inputs.shape[1], RELU), next(iter(state.values()))
    if trained.network.n_inputs != inputs.shape[1]:
        # The caller reports that the number of inputs is wrong.
        return trained
    output = model(parameter.new_tensor(inputs))
    if not hasattr(output, "shape"):
        raise InputError(
            f"the module's forward returns a {type(output).__name__}, not a tensor; audit its state_dict() instead"
        )
    network, outputs = trained.network, as_array(output)
    terms = (np.abs(inputs).max(axis=0) @ np.abs(network.inner.T) + np.abs(network.bias)) @ np.abs(
        network.outer
    )
    accuracy = (1e-5 if parameter.element_size() > 2 else 2e-2) * (
        terms + np.abs(network.intercept) + bool(loss)
    )
    if outputs.size == network(inputs).size:
        outputs = outputs.reshape(len(inputs), *network.outer.shape[1:])
        leaks = [layer.negative_slope for layer in layers if hasattr(layer, "negative_slope")]
        for each in [activation] if activation else _candidate_activations(network, inputs, outputs, leaks):
            candidate = replace(network, activation=each)
            if (np.abs(outputs - link(candidate(inputs))) <= accuracy).all():
                trained = replace(trained, network=candidate, options={"loss": loss} if loss else {})
                return trained.noting(_training_notes(model, names))
    raise InputError(
        "the module's forward is not Linear, ReLU or LeakyReLU, Linear: it has another activation or a skip "
        "connection, or dropout that eval() would turn off"
    )


def _training_notes(model: Any, layers: list[str]) -> dict[str, bool]:
    """Return notes on how a module's training differed from the audited problem, and whether each applies."""
    parameters = model.parameters() if hasattr(model, "parameters") else ()
    return {
        "with dropout it trained on another objective than is audited here": "Dropout" in layers,
        "some of its parameters are frozen, while the bound is for networks in which all are free": not all(
            each.requires_grad for each in parameters
        ),
    }


def _candidate_activations(
    network: Network, inputs: Floats, outputs: Floats, leaks: list[float]
) -> list[Activation]:
    """Return the activations that might explain a module's `outputs`, given the `leaks` of its layers.

    `forward` may apply a leak that no layer declares. The outputs are linear in the leak, so the last
    candidate estimates it by least squares.
    """
    plain = network(inputs)
    change = replace(network, activation=Leaky(-1))(inputs) - plain
    fitted = round(float(np.vdot(plain - outputs, change) / (np.vdot(change, change) or 1.0)), 4)
    return [Leaky(leak) if leak else RELU for leak in (*leaks, 0, fitted) if -1 <= leak < 1]


def state_dict(state: Mapping[Any, Any], inputs: int, activation: Activation | None) -> Trained:
    """Return the network in the state dict of two Linear layers. `inputs` is the number of inputs."""
    layers = [str(key).removesuffix("weight") for key in state if str(key).endswith("weight")]
    expected = {layer + part for layer in layers for part in ("weight", "bias")}
    if len(layers) != 2 or not set(state) <= expected:
        raise InputError(
            f"the model has {len(layers)} layer(s), with the weights {list(map(str, state))[:8]}; only one hidden "
            "layer, between two Linear layers, can be audited"
        )
    inner, outer = (checks.matrix(as_array(state[f"{layer}weight"]), f"{layer}weight") for layer in layers)
    # If the shapes fit only the other way round, the output layer was declared first.
    if (
        inner.shape[1] == len(outer)
        and outer.shape[1] == inputs
        and (inner.shape[1], outer.shape[1]) != (inputs, len(inner))
    ):
        inner, outer, layers = outer, inner, layers[::-1]
    bias, intercept = (as_array(state.get(f"{layer}bias")) for layer in layers)
    notes = {
        "weight decay is taken as in SGD and Adam. That of AdamW is decoupled, and minimises no such "
        "objective": True,
        "a state dict does not name its activation; the ReLU is assumed": activation is None,
        "its hidden layer has no biases, while the bound is for networks that may have them": bias is None,
        "the weights do not tell whether the loss had class weights or label smoothing; none are assumed": True,
    }
    network = Network(
        inner,
        np.zeros(len(inner)) if bias is None else bias,
        outer.T,
        intercept=intercept,
        activation=activation or RELU,
    )
    return Trained(network, "PyTorch", regulariser="decay", decays_constant=intercept is not None).noting(
        notes
    )
