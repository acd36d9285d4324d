"""A branch and bound that proves |p| <= level on the whole sphere, on all cores and within a work budget."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, Ints, group_sums, row_norms, scale_rows
from cvxrelu.numerics.parallel import in_parallel
from cvxrelu.oracles.cones import MAX_DEPTH, explore, prepare

# For nodes with more entries than this, even the 2^(D-1) initial cones give no better bound than
# `closed_form`.
MAX_DIMENSION = 10
# The open cones are divided into this many batches, which are searched in parallel. The number is fixed so
# that results do not depend on the number of cores.
_BATCHES = 32
# A batch returns to Python after about this much work, so that Ctrl-C takes effect promptly.
_MAX_WORK_PER_BATCH = 1_000_000
# An attempt stops once it has found this many nodes at which its claim fails.
_ENOUGH_VIOLATORS = 200


class Attempt(NamedTuple):
    """The outcome of one attempt to prove the claim |p| <= level.

    `violators` holds nodes at which the claim is false or cannot be decided. `work` is in the units of the
    budget.
    """

    proved: bool
    violators: Floats
    work: float


class BranchAndBound:
    """A prover of upper bounds on |p| for fixed data points z_k.

    The squared norm of a node is sum(metric * node^2). The activation is split into an odd and an even part:
        max(t, leak t) = (1 + leak) t / 2 + (1 - leak) |t| / 2.

    Repeated points are merged, because otherwise their terms could not cancel in the bounds. Points that span
    fewer than D dimensions are rewritten in a basis of their span.
    """

    def __init__(self, points: Floats, metric: Floats, leak: float = 0.0) -> None:
        self._odd_factor, self._even_factor = (1 + leak) / 2, (1 - leak) / 2
        distinct, self._groups = np.unique(points, axis=0, return_inverse=True)
        self.distinct: Floats = distinct
        self._radii = np.linalg.norm(points, axis=1)
        penalised = np.flatnonzero(metric)
        _, singular, axes = np.linalg.svd(distinct[:, penalised], full_matrices=False)
        rank = max(int((singular > 1e-14 * singular[0]).sum()), 1)
        self._basis, self._reduction_error = np.eye(len(metric)), 0.0
        if rank < len(penalised):
            self._basis = np.zeros((rank + len(metric) - len(penalised), len(metric)))
            self._basis[:rank, penalised], self._basis[rank:, len(penalised) :] = axes[:rank], 1
        self._points = np.ascontiguousarray(distinct @ self._basis.T)
        self._metric = np.append(np.ones(len(self._basis) - 1), metric[-1])
        if rank < len(penalised):
            # The change of basis has two errors. Each point is z = basis' z_reduced + a residual. And the
            # basis is not exactly orthonormal, but it lengthens no node by more than its orthogonality error.
            residuals = np.linalg.norm(distinct - self._points @ self._basis, axis=1) / np.linalg.norm(
                distinct, axis=1
            )
            orthogonality_error = np.linalg.norm(self._basis @ self._basis.T - np.eye(len(self._basis)))
            self._reduction_error = 4 * (
                residuals.max() + orthogonality_error + len(metric) ** 2 * UNIT_ROUNDOFF
            )
        # If the bias is not penalised, p is constant once the hyperplane has moved past all the data. So it
        # is enough to search the nodes with |b| <= max |x|.
        farthest = np.linalg.norm(self._points[:, :-1], axis=1).max()
        self._bias_limit = np.inf if metric[-1] else float(farthest * (1 + 1e-9) + 1e-9)
        self._max_node_length = 1.0 if metric[-1] else float(np.hypot(1, self._bias_limit))

    def worth_trying(self, budget: float) -> bool:
        """Return whether the search supports this dimension, and `budget` covers its initial cones."""
        size = len(self._metric)
        return 2 <= size <= MAX_DIMENSION and budget >= len(self._points) * 2 ** (size - 1)

    def prepare(self, dual: Floats, budget: float) -> None:
        """Begin to compile the search, if a proof for a vector like `dual` is likely to follow."""
        if self.worth_trying(budget):
            prepare(len(self._metric), dual[0].size)

    def closed_form(self, dual: Floats) -> float:
        """Return an upper bound on |p| that needs no search. It holds in any dimension, but is usually loose.

        The odd part of p is linear, so the norm of its gradient bounds it. For the even part, let Z have the
        rows z_k, and let t = Z node for a node of length 1. For s >= 0, Cauchy-Schwarz gives sum_k s_k
        |t_k| <= sqrt(sum s_k) |diag(sqrt s) Z|, in the spectral norm. For several outputs, s_k is |q_k|. For
        one output the positive and the negative q_k move p in opposite directions, so each set is bounded
        separately and only the larger bound counts.
        """
        merged, lipschitz = self.merged(dual)
        scale = lipschitz or 1.0
        merged = merged / scale
        parts = [row_norms(merged)] if merged.shape[1] > 1 else np.maximum([merged[:, 0], -merged[:, 0]], 0)
        even = max(
            np.sqrt(s.sum() * np.linalg.eigvalsh(self._points.T * s @ self._points)[-1]) for s in parts
        )
        peak = scale * (self._odd_factor * np.linalg.norm(merged.T @ self._points) + self._even_factor * even)
        rounding = 4 * (len(dual) + len(self._metric) ** 2) * UNIT_ROUNDOFF + self._reduction_error
        return float(
            (peak * (1 + 1e-9 + len(self._metric) * rounding) + rounding * lipschitz) * self._max_node_length
            + UNDERFLOW_MARGIN
        )

    def attempt(self, dual: Floats, level: float, budget: float, expired: Callable[[], bool]) -> Attempt:
        """Try to prove |p| <= level, with at most about `budget` tests of a data point against a cone.

        The attempt also stops when `expired()` is true, or when it has found enough violators.
        """
        merged, lipschitz = self.merged(dual)
        size, scale = len(self._metric), lipschitz or 1.0
        # This scaling makes |p| at most 1 at every vertex of a cone, so that its square stays within the
        # range of floats.
        merged = merged / scale
        even_weights, odd_gradient = self._even_factor * merged, self._odd_factor * merged.T @ self._points
        sizes, negative = row_norms(even_weights), (even_weights[:, 0] < 0) & (even_weights.shape[1] == 1)
        order = np.argsort(negative, kind="stable")
        terms = np.ascontiguousarray(scale_rows(sizes, self._points)[order].T)
        directions = np.ascontiguousarray((even_weights / (sizes + (sizes == 0))[:, None])[order].T)
        problem = (terms, directions, int((~negative).sum()), odd_gradient, self._metric)
        target = level / scale - self._reduction_error * self._max_node_length
        # The margin covers four kinds of rounding error. A sum over the data errs by K u, a sum over the
        # outputs by m u, and a product with a vertex by D u. Each bisection errs by u, in the new vertex and
        # in every value that is stored for it. The last two kinds also affect the other side of the
        # inequality, which is the level times the node's norm.
        margin = (
            4 * UNIT_ROUNDOFF * (sum(dual.shape) + (2 * MAX_DEPTH + 4 * size) * (1 + abs(target)))
            + UNDERFLOW_MARGIN
        )
        limits = (target, margin, self._bias_limit, int(min(_MAX_WORK_PER_BATCH, budget / _BATCHES + 1)))

        def search(batch: Ints) -> tuple[Floats, Ints, Floats, int]:
            """Search the cones with these indices, and return those left open, including any not begun.

            The other returned values are the depths of those cones, the violators and the work done.
            """
            still_open, open_depths, begun, found, work_done = explore(
                *problem, cones[batch], depths[batch], *limits
            )
            return (
                np.vstack([still_open, cones[batch[begun:]]]),
                np.append(open_depths, depths[batch[begun:]]),
                found,
                work_done,
            )

        # The initial cones are the orthants whose last coordinate is nonnegative.
        cones = np.array([np.diag([*signs, 1.0]) for signs in product((1.0, -1.0), repeat=size - 1)])
        depths, violators, work = np.zeros(len(cones), dtype=np.intp), np.zeros((0, size)), 0
        while len(cones) and work < budget and len(violators) < _ENOUGH_VIOLATORS and not expired():
            # Large cones go first, so that violators are found early. If too many cones are open, the
            # smallest go first instead.
            order = np.argsort(depths if len(cones) < 5000 else -depths, kind="stable")
            batches = [order[first::_BATCHES] for first in range(min(_BATCHES, len(cones)))]
            still_open, open_depths, found, work_done = zip(*in_parallel(search, batches), strict=True)
            cones, depths = np.concatenate(still_open), np.concatenate(open_depths)
            violators, work = np.vstack([violators, *found]), work + sum(work_done)
        return Attempt(not len(cones) and not len(violators), violators @ self._basis, work)

    def merged(self, dual: Floats) -> tuple[Floats, float]:
        """Return q summed for each of the `distinct` points, as (K, m), and a Lipschitz constant of p."""
        merged = group_sums(self._groups, dual.reshape(len(dual), -1), len(self._points))
        return merged, float(row_norms(dual) @ self._radii)
