"""Which networks a bound covers."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from cvxrelu import activations
from cvxrelu.activations import RELU, Activation
from cvxrelu.core import Groups, Header, Interactions, Network, Settings
from cvxrelu.core.header import inputs_in
from cvxrelu.errors import InputError, Option
from cvxrelu.numerics import Floats, checks
from cvxrelu.problem.free_terms import FreeTerms


@dataclass(frozen=True)
class NetworkClass:
    """The networks that a bound covers, as a caller names them. On given points they are atoms and free terms."""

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
            for index in sorted(set(range(header.count)) - inputs_in(networks.interactions)):
                raise InputError(
                    f"input {header.names[index]!r} is in no group, so nothing would use it; leave it out, or make "
                    "it a linear term with ",
                    Option("skip", value=True),
                )
        if networks.activation.degree > 1:
            if max(map(len, networks.interactions or [range(header.count)])) > 1:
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

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the class that a result's bound covers."""
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)})

    def holds(self, network: Network) -> bool:
        """Whether each of a network's neurons sees only one group."""
        groups = [set(group) for group in self.interactions or ()]
        seen = (set(np.flatnonzero(inner).tolist()) for inner in network.inner)
        return not groups or all(any(inputs <= group for group in groups) for inputs in seen)

    def free_terms(self, points: Floats, weights: Floats, offsets: Floats | float = 0.0) -> FreeTerms:
        """Return the free terms. A neuron whose bias costs nothing can be any constant, so that is free too."""
        return FreeTerms(points, weights, self.skip, self.intercept or not self.penalize_bias, offsets)
