"""Minimum-norm interpolation, after Boursier and Flammarion."""

from cvxrelu.interpolation.classifier import max_margin
from cvxrelu.interpolation.cost import (
    cheapest_network,
    piecewise_linear,
    representational_cost,
    split_kinks,
    weighted_variation,
)
from cvxrelu.interpolation.methods import interpolate
from cvxrelu.interpolation.slope_grid import CostToGo, cost_to_go
from cvxrelu.interpolation.sparsity import (
    Part,
    SparsityReport,
    fewest_kinks,
    partition,
    sparsest_interpolator,
    sparsity_report,
)

__all__ = [
    "CostToGo",
    "Part",
    "SparsityReport",
    "cheapest_network",
    "cost_to_go",
    "fewest_kinks",
    "interpolate",
    "max_margin",
    "partition",
    "piecewise_linear",
    "representational_cost",
    "sparsest_interpolator",
    "sparsity_report",
    "split_kinks",
    "weighted_variation",
]
