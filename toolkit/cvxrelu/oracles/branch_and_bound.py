"""Prove |p| <= level on the whole sphere, on all cores and within a budget."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import TINY, UNIT, Floats, Ints, by_row, group_sums, sizes_of
from cvxrelu.numerics.parallel import in_parallel
from cvxrelu.oracles.cones import MAX_DEPTH, explore

MAX_DIMENSION = 10  # beyond it, even the first 2^(D-1) cones gain nothing on the closed form
_BATCHES = (
    32  # batches of cones searched side by side. It is fixed, so that results do not depend on the cores
)
_ALLOWANCE = 1_000_000  # work on one batch before it reports back, which keeps Ctrl-C prompt
_ENOUGH_FOUND = 200


class Attempt(NamedTuple):
    """Whether the claim was proved, nodes at which it is false or cannot be settled, and the work it took."""

    proved: bool
    violators: Floats
    work: float


class BranchAndBound:
    """Bounds on |p| for fixed data points z_k, whose nodes have the norm that `metric` gives.

    The activation is max(t, leak t) = (1 + leak) t / 2 + (1 - leak) |t| / 2.

    Repeated points are merged, or their terms could not cancel. Points that span fewer than D
    dimensions are rewritten in a basis of their span.
    """

    def __init__(self, points: Floats, metric: Floats, leak: float = 0.0) -> None:
        self._odd, self._even = (1 + leak) / 2, (1 - leak) / 2
        distinct, self._groups = np.unique(points, axis=0, return_inverse=True)
        self.distinct: Floats = distinct
        self._radii = np.linalg.norm(points, axis=1)
        normed = np.flatnonzero(metric)
        _, singular, axes = np.linalg.svd(distinct[:, normed], full_matrices=False)
        rank = max(int((singular > 1e-14 * singular[0]).sum()), 1)
        self._basis, self._distortion = np.eye(len(metric)), 0.0
        if rank < len(normed):
            self._basis = np.zeros((rank + len(metric) - len(normed), len(metric)))
            self._basis[:rank, normed], self._basis[rank:, len(normed) :] = axes[:rank], 1
        self._points = np.ascontiguousarray(distinct @ self._basis.T)
        self._metric = np.append(np.ones(len(self._basis) - 1), metric[-1])
        if rank < len(normed):
            # z = basis' z_reduced + rest, and basis lengthens no node by more than its own defect.
            rest = np.linalg.norm(distinct - self._points @ self._basis, axis=1) / np.linalg.norm(
                distinct, axis=1
            )
            defect = np.linalg.norm(self._basis @ self._basis.T - np.eye(len(self._basis)))
            self._distortion = 4 * (rest.max() + defect + len(metric) ** 2 * UNIT)
        # Without a penalty on the bias, p is constant beyond the data, so |b| <= max |x| suffices.
        farthest = np.linalg.norm(self._points[:, :-1], axis=1).max()
        self._bias_limit = np.inf if metric[-1] else float(farthest * (1 + 1e-9) + 1e-9)
        self._longest_node = 1.0 if metric[-1] else float(np.hypot(1, self._bias_limit))

    def worth_trying(self, budget: float) -> bool:
        """Whether the search can take this dimension, and the budget covers its first cones."""
        size = len(self._metric)
        return 2 <= size <= MAX_DIMENSION and budget >= len(self._points) * 2 ** (size - 1)

    def closed_form(self, dual: Floats) -> float:
        """Return a bound for any dimension, loose as a rule.

        By Cauchy-Schwarz, sum_k s_k |t_k| <= sqrt(sum s_k) |diag(sqrt s) Z| for s >= 0. For one output
        the positive and the negative q_k have opposite effects, so the larger of the two counts.
        """
        merged, lipschitz = self.merged(dual)
        scale = lipschitz or 1.0
        merged = merged / scale
        parts = [sizes_of(merged)] if merged.shape[1] > 1 else np.maximum([merged[:, 0], -merged[:, 0]], 0)
        even = max(
            np.sqrt(s.sum() * np.linalg.eigvalsh(self._points.T * s @ self._points)[-1]) for s in parts
        )
        peak = scale * (self._odd * np.linalg.norm(merged.T @ self._points) + self._even * even)
        rounding = 4 * (len(dual) + len(self._metric) ** 2) * UNIT + self._distortion
        return float(
            (peak * (1 + 1e-9 + len(self._metric) * rounding) + rounding * lipschitz) * self._longest_node
            + TINY
        )

    def attempt(self, dual: Floats, level: float, budget: float, expired: Callable[[], bool]) -> Attempt:
        """Try to prove |p| <= level, with at most about `budget` tests of a point against a cone."""
        merged, lipschitz = self.merged(dual)
        size, scale = len(self._metric), lipschitz or 1.0
        merged = merged / scale  # p is now at most 1 at every vertex, which keeps squares in range
        half, whole = self._even * merged, self._odd * merged.T @ self._points
        sizes, negative = sizes_of(half), (half[:, 0] < 0) & (half.shape[1] == 1)
        order = np.argsort(negative, kind="stable")
        terms = np.ascontiguousarray(by_row(sizes, self._points)[order].T)
        directions = np.ascontiguousarray((half / (sizes + (sizes == 0))[:, None])[order].T)
        given = (terms, directions, int((~negative).sum()), whole, self._metric)
        target = level / scale - self._distortion * self._longest_node
        # A sum over the data errs by K u, one over the outputs by m u, and a product with a vertex by D u. Each
        # bisection errs by u in the vertex and in every value held there. The level's side has the last two kinds.
        margin = 4 * UNIT * (sum(dual.shape) + (2 * MAX_DEPTH + 4 * size) * (1 + abs(target))) + TINY
        fixed = (target, margin, self._bias_limit, int(min(_ALLOWANCE, budget / _BATCHES + 1)))

        def search(batch: Ints) -> tuple[Floats, Ints, Floats, int]:
            left, levels, begun, found, done = explore(*given, cones[batch], depths[batch], *fixed)
            return (
                np.vstack([left, cones[batch[begun:]]]),
                np.append(levels, depths[batch[begun:]]),
                found,
                done,
            )

        cones = np.array([np.diag([*signs, 1.0]) for signs in product((1.0, -1.0), repeat=size - 1)])
        depths, violators, work = np.zeros(len(cones), dtype=np.intp), np.zeros((0, size)), 0
        while len(cones) and work < budget and len(violators) < _ENOUGH_FOUND and not expired():
            # Large cones go first, to meet violators early, unless too many are open.
            order = np.argsort(depths if len(cones) < 5000 else -depths, kind="stable")
            batches = [order[first::_BATCHES] for first in range(min(_BATCHES, len(cones)))]
            left, levels, found, done = zip(*in_parallel(search, batches), strict=True)
            cones, depths = np.concatenate(left), np.concatenate(levels)
            violators, work = np.vstack([violators, *found]), work + sum(done)
        return Attempt(not len(cones) and not len(violators), violators @ self._basis, work)

    def merged(self, dual: Floats) -> tuple[Floats, float]:
        """Return q on the `distinct` points, as (K, m), and a Lipschitz constant of p."""
        merged = group_sums(self._groups, dual.reshape(len(dual), -1), len(self._points))
        return merged, float(sizes_of(dual) @ self._radii)
