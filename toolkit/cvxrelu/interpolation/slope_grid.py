"""The paper's dynamic program and the linear program over a grid of slopes.

Both find the same shortest path in a layered graph. Each data point has a layer of candidate slopes between
its two chords. An edge joins slopes at neighbouring points, and its length is the cost of the interval
between them. The first and last slopes follow from their neighbours; see `Chords.overshoot`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cvxrelu.errors import InputError
from cvxrelu.interpolation.chords import Chords
from cvxrelu.numerics import Floats, Ints, checks
from cvxrelu.solvers import gateway

DEFAULT_GRID = {"dp": 101, "lp": 21}
_MAX_EDGES = {"dp": 2e9, "lp": 2e6}
# No table may hold more than this many numbers.
_MAX_STORED = 2.5e7


def check_size(method: str, points: int, grid: int) -> int:
    """Return `grid` as an integer, or refuse a grid that is too large before anything is allocated."""
    grid = checks.whole(grid, "grid", minimum=2)
    if points * grid**2 > _MAX_EDGES[method] or max(points, grid) * grid > _MAX_STORED:
        raise InputError(
            f"method {method} is limited to {_MAX_EDGES[method]:.0e} edges and {_MAX_STORED:.1e} stored values, and "
            f"{points:,} points with a grid of {grid:,} are too many; "
            "use method taut, which is exact, or a smaller grid"
        )
    return grid


class Layers:
    """The layered graph, with G candidate shares at each of n points. `shares` has shape (n, G)."""

    def __init__(self, chords: Chords, shares: Floats) -> None:
        self.chords, self.shares = chords, shares
        self._u, self._v = chords.parts(shares)

    @classmethod
    def even(cls, chords: Chords, grid: int) -> "Layers":
        """Return layers whose slopes are evenly spaced from one chord's slope to the next, both included."""
        return cls(chords, np.tile(np.linspace(0, 1, grid), (len(chords.x), 1)))

    def around(self, path: Ints, window: float) -> "Layers":
        """Return finer layers around `path`, each of which spans a range of slopes of at most `window`.

        They still contain the path, so the cost cannot rise. The window is the same at all points, because a
        change of slope at one point is offset by changes at its neighbours.
        """
        rows, size = np.arange(len(path)), self.shares.shape[1]
        centre, width = self.shares[rows, path], window / np.maximum(np.abs(self.chords.changes), window)
        shares = np.clip(centre - width / 2, 0, 1 - width)[:, None] + width[:, None] * np.linspace(0, 1, size)
        shares[rows, np.abs(shares - centre[:, None]).argmin(axis=1)] = centre
        return Layers(self.chords, shares.clip(0, 1))

    def edges(self, i: int) -> Floats:
        """Return the (G, G) costs of interval i, for each pair of slopes at its left and right ends."""
        x, u, v = self.chords.x, self._u[i], self._v[i]
        size = len(u)
        # In an end interval, the cost depends only on the slope at the inner point.
        if i in (0, len(x) - 2):
            costs = self.chords.interval_costs(u, v, x[i], x[i + 1])
            return np.broadcast_to(costs[None] if i == 0 else costs[:, None], (size, size))
        return self.chords.interval_costs(u[:, None], v[None], x[i], x[i + 1])


def dynamic_program(layers: Layers) -> tuple[Ints, Floats]:
    """Return the shortest path, and the least cost from each slope at each point to the right end."""
    count, size = layers.shares.shape
    to_go, best_next = np.zeros((count, size)), np.zeros((count, size), dtype=np.intp)
    for i in reversed(range(count - 1)):
        totals = layers.edges(i) + to_go[i + 1]
        best_next[i] = totals.argmin(axis=1)
        to_go[i] = totals[np.arange(size), best_next[i]]
    return _follow(lambda i, node: best_next[i, node], count), to_go


def linear_program(layers: Layers, solver: str) -> Ints:
    """Return the shortest path, as the cheapest unit flow through the layers."""
    count, size = layers.shares.shape
    if count < 3:
        return np.zeros(count, dtype=np.intp)
    costs = np.array([layers.edges(i) for i in range(count - 1)])
    # Every path has one edge in each interval, so subtracting a constant there keeps the shortest path.
    costs -= costs.min(axis=(1, 2), keepdims=True)
    edge = np.arange(costs.size)
    interval, tail, head = np.unravel_index(edge, costs.shape)
    leaving, entering = (
        sparse.csr_array((np.ones(len(edge)), (nodes, edge)), shape=(count * size, len(edge)))
        for nodes in (interval * size + tail, (interval + 1) * size + head)
    )
    supply = np.zeros((count - 1) * size)
    supply[0] = 1
    flow = cp.Variable(len(edge), nonneg=True)
    objective = cp.Minimize(costs.ravel() / (costs.max() or 1) @ flow)
    if not gateway.solve(
        cp.Problem(objective, [(leaving - entering)[: len(supply)] @ flow == supply]), solver
    ):
        raise InputError(f"solver {solver} found no solution to the LP; use HIGHS, or method dp")
    flows = flow.value.reshape(costs.shape)
    return _follow(lambda i, node: flows[i, node].argmax(), count)


def _follow(next_node: Callable[[int, int], int], count: int) -> Ints:
    """Return the path through `count` layers that starts at index 0 and follows `next_node(layer, index)`."""
    path = np.zeros(count, dtype=np.intp)
    for i in range(count - 1):
        path[i + 1] = next_node(i, path[i])
    return path


@dataclass(frozen=True, eq=False)
class CostToGo:
    """The dynamic program's value functions, at the m interior points.

    Attributes
    ----------
    x : (m,) array
    slopes : (m, G) array
        The candidate slopes at each point.
    costs : (m, G) array
        The least cost of interpolating everything to the right of a point, given the slope there.
    best : (m,) array
        The index of the slope that the cheapest interpolator on the grid has at each point.
    total : float
        The cost of the cheapest interpolator on the grid.
    """

    x: Floats
    slopes: Floats
    costs: Floats
    best: Ints
    total: float


def cost_to_go(x: ArrayLike, y: ArrayLike, grid: int = DEFAULT_GRID["dp"]) -> CostToGo:
    """Run the dynamic program with `grid` slopes at each point, and return its value functions.

    Examples
    --------
    >>> table = cost_to_go([-2, -1, 1, 2], [2, 1, 1, 2], grid=3)
    >>> table.slopes[0], table.costs[0].round(3), table.total
    (array([-1. , -0.5,  0. ]), array([2.   , 1.581, 1.414]), 2.0)
    """
    chords = Chords.through(x, y)
    layers = Layers.even(chords, check_size("dp", len(chords.x), grid))
    path, to_go = dynamic_program(layers)
    slopes = chords.slopes[:-1, None] + (layers.shares * chords.changes[:, None])[1:-1]
    return CostToGo(chords.x[1:-1], slopes, to_go[1:-1], path[1:-1], float(to_go[0, 0]))
