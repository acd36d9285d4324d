"""What a solve on the grids gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from scipy.linalg import block_diag

from cvxrelu.numerics import Floats
from cvxrelu.oracles import Dual
from cvxrelu.problem import Measure
from cvxrelu.refinement.model import Iterate
from cvxrelu.solvers import gateway


class Point(NamedTuple):
    """Networks and the model's other variables, scored. The objective is infinite if they are infeasible."""

    measures: Sequence[Measure]
    variables: Sequence[Floats]
    objective: float
    violation: float


@dataclass(frozen=True)
class Duals:
    """The oracle's vector and threshold, and for each network the price of a unit of norm."""

    dual: Dual
    threshold: float
    prices: Floats


D = TypeVar("D", bound=Duals)


class Solved(NamedTuple, Generic[D]):
    """What one solve on the grids gave. `slacks` are relative to each network's price."""

    point: Point
    duals: D
    slacks: Sequence[Floats]
    answer: gateway.Answer


@dataclass(frozen=True, kw_only=True)
class ConicIterate(Iterate, Generic[D]):
    """An iterate of a conic model. Of several networks, its `measure` has the nodes, each on coordinates of its own."""

    point: Point
    duals: D
    grids: Sequence[Floats]
    gain: float

    @property
    def charged(self) -> float:
        """The networks' norms, each at its price."""
        return float(self.duals.prices @ [measure.sizes.sum() for measure in self.point.measures])

    @classmethod
    def of(cls, point: Point, duals: D, grids: Sequence[Floats], gain: float = math.inf) -> Self:
        """Return the iterate of a point, whose objective is lower by `gain` than the last."""
        joined, *others = point.measures
        if others:
            nodes = block_diag(*(each.nodes for each in point.measures))
            joined = Measure(
                nodes, np.concatenate([each.sizes for each in point.measures]), 0 * nodes.sum(axis=0)
            )
        fields = (joined, point.objective, duals.dual, duals.threshold, point.violation)
        return cls(*fields, point=point, duals=duals, grids=grids, gain=gain)
