"""A cone program as Clarabel takes it: how to scale it, and how much of an answer to believe."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from cvxrelu.numerics import Floats, Mask

_BACKWARD_ERROR = 1e-7


@dataclass(frozen=True)
class ConeProgram:
    """Minimise x'Px / 2 + c'x subject to b - Ax in a cone.

    `linear` marks the rows that are plain inequalities, and `relaxing` those in which a positive
    constant can only loosen the constraint: the inequalities, and the first row of each second-order cone.
    """

    P: Any
    c: Floats
    A: Any
    b: Floats
    linear: Mask
    relaxing: Mask
    given_unit: float | None = None

    @classmethod
    def of(cls, data: dict[str, Any]) -> Self:
        """Read what CVXPY's `get_problem_data` returns."""
        dims, c, rows = data["dims"], data["c"], np.arange(len(data["b"]))
        linear = (rows >= dims.zero) & (rows < dims.zero + dims.nonneg)
        heads = dims.zero + dims.nonneg + np.cumsum([0, *dims.soc])[:-1]
        square = data.get("P", sparse.csc_array((len(c), len(c))))
        return cls(square, c, data["A"], data["b"].clip(max=1e300), linear, linear | np.isin(rows, heads))

    @cached_property
    def _constants(self) -> Floats:
        """The constants that keep x = 0 from being feasible. If there are none, the tightest bound."""
        sizes = np.abs(self.b)
        forcing = sizes[(sizes > 0) & ~(self.relaxing & (self.b > 0))]
        if not len(forcing):
            return np.sort(sizes[sizes > 0])[:1] if ((sizes > 0) & (sizes < 1e300)).any() else np.ones(1)
        return np.asarray(forcing[forcing > 1e-13 * forcing.max()])  # not the rounding left of a zero

    @cached_property
    def unit(self) -> float:
        """The size of a typical constant, unless one is given."""
        return self.given_unit or float(np.quantile(self._constants, 0.7, method="lower"))

    @cached_property
    def row_scales(self) -> Floats:
        """What each row is divided by: the unit, or for a loose bound its own constant."""
        return np.where(self.linear, np.maximum(self.b / 10, self.unit), self.unit)

    def objective_size(self, length: float) -> float:
        """Return the size of the objective where every variable has this size."""
        costs = np.abs(self.c[self.c != 0])
        return float(
            (np.median(costs) * len(costs) if len(costs) else 0) * length + self.P.trace() * length**2
        )

    @cached_property
    def floor(self) -> float:
        """An objective that the solver cannot tell from 0: that of 1e-11 times one of the smaller constants."""
        return self.objective_size(1e-11 * float(np.quantile(self._constants, 0.2, method="lower")))

    def scaled(self, scale: float) -> dict[str, Any]:
        """Return the data for x in units, and the objective over `scale`."""
        return {
            "A": (sparse.diags_array(self.unit / self.row_scales) @ self.A).tocsc(),
            "b": self.b / self.row_scales,
            "c": self.c * (self.unit / scale),
            "P": self.P * (self.unit**2 / scale),
        }

    def lower_bound(self, x: Floats, z: Floats) -> float:
        """Return the dual objective, less what its residual can be worth at the optimum.

        Where the residual is small beside its own terms, x is trusted for the optimum's size. Elsewhere
        the solver may have stopped far from it, so that entry is taken as large as any.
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

    def rules_out(self, z: Floats) -> bool:
        """Whether a Farkas ray excludes every x up to a size far beyond all the constants."""
        far = max(1e6 * self.unit, 10 * np.abs(self.b[self.b < 1e300]).max(initial=0))
        return bool(np.abs(self.A.T @ z).sum() * far < -self.b @ z)

    def falls_along(self, x: Floats, s: Floats) -> bool:
        """Whether a ray, with its slack s in the cone, lowers the objective and meets every row on that row's scale."""
        columns = (abs(self.A).max(axis=0).toarray().ravel() + np.abs(self.c)).clip(min=1e-300)
        reach = _BACKWARD_ERROR * np.minimum((np.abs(x) * columns).max() / columns, np.abs(x).max())
        flat = (np.abs(self.P @ x) <= abs(self.P) @ reach).all()
        allowed = abs(self.A) @ reach
        inside = (np.abs(self.A @ x + s) <= allowed)[allowed > 0].all()
        return bool(flat and inside and self.c @ x < -1e-7 * np.abs(self.c) @ np.abs(x))
