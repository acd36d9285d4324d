"""The oracle for several inputs or outputs: ascent to find nodes, branch and bound to prove."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cvxrelu.arrays import Floats, sizes_of
from cvxrelu.compiling import in_parallel
from cvxrelu.oracles import Pricing
from cvxrelu.oracles.ascent import ascend
from cvxrelu.oracles.branch_and_bound import BranchAndBound

_RANDOM_STARTS = 96
_BLOCK = 32  # starts in one compiled call


class Sphere:
    """Searches the nodes of norm 1 for the points z_k.

    Parameters
    ----------
    points : (K, D) array
    metric : (D,) array
        All ones, or with a last entry of 0 if the bias is not penalised.
    seed : int
    budget : float
        The most tests of a point against a cone in one proof.
    expired : callable
        Tells when time is up.
    """

    exact = False

    def __init__(
        self, points: Floats, metric: Floats, seed: int, budget: float, expired: Callable[[], bool]
    ) -> None:
        self._points, self._metric, self._budget, self._expired = points, metric, budget, expired
        self._columns = np.ascontiguousarray(points.T)
        self._radii = np.linalg.norm(points, axis=1)
        self._rng = np.random.default_rng(seed)
        self._prover = BranchAndBound(points, metric)

    def __call__(self, dual: Floats, threshold: float, near: Floats | None = None) -> Pricing:
        """Climb from random nodes, and from and around those `near`. The peak is the closed form."""
        near = np.zeros((0, len(self._metric))) if near is None else near
        spread = 10 ** self._rng.uniform(-2.5, -0.5, (len(near), 1))
        starts = [near, near + spread * self._rng.normal(size=near.shape), self._random_nodes()]
        return self._climb(dual, threshold, np.vstack(starts), self._prover.closed_form(dual))

    def prove(self, dual: Floats, threshold: float, pricing: Pricing, goal: float) -> Pricing:
        """Prove |p| <= goal, or find nodes that refute it, or else prove what the budget allows."""
        # A search that is cut short has large cones left, and their bounds are poor. So if the goal is
        # not quickly reached, complete searches at falling levels approach it, as far as they can.
        budget = self._budget if self._prover.worth_trying(self._budget) else 0.0
        level, share, ratio, last_work = goal, 0.1, 0.6, np.inf
        while pricing.peak > goal and budget > 0 and not self._expired():
            attempt = self._prover.attempt(dual, level, share * budget, self._expired)
            budget -= attempt.work
            if len(attempt.obstacles):
                starts = np.vstack([pricing.nodes, attempt.obstacles, -attempt.obstacles])
                pricing = self._climb(dual, threshold, starts, pricing.peak, pricing.found)
                if pricing.found > goal:
                    return pricing
            if attempt.proved:
                pricing, growth = replace(pricing, peak=level), attempt.work / last_work
                ratio = ratio**2 if 0 < growth < 1.5 else ratio**0.5 if growth > 4 else ratio
                last_work = attempt.work
                if last_work * min(growth, 3) > budget:
                    break
            elif share == 1 or level > goal:
                break
            excess = ratio * (pricing.peak - goal)
            level = goal + excess * (excess > goal - pricing.found)
            # If even the first and loosest level is costly, no useful one is in reach.
            share = 1.0 if last_work < np.inf or level == goal else share
        return replace(pricing, exhausted=pricing.peak > goal)

    def _random_nodes(self) -> Floats:
        """Return nodes whose hyperplanes pass through the data, and a few that are uniform."""
        nodes = self._rng.normal(size=(_RANDOM_STARTS, len(self._metric)))
        cutting = nodes[_RANDOM_STARTS // 8 :]
        through = self._points[self._rng.integers(len(self._points), size=(2, len(cutting)))]
        cutting[:, -1] -= np.einsum("ij,ij->i", cutting, 0.9 * through[0] + 0.1 * through[1])
        return nodes

    def _climb(
        self, dual: Floats, threshold: float, starts: Floats, peak: float, found: float = 0.0
    ) -> Pricing:
        norms = np.linalg.norm(starts * self._metric, axis=1)
        nodes = starts[norms > 0] / norms[norms > 0, None]
        if not len(nodes) or not dual.any():
            return Pricing(nodes[:0], dual[:0], peak, found)
        scaled = np.ascontiguousarray(dual.reshape(len(dual), -1).T / np.abs(dual).max())
        steps = 20 + 10 * min(len(self._metric), 10)

        def climb(block: Floats) -> Floats:
            if not self._expired():
                ascend(self._columns, self._radii, scaled, self._metric, block, steps)
            return np.maximum(block @ self._columns, 0) @ dual

        values = np.concatenate(in_parallel(climb, np.array_split(nodes, 1 + len(nodes) // _BLOCK)))
        heights = sizes_of(values)
        order = np.argsort(-heights, kind="stable")[: np.count_nonzero(heights > threshold)]
        repeats = KDTree(nodes[order]).query_pairs(1e-6, output_type="ndarray")[:, 1]
        order = np.delete(order, repeats)
        return Pricing(nodes[order], values[order], peak, max(found, float(heights.max())))
