"""A network from another tool, with what that tool's conventions say about its problem."""

from dataclasses import dataclass, field
from typing import Any

from cvxrelu.core import Network, Result
from cvxrelu.numerics import Floats


@dataclass(frozen=True)
class Trained:
    """The weights as the tool holds them, and the defaults of their audit.

    Attributes
    ----------
    network : Network
    tool : str
    options : dict
        The options of `fit` that the tool implies. An alpha among them is the one that it descends on, which
        need not be the one that it reports.
    reduction : str
        How the tool adds up its losses: a key of `conventions.REDUCTIONS`.
    charge : str
        What it pays for the weights: "decay" for half their squares, "l1" for the outer weights as they
        stand, "nothing", or "norm" for our own penalty.
    strength : float, optional
        The factor on that, beside the tool's own loss, where the model records it.
    decays_constant : bool
        Whether weight decay takes in the output bias.
    notes : tuple of str
    weights : array, optional
        The sample weights that it was in effect trained with, where the model tells them for these rows.
    result : Result, optional
        Our own, if that is what is audited.
    """

    network: Network
    tool: str
    options: dict[str, Any] = field(default_factory=dict)
    reduction: str = "mean"
    charge: str = "norm"
    strength: float | None = None
    decays_constant: bool = False
    notes: tuple[str, ...] = ()
    weights: Floats | None = None
    result: Result | None = None
