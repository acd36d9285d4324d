"""What is wrong with a network: idle neurons, a missing one, and the local conditions that fail."""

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

_SAME_NODE = 1e-6  # the distance between nodes of length 1
_CANDIDATES = 200


@dataclass(frozen=True)
class Insertion:
    """A `neuron`, as a network of width 1, whose addition lowers the objective by `gain` with all else fixed."""

    neuron: Network
    gain: float


def dead_neurons(sample: Sample, network: Network) -> tuple[int, ...]:
    """Return the neurons that add nothing on the data: of weight 0, or 0 on every row."""
    points = sample.points[[0, -1]] if network.n_inputs == 1 else sample.points
    blocks = np.array_split(network.nodes, 1 + network.width * len(points) // 2**22)
    active = np.concatenate([network.activation(block @ points.T).any(axis=1) for block in blocks])
    return tuple(np.flatnonzero(~active | (row_norms(network.outer) == 0)).tolist())


def duplicate_neurons(network: Network, dead: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """Return the groups of living neurons that have one node, up to its length."""
    alive = np.setdiff1d(np.arange(network.width), dead).astype(int)
    units = scale_rows(1 / row_norms(network.nodes[alive]), network.nodes[alive])
    distinct, which = np.unique(units.round(9), axis=0, return_inverse=True)
    pairs = KDTree(distinct).query_pairs(_SAME_NODE, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(distinct), len(distinct)))
    labels = connected_components(graph, directed=False)[1][which.ravel()]
    groups = (alive[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1))
    return tuple(sorted(tuple(group.tolist()) for group in groups))


def best_insertion(spec: Spec, oracle: Oracle, measure: Measure, clock: Clock) -> Insertion | None:
    """Start from the peaks of |p|, and climb the gain itself, which also depends on a neuron's activations.

    The climb takes the loss for a parabola. With any but least squares, the weight is then searched on the loss itself.
    """
    sample, values = spec.sample, spec.atoms.network(measure)(spec.sample.points[:, :-1])
    dual = scale_rows(sample.weights, spec.loss.negative_gradient(values, sample.targets))

    def inserted(vector: Floats) -> tuple[float, Floats, Floats]:
        vector = vector * spec.atoms.allowed(vector[None])[0]
        node = vector / (spec.atoms.norms(vector[None])[0] or 1.0)
        activations = spec.atoms.columns(node)
        p, square = activations @ dual, float(sample.weights @ activations**2)
        if not (square > 0 and (height := float(np.linalg.norm(p))) > 0 and spec.atoms.norms(node[None])[0]):
            return 0.0, node, 0 * p
        size = spec.penalty.prox([height / square], spec.alpha / square)
        gain = size * (height - square * size / 2) - spec.alpha * spec.penalty.value(size)
        return float(gain[0]), node, size[0] * p / height

    def stop_in_time(_: Floats) -> None:
        if clock.expired:
            raise StopIteration

    def climbed(start: Floats) -> Floats:
        scale = inserted(start)[0] or 1.0
        options = {"xatol": 1e-7, "fatol": 1e-7, "maxfev": 100 * len(start)}
        return np.asarray(
            minimize(
                lambda v: -inserted(v)[0] / scale,
                start,
                method="Nelder-Mead",
                callback=stop_in_time,
                options=options,
            ).x
        )

    peaks = oracle(Dual(dual), spec.alpha * spec.penalty.linear, measure.nodes).nodes[:_CANDIDATES]
    starts = sorted([*peaks, *-peaks], key=lambda node: 0 if clock.expired else -inserted(node)[0])[:3]
    found = [
        inserted(climbed(start) if len(start) <= 10 and not clock.expired else start) for start in starts
    ]
    gain, node, weight = max(found, key=lambda each: each[0], default=(0.0, dual, dual))
    if gain > 0 and not spec.is_least_squares:
        gain, weight = _line_search(spec, values, spec.atoms.columns(node), weight)
    if not gain > spec.noise(measure, spec.objective(measure)):
        return None
    return Insertion(spec.atoms.network(Measure(node[None], weight[None], 0 * measure.affine)), gain)


def _line_search(spec: Spec, values: Floats, activations: Floats, weight: Floats) -> tuple[float, Floats]:
    """Return the gain of the best multiple of a weight, and that multiple."""
    sample, change = spec.sample, np.multiply.outer(activations, weight)

    def objective(factor: float) -> float:
        cost = spec.alpha * spec.penalty.value(np.array([factor * np.linalg.norm(weight)]))[0]
        return float(sample.mean(spec.loss.value(values + factor * change, sample.targets)) + cost)

    best = float(min(2.0 ** np.arange(-30, 30), key=objective))
    best = min(best, minimize_scalar(objective, bounds=(best / 2, 2 * best)).x, key=objective)
    return objective(0) - objective(best), best * weight


def local_conditions(spec: Spec, oracle: Oracle, measure: Measure, tol: float) -> LocalCertificate:
    """Measure the conditions of Theorem 4. Neurons on exactly one node count as one."""
    pooled = measure.pooled()
    measure = pooled.take(pooled.sizes > 0)
    dual = spec.dual_of(spec.residual(measure))
    pricing = oracle(dual, spec.alpha, measure.nodes)
    if pricing.largest_seen < spec.alpha:
        pricing = oracle.prove(dual, spec.alpha, pricing, (spec.alpha + pricing.largest_seen) / 2)
    return local_certificate(spec, measure, dual.q, pricing.peak, tol)
