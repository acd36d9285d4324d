"""The oracle for several inputs or outputs: local ascent finds nodes, and branch and bound proves a peak."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cvxrelu.numerics import Clock, Floats, Ints, relu, row_norms
from cvxrelu.numerics.parallel import in_parallel
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.ascent import ascend
from cvxrelu.oracles.branch_and_bound import BranchAndBound

# The first attempt to prove the goal gets at most this much work, unless the last proof suggests that it
# needs more.
_MAX_FIRST_ATTEMPT_WORK = 3e7
# Before a longer proof, the ascent is run from at most this many further random nodes.
_MAX_RESTARTS = 4000
# One restart is allowed for this much budget per data point. The restarts then take about a twentieth of the
# time that the budget stands for.
_BUDGET_PER_RESTART = 800
# An ascent from one start counts as this much work for each entry of the matrix of points.
_ASCENT_COST = 4
# One call of the compiled ascent takes at most this many starts.
_STARTS_PER_CALL = 32
# For nodes of up to this many entries, a network's own nodes take the place of up to two thirds of the random
# starts. They cover the sphere well, and a proof soon finds any node that the search has missed.
_MAX_SMALL_DIMENSION = 4


class Sphere(Oracle):
    """The oracle that searches the sphere of nodes of norm 1, in any dimension.

    Parameters
    ----------
    points : (K, D) array
        The data points z_k.
    metric : (D,) array
        The weight of each coordinate in a node's squared norm. All are 1, except that the last is 0 if the
        bias is not penalised.
    seed : int
        The seed of the random starts.
    budget : float
        The largest number of tests of a data point against a cone in one proof.
    clock : Clock
        The time limit, at which searches and proofs stop.
    starts : int
        The number of random nodes from which each search runs a local ascent.
    leak : float
        The slope of the activation for negative arguments.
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
        self._leak, self._last_proof_work = leak, 0.0

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        """Run local ascents from random nodes, from the nodes `near`, and from perturbations of those.

        The peak in the answer is only the loose bound of `BranchAndBound.closed_form`.
        """
        self._prover.prepare(dual.q, self._budget)
        near = np.zeros((0, len(self._metric))) if near is None else near
        spread = 10 ** self._rng.uniform(-2.5, -0.5, (len(near), 1))
        count = self._starts
        if len(self._metric) <= _MAX_SMALL_DIMENSION:
            count = max(count - len(near), (count + 2) // 3)
        starts = [near, near + spread * self._rng.normal(size=near.shape), self._random_nodes(count)]
        return self._climb(dual.q, threshold, np.vstack(starts), self._prover.closed_form(dual.q))

    def prove(self, dual: Dual, threshold: float, pricing: Pricing, goal: float) -> Pricing:
        """Prove |p| <= goal, or find nodes that refute it, or else prove the lowest affordable peak."""
        # A branch and bound that is cut short leaves large cones open, and their bounds are poor. So if the
        # goal is not proved quickly, a sequence of complete proofs at falling levels approaches it as far as
        # the budget allows.
        budget = self._budget if self._prover.worth_trying(self._budget) else 0.0
        quick_work = min(budget / 10, _MAX_FIRST_ATTEMPT_WORK)
        level, max_work = goal, max(quick_work, min(2 * self._last_proof_work, budget))
        proved: list[tuple[float, float]] = []
        restarted = met_violators = False
        while pricing.largest_seen <= goal < pricing.peak and budget > 0 and not self._clock.expired:
            # A long proof is wasted if the ascent has overlooked a node above the goal, so more random starts
            # are tried first.
            if not restarted and (max_work > quick_work or level > goal):
                count = int(min(budget / (_BUDGET_PER_RESTART * len(dual.q)), _MAX_RESTARTS))
                pricing, restarted = (
                    self._climb_from_more_starts(dual.q, threshold, pricing, self._random_nodes(count)),
                    True,
                )
                continue
            attempt = self._prover.attempt(dual.q, level, max_work, lambda: self._clock.expired)
            budget -= attempt.work
            if len(attempt.violators):
                met_violators = True
                pricing = self._climb_from_more_starts(
                    dual.q, threshold, pricing, attempt.violators, -attempt.violators
                )
            if attempt.proved:
                pricing = replace(pricing, peak=level)
                proved.append((level, attempt.work))
                self._last_proof_work = attempt.work if level == goal else self._last_proof_work
                level, max_work = max(goal, _next_level(proved, budget)), budget
            elif level == goal and not proved:
                # The goal was not proved, so a loose level is tried with a tenth of the budget. If even that
                # is too costly, no useful level is within reach.
                level, max_work = goal + 0.6 * (pricing.peak - goal), budget / 10
            else:
                break
            if level >= pricing.peak:
                break
        # A node at which |p| is within rounding error of the goal makes any proof fail. But that node is
        # above the threshold, so the next round removes its violation, and the oracle does not count as
        # exhausted.
        nearly_refuted = (
            pricing.largest_seen > max(goal - 0.02 * (goal - threshold), threshold) and met_violators
        )
        return replace(pricing, exhausted=pricing.largest_seen <= goal < pricing.peak and not nearly_refuted)

    def _climb_from_more_starts(
        self, dual: Floats, threshold: float, pricing: Pricing, *starts: Floats
    ) -> Pricing:
        """Run local ascents from the nodes of `pricing` and from `starts`. The peak stays as it is."""
        return self._climb(
            dual, threshold, np.vstack([pricing.nodes, *starts]), pricing.peak, pricing.largest_seen
        )

    def _random_nodes(self, count: int) -> Floats:
        """Return random nodes, which are not normalised.

        An eighth of them have uniformly distributed directions. The hyperplanes of the rest pass through the
        data.
        """
        nodes = self._rng.normal(size=(count, len(self._metric)))
        cutting = nodes[count // 8 :]
        through = self._columns.T[self._rng.integers(len(self._columns.T), size=(2, len(cutting)))]
        # The bias is set so that each hyperplane passes through a point between two random data points.
        cutting[:, -1] -= np.einsum("ij,ij->i", cutting, 0.9 * through[0] + 0.1 * through[1])
        return nodes

    def _without_leak(self, dual: Floats) -> tuple[Floats, Floats]:
        """Return points, as columns, and a dual vector that give the same p with the plain ReLU.

        The leaky ReLU is (1 - leak) relu(t) + leak t. The linear terms add up to one for each output, and a
        linear term t equals relu(t) - relu(-t), so each output needs two more points.
        """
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
        """Run a local ascent from each start, and return the distinct nodes that end above `threshold`.

        `peak` is a bound that is already proven, and `found` is the largest |p| that was seen before.
        """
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

        values = np.concatenate(in_parallel(climb, np.array_split(nodes, 1 + len(nodes) // _STARTS_PER_CALL)))
        heights = row_norms(values)
        order = highest_distinct(nodes, heights, threshold)
        work = _ASCENT_COST * len(nodes) * self._columns.size
        return Pricing(nodes[order], values[order], peak, max(found, float(heights.max())), work=work)


def highest_distinct(nodes: Floats, heights: Floats, threshold: float) -> Ints:
    """Return the indices of the nodes above `threshold`, highest first, without near repeats."""
    order = np.argsort(-heights, kind="stable")[: np.count_nonzero(heights > threshold)]
    return np.delete(order, KDTree(nodes[order]).query_pairs(1e-6, output_type="ndarray")[:, 1])


def _next_level(proved: list[tuple[float, float]], budget: float) -> float:
    """Return the next level to prove, or inf if the budget allows no useful progress.

    `proved` lists the (level, work) of the proofs so far. The next proof should take a few times the work of
    the last one, and stay within `budget`. Work grows roughly as a power of 1 / level, and the last two
    proofs give an estimate of the exponent.
    """
    level, work = proved[-1]
    growth, power = min(5.0, 0.5 * budget / work), 4.0
    if len(proved) > 1:
        power = float(np.clip(np.log(work / proved[-2][1]) / np.log(proved[-2][0] / level), 2, 20))
    return level / growth ** (1 / power) if growth > 1.2 else np.inf
