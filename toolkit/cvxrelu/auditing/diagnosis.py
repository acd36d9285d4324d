"""Find what is wrong with a network: redundant neurons, a missing neuron, and failed local conditions."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from cvxrelu.bounds.local import local_certificate
from cvxrelu.core import LocalCertificate, Network
from cvxrelu.numerics import Clock, Floats, row_norms, scale_rows
from cvxrelu.oracles import Dual, Oracle
from cvxrelu.problem import Measure, Sample, Spec

# Two neurons are duplicates if their nodes, scaled to length 1, are within this distance.
_MAX_DUPLICATE_DISTANCE = 1e-6
_MAX_CANDIDATES = 200


@dataclass(frozen=True)
class Insertion:
    """A `neuron`, as a network of width 1, whose addition lowers the objective by `gain` with all else fixed."""

    neuron: Network
    gain: float


def dead_neurons(sample: Sample, network: Network) -> tuple[int, ...]:
    """Return the indices of the neurons whose outer weight is 0, or whose activation is 0 on every row."""
    points = sample.points[[0, -1]] if network.n_inputs == 1 else sample.points
    blocks = np.array_split(network.nodes, 1 + network.width * len(points) // 2**22)
    active = np.concatenate([network.activation(block @ points.T).any(axis=1) for block in blocks])
    return tuple(np.flatnonzero(~active | (row_norms(network.outer) == 0)).tolist())


def duplicate_neurons(network: Network, dead: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """Return the groups of neurons that share a node up to its length, leaving out the `dead` neurons."""
    alive = np.setdiff1d(np.arange(network.width), dead).astype(int)
    units = scale_rows(1 / row_norms(network.nodes[alive]), network.nodes[alive])
    distinct, which = np.unique(units.round(9), axis=0, return_inverse=True)
    pairs = KDTree(distinct).query_pairs(_MAX_DUPLICATE_DISTANCE, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(distinct), len(distinct)))
    labels = connected_components(graph, directed=False)[1][which.ravel()]
    groups = (alive[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1))
    return tuple(sorted(tuple(group.tolist()) for group in groups))


def best_insertion(spec: Spec, oracle: Oracle, measure: Measure, clock: Clock) -> Insertion | None:
    """Search for the single neuron whose addition lowers the objective most, or return None if none helps.

    The search starts from the local maxima of |p|. It then maximises the gain itself, which also depends on
    the size of the neuron's activations. It treats the loss as quadratic, so for any loss but least squares a
    line search on the true loss then sets the weight.
    """
    sample, values = spec.sample, spec.atoms.network(measure)(spec.sample.points[:, :-1])
    dual = scale_rows(sample.weights, spec.loss.negative_gradient(values, sample.targets))

    def inserted(vector: Floats) -> tuple[float, Floats, Floats]:
        """Return the gain, the normalised node and the best outer weight of a neuron along `vector`."""
        vector = vector * spec.atoms.allowed(vector[None])[0]
        node = vector / (spec.atoms.norms(vector[None])[0] or 1.0)
        activations = spec.atoms.columns(node)
        p, square = activations @ dual, float(sample.weights @ activations**2)
        if not (square > 0 and (height := float(np.linalg.norm(p))) > 0 and spec.atoms.norms(node[None])[0]):
            return 0.0, node, 0 * p
        size = spec.penalty.prox([height / square], spec.alpha / square)
        gain = size * (height - square * size / 2) - spec.alpha * spec.penalty.value(size)
        return float(gain[0]), node, size[0] * p / height

    def locally_best(start: Floats) -> Floats:
        scale = inserted(start)[0] or 1.0
        options = {"xatol": 1e-7, "fatol": 1e-7, "maxfev": 100 * len(start)}
        return np.asarray(
            minimize(
                lambda v: -inserted(v)[0] / scale,
                start,
                method="Nelder-Mead",
                callback=clock.stop_if_expired,
                options=options,
            ).x
        )

    peaks = oracle(Dual(dual), spec.alpha * spec.penalty.linear, measure.nodes).nodes[:_MAX_CANDIDATES]
    starts = sorted([*peaks, *-peaks], key=lambda node: 0 if clock.expired else -inserted(node)[0])[:3]
    found = [
        inserted(locally_best(start) if len(start) <= 10 and not clock.expired else start) for start in starts
    ]
    gain, node, weight = max(found, key=lambda each: each[0], default=(0.0, dual, dual))
    if gain > 0 and not spec.is_least_squares:
        gain, weight = _line_search(spec, values, spec.atoms.columns(node), weight)
    if not gain > spec.rounding_error(measure, spec.objective(measure)):
        return None
    return Insertion(spec.atoms.network(Measure(node[None], weight[None], 0 * measure.affine)), gain)


def _line_search(spec: Spec, values: Floats, activations: Floats, weight: Floats) -> tuple[float, Floats]:
    """Find the multiple of a new neuron's weight that lowers the objective most.

    Return the gain and the new weight.
    """
    sample, change = spec.sample, np.multiply.outer(activations, weight)

    def objective(factor: float) -> float:
        cost = spec.alpha * spec.penalty.value(np.array([factor * np.linalg.norm(weight)]))[0]
        return float(sample.mean(spec.loss.value(values + factor * change, sample.targets)) + cost)

    best = float(min(2.0 ** np.arange(-30, 30), key=objective))
    best = min(best, minimize_scalar(objective, bounds=(best / 2, 2 * best)).x, key=objective)
    return objective(0) - objective(best), best * weight


def local_conditions(spec: Spec, oracle: Oracle, measure: Measure, tol: float) -> LocalCertificate:
    """Evaluate the conditions of Theorem 4 for a local minimum. Neurons with identical nodes count as one."""
    pooled = measure.pooled()
    measure = pooled.take(pooled.sizes > 0)
    dual = spec.dual_of(spec.residual(measure))
    pricing = oracle(dual, spec.alpha, measure.nodes)
    if pricing.largest_seen < spec.alpha:
        pricing = oracle.prove(dual, spec.alpha, pricing, (spec.alpha + pricing.largest_seen) / 2)
    return local_certificate(spec, measure, dual.q, pricing.peak, tol)
