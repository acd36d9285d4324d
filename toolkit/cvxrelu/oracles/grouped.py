"""The oracle for neurons that each see one group of the inputs. Its peak is the largest of the groups' peaks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cvxrelu.numerics import Floats, Mask, sizes_of
from cvxrelu.numerics.parallel import in_parallel, on_all_cores
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.oracles.combined import JointPricing

_FEWEST_OFFERED = 200  # nodes in a round. As many again as the network has may join them


class Grouped(Oracle):
    """Each of the `oracles` searches the node coordinates in one row of `masks`.

    They share one dual vector, or each takes its own from `Joint.packed`. Proofs run on all cores, or with
    `n_jobs` through joblib.
    """

    def __init__(self, oracles: Sequence[Oracle], masks: Mask, n_jobs: int | None) -> None:
        self._oracles, self._masks, self._n_jobs = list(oracles), masks, n_jobs
        self._offered = _FEWEST_OFFERED
        self.exact = all(oracle.exact for oracle in oracles)

    def __call__(self, dual: Floats, threshold: float, near: Floats | None = None) -> JointPricing:
        nodes, duals = np.zeros((0, self._masks.shape[1])) if near is None else near, self._each(dual)
        used, self._offered = nodes != 0, _FEWEST_OFFERED + len(nodes)
        counts = used.sum(axis=1)

        def search(group: int) -> Pricing:
            own = self._masks[group]
            return self._oracles[group](
                duals[group], threshold, nodes[used[:, own].sum(axis=1) == counts][:, own]
            )

        return self._joined(in_parallel(search, range(len(self._oracles))))

    def prove(self, dual: Floats, threshold: float, pricing: Pricing, goal: float) -> JointPricing:
        assert isinstance(pricing, JointPricing)
        parts, duals = list(pricing.parts), self._each(dual)
        groups = [group for group, part in enumerate(parts) if part.found <= goal < part.peak]
        jobs = [(self._oracles[group], duals[group], threshold, parts[group], goal) for group in groups]
        for group, outcome in zip(groups, on_all_cores(_proved, jobs, self._n_jobs), strict=True):
            self._oracles[group], parts[group] = outcome
        joined = self._joined(parts)
        return replace(joined, exhausted=joined.exhausted and joined.found <= goal)

    def _each(self, dual: Floats) -> list[Floats]:
        return list(dual) if dual.dtype == object else [dual] * len(self._oracles)

    def _joined(self, parts: Sequence[Pricing]) -> JointPricing:
        values = np.concatenate([part.values for part in parts])
        owners = np.arange(len(parts)).repeat([len(part.values) for part in parts])
        rows = np.concatenate([np.arange(len(part.values)) for part in parts])
        best = np.argsort(-sizes_of(values), kind="stable")[: self._offered]
        nodes = np.zeros((len(best), self._masks.shape[1]))
        for node, group, row in zip(nodes, owners[best], rows[best], strict=True):
            node[self._masks[group]] = parts[group].nodes[row]
        return JointPricing.of(nodes, values[best], parts)


def _proved(
    oracle: Oracle, dual: Floats, threshold: float, pricing: Pricing, goal: float
) -> tuple[Oracle, Pricing]:
    """Return the oracle too, since a worker has changed only its own copy of the random state."""
    return oracle, oracle.prove(dual, threshold, pricing, goal)
