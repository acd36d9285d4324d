"""The part of a network that goes unpenalised: nothing, a constant, or an affine function."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from cvxrelu.core import Certificate, NetworkClass
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Mask, scale_rows


class FreeTerms:
    """The free terms at weighted points z_k.

    Attributes
    ----------
    skip : bool
        Whether every affine function is free. A node and its opposite are then interchangeable.
    columns : (d + 1,) array of bool
        The columns of `points` that span the free terms. An input is left out if it is constant, or is an
        affine function of the others to within rounding error. The inputs were rounded in the caller's
        units, where they lie `offsets` away from these points, so the offsets add to that error.
    basis : (F, d + 1) array
        Free terms whose values are close to orthonormal under the weights.
    """

    def __init__(
        self, points: Floats, weights: Floats, skip: bool, constant: bool, offsets: Floats | float = 0.0
    ) -> None:
        self.points, self.weights, self.skip, self._offsets = points, weights, skip, offsets
        slopes = _independent_inputs(points, offsets) if skip else np.zeros(points.shape[1] - 1, dtype=bool)
        self.columns: Mask = np.append(slopes, skip or constant)
        self.basis = orthonormal_basis(points, weights, self.columns)

    @classmethod
    def of(
        cls, networks: NetworkClass, points: Floats, weights: Floats, offsets: Floats | float = 0.0
    ) -> Self:
        """Return the free terms of a class of networks.

        A neuron whose bias costs nothing can be any constant, so without a penalty on biases a constant is
        free too.
        """
        return cls(points, weights, networks.skip, networks.intercept or not networks.penalize_bias, offsets)

    def __len__(self) -> int:
        return len(self.basis)

    @cached_property
    def with_skip(self) -> "FreeTerms":
        """The free terms at the same points if every affine function is free."""
        return FreeTerms(self.points, self.weights, True, True, self._offsets)

    @property
    def collinear(self) -> list[int]:
        """The inputs that have no free slope, because they are collinear with others up to rounding error."""
        return np.flatnonzero(~self.columns & (np.ptp(self.points, axis=0) > 0)).tolist() if self.skip else []

    def noted_in(self, certificate: Certificate) -> Certificate:
        """Return the certificate, saying in its `basis` which collinear inputs have no free slope."""
        note = f"; the free term leaves out the collinear inputs {self.collinear}" if self.collinear else ""
        return replace(certificate, basis=certificate.basis + note)

    def is_redundant(self, index: int) -> bool:
        """Return whether an input is part of a collinearity, so that the points do not fix its slope."""
        if not self.collinear or not np.ptp(self.points[:, index]):
            return False
        others = self.points * (np.arange(len(self.columns)) != index)
        return len(FreeTerms(others, self.weights, True, True, self._offsets)) >= len(self)

    def fit(self, values: Floats) -> Floats:
        """Return the free term that is closest to `values` in weighted least squares."""
        affine = np.zeros((len(self.columns), *values.shape[1:]))
        # The basis is only nearly orthonormal, so a second pass fits what the first one left.
        for _ in range(2 if self else 0):
            moments = self.points.T @ scale_rows(self.weights, values - self.points @ affine)
            affine += self.basis.T @ (self.basis @ moments)
        return affine

    def removed(self, values: Floats) -> Floats:
        """Return the residual of `values` after their least-squares fit by the free terms."""
        return values - self.points @ self.fit(values) if self else values


def _independent_inputs(points: Floats, offsets: Floats | float) -> Mask:
    """Mark the inputs that vary and are not, to within rounding error, affine functions of earlier ones."""
    chosen: Mask = np.ptp(points, axis=0) > 0
    varying = points[:, chosen] - points[0, chosen]
    # Usually the inputs are clearly independent, and the careful test below is not needed.
    if chosen.sum() < 2 or np.linalg.matrix_rank(varying / np.abs(varying).max(axis=0), 1e-3) == chosen.sum():
        return chosen[:-1]
    sizes = np.abs(points)
    sizes[:, :-1] += offsets
    for column in np.flatnonzero(chosen)[1:]:
        others = np.append(np.flatnonzero(chosen[:column]), -1)
        known, rest = points[:, others], points[:, column]
        scale, coefficients = np.abs(known).max(axis=0), np.zeros(len(others))
        for _ in range(2):
            coefficients += np.linalg.lstsq(known / scale, rest)[0] / scale
            rest = points[:, column] - known @ coefficients
        noise = sizes[:, column] + sizes[:, others] @ np.abs(coefficients)
        # The fit spreads rounding error to the rows whose entries are 0 too.
        noise += np.median(noise[sizes[:, column] > 0])
        chosen[column] = len(others) < len(rest) and (np.abs(rest) > 16 * UNIT_ROUNDOFF * noise).any()
    return chosen[:-1]


def orthonormal_basis(points: Floats, weights: Floats, columns: Mask) -> Floats:
    """Return affine terms in these columns whose values at the points are close to orthonormal."""
    basis = np.zeros((int(columns.sum()), len(columns)))
    if len(basis):
        factor = np.linalg.qr(np.sqrt(weights)[:, None] * points[:, columns], "r")
        scale = np.linalg.norm(factor, axis=0).clip(min=1e-150)
        basis[:, columns] = np.linalg.pinv(factor / scale).T / scale
    return basis
