"""The l1 problem with one input, a free affine term, and kinks only at data points: l1 trend filtering.

The method is an active-set method. The *support* is the set of knots at which the function may bend, each with a
fixed sign. The best function on a support solves a tridiagonal system in its values at those knots. Unlike the
system in the weights, that one stays well conditioned however close the knots are. Its solution at one knot hardly
depends on knots that are several places away, so many knots can enter or leave the support at once.

A kink between two data points costs slightly less than a pair of kinks at them, so the answer is only close to
the best network. The relative difference is at most about h^2 / 8, for points that are h apart.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from cvxrelu.core import kink_positions
from cvxrelu.numerics import Clock, Floats, Ints, Mask, group_sums
from cvxrelu.problem import CircleAtoms, Measure, Spec

# Up to this many points, each is a knot of the grid. With more, a grid has `_EVEN_KNOTS` evenly spread knots.
_MAX_POINTS_FOR_ONE_GRID, _EVEN_KNOTS = 6000, 1000
# Such a grid also has this many knots on each side of each peak of |p|, and is refined at most this many times.
_KNOTS_BESIDE_PEAK, _MAX_REFINEMENTS = 8, 10
# A local maximum of |p| counts as such a peak if it is within this share of the cost.
_NEAR_COST = 1e-2
# A knot leaves the support if it is the first to change its sign among this many neighbours.
_NEIGHBOURHOOD = 9
_MAX_ITERATIONS = 100


def solve_on_points(spec: Spec, measure: Measure, peaks: Floats, tol: float, clock: Clock) -> Measure:
    """Return a nearly best measure with its kinks at data points, starting from `measure`.

    The problem must have `skip` and at least three distinct points. A knot is added if |p| there exceeds its cost by
    more than the share `tol`. Among many points, the grid is fine only around the peaks of |p|. At first those are
    the measure's own nodes and the nodes `peaks`.
    """
    assert isinstance(spec.atoms, CircleAtoms)
    points, count = spec.atoms.arcs.points, len(spec.atoms.arcs.points)
    if count <= _MAX_POINTS_FOR_ONE_GRID:
        return _Grid(spec, np.arange(count)).solve(measure, tol, clock)[0]
    even = np.linspace(0, count - 1, _EVEN_KNOTS).astype(int)
    distances = np.geomspace(1, even[1], _KNOTS_BESIDE_PEAK).astype(int)
    centres = points.searchsorted(kink_positions(np.vstack([measure.nodes, peaks])))
    for refinement in range(_MAX_REFINEMENTS):
        chosen = np.zeros(count, dtype=bool)
        chosen[even] = chosen[np.add.outer(centres, [0, *distances, *-distances]).clip(0, count - 1)] = True
        grid, before = chosen.nonzero()[0], measure
        measure, at_peak = _Grid(spec, grid).solve(measure, tol, clock)
        centres = grid[at_peak]
        if (refinement and np.array_equal(measure.nodes, before.nodes)) or clock.expired:
            break
    return measure


class _Grid:
    """The problem on the data points with some `indices`, which include the first and the last point.

    A function is given by its `bends`, which are its changes of slope at the knots. The data enter only through
    their least-squares line on each segment between two knots.
    """

    def __init__(self, spec: Spec, indices: Ints) -> None:
        assert isinstance(spec.atoms, CircleAtoms)
        self._atoms, self._knots = spec.atoms, spec.atoms.arcs.points[indices]
        self._lines = np.column_stack([np.ones(len(indices)), -self._knots])
        self._costs = spec.alpha * spec.atoms.norms(self._lines)
        segments = spec.atoms.segments(spec.sample, indices[1:-1])
        self._centres = segments.centres
        self._masses, self._spreads = segments.scale.reshape(2, -1) ** 2
        self._level_sums, self._slope_sums = (segments.scale * segments.target).reshape(2, -1)

    def solve(self, start: Measure, tol: float, clock: Clock) -> tuple[Measure, Mask]:
        """Return the best measure on this grid, or the last one before a limit, and mark the peaks of its |p|."""
        bends = self._bends_of(start)
        signs, neighbourhood, seen = np.sign(bends), _NEIGHBOURHOOD, set()
        for _ in range(_MAX_ITERATIONS):
            support, values, bends = self._best_with_signs(signs, bends, neighbourhood)
            signs, p = np.sign(bends), self._dual_variable(support, values)
            # Each local maximum of the excess of |p| over the cost enters.
            excess = np.abs(p) / self._costs - 1
            excess[support], excess[[0, -1]] = 0, -1
            at_peak = (excess > -_NEAR_COST) & (excess >= maximum_filter1d(excess, 3))
            entering = at_peak & (excess > tol)
            # Dropping several knots at once can lead in a circle. Dropping only the very first cannot.
            if (key := signs.tobytes()) in seen:
                neighbourhood *= 4
            if not entering.any() or neighbourhood > 8 * (len(support) + _NEIGHBOURHOOD) or clock.expired:
                break
            seen.add(key)
            signs[entering] = np.sign(p[entering])
        slope = (values[1] - values[0]) / (self._knots[support[1]] - self._knots[0])
        affine = np.array([slope, values[0] - slope * self._knots[0]])
        return self._atoms.measure(self._lines[support], bends[support], affine), at_peak

    def _bends_of(self, measure: Measure) -> Floats:
        """Return the bends of a measure, with each kink shared between the two knots around it."""
        count = len(self._knots)
        places = np.interp(kink_positions(measure.nodes), self._knots, np.arange(count))
        below, shares = np.divmod(places.round(9), 1)
        amounts = measure.weights * np.abs(measure.nodes[:, 0]) * [1 - shares, shares]
        bends = group_sums(np.append(below, below + 1).astype(int), amounts.ravel(), count + 1)[:count]
        bends[[0, -1]] = 0
        return bends

    def _best_with_signs(
        self, signs: Floats, bends: Floats, neighbourhood: int
    ) -> tuple[Ints, Floats, Floats]:
        """Move from `bends` towards the best function on the support, and drop the knots that change their sign.

        Return the support with both ends of the grid, the function's values there, and its bends at all knots.
        """
        support = np.concatenate([[0], signs.nonzero()[0], [len(signs) - 1]])
        signs, sizes = signs[support], np.abs(bends[support])
        while True:
            values = self._values(support, signs)
            slopes = np.diff(values) / np.diff(self._knots[support])
            goals = signs * np.concatenate([[0], np.diff(slopes), [0]])
            if not (turning := goals < 0).any():
                bends = np.zeros(len(bends))
                bends[support] = signs * goals
                return support, values, bends
            lengths = np.full(len(support), np.inf)
            lengths[turning] = sizes[turning] / (sizes - goals)[turning]
            kept = ~turning | (lengths > minimum_filter1d(lengths, neighbourhood))
            sizes = np.maximum(sizes + lengths.min() * (goals - sizes), 0)
            support, signs, sizes = support[kept], signs[kept], sizes[kept]

    def _values(self, support: Ints, signs: Floats) -> Floats:
        """Return the values on a support that minimise the loss plus the sum of signs * costs * bends."""
        knots, firsts, counts = self._knots[support], support[:-1], np.diff(support)
        widths = np.diff(knots)
        # On each piece the function is its left value plus a share of the rise, which grows from 0 to 1.
        shares = (self._centres - knots[:-1].repeat(counts)) / widths.repeat(counts)
        left, right = self._masses * (1 - shares), self._masses * shares
        spreads = np.add.reduceat(self._spreads, firsts) / widths**2
        pulls = (np.add.reduceat(self._slope_sums, firsts) + np.diff(signs * self._costs[support])) / widths
        diagonal, rhs = np.zeros((2, len(support)))
        diagonal[:-1] = np.add.reduceat(left * (1 - shares), firsts) + spreads
        diagonal[1:] += np.add.reduceat(right * shares, firsts) + spreads
        rhs[:-1] = np.add.reduceat(self._level_sums * (1 - shares), firsts) - pulls
        rhs[1:] += np.add.reduceat(self._level_sums * shares, firsts) + pulls
        return np.asarray(lapack.dptsv(diagonal, np.add.reduceat(left * shares, firsts) - spreads, rhs)[2])

    def _dual_variable(self, support: Ints, values: Floats) -> Floats:
        """Return the sum of q_k relu(x_k - knot) for each knot, where q is the function's weighted residual."""
        knots = self._knots[support]
        slopes = (np.diff(values) / np.diff(knots)).repeat(np.diff(support))
        totals = self._level_sums - self._masses * np.interp(self._centres, knots, values)
        beyond = np.append(totals[::-1].cumsum()[-2::-1], 0)
        own = totals * (self._centres - self._knots[:-1]) + self._slope_sums - self._spreads * slopes
        return np.append((own + beyond * np.diff(self._knots))[::-1].cumsum()[::-1], 0)
