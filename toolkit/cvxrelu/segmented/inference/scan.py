"""Least squares with one further kink at each of many places. The intervals and the test simulate with it."""

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.proof.model import Flat, segment_columns

# A grid has about this many places divided by the number of rows, but from 20 to 100.
_GRID_ENTRIES = 10_000_000


def places_between(sites: Floats, rows: int) -> Floats:
    """Return a grid that is evenly spaced in the rank of the `sites`, and coarser for more `rows`."""
    ranks = np.linspace(0, len(sites) - 1, int(np.clip(_GRID_ENTRIES // rows, 20, 100)))
    return np.asarray(np.interp(ranks, np.arange(len(sites)), sites))


def kink_columns(x: Floats, places: Floats, others: Floats, index: int, flat: Flat) -> Floats:
    """Return the column that a kink adds at each place, with `index` of the `others` on its left."""
    before, after = np.concatenate([[-np.inf], others, [np.inf]])[index : index + 2]
    # The kink gives a new slope to the segment on its right, or on its left if the right one must be flat.
    return segment_columns(x, *((before, places) if flat[1] and index == len(others) else (places, after)))


class Scan:
    """The least-squares fits of a `base` of columns with each one of the `candidates` added in turn.

    The `model` whitens both, at the correlation `rho` if that is given. Responses must be whitened likewise.
    A candidate that the base nearly spans adds nothing.
    """

    def __init__(self, model: NoiseModel, base: Floats, candidates: Floats, rho: float | None = None) -> None:
        base, candidates = model.whitened(base, rho), model.whitened(candidates, rho)
        scales = np.linalg.norm(base, axis=0).clip(min=1e-100)
        self.base, self.inverse = base, np.linalg.pinv(base / scales, 1e-11) / scales[:, None]
        self.rest = self.residuals(candidates)
        squares = np.sum(self.rest**2, axis=0)
        self.squares = np.where(squares > 1e-18 * np.sum(candidates**2, axis=0), squares, np.inf)

    def gains(self, responses: Floats) -> Floats:
        """Return by how much each candidate lowers the sum of squares of each column of responses."""
        return np.asarray((self.rest.T @ responses) ** 2 / self.squares[:, None])

    def residuals(self, responses: Floats) -> Floats:
        """Return the residuals of the responses after a fit by the base alone."""
        return np.asarray(responses - self.base @ (self.inverse @ responses))
