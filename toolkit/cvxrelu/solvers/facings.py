"""Which way each neuron faces.

sigma(t) = sigma(-t) + odd t, so moving weight from a node to its opposite changes only the affine part of
the function, and not the l1 norm. The moves whose affine parts add up to a given term form a
polytope, and at a vertex of it at most d + 1 kinks are shared between two neurons.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.optimize import milp
from scipy.spatial import KDTree

from cvxrelu.activations import RELU, Activation
from cvxrelu.numerics import Floats, Mask
from cvxrelu.problem import Measure, Spec

_HALF = 12  # neurons in each half of the search over facings, which so covers 2^24 choices
_SUBSETS = 12


def unshare(measure: Measure, paid: Mask, activation: Activation = RELU) -> Measure:
    """Return the same function and l1 norm, to 10 digits, with few shared kinks.

    An interior-point solver shares every kink that it can, which doubles the width.
    """
    if not (paid.any() and activation.odd) or measure.weights.ndim > 1 or not measure.width:
        return measure
    backward = measure.nodes[:, 0] < 0
    keys = np.column_stack([measure.flipped(backward, activation).nodes.round(10) + 0.0, measure.weights > 0])
    rows = np.ascontiguousarray(keys).view(f"V{keys[0].nbytes}").ravel()  # quicker to sort than with an axis
    _, first, which, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
    shared = counts[which] > 1
    if shared.sum() <= 2 * paid.sum():
        return measure
    single = measure.take(~shared)
    turned = measure.flipped(backward & shared, activation)
    joined = turned._replace(nodes=turned.nodes[first[which]]).take(shared).pooled()
    vertex = absorb(joined, paid, activation)
    return measure if vertex is None else vertex.extended(single.nodes, single.weights)


def absorb(measure: Measure, paid: Mask, activation: Activation = RELU) -> Measure | None:
    """Face the neurons so that they make up the `paid` part of the affine term, if they can."""
    # Any objective gives a vertex. One that is smooth in the node makes neighbours face alike.
    bias = measure.nodes[:, -1]
    return _vertex(
        measure,
        paid,
        np.abs(measure.weights) * np.exp(bias / np.abs(bias).max(initial=1)),
        activation.odd or 0.0,
    )


def share(measure: Measure, shares: Floats, odd: float = 1.0) -> Measure:
    """Turn a share of each neuron round, keeping the function."""
    turned = measure.weights * shares
    both = Measure(measure.nodes, measure.weights - turned, measure.affine + odd * turned @ measure.nodes)
    both = both.extended(-measure.nodes, turned)
    return both.take(both.weights != 0)


def cheapest(spec: Spec, measure: Measure) -> list[Measure]:
    """Return ways to face the neurons so that they absorb the affine term, by rising penalty.

    Each starts from whole neurons that come close, and shares the kinks that cost least to share.
    """
    paid, activation = ~spec.free.columns, spec.atoms.activation
    odd = activation.odd or 0.0
    sharing = np.abs(measure.weights) * (1.001 - spec.prices(measure) / spec.alpha)
    subsets = _subsets_near(-measure.affine[paid], (odd * measure.weights[:, None] * measure.nodes)[:, paid])
    found = {}
    for which in islice(subsets, _SUBSETS):
        turned = measure.flipped(which, activation)
        vertex = _vertex(turned, paid, sharing, odd) or spec.admit(spec.atoms.network(turned))
        found[f"{spec.cost(vertex):.9e}"] = vertex
    return sorted(found.values(), key=spec.cost)


def _vertex(measure: Measure, paid: Mask, costs: Floats, odd: float) -> Measure | None:
    """Turn a share of each neuron round, at least cost, so that no `paid` affine term remains."""
    if not measure.width:
        return None
    size = np.abs(measure.weights).max()
    moves = (odd * measure.weights[:, None] * measure.nodes)[:, paid].T
    needed = -measure.affine[paid] / size
    # Without integers this is the simplex method, in a third of the time that `linprog` takes to set up.
    solution = milp(costs / costs.max(), bounds=(0, 1), constraints=(moves / size, needed, needed))
    if not solution.success:
        return None
    shared = share(measure, solution.x.clip(0, 1), odd)
    if np.abs(shared.affine[paid]).max() > 1e-11 * size * measure.width:  # the LP's tolerance is looser
        return None
    return shared._replace(affine=np.where(paid, 0.0, shared.affine))


def _subsets_near(target: Floats, vectors: Floats) -> Iterator[Mask]:
    """Yield subsets of `vectors` whose sum is near `target`, nearest first.

    The longest vectors are settled greedily, and the rest exactly by meeting in the middle.
    """
    order = np.argsort(-np.linalg.norm(vectors, axis=1))
    greedy, rest = order[: -2 * _HALF], order[-2 * _HALF :]
    chosen = np.zeros(len(vectors), dtype=bool)
    excess = vectors.sum(axis=0) / 2 - target  # each undecided vector counts half
    for n in greedy:
        chosen[n] = excess @ vectors[n] < 0
        excess += (chosen[n] - 0.5) * vectors[n]
    halves = np.array_split(rest, 2)
    choices = [(np.arange(2 ** len(half))[:, None] >> np.arange(len(half))) % 2 for half in halves]
    left, right = (choice @ vectors[half] for choice, half in zip(choices, halves, strict=True))
    distances, partners = KDTree(right).query(target - vectors[chosen].sum(axis=0) - left)
    for best in np.argsort(distances, kind="stable"):
        chosen[halves[0]], chosen[halves[1]] = choices[0][best], choices[1][partners[best]]
        yield chosen.copy()
