"""Scale a cone program for Clarabel, and check how much of Clarabel's answer can be believed."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from cvxrelu.numerics import Floats, Mask

# A residual counts as small if it is at most this share of the terms that it is the sum of.
_BACKWARD_ERROR = 1e-7


@dataclass(frozen=True)
class ConeProgram:
    """The problem of minimising x'Px / 2 + c'x subject to b - Ax lying in a cone.

    `linear` marks the rows that are plain inequalities, and `relaxing` those in which a positive
    constant can only loosen the constraint: the inequalities, and the first row of each second-order cone. A
    constant that is no larger than `noise` may be a rounding error, and says nothing of the size of x.
    """

    P: Any
    c: Floats
    A: Any
    b: Floats
    linear: Mask
    relaxing: Mask
    noise: float = 0.0
    given_unit: float | None = None

    @classmethod
    def of(cls, data: dict[str, Any], noise: float = 0.0) -> Self:
        """Read what CVXPY's `get_problem_data` returns."""
        dims, c, rows = data["dims"], data["c"], np.arange(len(data["b"]))
        linear = (rows >= dims.zero) & (rows < dims.zero + dims.nonneg)
        heads = dims.zero + dims.nonneg + np.cumsum([0, *dims.soc])[:-1]
        square = data.get("P", sparse.csc_array((len(c), len(c))))
        return cls(
            square, c, data["A"], data["b"].clip(max=1e300), linear, linear | np.isin(rows, heads), noise
        )

    @cached_property
    def _constants(self) -> Floats:
        """The sizes of the constants that can make x = 0 infeasible.

        If there are none, the smallest other one stands in.
        """
        sizes = np.abs(self.b) * (np.abs(self.b) > self.noise)
        forcing = sizes[(sizes > 0) & ~(self.relaxing & (self.b > 0))]
        if not len(forcing):
            return np.sort(sizes[sizes > 0])[:1] if ((sizes > 0) & (sizes < 1e300)).any() else np.ones(1)
        # A constant that is tiny beside the others is the rounding error of a zero.
        return np.asarray(forcing[forcing > 1e-13 * forcing.max()])

    @cached_property
    def unit(self) -> float:
        """The unit in which the solver sees x: `given_unit`, or else the size of a typical constant."""
        return self.given_unit or float(np.quantile(self._constants, 0.7, method="lower"))

    @cached_property
    def row_scales(self) -> Floats:
        """The divisor of each row.

        It is the unit, except that a very loose inequality is scaled by its own constant.
        """
        return np.where(self.linear, np.maximum(self.b / 10, self.unit), self.unit)

    def objective_size(self, length: float) -> float:
        """Return the typical size of the objective if every variable has the size `length`."""
        costs = np.abs(self.c[self.c != 0])
        return float(
            (np.median(costs) * len(costs) if len(costs) else 0) * length + self.P.trace() * length**2
        )

    @cached_property
    def floor(self) -> float:
        """An objective that the solver cannot tell from 0.

        An example is the objective when each variable is 1e-11 times a smallish constant.
        """
        return self.objective_size(1e-11 * float(np.quantile(self._constants, 0.2, method="lower")))

    def scaled(self, scale: float) -> dict[str, Any]:
        """Return the solver's data with x measured in `unit`, and the objective divided by `scale`."""
        return {
            "A": (sparse.diags_array(self.unit / self.row_scales) @ self.A).tocsc(),
            "b": self.b / self.row_scales,
            "c": self.c * (self.unit / scale),
            "P": self.P * (self.unit**2 / scale),
        }

    def lower_bound(self, x: Floats, z: Floats) -> float:
        """Return the dual objective of z, less what the dual residual can be worth at the optimum.

        Where an entry of the residual is small beside its own terms, x is trusted to give the size of that
        entry of the optimum. Elsewhere the solver may have stopped far from the optimum, so the entry is
        taken to be larger than any of x.
        """
        quadratic = self.P @ x
        residual = np.abs(quadratic + self.c + self.A.T @ z)
        terms = abs(self.P) @ np.abs(x) + np.abs(self.c) + abs(self.A).T @ np.abs(z)
        far = 10 * max(np.abs(x).max(), self.unit)
        sizes = np.where(residual <= _BACKWARD_ERROR * terms, 2 * np.abs(x), far)
        # A cost that no multiplier balances means that the objective still falls along that variable.
        if (residual > 1e-3 * terms)[self.c != 0].any():
            return -math.inf
        return float(-x @ quadratic / 2 - self.b @ z - residual @ sizes - 1e-14 * np.abs(self.b) @ np.abs(z))

    def proves_infeasible(self, z: Floats) -> bool:
        """Whether the Farkas ray z excludes every x up to a size far beyond all the constants."""
        far = max(1e6 * self.unit, 10 * np.abs(self.b[self.b < 1e300]).max(initial=0))
        return bool(np.abs(self.A.T @ z).sum() * far < -self.b @ z)

    def is_descent_ray(self, x: Floats, s: Floats) -> bool:
        """Whether the ray x lowers the objective and meets every row, with the slack s in the cone.

        Each row is judged on its own scale.
        """
        columns = (abs(self.A).max(axis=0).toarray().ravel() + np.abs(self.c)).clip(min=1e-300)
        reach = _BACKWARD_ERROR * np.minimum((np.abs(x) * columns).max() / columns, np.abs(x).max())
        flat = (np.abs(self.P @ x) <= abs(self.P) @ reach).all()
        allowed = abs(self.A) @ reach
        inside = (np.abs(self.A @ x + s) <= allowed)[allowed > 0].all()
        return bool(flat and inside and self.c @ x < -1e-7 * np.abs(self.c) @ np.abs(x))
