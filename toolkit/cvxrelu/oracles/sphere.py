"""The oracle for several inputs or outputs: ascent to find nodes, branch and bound to prove."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cvxrelu.numerics import Clock, Floats, relu, sizes_of
from cvxrelu.numerics.parallel import in_parallel
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.oracles.ascent import ascend
from cvxrelu.oracles.branch_and_bound import BranchAndBound

_QUICK = 3e7  # the work of a first try at the goal
_MOST_RESTARTS = 4000  # further starts before a longer proof
_RESTART_COST = 800  # of the budget, for each start and data point. They then take a twentieth of its time
_CLIMB_COST = 4  # of the budget, for each start and each entry of the points
_BLOCK = 32  # starts in one compiled call


class Sphere(Oracle):
    """Searches the nodes of norm 1 for the points z_k.

    Parameters
    ----------
    points : (K, D) array
    metric : (D,) array
        All ones, or with a last entry of 0 if the bias is not penalised.
    seed : int
    budget : float
        The most tests of a point against a cone in one proof.
    clock : Clock
    starts : int
        The number of random nodes from which each search climbs.
    leak : float
        That of the activation.
    """

    exact = False

    def __init__(
        self,
        points: Floats,
        metric: Floats,
        seed: int,
        budget: float,
        clock: Clock,
        starts: int = 96,
        leak: float = 0.0,
    ) -> None:
        self._metric, self._budget, self._clock, self._starts = metric, budget, clock, starts
        self._prover = BranchAndBound(points, metric, leak)
        self._columns = np.ascontiguousarray(self._prover.distinct.T)
        self._rng = np.random.default_rng(seed)
        self._leak, self._last_proof = leak, 0.0

    def __call__(self, dual: Floats, threshold: float, near: Floats | None = None) -> Pricing:
        """Climb from random nodes, and from and around those `near`. The peak is the closed form."""
        near = np.zeros((0, len(self._metric))) if near is None else near
        spread = 10 ** self._rng.uniform(-2.5, -0.5, (len(near), 1))
        starts = [near, near + spread * self._rng.normal(size=near.shape), self._random_nodes(self._starts)]
        return self._climb(dual, threshold, np.vstack(starts), self._prover.closed_form(dual))

    def prove(self, dual: Floats, threshold: float, pricing: Pricing, goal: float) -> Pricing:
        """Prove |p| <= goal, or find nodes that refute it, or else prove what the budget allows."""
        # A search that is cut short has large cones left, and their bounds are poor. So if the goal is
        # not quickly reached, complete searches at falling levels approach it, as far as they can.
        budget = self._budget if self._prover.worth_trying(self._budget) else 0.0
        quick = min(budget / 10, _QUICK)
        level, allowance = goal, max(quick, min(2 * self._last_proof, budget))
        proved: list[tuple[float, float]] = []
        searched = unsettled = False
        while pricing.found <= goal < pricing.peak and budget > 0 and not self._clock.expired:
            # A node that was missed would waste a proof.
            if not searched and (allowance > quick or level > goal):
                count = int(min(budget / (_RESTART_COST * len(dual)), _MOST_RESTARTS))
                pricing, searched = self._improved(dual, threshold, pricing, self._random_nodes(count)), True
                continue
            attempt = self._prover.attempt(dual, level, allowance, lambda: self._clock.expired)
            budget -= attempt.work
            if len(attempt.violators):
                unsettled = True
                pricing = self._improved(dual, threshold, pricing, attempt.violators, -attempt.violators)
            if attempt.proved:
                pricing = replace(pricing, peak=level)
                proved.append((level, attempt.work))
                self._last_proof = attempt.work if level == goal else self._last_proof
                level, allowance = max(goal, _next_level(proved, budget)), budget
            elif level == goal and not proved:  # if even a loose level is costly, no useful one is in reach
                level, allowance = goal + 0.6 * (pricing.peak - goal), budget / 10
            else:
                break
            if level >= pricing.peak:
                break
        # A node within rounding of the goal defeats any proof. But it is above the threshold, so a round removes it.
        marginal = pricing.found > max(goal - 0.02 * (goal - threshold), threshold) and unsettled
        return replace(pricing, exhausted=pricing.found <= goal < pricing.peak and not marginal)

    def _improved(self, dual: Floats, threshold: float, pricing: Pricing, *starts: Floats) -> Pricing:
        """Add what climbing from further starts finds."""
        return self._climb(dual, threshold, np.vstack([pricing.nodes, *starts]), pricing.peak, pricing.found)

    def _random_nodes(self, count: int) -> Floats:
        """Return nodes whose hyperplanes pass through the data, and a few that are uniform."""
        nodes = self._rng.normal(size=(count, len(self._metric)))
        cutting = nodes[count // 8 :]
        through = self._columns.T[self._rng.integers(len(self._columns.T), size=(2, len(cutting)))]
        cutting[:, -1] -= np.einsum("ij,ij->i", cutting, 0.9 * through[0] + 0.1 * through[1])
        return nodes

    def _without_leak(self, dual: Floats) -> tuple[Floats, Floats]:
        """Return columns and a dual with the same p for the ReLU. A linear term t is relu(t) - relu(-t)."""
        if not self._leak:
            return self._columns, dual
        size = np.abs(dual).max()
        linear = self._leak * self._columns @ dual.reshape(len(dual), -1) / size
        units = size * np.eye(linear.shape[1]).reshape(-1, *dual.shape[1:])
        return np.hstack([self._columns, linear, -linear]), np.concatenate(
            [(1 - self._leak) * dual, units, -units]
        )

    def _climb(
        self, dual: Floats, threshold: float, starts: Floats, peak: float, found: float = 0.0
    ) -> Pricing:
        norms = np.linalg.norm(starts * self._metric, axis=1)
        nodes = starts[norms > 0] / norms[norms > 0, None]
        dual = self._prover.merged(dual)[0].reshape(-1, *dual.shape[1:])
        if not len(nodes) or not dual.any():
            return Pricing(nodes[:0], dual[:0], peak, found)
        columns, dual = self._without_leak(dual)
        scaled = np.ascontiguousarray(dual.reshape(len(dual), -1).T / np.abs(dual).max())
        radii, steps = np.linalg.norm(columns, axis=0), 20 + 10 * min(len(self._metric), 10)

        def climb(block: Floats) -> Floats:
            if not self._clock.expired:
                ascend(columns, radii, scaled, self._metric, block, steps)
            return relu(block @ columns) @ dual

        values = np.concatenate(in_parallel(climb, np.array_split(nodes, 1 + len(nodes) // _BLOCK)))
        heights = sizes_of(values)
        order = np.argsort(-heights, kind="stable")[: np.count_nonzero(heights > threshold)]
        repeats = KDTree(nodes[order]).query_pairs(1e-6, output_type="ndarray")[:, 1]
        order = np.delete(order, repeats)
        work = _CLIMB_COST * len(nodes) * self._columns.size
        return Pricing(nodes[order], values[order], peak, max(found, float(heights.max())), work=work)


def _next_level(proved: list[tuple[float, float]], budget: float) -> float:
    """Return a level that should take a few times the last one's work, within the budget; inf if none does.

    The work grows about as a power of 1 / level, which the last two (level, work) pairs give.
    """
    level, work = proved[-1]
    growth, power = min(5.0, 0.5 * budget / work), 4.0
    if len(proved) > 1:
        power = float(np.clip(np.log(work / proved[-2][1]) / np.log(proved[-2][0] / level), 2, 20))
    return level / growth ** (1 / power) if growth > 1.2 else np.inf
