"""Choose the orientation of each neuron, that is, whether it uses a node or the opposite node.

The activation satisfies sigma(t) = sigma(-t) + odd t. So moving weight from a node to its opposite changes
only the affine part of the function, and not the l1 norm. The moves whose affine parts add up to a given
term form a polytope. At a vertex of it, at most d + 1 kinks are shared between two opposite neurons.

Throughout, the mask `paid` marks the entries of the affine term that are not free terms. The neurons
themselves must supply those entries.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.optimize import milp
from scipy.spatial import KDTree

from cvxrelu.activations import RELU, Activation
from cvxrelu.numerics import Floats, Mask, row_keys
from cvxrelu.problem import Measure, Spec

# Each half of the meet-in-the-middle search has this many neurons, so the search covers 2^24 orientations.
_NEURONS_PER_HALF = 12
_MAX_SUBSETS = 12


def unshare(measure: Measure, paid: Mask, activation: Activation = RELU) -> Measure:
    """Return a measure with the same function and l1 norm, to 10 digits, and with few shared kinks.

    An interior-point solver shares every kink that it can, which doubles the width.
    """
    if not (paid.any() and activation.odd) or measure.weights.ndim > 1 or not measure.width:
        return measure
    backward = measure.nodes[:, 0] < 0
    keys = np.column_stack([measure.flipped(backward, activation).nodes.round(10) + 0.0, measure.weights > 0])
    _, first, which, counts = np.unique(
        row_keys(keys), return_index=True, return_inverse=True, return_counts=True
    )
    shared = counts[which] > 1
    if shared.sum() <= 2 * paid.sum():
        return measure
    single = measure.take(~shared)
    turned = measure.flipped(backward & shared, activation)
    joined = turned._replace(nodes=turned.nodes[first[which]]).take(shared).pooled()
    vertex = absorb(joined, paid, activation)
    return measure if vertex is None else vertex.extended(single.nodes, single.weights)


def absorb(measure: Measure, paid: Mask, activation: Activation = RELU) -> Measure | None:
    """Orient the neurons so that they supply the `paid` part of the affine term.

    Return None if they cannot.
    """
    # Any linear objective gives a vertex. Costs that vary smoothly with the node orient neighbours alike.
    bias = measure.nodes[:, -1]
    return _vertex(
        measure,
        paid,
        np.abs(measure.weights) * np.exp(bias / np.abs(bias).max(initial=1)),
        activation.odd or 0.0,
    )


def share(measure: Measure, shares: Floats, odd: float = 1.0) -> Measure:
    """Move a fraction of each neuron's weight to the opposite node, and keep the function the same."""
    turned = measure.weights * shares
    both = Measure(measure.nodes, measure.weights - turned, measure.affine + odd * turned @ measure.nodes)
    both = both.extended(-measure.nodes, turned)
    return both.take(both.weights != 0)


def cheapest(spec: Spec, measure: Measure) -> list[Measure]:
    """Return measures whose neurons are oriented to absorb the affine term, in order of rising penalty.

    Each begins by reversing a subset of the neurons that nearly absorbs the term. It makes up the rest by
    sharing the kinks that cost least to share.
    """
    paid, activation = ~spec.free.columns, spec.atoms.activation
    odd = activation.odd or 0.0
    sharing_costs = np.abs(measure.weights) * (1.001 - spec.marginal_penalties(measure) / spec.alpha)
    subsets = _subsets_near(-measure.affine[paid], (odd * measure.weights[:, None] * measure.nodes)[:, paid])
    found = {}
    for which in islice(subsets, _MAX_SUBSETS):
        turned = measure.flipped(which, activation)
        vertex = _vertex(turned, paid, sharing_costs, odd) or spec.as_measure(spec.atoms.network(turned))
        found[f"{spec.cost(vertex):.9e}"] = vertex
    return sorted(found.values(), key=spec.cost)


def _vertex(measure: Measure, paid: Mask, costs: Floats, odd: float) -> Measure | None:
    """Reverse a fraction of each neuron, at the least total cost, so that no `paid` affine term remains.

    Return None if the linear program finds no such fractions.
    """
    if not measure.width:
        return None
    size = np.abs(measure.weights).max()
    moves = (odd * measure.weights[:, None] * measure.nodes)[:, paid].T
    needed = -measure.affine[paid] / size
    # With no integer variables `milp` runs the simplex method, in a third of the time of `linprog`'s set-up.
    # The matrix is sparse because SciPy checks a dense one inside `catch_warnings`, which is unsafe in threads.
    solution = milp(
        costs / costs.max(), bounds=(0, 1), constraints=(sparse.csc_array(moves / size), needed, needed)
    )
    if not solution.success:
        return None
    # The linear program's own tolerance is too loose. So the shares that lie strictly between 0 and 1 are
    # corrected by least squares, and the answer is checked again.
    shares = solution.x.clip(0, 1)
    inside = (shares > 0) & (shares < 1)
    shares[inside] += np.linalg.lstsq(moves[:, inside] / size, needed - moves @ shares / size)[0]
    shared = share(measure, shares.clip(0, 1), odd)
    if np.abs(shared.affine[paid]).max() > 1e-11 * size * measure.width:
        return None
    return shared._replace(affine=np.where(paid, 0.0, shared.affine))


def _subsets_near(target: Floats, vectors: Floats) -> Iterator[Mask]:
    """Yield subsets of `vectors` whose sum is near `target`, nearest first.

    The longest vectors are decided greedily, and the rest exactly by a meet-in-the-middle search.
    """
    order = np.argsort(-np.linalg.norm(vectors, axis=1))
    greedy, rest = order[: -2 * _NEURONS_PER_HALF], order[-2 * _NEURONS_PER_HALF :]
    chosen = np.zeros(len(vectors), dtype=bool)
    # Until a vector is decided, half of it counts towards the sum.
    excess = vectors.sum(axis=0) / 2 - target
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
