"""Find which way a network's nodes should move, by a short local descent.

The conditions of Theorem 4 keep the nodes fixed, and an insertion adds a new one. So neither notices nodes that
are merely a little out of place.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from cvxrelu.core import Network
from cvxrelu.numerics import Clock, Floats, row_norms, scale_rows
from cvxrelu.problem import Spec

# The descent evaluates the objective at most this often, and on at most this many activations in all. If
# that allows too few evaluations, it is not tried.
_MAX_EVALUATIONS = 150
_MAX_ACTIVATIONS = 2e7
_MIN_EVALUATIONS = 5


@dataclass(frozen=True)
class Movement:
    """A `network` with the audited one's neurons, moved so that the objective is lower by `gain`.

    The outer weights and the free terms have followed the nodes. `neurons` lists those that moved, starting
    with the one whose move changes the network's values most.
    """

    network: Network
    gain: float
    neurons: tuple[int, ...]


def descend(spec: Spec, network: Network, dead: tuple[int, ...], clock: Clock) -> Movement | None:
    """Move the nodes downhill from a network in the problem's units. Return None if no node moves.

    The `dead` neurons stay as they are, as does any part of the affine term that is not free.
    """
    points, weights, targets = spec.sample.points, spec.sample.weights, spec.sample.targets
    sigma, lengths = network.activation, spec.atoms.norms(network.nodes)
    alive = np.setdiff1d(np.flatnonzero(lengths > 0), dead).astype(int)
    budget = int(min(_MAX_EVALUATIONS, _MAX_ACTIVATIONS / max(len(points) * len(alive), 1)))
    if not len(alive) or budget < _MIN_EVALUATIONS:
        return None
    nodes = scale_rows(1 / lengths[alive], network.nodes[alive])
    outer = scale_rows(lengths[alive] ** sigma.degree, network.outer[alive]).reshape(len(alive), -1)
    free_terms, allowed = points @ spec.free.basis.T, spec.atoms.allowed(nodes)
    at_start = sigma(points @ nodes.T)
    fixed = network(points[:, :-1]).reshape(len(points), -1) - at_start @ outer
    start = np.concatenate([nodes.ravel(), outer.ravel(), np.zeros(len(spec.free) * outer.shape[1])])

    def unpacked(vector: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the nodes, the outer weights and the change in the free terms."""
        v, c, u = np.split(vector, [nodes.size, nodes.size + outer.size])
        return v.reshape(nodes.shape), c.reshape(outer.shape), u.reshape(len(spec.free), outer.shape[1])

    def objective(vector: Floats) -> tuple[float, Floats]:
        """Return the part of the objective that moves, and its gradient."""
        v, c, u = unpacked(vector)
        inputs, norms, heights = (
            points @ v.T,
            spec.atoms.norms(v).clip(min=1e-100),
            row_norms(c).clip(min=1e-100),
        )
        activations, sizes = sigma(inputs), heights * norms**sigma.degree
        values = (fixed + activations @ c + free_terms @ u).reshape(targets.shape)
        q = scale_rows(weights, spec.loss.negative_gradient(values, targets)).reshape(len(points), -1)
        growth = spec.alpha * spec.penalty.derivative(sizes) * sizes
        in_nodes = scale_rows(sigma.degree * growth / norms**2, v * spec.atoms.metric)
        in_nodes -= (sigma.derivative(inputs) * (q @ c.T)).T @ points
        in_outer = scale_rows(growth / heights**2, c) - activations.T @ q
        total = (
            spec.sample.mean(spec.loss.value(values, targets)) + spec.alpha * spec.penalty.value(sizes).sum()
        )
        return total, np.concatenate(
            [(in_nodes * allowed).ravel(), in_outer.ravel(), -(free_terms.T @ q).ravel()]
        )

    # A trial step may overflow, and the line search then rejects it.
    with np.errstate(all="ignore"):
        options = {"maxfun": budget, "ftol": 0, "gtol": 0}
        end = minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=clock.stop_if_expired, options=options
        ).x
        gain = objective(start)[0] - objective(end)[0]
    v, c, u = unpacked(end)
    norms = spec.atoms.norms(v)
    if not (0 < gain < np.inf and norms.all()):
        return None
    v, c = scale_rows(1 / norms, v), scale_rows(norms**sigma.degree, c)
    effects = row_norms(outer) * np.sqrt(weights @ (sigma(points @ v.T) - at_start) ** 2)
    # The nodes keep their lengths, so that they can be compared with the audited ones.
    new_nodes, new_outer = np.array(network.nodes), np.array(network.outer)
    new_nodes[alive] = scale_rows(lengths[alive], v)
    new_outer[alive] = scale_rows(lengths[alive] ** -sigma.degree, c).reshape(new_outer[alive].shape)
    affine = network.affine + (spec.free.basis.T @ u).reshape(network.affine.shape)
    moved = replace(
        network,
        inner=new_nodes[:, :-1],
        bias=new_nodes[:, -1],
        outer=new_outer,
        slope=affine[:-1],
        intercept=affine[-1],
    )
    order = [k for k in np.argsort(-effects, kind="stable") if effects[k] > 1e-9 * spec.sample.target_size]
    return Movement(moved, float(gain), tuple(alive[order].tolist())) if order else None
