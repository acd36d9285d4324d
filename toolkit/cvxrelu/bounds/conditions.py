"""Write a shape as linear conditions at the knots of a grid.

If all of a network's kinks are knots and it meets the conditions, it has the shape on the whole range.
Conversely, every function with the shape meets the conditions, wherever its kinks are. So one model gives
both a feasible network and, through its multipliers, a bound for all networks.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cvxrelu.core import Shape, kink_positions
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Ints


class Conditions(NamedTuple):
    """The conditions lower[i] <= L_i(f) <= upper[i].

    Here L_i(f) = sum_j coefficients[i, j] f(places[i, j]).

    The places are values of the input `along[i]`, with any others held fixed. Each coefficient is within four
    roundings of its exact value. For an affine f = (a, b), L_i(f) is exactly on_affine[i] . (a, b).
    """

    places: Floats
    coefficients: Floats
    on_affine: Floats
    lower: Floats
    upper: Floats
    along: Ints

    @classmethod
    def joined(cls, parts: Iterable["Conditions"], size: int) -> "Conditions":
        """Return the conditions of all parts in order.

        There may be no parts, so `size` gives the entries of a node.
        """
        triples, limits = np.zeros((0, 3)), np.zeros(0)
        none = cls(triples, triples, np.zeros((0, size)), limits, limits, np.zeros(0, dtype=np.intp))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))


def kink_tolerance(start: float, end: float) -> float:
    """Return the distance within which two kinks in this range differ only by rounding.

    Such kinks count as one.
    """
    return 16 * UNIT_ROUNDOFF * max(abs(start), abs(end))


def knots_of(nodes: Floats, start: float, end: float) -> Floats:
    """Return the ends of a range, and the distinct kinks of the nodes that lie between them, in order."""
    kinks, tolerance = kink_positions(nodes), kink_tolerance(start, end)
    inner = np.sort(kinks[(kinks > start + tolerance) & (kinks < end - tolerance)])
    return np.concatenate([[start], inner[np.diff(inner, prepend=start) > tolerance], [end]])


def conditions_of(shape: Shape, knots: Floats, along: int = 0, size: int = 2) -> dict[str, Conditions]:
    """Return the conditions of a shape by kind: "value", "through", "slope" and "curvature".

    The shape belongs to the input `along`, and the nodes have `size` entries. A kind that the shape leaves
    free is absent.
    """
    (x, y), inverse = np.reshape(shape.through, (-1, 2)).T, 1 / np.diff(knots)
    second_difference = [inverse[:-1], -inverse[:-1] - inverse[1:], inverse[1:]]
    table: dict[str, Any] = {
        "value": ([knots] * 3, [1, 0, 0], [knots, 1], shape.value_range),
        "through": ([x] * 3, [1, 0, 0], [x, 1], (y, y)),
        "slope": ([knots[:-1], knots[1:], knots[1:]], [-inverse, inverse, 0], [1, 0], shape.slope_range),
        "curvature": ([knots[:-2], knots[1:-1], knots[2:]], second_difference, [0, 0], shape.bend_range),
    }
    found = {}
    for name, (*blocks, (lower, upper)) in table.items():
        zero = np.zeros(len(blocks[0][0]))
        if len(zero) and np.isfinite([lower, upper]).any():
            places, coefficients, line = (
                np.column_stack([zero + each for each in block]) for block in blocks
            )
            on_affine, inputs = np.zeros((len(zero), size)), np.full(len(zero), along)
            on_affine[:, [along, -1]] = line
            found[name] = Conditions(places, coefficients, on_affine, zero + lower, zero + upper, inputs)
    return found
