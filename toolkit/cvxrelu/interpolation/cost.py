"""The representational cost of a function of one input: the least norm of a network equal to it."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate

from cvxrelu.core import Network, kink_positions
from cvxrelu.core.network import checked_one_input
from cvxrelu.errors import InputError
from cvxrelu.interpolation.chords import Chords
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, checks, group_sums, relu
from cvxrelu.problem import Measure
from cvxrelu.solvers import orientations

_ROOT_3 = np.sqrt(3)


def piecewise_linear(knots: ArrayLike, values: ArrayLike) -> Network:
    """Return the broken line through the points, continued straight beyond both ends."""
    chords = Chords.through(knots, values)
    kinks, bent = chords.x, chords.changes != 0
    slope = chords.slopes[0] if len(kinks) > 1 else 0.0
    offset = chords.y[0] - slope * kinks[0]
    return Network(np.ones(bent.sum()), -kinks[bent], chords.changes[bent], slope=[slope], intercept=offset)


def representational_cost(network: Network, *, skip: bool = True) -> float:
    """Return the least |theta|^2 / 2 of any network that equals this one on the whole line.

    With `skip` the affine term is free, and the cost is sum_j |m_j| sqrt(1 + tau_j^2) over the kinks
    tau_j and their changes of slope m_j (Theorem 1). Without, the affine term is paid for (Theorem 4).

    Examples
    --------
    >>> absolute = piecewise_linear([-1, 0, 1], [1, 0, 1])
    >>> line = piecewise_linear([0, 1], [0, 1])
    >>> [representational_cost(f, skip=skip) for f in (absolute, line) for skip in (True, False)]
    [2.0, 2.0, 0.0, 2.0]
    """
    return float(np.abs(_cheapest_measure(network, skip).weights).sum())


def cheapest_network(network: Network, *, skip: bool = True) -> Network:
    """Return the same function with balanced parameters whose |theta|^2 / 2 is its cost."""
    return _cheapest_measure(network, skip).network().balanced()


def weighted_variation(
    second_derivative: Callable[[float], float],
    low: float = -np.inf,
    high: float = np.inf,
    *,
    breaks: Sequence[float] = (),
) -> float:
    """Return the integral of sqrt(1 + x^2) |f''|, the cost of a smooth f with a free affine term.

    This is adaptive quadrature, so it is an estimate and no bound. List in `breaks` the places near
    which f'' is concentrated, or the quadrature may miss them.

    Examples
    --------
    >>> round(weighted_variation(lambda x: (1 + x**2) ** -1.5), 8)
    3.14159265
    """
    if not low <= high:
        raise InputError(f"low must not exceed high, got {low} and {high}")
    edges = [low, *sorted(point for point in {0.0, *breaks} if low < point < high), high]
    pieces = (
        integrate.quad(lambda x: np.hypot(1, x) * abs(second_derivative(x)), *ends, limit=500)[0]
        for ends in pairwise(edges)
    )
    return float(sum(pieces))


def split_kinks(network: Network, x: ArrayLike, fraction: float = 1.0) -> Network:
    """Split each kink that lies between two points of x into two, keeping the values at x.

    The two move `fraction` of the way to those points. The integral of |f''| does not change, so
    without a penalty on the biases this turns one minimiser into a continuum of others. With the
    penalty, the cost strictly rises.

    Examples
    --------
    >>> split_kinks(Network([1], [-1], [2]), [0, 2], 0.5).kinks
    array([0.5, 1.5])
    """
    if checks.positive(fraction, "fraction") > 1:
        raise InputError(f"fraction must be at most 1, got {fraction}")
    points, (a, b) = np.unique(checks.vector(x, "x")), checked_one_input(network).nodes.T
    kinks = kink_positions(network.nodes)
    after = np.searchsorted(points, kinks)
    within = np.flatnonzero((after > 0) & (after < len(points)))
    left, right = points[after[within] - 1], points[after[within]]
    share = (kinks[within] - left) / (right - left)
    inside = (share > 1e-12) & (share < 1 - 1e-12)
    split, share, ends = within[inside], share[inside], np.append(left[inside], right[inside])
    kept, both = np.setdiff1d(np.arange(len(a)), split), np.tile(split, 2)
    moved = kinks[both] + fraction * (ends - kinks[both])
    return Network(
        np.append(a[kept], a[both]),
        np.append(b[kept], -a[both] * moved),
        np.append(network.outer[kept], network.outer[both] * np.append(1 - share, share)),
        slope=network.slope,
        intercept=network.intercept,
    )


def _cheapest_measure(network: Network, skip: bool) -> Measure:
    """Return the measure of least norm that equals the network on the whole line.

    With `skip` it has one neuron for each kink, active to the right of it. Without, it has no affine term.
    """
    a, b = checked_one_input(network).nodes.T
    affine = np.array([network.slope[0], network.intercept + network.outer[a == 0] @ relu(b[a == 0])])
    turned = (
        Measure(network.nodes, network.outer, affine).flipped(a < 0).take((a != 0) & (network.outer != 0))
    )
    kinks, jumps = network.kinks, turned.weights * turned.nodes[:, 0]
    which = np.searchsorted(kinks, -turned.nodes[:, 1] / turned.nodes[:, 0], side="right") - 1
    changes, sizes = (group_sums(which, part, len(kinks)) for part in (jumps, np.abs(jumps)))
    norms = np.hypot(1, kinks)
    measure = Measure(np.column_stack([1 / norms, -kinks / norms]), changes * norms, turned.affine)
    measure = measure.take(np.abs(changes) > 8 * UNIT_ROUNDOFF * sizes)
    return measure if checks.flag(skip, "skip") else _without_affine(measure)


def _without_affine(measure: Measure) -> Measure:
    """Remove the affine term.

    Neurons are reversed to cancel as much of it as possible, and new neurons make up the rest.

    Reversing a fraction of a neuron adds that fraction of its line to the affine term. So the affine terms
    that can remain form a polygon, whose edges are the neurons' lines in the order of their kinks. Either the
    polygon contains 0, or the cheapest remainder lies on an edge.
    """
    absorbed = orientations.absorb(measure, np.ones(2, dtype=bool))
    if absorbed is not None:
        return absorbed
    lines, positive = measure.weights[:, None] * measure.nodes, measure.weights > 0
    best, least = np.zeros(measure.width), _line_cost(measure.affine)
    # The boundary of the polygon is two chains of edges, which start from opposite vertices.
    for turned in (positive, ~positive) if measure.width else ():
        edges = np.where(turned[:, None], -lines, lines)
        vertices = measure.affine + turned @ lines + np.cumsum(edges, axis=0) - edges
        low, high = np.zeros(len(edges)), np.ones(len(edges))
        # The cost is convex along an edge, so a ternary search finds its minimum.
        for _ in range(100):
            third = (high - low) / 3
            near, far = (_line_cost(vertices + t[:, None] * edges) for t in (low + third, high - third))
            low, high = np.where(near < far, low, low + third), np.where(near < far, high - third, high)
        along = low.round(12)
        costs = _line_cost(vertices + along[:, None] * edges)
        if costs[edge := costs.argmin()] < least:
            travelled = np.clip(edge + along[edge] - np.arange(len(edges)), 0, 1)
            best, least = np.where(turned, 1 - travelled, travelled), costs[edge]
    shared = orientations.share(measure, best)
    a, b = shared.affine
    # Two opposite neurons make a line, since relu(t) - relu(-t) = t. An offset beyond |a| / sqrt(3) is
    # cheaper to make with a constant neuron.
    offset = np.clip(b, -abs(a) / _ROOT_3, abs(a) / _ROOT_3)
    size = np.hypot(a, offset)
    node = np.array([a, offset]) / (size or 1)
    whole = shared.extended(np.array([node, -node, [0, 1]]), np.array([size, -size, b - offset]))
    return whole._replace(affine=np.zeros(2)).take(whole.weights != 0)


def _line_cost(lines: Floats) -> Floats:
    """Return the least cost of making each line (a, b) out of neurons."""
    a, b = np.abs(lines).T
    return np.asarray(np.where(_ROOT_3 * b <= a, 2 * np.hypot(a, b), b + _ROOT_3 * a))
