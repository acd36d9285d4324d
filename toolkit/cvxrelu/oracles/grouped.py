"""The oracle for networks in which each neuron uses only one group of the inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cvxrelu.numerics import Floats, Mask, row_norms
from cvxrelu.numerics.parallel import in_parallel, on_all_cores
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.combined import JointPricing

# A round returns at most as many nodes as the network already has, plus this many.
_MAX_EXTRA_NODES = 200
_MIN_ROWS_FOR_THREADS = 5000


class Grouped(Oracle):
    """An oracle made from one oracle for each group of inputs. Its peak is the largest of their peaks.

    Each of the `oracles` searches the node coordinates that are true in its row of `masks`. The groups share
    one dual vector, or each takes its own from `Dual.parts`. Proofs run in threads on
    all cores, or through joblib if `n_jobs` is given.
    """

    def __init__(self, oracles: Sequence[Oracle], masks: Mask, n_jobs: int | None) -> None:
        self._oracles, self._masks, self._n_jobs = list(oracles), masks, n_jobs
        self._max_nodes = _MAX_EXTRA_NODES
        self.exact = all(oracle.exact for oracle in oracles)

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> JointPricing:
        nodes = np.zeros((0, self._masks.shape[1])) if near is None else near
        nonzero, self._max_nodes = nodes != 0, _MAX_EXTRA_NODES + len(nodes)
        nonzero_counts = nonzero.sum(axis=1)

        def search(group: int) -> Pricing:
            oracle, mask = self._oracles[group], self._masks[group]
            # A local search is given those nodes of `near` whose nonzero entries all lie within its mask.
            own = None if oracle.exact else nodes[nonzero[:, mask].sum(axis=1) == nonzero_counts][:, mask]
            return oracle(dual.part(group), threshold, own)

        groups = range(len(self._oracles))
        # On few rows an exact oracle spends its time in Python, where threads would only wait for one another.
        if self.exact and len(dual.q) < _MIN_ROWS_FOR_THREADS:
            return self._join_pricings([search(group) for group in groups])
        return self._join_pricings(in_parallel(search, groups))

    def prove(self, dual: Dual, threshold: float, pricing: Pricing, goal: float) -> JointPricing:
        assert isinstance(pricing, JointPricing)
        parts = list(pricing.parts)
        # A group needs a proof only if its peak exceeds the goal and no node has yet refuted the goal.
        groups = [group for group, part in enumerate(parts) if part.largest_seen <= goal < part.peak]
        jobs = [(self._oracles[group], dual.part(group), threshold, parts[group], goal) for group in groups]
        for group, outcome in zip(groups, on_all_cores(_prove_group, jobs, self._n_jobs), strict=True):
            self._oracles[group], parts[group] = outcome
        joined = self._join_pricings(parts)
        return replace(joined, exhausted=joined.exhausted and joined.largest_seen <= goal)

    def _join_pricings(self, parts: Sequence[Pricing]) -> JointPricing:
        """Merge the groups' answers, keeping the nodes of largest |p| and writing them in all coordinates."""
        values = np.concatenate([part.values for part in parts])
        best = np.argsort(-row_norms(values), kind="stable")[: self._max_nodes]
        # The entries of all nodes are laid end to end, and each chosen node fills in the mask of its group.
        owners = np.arange(len(parts)).repeat([len(part.values) for part in parts])
        entries, sizes = (
            np.concatenate([part.nodes.ravel() for part in parts]),
            self._masks.sum(axis=1)[owners],
        )
        masks = self._masks[owners[best]]
        places = (sizes.cumsum() - sizes)[best, None] + masks.cumsum(axis=1) - 1
        nodes = np.where(masks, entries[places], 0.0)
        return JointPricing.of(nodes, values[best], parts)


def _prove_group(
    oracle: Oracle, dual: Dual, threshold: float, pricing: Pricing, goal: float
) -> tuple[Oracle, Pricing]:
    """Run one group's proof, and return its oracle together with the answer.

    The oracle is returned because a worker process advances only its own copy of the random state.
    """
    return oracle, oracle.prove(dual, threshold, pricing, goal)
