"""The class of networks that a bound covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cvxrelu import activations
from cvxrelu.activations import RELU, Activation
from cvxrelu.core.header import Groups, Header, Interactions
from cvxrelu.core.network import Network
from cvxrelu.core.views import short_list
from cvxrelu.errors import InputError, Option
from cvxrelu.numerics import checks

_MAX_LISTED_GROUPS = 6


@dataclass(frozen=True)
class NetworkClass:
    """The networks that a bound covers, as the caller's options describe them.

    On given points, `cvxrelu.problem` turns this description into atoms and free terms.
    """

    skip: bool = False
    intercept: bool = False
    penalize_bias: bool = True
    interactions: Groups | None = None
    activation: Activation = RELU

    def __post_init__(self) -> None:
        for name in ("skip", "intercept", "penalize_bias"):
            object.__setattr__(self, name, checks.flag(getattr(self, name), name))
        object.__setattr__(self, "activation", activations.resolve(self.activation))

    @classmethod
    def checked(cls, header: Header, interactions: Interactions = None, **others: Any) -> Self:
        """Return the class that a caller's options describe, for these columns."""
        networks = cls(interactions=header.groups(interactions), **others)
        if networks.interactions and not networks.skip:
            for index in sorted(set(range(header.count)).difference(*networks.interactions)):
                raise InputError(
                    f"input {header.names[index]!r} is in no group, so nothing would use it; leave it out, or make "
                    "it a linear term with ",
                    Option("skip", value=True),
                )
        if networks.activation.degree > 1:
            if max(map(len, networks.groups(header.count))) > 1:
                raise InputError(
                    f"the {networks.activation} needs one input, or an additive model: use ",
                    Option("interactions", value=1),
                )
            if not (networks.penalize_bias or networks.skip):
                raise InputError(
                    f"with the {networks.activation} and free biases, every line costs next to nothing; add ",
                    Option("skip", value=True),
                )
        return networks

    def groups(self, n_inputs: int) -> Groups:
        """Return the groups of inputs that a neuron may see. Without `interactions`, one group has them all."""
        return self.interactions or (tuple(range(n_inputs)),)

    def holds(self, network: Network) -> bool:
        """Return whether a network is in the class, in that each neuron sees the inputs of only one group."""
        groups = [set(group) for group in self.interactions or ()]
        seen = (set(np.flatnonzero(inner).tolist()) for inner in network.inner)
        return not groups or all(any(inputs <= group for group in groups) for inputs in seen)

    def restriction(self, names: Sequence[str] = ()) -> str:
        """Return the kind of neuron in words. The text is empty for a ReLU that may see every input."""
        parts = [_in_words(self.interactions, names)] if self.interactions else []
        return ", ".join(parts if self.activation == RELU else [*parts, str(self.activation)])


def named_inputs(inputs: Sequence[int], names: Sequence[str]) -> str:
    """Return a list of some inputs by their names, or as x0, x1, ... if they have none."""
    return ", ".join(names[index] if names else f"x{index}" for index in inputs)


def _in_words(groups: Groups, names: Sequence[str]) -> str:
    inputs, size = set[int]().union(*groups), max(map(len, groups))
    which = "the inputs" if len(inputs) == len(names) else named_inputs(sorted(inputs), names)
    if size == 1:
        return "additive" if len(inputs) == len(names) else f"additive in {which}"
    if sum(len(group) == size for group in groups) == math.comb(len(inputs), size):
        return f"each neuron on at most {size} of {which}"
    listed = [f"({named_inputs(group, names)})" for group in groups]
    return f"each neuron on one of the groups {short_list(listed, _MAX_LISTED_GROUPS)}"
